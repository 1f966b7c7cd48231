"""Asking after a host's running sessions, and waking them, with no help from a hook or a pane."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from swarm_bus.core.agent import Binding
from swarm_bus.core.failure import Failure
from swarm_bus.hosts.base.events import Request
from swarm_bus.model import State
from swarm_bus.system.processes import Process

Waker = Callable[[str], bool]
"""Starts a turn with some text and no keystrokes, and says whether the text was taken."""

_TRANSCRIPT_TAIL = 256 * 1024


class BaseSessions(ABC):
    """Where a host offers no way to tell, the defaults say "unknown"."""

    @abstractmethod
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        """What to remember of a session, so that any process can ask after it and wake it."""

    @abstractmethod
    def wakers(self, binding: Binding) -> list[Waker]:
        """The ways to wake the session without typing, best first. There may be none."""

    def channel(self, binding: Binding) -> Waker | None:
        """A way in that is quicker than typing, gives a peer's text a teammate's standing, and
        is known to open no dialog. The transcript must show what it has taken."""
        return None

    def report(self, binding: Binding) -> State | None:
        """What the host's own files say that the session is doing, if they can be read."""
        return None

    def dialog(self, binding: Binding) -> str | None:
        """If those files show an open dialog: something that tells it from the next."""
        return None

    def has_result(self, binding: Binding, request: Request, since: float) -> bool:
        """Whether the transcript shows that such a call has been run or refused since then."""
        return False

    def failure(self, binding: Binding) -> Failure | None:
        """The error on which the last turn ended, unless the session was opened again since."""
        return None

    def has_dropped_prompt(self, binding: Binding) -> bool:
        """Whether the prompt of the turn that has failed was taken out of the conversation."""
        return False

    def replied_at(self, binding: Binding) -> float | None:
        """When the model last said or did anything. If it never has, when the session began."""
        return None

    def has_moved_on(self, binding: Binding, since: float) -> bool:
        """Whether a command that has run since then was put in the background, where the model
        may never look at its output."""
        return False

    def traces(self, binding: Binding) -> list[str]:
        """The files that change whenever the session does anything, and otherwise do not."""
        return []

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        """Whether a recent prompt in the transcript holds the line. None without a transcript."""
        return None

    def transcript(self, binding: Binding) -> str:
        """Search for the session's transcript, and return its path or nothing."""
        return ""

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        """The session for which an MCP server under this process was just called."""
        return None

    def follow(self, binding: Binding, taken: Container[str]) -> Binding | None:
        """For a session in a shared process, the one that has replaced it in its window.

        That is the same binding if none has, and None if it is too soon to tell. Sessions that
        are `taken` are known to be other members'.
        """
        return binding

    def can_resume(self, binding: Binding) -> bool:
        """Whether the host still has the session's conversation, for `Options.resume`."""
        return False

    def is_resumed(self, binding: Binding) -> bool:
        """Whether the session is open again since its process ended, though no hook has said so."""
        return False


def transcript_tail(path: str) -> bytes | None:
    """The end of a host's transcript, if it can be read. No transcript's format is official."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(0, size - _TRANSCRIPT_TAIL))
            return file.read()
    except OSError:
        return None


def newest_first(tail: bytes, *marks: bytes) -> Iterator[dict[str, Any]]:
    """The entries of a JSON transcript that hold any of the marks. A partial line is none."""
    end = len(tail)
    while end > 0:
        start = tail.rfind(b"\n", 0, end)
        line = tail[start + 1 : end]
        end = start
        if line.startswith(b"{") and any(mark in line for mark in marks):
            with suppress(ValueError):
                yield json.loads(line)


def time_of(entry: Mapping[str, Any]) -> float:
    """When a transcript's entry was written, or 0 if it does not say."""
    try:
        return datetime.fromisoformat(entry["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return 0


def time_of_last(tail: bytes, is_wanted: Callable[[dict[str, Any]], bool]) -> float | None:
    """When the last wanted entry was written or, if there is none, the first of any kind."""
    at = None
    for entry in newest_first(tail, b'"timestamp"'):
        at = time_of(entry) or at
        if is_wanted(entry):
            break
    return at


def entries_with(tail: bytes, text: str) -> list[bytes]:
    """The lines of a JSON transcript that hold a text."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1].encode()
    return [entry for entry in tail.split(b"\n") if escaped in entry]
