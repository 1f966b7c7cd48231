"""Ending all that a program has started, however far that has detached.

The program is given `MARK` with a value of its own, which whatever it starts inherits. macOS hides
the variables of Apple's own programs, and any program may clear them. Those are known by their
parents, by their sessions, or by having been left behind in a folder that is the program's alone.
"""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from swarm_bus.system import processes
from swarm_bus.system.paths import is_within
from swarm_bus.system.programs import MARK

_GRACE = 3.0
_POLL = 0.02


def end(marks: Collection[str], own_folders: Collection[str] = ()) -> None:
    """Ask them to end, and then make them. Return once none is left but this process."""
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


if __name__ == "__main__":
    end(sys.argv[1:])
