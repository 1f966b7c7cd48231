"""Background processes, which are all of one kind: detached, stateless, and one for each job.

A worker holds its job's lock, and the lock's file says what kind of worker it is. One that is from
an older release, or cannot do the job, is replaced: the file is removed, a successor locks a new
one, and the old worker ends when it sees that the file is no longer its own.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from swarm_bus import __version__
from swarm_bus.errors import SwarmError
from swarm_bus.system import locks, log
from swarm_bus.system.paths import Home

_UNABLE = "0"  # older than any release


class Job(NamedTuple):
    """Work for one process: `module` is run, and gets the id of what it looks after."""

    kind: str
    module: str
    subject: int

    def lock(self, home: Home) -> str:
        return home.lock(f"{self.kind}-{self.subject}")


class Worker:
    """A worker's hold on its job."""

    def __init__(self, home: Home, job: Job, descriptor: int) -> None:
        self.home = home
        self.job = job
        self.descriptor = descriptor

    @classmethod
    def begin(cls, home: Home, job: Job) -> "Worker | None":
        """Take the job, unless a worker that is fit for it has it."""
        path = job.lock(home)
        descriptor = locks.acquire(path)
        if descriptor is None and _is_unfit(path):
            with suppress(FileNotFoundError):
                os.unlink(path)
            descriptor = locks.acquire(path)
        if descriptor is None:
            return None
        worker = cls(home, job, descriptor)
        worker.declare(able=True)
        return worker

    @property
    def is_over(self) -> bool:
        """Whether another worker has the job now, or the state folder has gone."""
        try:
            held = os.fstat(self.descriptor)
            current = os.stat(self.job.lock(self.home))
        except OSError:
            return True
        return not os.path.samestat(held, current)

    def declare(self, *, able: bool) -> None:
        """Say whether this worker can do the job. If not, the next command starts another."""
        version = __version__ if able else _UNABLE
        with suppress(OSError):  # a full disk must not stop the work
            os.pwrite(self.descriptor, version.ljust(16).encode(), 0)

    def end(self) -> None:
        """Let go of the job's lock."""
        os.close(self.descriptor)


def ensure(home: Home, job: Job, is_undone: Callable[[], bool] = lambda: True) -> None:
    """Start a worker for the job, unless it has a fit one. This never fails its caller.

    `is_undone` is asked under the job's lock, since a worker may have finished a moment ago.
    """
    try:
        worker = Worker.begin(home, job)
        if not worker:
            return
        from swarm_bus.system import programs

        try:
            arguments = home.root, str(job.subject), str(worker.descriptor)
            if is_undone():
                programs.detach(programs.own(job.module, *arguments), keep=[worker.descriptor])
        finally:
            worker.end()  # the worker has inherited the lock
    except (SwarmError, OSError):
        log.exception(home, f"starting a {job.kind}")


def replace(home: Home, job: Job) -> None:
    """Start a worker for the job, in place of any that has it."""
    with suppress(FileNotFoundError):
        os.unlink(job.lock(home))
    ensure(home, job)


def serve(job_for: Callable[[int], Job], work: Callable[[Worker], None]) -> None:
    """The `main` of a worker that `ensure` has started."""
    root, subject, descriptor = sys.argv[1:]
    home = Home(root)
    job = job_for(int(subject))
    try:
        work(Worker(home, job, int(descriptor)))
    except Exception:
        log.exception(home, job.kind)


def _is_unfit(path: str) -> bool:
    """Whether a lock's holder is older than this release. The first one wrote no version."""
    try:
        with open(path, encoding="utf-8") as file:
            return _release(file.read()) < _release(__version__)
    except FileNotFoundError:
        return False


def _release(version: str) -> list[int]:
    """A version in a form that can be compared."""
    return [int(part) for part in version.strip().split(".") if part.isdigit()]
