"""Ports on loopback, for servers that must be told theirs, and for addresses that are dead."""

import os
import socket
from contextlib import suppress

_given = set()


def free_port():
    """From below the range that the system hands out, so that no other socket is given it."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            if port not in _given:
                _given.add(port)
                return port
