"""The ways in which a member's program ends."""

import signal
from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    CRASHED = "crashed"
    EXITED = "exited"  # by itself, or on a person's Ctrl-C
    CLOSED = "closed"  # with its tab, its terminal or the machine
    UNKNOWN = "unknown"  # swarm did not start it, or it has not ended


class Ending(NamedTuple):
    cause: Cause
    detail: str
    """Completes a sentence that begins with the member's name."""
    should_restart: bool = False
    at: float | None = None


def cause_of(status: int) -> Cause:
    """What an exit status, or a negated signal, means. A shell adds 128 to a signal."""
    if status in (0, -signal.SIGINT, 128 + signal.SIGINT):
        return Cause.EXITED
    if status in (-signal.SIGHUP, 128 + signal.SIGHUP):
        return Cause.CLOSED
    return Cause.CRASHED


def describe(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}" if status else "exited"
