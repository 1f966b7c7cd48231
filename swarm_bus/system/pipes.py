"""Reading a program's output line by line, without ever waiting for it."""

import os
import select
from collections.abc import Iterable
from typing import IO

_CHUNK = 1 << 16


class Lines:
    def __init__(self, pipe: IO[bytes]) -> None:
        os.set_blocking(pipe.fileno(), False)
        self.pipe = pipe
        self.has_ended = False
        self._partial = bytearray()

    def take(self) -> list[bytes]:
        """The whole lines that have come. `rest` has what is left."""
        chunk = self.pipe.read(_CHUNK)
        self.has_ended = chunk == b""
        self._partial += chunk or b""
        if not chunk or b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [bytes(line) for line in lines]

    def rest(self) -> list[bytes]:
        """Once the program has ended, all that it wrote. A child may still hold the pipe open."""
        lines = (bytes(self._partial) + (self.pipe.read() or b"")).split(b"\n")
        self._partial.clear()
        return lines if lines[-1] else lines[:-1]


def await_any(readers: Iterable[Lines], timeout: float) -> None:
    """Return once one of them has something, or time is up."""
    waiting = select.poll()
    for reader in readers:
        if not reader.has_ended:
            waiting.register(reader.pipe, select.POLLIN)
    waiting.poll(timeout * 1000)
