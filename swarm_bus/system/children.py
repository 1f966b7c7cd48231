"""The programs that swarm starts: reading their output, and ending all that they have started.

Such a program is given the variable `MARK` with a value of its own, which whatever it starts
inherits. macOS hides the variables of Apple's own programs, and any program may clear them. Those
are known by their parents, by their sessions, or by having been left behind in a folder that is
the program's alone.
"""

import os
import select
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import psutil

from swarm_bus.system import processes
from swarm_bus.system.paths import is_within
from swarm_bus.system.programs import MARK

_GRACE = 3.0
_POLL = 0.02
_CHUNK = 1 << 16


class Lines:
    """A program's output, read line by line without ever waiting for it."""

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


def end_marked(marks: Collection[str], own_folders: Collection[str] = ()) -> None:
    """End every other process that has one of the marks: first by asking, and then by force."""
    deadline = time.monotonic() + _GRACE
    family: set[psutil.Process] = set()
    while time.monotonic() < deadline + _GRACE:  # one that is stuck in the kernel cannot be helped
        newcomers = _started_by(marks, own_folders) - family
        family = {each for each in family | newcomers if _is_alive(each)}
        if not family:
            return
        is_late = time.monotonic() > deadline
        for process in family if is_late else newcomers:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if is_late else signal.SIGTERM)
        time.sleep(_POLL)


def _started_by(marks: Collection[str], own_folders: Collection[str]) -> set[psutil.Process]:
    found = set()
    sessions: dict[int, set[psutil.Process]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            session = os.getsid(process.pid)
            sessions.setdefault(session, set()).add(process)
            variables = processes.environment(process.pid)
            is_stray = not variables and _is_left_in(own_folders, process, session)
            if process not in found and (variables.get(MARK) in marks or is_stray):
                found |= {process, *process.children(recursive=True)}
    leaders = {process.pid for process in found}
    for session, members in sessions.items():
        if members & found and (session in leaders or _is_leaderless(session)):
            found |= members
    return {process for process in found if process.pid != os.getpid()}


def _is_left_in(folders: Collection[str], process: psutil.Process, session: int) -> bool:
    """Whether a shell that has ended, and had no terminal, left it running in one of them."""
    return (
        bool(folders)
        and _is_leaderless(session)
        and any(is_within(process.cwd(), folder) for folder in folders)
        and not processes.tty_path(process.pid)
    )


def _is_leaderless(session: int) -> bool:
    """In a container, a session that began outside has the number 0."""
    return session > 0 and not psutil.pid_exists(session)


def _is_alive(process: psutil.Process) -> bool:
    """A zombie is not."""
    return process.is_running() and processes.look(process.pid) is not None


@contextmanager
def undisturbed() -> Iterator[None]:
    """Ignore the signals that raise `KeyboardInterrupt`, so that a clean-up runs to its end."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():  # no other gets them
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.default_int_handler:
                    signal.signal(number, lambda *_: None)  # SIG_IGN would pass to children
                    undo.callback(signal.signal, number, signal.default_int_handler)
        yield


if __name__ == "__main__":
    end_marked(sys.argv[1:])
