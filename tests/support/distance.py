"""A server on loopback, as it looks from far away."""

import queue
import socket
import time
from contextlib import suppress
from threading import Thread


class Distant:
    """Passes everything on, in each direction after half of the round trip's seconds."""

    def __init__(self, server, round_trip):
        self._port, self._delay = server.port, round_trip / 2
        self._cleanup = server.world.cleanup
        self._listener = self._cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        _in_background(self._accept)

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            far = socket.create_connection(("127.0.0.1", self._port))
            for source, target in (near, far), (far, near):
                self._cleanup.enter_context(source)
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                on_the_way = queue.SimpleQueue()
                _in_background(self._take, source, on_the_way)
                _in_background(self._give, target, on_the_way)

    def _take(self, source, on_the_way):
        with suppress(OSError):
            while data := source.recv(65536):
                on_the_way.put((time.monotonic() + self._delay, data))
        on_the_way.put(None)

    def _give(self, target, on_the_way):
        for due, data in iter(on_the_way.get, None):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _in_background(work, *args):
    def until_closed():
        with suppress(OSError):
            work(*args)

    Thread(target=until_closed, daemon=True).start()
