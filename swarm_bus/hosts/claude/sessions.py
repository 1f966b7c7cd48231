"""What can be seen of Claude Code's sessions: their files, their tokens and their screens."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any

from swarm_bus.hosts.base.events import ToolCall
from swarm_bus.hosts.base.sessions import (
    BaseSessions,
    BaseTokens,
    BoxedScreens,
    Called,
    Event,
    Reply,
    Returned,
    Said,
    View,
    Waker,
    entries_with,
    has_spinner_in_title,
    newest_first,
    starts_at_edge,
    text_in,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.claude import BYPASS_FLAG, FINAL_ERRORS, HOST
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure, Mode
from swarm_bus.system import processes
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Row, Screen

_OWN_MODEL = "<synthetic>"
_STATUS = {"idle": State.IDLE, "busy": State.BUSY, "waiting": State.BLOCKED}
_HOLDING = ("crossSessionInbound", "bypassPermissions", "dangerously-skip-permissions")
_MANAGED_SETTINGS = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)
_KINDS_OF_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_SPINNER = r"[·✢✳✶✻✽*] [^·]*…"  # as in "✶ Thinking…"
_AWAITING_RESET = r"(Continuing (?:automatically|shortly).*) · esc to cancel"


class Sessions(BaseSessions):
    """It keeps a file on each running session, and each has an inbox socket."""

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"folder": HOST.folder(env)}

    def transcript(self, binding: Binding) -> str:
        return _transcript(binding)

    def events_in(self, entry: dict[str, Any]) -> Iterable[Event]:
        return () if entry.get("isSidechain") else _events_in(entry)

    def wakers(self, binding: Binding) -> list[Waker]:
        path = _own_record(binding).get("messagingSocketPath")
        # With permissions bypassed, a message on the socket would open a dialog.
        if not path or _is_bypassing(binding):
            return []
        return [partial(_post, path)]

    def message_socket(self, binding: Binding) -> Waker | None:
        record = _own_record(binding)
        path = record.get("messagingSocketPath")
        if (
            not path
            or not _transcript(binding)
            or _may_hold_messages(binding, record.get("cwd", ""))
        ):
            return None
        return partial(_post, path)

    def report(self, binding: Binding) -> State | None:
        return _STATUS.get(_own_record(binding).get("status", ""))

    def dialog(self, binding: Binding) -> str | None:
        record = _own_record(binding)
        is_open = record.get("status") == "waiting"
        return str(record.get("statusUpdatedAt")) if is_open else None

    def has_result(self, binding: Binding, request: ToolCall, since: float) -> bool:
        tail = transcript_tail(_transcript(binding)) or b""
        ended: set[str] = set()
        for entry in newest_first(tail, b'"type":"tool_use"', b'"type":"tool_result"'):
            is_new = time_of(entry) > since
            if not (is_new or ended):
                break
            for block in _blocks_of(entry):
                match block:
                    case {"type": "tool_result", "tool_use_id": str(call)} if is_new:
                        ended.add(call)
                    case {"type": "tool_use", "id": str(call), "name": tool, "input": arguments}:
                        if call in ended and ToolCall(tool, arguments) == request:
                            return True
        return False

    def failure(self, binding: Binding) -> Failure | None:
        tail = transcript_tail(_transcript(binding)) or b""
        if b'"isApiErrorMessage":true' not in tail:
            return None
        entries = newest_first(tail, b'"type":"user"', b'"type":"assistant"')
        last = next(filter(_is_in_conversation, entries), {})
        opened_at = _own_record(binding).get("startedAt", 0) / 1000
        return _failure_in(last) if time_of(last) > opened_at else None

    def replied_at(self, binding: Binding) -> float | None:
        return time_of_last(transcript_tail(_transcript(binding)) or b"", _is_reply)

    def traces(self, binding: Binding) -> list[str]:
        return [_own_record_path(binding), _transcript(binding)]

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        tail = transcript_tail(_transcript(binding))
        if tail is None:
            return None
        return any(
            re.search(rb'"type":"(user|queued_command)"', entry) and b'"tool_result"' not in entry
            for entry in entries_with(tail, line)
        )

    def can_resume(self, binding: Binding) -> bool:
        # One that is killed early leaves a transcript with no message, which it then refuses.
        with suppress(OSError), open(_transcript(binding), "rb") as entries:
            return any(b'"type":"user"' in entry for entry in entries)
        return False

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        binding = Binding(Mode.AGENT, process=process.key, details=self.details(env, None))
        return _own_record(binding).get("sessionId")


def _own_record(binding: Binding) -> dict[str, Any]:
    """The file in which a running Claude Code describes itself. Its format is not official."""
    try:
        with open(_own_record_path(binding), "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def _own_record_path(binding: Binding) -> str:
    """Nothing, for a session with no process of its own."""
    if not binding.process:
        return ""
    pid = processes.pid_of(binding.process)
    return os.path.join(binding.details["folder"], "sessions", f"{pid}.json")


def _transcript(binding: Binding) -> str:
    """The path of the session's transcript, or nothing. Its folder is named for the project."""
    session = _own_record(binding).get("sessionId") or binding.session
    projects = os.path.join(binding.details["folder"], "projects")
    with suppress(OSError):
        for project in os.listdir(projects):
            path = os.path.join(projects, project, f"{session}.jsonl")
            if os.path.exists(path):
                return path
    return ""


def _blocks_of(entry: dict[str, Any]) -> list[Any]:
    match entry:
        case {"message": {"content": list(blocks)}}:
            return blocks
    return []


