"""Copilot CLI's running sessions: their logs of events, and the socket of swarm's extension."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from swarm_bus.core.agent import Binding, Mode
from swarm_bus.core.failure import Failure
from swarm_bus.hosts.base.sessions import (
    BaseSessions,
    Waker,
    entries_with,
    newest_first,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.copilot import HOST, sessions_in
from swarm_bus.model import State
from swarm_bus.system import processes
from swarm_bus.system.processes import Process

_PROMPT = b'"type":"user.message"'
_START_UP = 3.0
_FINAL_ERRORS = ("authentication", "authorization", "policy", "quota", "context_limit")
_FINAL_STATUSES = (400, 401, 402, 403, 404)
# What a session is doing, if this is the last of these events.
_AFTER = {
    "session.start": State.IDLE,
    "session.resume": State.IDLE,
    "session.shutdown": State.IDLE,  # by /clear
    "session.error": State.IDLE,
    "abort": State.IDLE,
    "user.message": State.BUSY,
    "assistant.turn_start": State.BUSY,
}


class Sessions(BaseSessions):
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": HOST.folder(env)}

    def transcript(self, binding: Binding) -> str:
        path = _log_of(binding, binding.session)
        return path if os.path.exists(path) else ""

    def wakers(self, binding: Binding) -> list[Waker]:
        folder = os.path.join(binding.details["folder"], "swarm")
        sockets = _files_of(binding, folder, r"(\d+)\.sock")
        return [partial(_post, path) for path in sockets[:1]]

    def report(self, binding: Binding) -> State | None:
        session = _current(binding)
        tail = transcript_tail(_log_of(binding, session))
        launched_at = processes.started_at(binding.process)
        if not tail or not launched_at:
            is_cleared = binding.session not in (None, session)  # and has had no prompt since
            return State.IDLE if is_cleared else None
        if time_of(next(newest_first(tail, b'"timestamp"'), {})) < launched_at:
            # A resumed session writes nothing until its first prompt.
            return State.IDLE if time.time() > launched_at + _START_UP else None
        return _state_in(tail)

    def failure(self, binding: Binding) -> Failure | None:
        tail = _tail(binding)
        if b'"session.error"' not in tail:
            return None
        turns = _AFTER.keys() - ({"session.shutdown"} if binding.has_runner else set())
        last = next((event for event in _own_events(tail) if event["type"] in turns), {})
        match last:
            case {"type": "session.error", "data": {"message": str(text)} as error}:
                if time_of(last) < processes.started_at(binding.process):
                    return None
                is_final = error.get("errorType") in _FINAL_ERRORS
                is_refused = error.get("statusCode") in _FINAL_STATUSES
                return Failure(time_of(last), text, is_final or is_refused)
        return None

    def replied_at(self, binding: Binding) -> float | None:
        return time_of_last(_tail(binding), lambda event: event.get("type") == "assistant.message")

    def traces(self, binding: Binding) -> list[str]:
        return [_log_of(binding, _current(binding))]

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        is_known = False
        for session in _open_sessions(binding):
            is_known = True  # its log begins with its first prompt
            tail = transcript_tail(_log_of(binding, session)) or b""
            if any(_PROMPT in entry for entry in entries_with(tail, line)):
                return True
        return False if is_known else None

    def can_resume(self, binding: Binding) -> bool:
        with suppress(OSError), open(self.transcript(binding), "rb") as events:
            return any(_PROMPT in event for event in events)
        return False

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        session = env.get(HOST.session_variable)
        details = self.details(env, session)
        return _current(Binding(Mode.AGENT, session=session, process=process.key, details=details))


def _log_of(binding: Binding, session: str | None) -> str:
    return os.path.join(sessions_in(binding.details["folder"]), session or "", "events.jsonl")


def _current(binding: Binding) -> str | None:
    """After /clear, no hook tells of the new session until its first prompt."""
    return next(_open_sessions(binding), binding.session)


def _tail(binding: Binding) -> bytes:
    return transcript_tail(_log_of(binding, _current(binding))) or b""


def _open_sessions(binding: Binding) -> Iterator[str]:
    """Those that the member's process holds, its own first. A resumed one needs a prompt first."""
    folder = sessions_in(binding.details["folder"])

    def is_open(session: str) -> bool:
        return bool(_files_of(binding, os.path.join(folder, session), r"inuse\.(\d+)\.lock"))

    if binding.has_runner:
        return
    if binding.session and is_open(binding.session):
        yield binding.session
    with suppress(OSError):
        yield from (
            name for name in os.listdir(folder) if name != binding.session and is_open(name)
        )


def _files_of(binding: Binding, folder: str, pattern: str) -> list[str]:
    """The files in a folder that are named for a process of the member's, the newest first."""
    with suppress(OSError):
        named = filter(None, (re.fullmatch(pattern, name) for name in os.listdir(folder)))
        own = [os.path.join(folder, name[0]) for name in named if _is_its(binding, int(name[1]))]
        return sorted(own, key=os.path.getmtime, reverse=True)
    return []


def _is_its(binding: Binding, pid: int) -> bool:
    """Whether a process is part of the member's program. What its tools start has another group."""
    lineage = list(processes.lineage(pid))
    return any(each.key == binding.process and each.group == lineage[0].group for each in lineage)


def _own_events(tail: bytes) -> Iterator[dict[str, Any]]:
    """The events of a log, the newest first, without those of subagents."""
    events = newest_first(tail, b'"type"')
    return (event for event in events if "type" in event and not event.get("agentId"))


def _state_in(tail: bytes) -> State | None:
    events = _own_events(tail)
    is_answered = False
    for event in events:
        if event["type"] == "permission.requested" and not is_answered:
            return State.BLOCKED
        if event["type"] == "assistant.turn_end":
            return _after_a_step(events)
        if event["type"] in _AFTER:
            return _AFTER[event["type"]]
        is_answered = is_answered or event["type"] == "permission.completed"
    return None


def _after_a_step(earlier: Iterator[dict[str, Any]]) -> State | None:
    """A reply that called no tool has ended the turn. After any other, another may follow."""
    for event in earlier:
        if event["type"] == "assistant.message":
            return None if event.get("data", {}).get("toolRequests") else State.IDLE
        if event["type"] in _AFTER:
            break
    return None


def _post(path: str, text: str) -> bool:
    """Have the extension send a prompt."""
    import socket

    with suppress(OSError), socket.socket(socket.AF_UNIX) as extension:
        extension.settimeout(2)
        extension.connect(path)
        extension.sendall(json.dumps(text).encode())
        extension.shutdown(socket.SHUT_WR)
        with suppress(TimeoutError):  # it has the text, and is only slow
            return bool(extension.recv(16))
        return True
    return False
