"""What can be seen of Gemini CLI's sessions: their files, their tokens and their screens."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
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
    entries_with,
    text_in,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.gemini import HOST, transcript
from swarm_bus.hosts.gemini.transcript import of_subagents
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure
from swarm_bus.system import processes
from swarm_bus.util.screen import Screen, rows

_FINAL = (
    r'"code":\s*4(?!08|29|99)\d\d\b|INVALID_ARGUMENT|UNAUTHENTICATED|PERMISSION_DENIED'
    r"|API key not valid"
)
_MARK = r" [>*](?: |$)"  # the star shows that nothing needs approval
_INDENT = "   "
_EDGES = ("▀▀▀", "───")  # below the box, in true colour and in none
_PLACEHOLDERS = ("Type your message or @path/to/file", "Press 'Esc' for NORMAL mode.")
_BOX_HEIGHT = 10
_STATUS_HEIGHT = 8
_WORKING = r" ?[⠁-⣿] | [^ >].*\(esc to"
_BUSY_TITLES = ("✦  ", "⏲  ")
_LONGEST_PASTE = 250  # it folds one of over 500, and counts an emoji as two


class Sessions(BaseSessions):
    """Only its transcripts tell of them, and nothing but keys can wake one."""

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        # A runner's home is temporary, and only links to the user's transcripts.
        return {"projects": os.path.realpath(os.path.join(HOST.folder(env), "tmp"))}

    def transcript(self, binding: Binding) -> str:
        """A resume may leave a second, empty one."""
        if not binding.session:
            return ""
        name = f"session-*-{glob.escape(binding.session[:8])}.jsonl"
        paths = glob.glob(f"{glob.escape(binding.details['projects'])}/*/chats/{name}")
        try:
            return max(paths, key=os.path.getsize, default="")
        except OSError:
            return ""

    def events_in(self, entry: dict[str, Any]) -> Iterable[Event]:
        return _events_in(entry)

    def report(self, binding: Binding) -> State | None:
        """No hook runs when the user ends a turn.

        An earlier process's last turn does not count: while it resumes, a prompt is lost.
        """
        last = transcript.last_event(self.transcript(binding))
        if not transcript.is_cancellation(last):
            return None
        return State.IDLE if time_of(last) > processes.started_at(binding.process) else None

    def failure(self, binding: Binding) -> Failure | None:
        match transcript.last_event(self.transcript(binding)):
            case {"type": "error", "content": str(text)} as entry if "[API Error" in text:
                return Failure(time_of(entry), text, bool(re.search(_FINAL, text)))
        return None

    def has_dropped_prompt(self, binding: Binding) -> bool:
        """It keeps a failed request only if that held the result of a tool call."""
        for entry in transcript.entries(self.transcript(binding)):
            if transcript.is_retraction(entry):
                return True
            if entry.get("type") in ("user", "gemini"):
                break
        return False

    def replied_at(self, binding: Binding) -> float | None:
        tail = transcript_tail(self.transcript(binding)) or b""
        return time_of_last(tail, lambda entry: entry.get("type") == "gemini")

    def traces(self, binding: Binding) -> list[str]:
        path = self.transcript(binding)
        return [path, *transcript.of_subagents(path, binding.session or "")] if path else []

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        tail = transcript_tail(self.transcript(binding))
        if tail is None:
            return None
        return any(
            b'"type":"user"' in entry and b'"functionResponse"' not in entry
            for entry in entries_with(tail, line)
        )

    def can_resume(self, binding: Binding) -> bool:
        return transcript.has_reply(self.transcript(binding))


def _events_in(entry: dict[str, Any]) -> Iterator[Event]:
    at = time_of(entry)
    text = text_in(entry.get("content"))
    if entry.get("type") in ("user", "gemini") and not text.startswith("<session_context>"):
        yield Said(at, text, by_agent=entry["type"] == "gemini")
    for call in entry.get("toolCalls") or []:
        match call:
            case {"id": str(call_id), "name": str(tool), "args": arguments}:
                yield Called(at, call_id, tool, arguments)
        match call:
            case {"id": str(call_id), "result": [{"functionResponse": {"response": result}}, *_]}:
                words = text_in(result.get("output") or result.get("error"))
                yield Returned(time_of(call), call_id, words)


class Tokens(BaseTokens):
    """Gemini CLI writes a reply's line again whenever one of its tool calls moves on."""

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"tokens":{' not in line:
            return None
        entry = json.loads(line)
        tokens = entry["tokens"]
        return Reply(
            id=entry["id"],
            at=time_of(entry),
            input=int(tokens["input"]) + int(tokens.get("tool") or 0),
            output=int(tokens["output"]) + int(tokens.get("thoughts") or 0),
            model=str(entry.get("model") or ""),
            cached=int(tokens.get("cached") or 0),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        with suppress(OSError, ValueError, LookupError), open(transcript, "rb") as file:
            return of_subagents(transcript, json.loads(file.readline())["sessionId"])
        return []


class Screens(BaseScreens):
    """The input box looks like a past prompt, but only a footer follows it."""

    active_text = r"@(?=\S)"  # it attaches a file even from the middle of a word
    enter_delay = 0.2  # Enter within 40 ms of a paste is a line break, and longer if it is busy

    def read(self, screen: Screen) -> View:
        lines = [row.text for row in rows(screen)]
        if screen.dialog or _ends_in_a_frame(lines):
            return View(State.BLOCKED)
        marks = [index for index, line in enumerate(lines) if re.match(_MARK, line)]
        if not marks:
            return View(State.UNKNOWN)
        top = marks[-1]
        rest = _rest_of_box(lines[top + 1 :])
        if not all(map(_may_be_footer, lines[top + 1 + len(rest) :])):
            return View(State.UNKNOWN)
        text = "\n".join(line[len(_INDENT) :] for line in [lines[top], *rest]).rstrip()
        is_empty = text.startswith("  ") and " ".join(text.split()) in _PLACEHOLDERS
        draft = "" if is_empty and screen.box_empty is not False else text or " "
        status = lines[max(top - _STATUS_HEIGHT, 0) : top]
        is_working = any(re.match(_WORKING, line) for line in status)
        state = State.BUSY if is_working or screen.title.startswith(_BUSY_TITLES) else State.IDLE
        return View(state, draft, clipped=draft.count("\n") + 1 >= _BOX_HEIGHT)

    def pieces(self, line: str) -> list[str]:
        """Pieces of even length, since a short one might be taken for a dropped file's path."""
        count = -(-len(line) // _LONGEST_PASTE)
        size = -(-len(line) // count)
        return [line[start : start + size] for start in range(0, len(line), size)]


def _rest_of_box(below: list[str]) -> list[str]:
    """It ends in a blank row or an edge. The footer's first row may be indented as its own are."""
    rest = list(takewhile(lambda line: not line or line.startswith(_INDENT), below))
    following = below[len(rest) :]
    if following and not following[0].startswith(_EDGES) and "" in rest:
        while rest[-1]:
            rest.pop()
    return rest


def _ends_in_a_frame(lines: list[str]) -> bool:
    """A dialog takes the place of the box, and may have a hint below it."""
    for line in reversed(lines[-3:]):
        if line.lstrip().startswith("╰─"):
            return True
        if line[:1].strip() or re.match(_MARK, line):
            break
    return False


def _may_be_footer(line: str) -> bool:
    """The conversation, a dialog's frame and a shell's prompt all start further left."""
    return line.startswith(_EDGES) or not re.match(r"\S| [╭│╰!]| \(r:\)", line)
