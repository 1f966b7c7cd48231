"""What can be seen of Copilot CLI's sessions: their files, their tokens and their screens.

Neither `events.jsonl` nor `session-store.db` is an official interface.
"""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from swarm_bus.hosts.base.sessions import (
    BaseScreens,
    BaseSessions,
    BaseTokens,
    Called,
    Event,
    Reply,
    Returned,
    Said,
    View,
    Waker,
    entries_with,
    newest_first,
    text_in,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.copilot import HOST, LOCK, sessions_in
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure, Mode
from swarm_bus.system import processes
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Screen, rows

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
_REPLIES = """SELECT id, created_at, model, input_tokens, output_tokens, cache_read_tokens,
    cache_write_tokens FROM assistant_usage_events WHERE session_id = ? AND id > ? ORDER BY id"""
# The box's top, the start of its first row, and its bottom. It has the second look where the
# terminal has told it its colours.
_FRAMES = (("───", "❯", "───"), ("╻▄▄", "┃", "╹▀▀"))
_MARK_WIDTH = 2
_ASKS = r"(?i)\b(esc|enter) (to )?(cancel|select|accept|confirm|close)\b"
_WORKS = r"(?m)^ +[○◎◉●∙] \w|\besc (esc|again to|to|interrupt)\b"
_TAKES_A_PROMPT = r"(?m)^ +(← open sidebar · )?(Interactive|Plan|Autopilot)\b|^ ← use sidebar"
_IN_SHELL_MODE = r"(?m)^ +(← open sidebar · )?Shell\b|exit shell mode"


class Sessions(BaseSessions):
    """Each has a log of events, and swarm's extension gives it a socket."""

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": HOST.folder(env)}

    def transcript(self, binding: Binding) -> str:
        path = _log_of(binding, binding.session)
        return path if os.path.exists(path) else ""

    def events_in(self, entry: dict[str, Any]) -> Iterable[Event]:
        event = None if entry.get("agentId") else _event_in(entry)
        return [event] if event else []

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
        return bool(_files_of(binding, os.path.join(folder, session), LOCK))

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


def _event_in(entry: dict[str, Any]) -> Event | None:
    at = time_of(entry)
    match entry.get("type"), entry.get("data"):
        case "user.message", {"content": str(text)}:
            return Said(at, text)
        case "hook.end", {"output": {"additionalContext": str(text)}}:
            return Said(at, text)
        case "assistant.message", {"content": str(text)}:
            return Said(at, text, by_agent=True)
        case "tool.execution_start", {"toolCallId": str(call), "toolName": str(tool)}:
            return Called(at, call, tool, entry["data"].get("arguments"))
        case "tool.execution_complete", {"toolCallId": str(call), "result": {"content": text}}:
            return Returned(at, call, text_in(text))
        case "tool.execution_complete", {"toolCallId": str(call), "error": {"message": text}}:
            return Returned(at, call, text_in(text))
    return None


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


class Tokens(BaseTokens):
    """Copilot CLI's own table of the model's replies, which has those of subagents too.

    The transcript has them as well, but taking a prompt back cuts it short.
    """

    def lines(self, transcript: str, offset: int) -> Iterator[tuple[bytes, int]]:
        session = Path(transcript).parent
        store = session.parents[1] / "session-store.db"
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True, timeout=1)) as db,
        ):
            for row in db.execute(_REPLIES, (session.name, offset)).fetchall():
                yield json.dumps(row).encode(), row[0]

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        number, created_at, model, *counts = json.loads(line)
        at = datetime.fromisoformat(created_at).replace(tzinfo=UTC).timestamp()
        tokens_in, tokens_out, cached, written = (int(count or 0) for count in counts)
        return Reply(str(number), at, tokens_in, tokens_out, model, cached, written)


class Screens(BaseScreens):
    """The input box is at the very bottom, and the footer under it tells the state."""

    escapes = 2

    def read(self, screen: Screen) -> View:
        lines = _beside_sidebar([row.text for row in rows(screen)])
        box, footer = _box_and_footer(lines)
        last_words = " ".join(" ".join(footer if box else lines[-3:]).replace("│", "").split())
        if screen.dialog or re.search(_ASKS, last_words):
            return View(State.BLOCKED)
        hints = "\n".join(footer)
        if not box or re.search(_IN_SHELL_MODE, hints):
            return View(State.UNKNOWN)
        draft = "\n".join(row[_MARK_WIDTH:] for row in box)
        if screen.box_empty is False:
            draft = draft or " "
        clipped = len(box) * 4 >= len(lines)  # it scrolls at about a third, and shows no sign
        if re.search(_WORKS, hints):
            return View(State.BUSY, draft, clipped)
        if re.search(_TAKES_A_PROMPT, hints):
            return View(State.IDLE, draft, clipped)
        return View(State.UNKNOWN)


def _beside_sidebar(lines: list[str]) -> list[str]:
    """The rows without the list of sessions, if that is open on their left."""
    is_open = len(lines) > 3 and all(re.match(r"[^│]{10,}│", line) for line in lines[-4:])
    return [line.partition("│")[2] for line in lines] if is_open else lines


def _box_and_footer(lines: list[str]) -> tuple[list[str], list[str]]:
    """The rows in the input box and those below it, which never start at the left edge."""
    at_edge = [index for index, line in enumerate(lines) if line[:1].strip()]
    for top, mark, bottom in _FRAMES:
        if at_edge and lines[at_edge[-1]].startswith(bottom):
            end = at_edge[-1]
            start = max((index for index in range(end) if lines[index].startswith(top)), default=-1)
            if start >= 0 and lines[start + 1].startswith(mark):
                return lines[start + 1 : end], lines[end + 1 :]
    return [], []
