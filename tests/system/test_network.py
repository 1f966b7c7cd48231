"""The socket on which the page and A2A listen."""

import socket

from swarm_bus.util import network


def test_a_connection_sends_each_write_at_once():
    with (
        network.listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
