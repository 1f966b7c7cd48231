"""Talking to a terminal over a Unix socket."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase

from swarm_bus.errors import TransportError
from swarm_bus.terminals.base import Refused

TIMEOUT = 5


class LineConnection:
    """A connection on which one line is answered by another."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream

    def ask(self, request: str) -> str:
        self._stream.write(f"{request}\n".encode())
        self._stream.flush()
        reply = self._stream.readline()
        if not reply:
            raise ConnectionResetError(0, "it hung up")
        return reply.decode(errors="replace").strip()


@contextmanager
def connect(path: str, peer: str) -> Iterator[LineConnection]:
    """Connect to a socket. `peer` is what errors call the program behind it."""
    with socket_to(path, peer) as connection, connection.makefile("rwb") as stream:
        yield LineConnection(stream)


@contextmanager
def socket_to(path: str, peer: str) -> Iterator[socket.socket]:
    """The same, for a peer that does not talk in lines."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(TIMEOUT)
        try:
            connection.connect(path)
        except OSError as error:
            shown = path.replace("\0", "@")
            raise Refused(f"Cannot reach {peer} at {shown}: {error.strerror or error}.") from error
        try:
            with parsing(peer):
                yield connection
        except OSError as error:
            raise TransportError(f"{peer} did not answer: {error.strerror or error}.") from error


@contextmanager
def parsing(peer: str) -> Iterator[None]:
    """Report an answer of an unexpected shape as the peer's fault."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise TransportError(f"{peer} gave an answer that swarm cannot read.") from error