def _events_in(entry: dict[str, Any]) -> Iterator[Event]:
    at = time_of(entry)
    match entry:
        case {"type": "user" | "assistant" as role, "message": {"content": content}}:
            by_agent = role == "assistant"
            is_stand_in = entry["message"].get("model") == _OWN_MODEL
            yield Said(at, text_in(content), by_agent, is_stand_in)
        case {"attachment": {"type": "hook_additional_context", "content": content}}:
            yield Said(at, text_in(content))
        case {"attachment": {"type": "queued_command", "prompt": content}}:
            yield Said(at, text_in(content))
    for block in _blocks_of(entry) if _is_in_conversation(entry) else []:
        match block:
            case {"type": "tool_use", "id": str(call), "name": str(tool), "input": arguments}:
                yield Called(at, call, tool, arguments)
            case {"type": "tool_result", "tool_use_id": str(call)}:
                yield Returned(at, call, text_in(block.get("content")))


def _is_in_conversation(entry: dict[str, Any]) -> bool:
    return entry.get("type") in ("user", "assistant") and not entry.get("isSidechain")


def _is_reply(entry: dict[str, Any]) -> bool:
    """Claude Code writes some of the assistant's entries itself, such as those for errors."""
    match entry:
        case {"type": "assistant", "message": {"model": model}}:
            return bool(model != _OWN_MODEL)
    return False


def _failure_in(entry: dict[str, Any]) -> Failure | None:
    match entry:
        case {"isApiErrorMessage": True, "message": {"content": [{"text": str(text)}, *_]}}:
            limits = entry.get("quotaLimits") or {}  # only a subscription has them
            resets_at = limits.get("resetsAt") if limits.get("status") == "rejected" else None
            return Failure(time_of(entry), text, entry.get("error") in FINAL_ERRORS, resets_at)
    return None


def _is_bypassing(binding: Binding) -> bool:
    """Whether permissions may be bypassed: as its hooks last said, or else by its command line."""
    mode = binding.permissions
    if mode:
        return mode == "bypassPermissions"
    try:
        process = processes.find(binding.process) if binding.process else None
    except OSError:
        return True
    return bool(process and BYPASS_FLAG in process.argv)


def _may_hold_messages(binding: Binding, project: str) -> bool:
    """Whether anything that it was started with speaks of what makes it hold or refuse them.

    A key can switch an idle session to bypassing, of which no hook would tell.
    """
    try:
        process = processes.find(binding.process or "")
    except OSError:
        return True
    texts = [*(process.argv if process else []), binding.permissions or ""]
    own = [
        os.path.join(project, ".claude", name) for name in ("settings.json", "settings.local.json")
    ]
    for path in os.path.join(binding.details["folder"], "settings.json"), *own, *_MANAGED_SETTINGS:
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            texts.append(file.read())
    return any(word in text for word in _HOLDING for text in texts)


def _post(path: str, text: str) -> bool:
    """Write a message to a session's inbox socket."""
    import _socket  # `socket` only wraps this, and takes seven times as long to load

    line = json.dumps({"type": "user", "message": {"role": "user", "content": text}})
    try:
        with closing(_socket.socket(_socket.AF_UNIX)) as inbox:  # a sandbox may refuse even this
            inbox.settimeout(2)
            inbox.connect(path)
            inbox.sendall(f"{line}\n".encode())
    except OSError:
        return False
    return True


class Tokens(BaseTokens):
    """A transcript has a line for each block of a reply, each with the reply's tokens."""

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"usage"' not in line:
            return None
        entry = json.loads(line)
        # /branch copies the lines so far, and the subagents' files as they are.
        is_copy = "forkedFrom" in entry or entry["sessionId"] != binding.session
        if entry["type"] != "assistant" or is_copy:
            return None
        tokens = entry["message"]["usage"]
        by_lifetime = tokens.get("cache_creation") or {}
        return Reply(
            id=entry["message"]["id"],
            at=datetime.fromisoformat(entry["timestamp"]).timestamp(),
            input=sum(int(tokens.get(kind) or 0) for kind in _KINDS_OF_INPUT),
            output=int(tokens["output_tokens"]),
            model=str(entry["message"].get("model") or ""),
            cached=int(tokens.get("cache_read_input_tokens") or 0),
            written=int(tokens.get("cache_creation_input_tokens") or 0),
            written_for_an_hour=int(by_lifetime.get("ephemeral_1h_input_tokens") or 0),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        subagents = os.path.join(transcript.removesuffix(".jsonl"), "subagents")
        return [
            os.path.join(folder, name)
            for folder, _, names in os.walk(subagents)
            for name in names
            if name.endswith(".jsonl")
        ]


class Screens(BoxedScreens):
    prompt_mark = "❯(\xa0|$)"  # history and menus follow the mark with a plain space

    def read(self, screen: Screen) -> View:
        # At a usage limit the footer names a key as a dialog's does, but the box takes a prompt.
        return super().read(screen._replace(text=re.sub(_AWAITING_RESET, r"\1", screen.text)))

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        # A narrow pane cuts the footer short, but keeps the spinner.
        last = next((row.text for row in reversed(above) if starts_at_edge(row)), "")
        if re.match(_SPINNER, last) or has_spinner_in_title(screen):
            return True
        return any("esc to int" in row.text.lower() for row in below)

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return any(row.text.startswith("  Send or clear your") for row in above[-3:])

    def is_placeholder(self, text: str) -> bool:
        return bool(re.fullmatch(r'Try "[^"\n]*["…]|Press up to edit queued messages', text))
