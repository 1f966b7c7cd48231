"""Programs that run for long: reading their output, and ending all that they have started."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO, Self

import psutil

from swarm_bus.system import processes
from swarm_bus.system.paths import is_within
from swarm_bus.system.programs import MARK
from swarm_bus.util.text import printable

# The input is a pipe from the caller, and so ends even if that is killed. A guard waits for this.
_GUARDED = """
exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -KILL 0) & )
exec /bin/sh -c "$1" 3<&-
"""
_GRACE = 3.0
_END_BYTES = 4000
_END_LINES = 40
Pulse = Callable[[], None]
"""Called over and over while scripts run. It pauses for a moment, and may raise to end them."""
_CHUNK = 1 << 16
_OFFSPRING_GRACE = 3.0
_POLL = 0.02


# Running a shell command line of the user's, so that nothing of it outlives its caller.


def pause() -> None:
    """The pulse of a caller that has nothing else to do."""
    time.sleep(0.02)


class Script:
    """A command line that runs during a `with` block, with no input and no terminal."""

    def __init__(self, line: str, folder: str, env: Mapping[str, str], timeout: float) -> None:
        self._timeout = timeout
        self._began = time.monotonic()
        self._output = TemporaryFile()  # noqa: SIM115
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "sh", line],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            cwd=folder,
            env=env,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._output, self._shell:
            self._signal(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._shell.wait(_GRACE)
            self._signal(signal.SIGKILL)

    @property
    def seconds(self) -> float:
        """How long ago it began."""
        return time.monotonic() - self._began

    def is_over(self) -> bool:
        """Whether it has ended, or has used up its time."""
        return self._shell.poll() is not None or self.seconds >= self._timeout

    def wait(self, pulse: Pulse = pause) -> None:
        """Return once it is over."""
        while not self.is_over():
            pulse()

    def failure(self) -> str | None:
        """Once it is over, what went wrong, as in "exited with status 2". None if it succeeded."""
        status = self._shell.poll()
        if status is None:
            return f"did not end within {self._timeout:g} s"
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}" if status else None

    def last_output(self) -> str:
        """The end of what it has written so far, safe to print."""
        size = os.fstat(self._output.fileno()).st_size
        end = os.pread(self._output.fileno(), _END_BYTES, max(0, size - _END_BYTES))
        lines = end.decode(errors="replace").rstrip().splitlines()
        if size > _END_BYTES and len(lines) > 1:
            del lines[0]  # it has lost its start
        return printable("\n".join(lines[-_END_LINES:]))

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of zombies
            os.killpg(self._shell.pid, number)


# Reading a program's output line by line, without ever waiting for it.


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


# Keeping Ctrl-C and its kin from cutting a clean-up short.


@contextmanager
def undisturbed() -> Iterator[None]:
    """Pass over the signals that would raise `KeyboardInterrupt` in the block."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():  # no other gets them
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.default_int_handler:
                    signal.signal(number, lambda *_: None)  # SIG_IGN would pass to children
                    undo.callback(signal.signal, number, signal.default_int_handler)
        yield


# Ending all that a program has started, however far that has detached.
#
# The program is given `MARK` with a value of its own, which whatever it starts inherits. macOS
# hides the variables of Apple's own programs, and any program may clear them. Those are known by
# their parents, by their sessions, or by having been left behind in a folder that is the program's
# alone.


def end_offspring(marks: Collection[str], own_folders: Collection[str] = ()) -> None:
    """Ask them to end, and then make them. Return once none is left but this process."""
    deadline = time.monotonic() + _OFFSPRING_GRACE
    family: set[psutil.Process] = set()
    while (
        time.monotonic() < deadline + _OFFSPRING_GRACE
    ):  # one that is stuck in the kernel cannot be helped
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


if __name__ == "__main__":
    end_offspring(sys.argv[1:])
