"""Ending all that a program has started, however far that has detached.

The program is given `MARK` with a value of its own, which whatever it starts inherits.
"""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from swarm_bus.system import processes
from swarm_bus.system.programs import MARK

_GRACE = 3.0
_POLL = 0.02


def end(marks: Collection[str]) -> None:
    """Ask them to end, and then make them. Return once none is left but this process."""
    deadline = time.monotonic() + _GRACE
    family: set[psutil.Process] = set()
    while time.monotonic() < deadline + _GRACE:  # one that is stuck in the kernel cannot be helped
        newcomers = _marked(marks) - family
        family = {each for each in family | newcomers if _is_alive(each)}
        if not family:
            return
        is_late = time.monotonic() > deadline
        for process in family if is_late else newcomers:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if is_late else signal.SIGTERM)
        time.sleep(_POLL)


def _marked(marks: Collection[str]) -> set[psutil.Process]:
    """With their descendants, which may have cleared their variables."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process not in found and process.environ().get(MARK) in marks:
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid()}


def _is_alive(process: psutil.Process) -> bool:
    """A zombie is not."""
    return process.is_running() and processes.look(process.pid) is not None
