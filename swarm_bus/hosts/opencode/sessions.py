"""What can be seen of OpenCode's sessions: their files, their tokens and their screens."""

import json
import os
import re
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any, NamedTuple
from unicodedata import east_asian_width
from urllib.parse import quote

from swarm_bus.hosts.base.sessions import (
    BaseScreens,
    BaseSessions,
    BaseTokens,
    Called,
    Event,
    Placed,
    Reply,
    Returned,
    Said,
    View,
    text_in,
)
from swarm_bus.hosts.opencode import events
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure
from swarm_bus.system import processes
from swarm_bus.util.screen import Screen, rows

_RECENT = 40
_BAR = "┃"
_BOTTOM = r"( +)╹▀+"
_MARGIN = 3
_LEAST_FULL_HEIGHT = 6  # a longer draft may scroll, with nothing to show that it has
_PLACEHOLDER = r'Ask anything(…|\.\.\.)\s+"[^"]*"'
_SPINNER = r" *([■⬝]|\[⋯\])"
_AT_WORK = rf"^{_SPINNER}|esc (again to )?interrupt"
# A request or a question takes the place of the box.
_REQUEST_KEYS = r"\benter (confirm|submit|toggle)|\besc (dismiss|cancel)|Allow once"
# Any other dialog is drawn over the conversation. Its title row ends in the key that closes it.
_DIALOG_TITLE = r"\S {2,}esc(/enter)?( {2}|$)"
_PIECE = 150  # in UTF-16 units. It folds a longer paste, which then cannot be checked.
_BEFORE_EXTENSION = r"(?i)(?<=\.)(?=a?png|avif|gif|jpe?g|pdf|svg|webp)"


class Sessions(BaseSessions):
    """Its database shows them. It listens on no port, so a sleeping hook has to wake one."""

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        return {"database": database_for(env)}

    def failure(self, binding: Binding) -> Failure | None:
        match _history(binding).last_message():
            case {"error": {"name": "MessageAbortedError"}}:
                return None
            case {"error": dict(error), "time": {"completed": at}}:
                is_current = at / 1000 > processes.started_at(binding.process)
                return events.failure_of(error, at / 1000) if is_current else None
        return None

    def replied_at(self, binding: Binding) -> float | None:
        history = _history(binding)
        return history.replied_at() or history.began_at()

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        prompts = _history(binding).recent_prompts()
        return any(line in prompt for prompt in prompts) if prompts else None

    def transcript(self, binding: Binding) -> str:
        return _history(binding).path if self.can_resume(binding) else ""

    def entries(self, transcript: str) -> Iterator[dict[str, Any]]:
        return iter(History.at(transcript).parts())

    def entries_before(self, transcript: str, place: int | None) -> Iterator[Placed]:
        history = History.at(transcript)
        parts = history.parts_before(place)
        while parts:
            yield from parts
            parts = history.parts_before(parts[-1].place)

    def events_in(self, entry: dict[str, Any]) -> Iterator[Event]:
        at = entry["at"]
        match entry["part"]:
            case {"type": "text", "text": str(text)}:
                yield Said(at, text, by_agent=entry["role"] == "assistant")
            case {"type": "tool", "callID": str(call), "tool": str(tool), "state": dict(state)}:
                yield Called(at, call, tool, state.get("input"))
                if state.get("status") in ("completed", "error"):
                    yield Returned(at, call, text_in(state.get("output") or state.get("error")))

    def can_resume(self, binding: Binding) -> bool:
        return _history(binding).began_at() is not None


_PARTS = """SELECT part.rowid, part.time_created, json_extract(message.data, '$.role'), part.data
            FROM part JOIN message ON message.id = message_id WHERE part.session_id = ?"""


def _entry(milliseconds: int, role: str, data: str) -> dict[str, Any]:
    return {"at": milliseconds / 1000, "role": role, "part": json.loads(data)}


class History(NamedTuple):
    """One session, in the SQLite file in which OpenCode keeps them all.

    The file's format is not official, and whatever cannot be read counts as not there.
    """

    database: str
    session: str

    @classmethod
    def at(cls, path: str) -> "History":
        return cls(*os.path.split(path))

    @property
    def path(self) -> str:
        """What stands for the path of a transcript."""
        return os.path.join(*self)

    def began_at(self) -> float | None:
        """None if there is no such session."""
        rows = self._ask("SELECT time_created FROM session WHERE id = ?")
        return rows[0][0] / 1000 if rows else None

    def subagents(self) -> list["History"]:
        """At any depth."""
        rows = self._ask("SELECT id FROM session WHERE parent_id = ?")
        children = [History(self.database, child) for [child] in rows]
        return [each for child in children for each in (child, *child.subagents())]

    def last_message(self) -> dict[str, Any]:
        rows = self._ask(
            "SELECT data FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC "
            "LIMIT 1"
        )
        return dict(json.loads(rows[0][0])) if rows else {}

    def recent_prompts(self) -> list[str]:
        rows = self._ask(
            """SELECT json_extract(data, '$.text') FROM part WHERE message_id IN (
                   SELECT id FROM message
                   WHERE session_id = ? AND json_extract(data, '$.role') = 'user'
                   ORDER BY time_created DESC LIMIT ?)""",
            _RECENT,
        )
        return [text for [text] in rows if text]

    def replied_at(self) -> float | None:
        """A request that fails leaves a message, but nothing that the model has said or done."""
        rows = self._ask(
            """SELECT part.time_updated FROM message JOIN part ON message_id = message.id
               WHERE message.session_id = ? AND json_extract(message.data, '$.role') = 'assistant'
               AND json_extract(part.data, '$.type') IN ('text', 'reasoning', 'tool')
               ORDER BY message.time_created DESC, part.id DESC LIMIT 1"""
        )
        return rows[0][0] / 1000 if rows else None

    def parts(self) -> list[dict[str, Any]]:
        """Each part of each message, oldest first."""
        rows = self._ask(f"{_PARTS} ORDER BY part.time_created, part.id")
        return [_entry(*row) for _, *row in rows]

    def parts_before(self, place: int | None) -> list[Placed]:
        """The last few that were stored before a place, newest first."""
        query = f"{_PARTS} AND part.rowid < ? ORDER BY part.rowid DESC LIMIT 20"
        rows = self._ask(query, sys.maxsize if place is None else place)
        return [Placed(rowid, _entry(*row)) for rowid, *row in rows]

    def steps_after(self, milliseconds: int) -> list[tuple[str, int, str, str]]:
        """The id, time, tokens and model of each later reply. A fork's copies are older than it."""
        return self._ask(
            """SELECT part.id, part.time_created, json_extract(part.data, '$.tokens'),
                      json_extract(message.data, '$.modelID')
               FROM part JOIN message ON message.id = message_id
                         JOIN session ON session.id = part.session_id
               WHERE part.session_id = ? AND part.time_created > ?
               AND json_extract(part.data, '$.type') = 'step-finish'
               AND json_extract(message.data, '$.time.created') >= session.time_created
               ORDER BY part.time_created""",
            milliseconds,
        )

    def _ask(self, query: str, *values: object) -> list[Any]:
        """The session's id is the query's first value.

        A plain reader that is the first to open the file rebuilds its -shm file under a lock, and
        an OpenCode that starts at that moment exits with "database is locked". `readonly_shm`
        rebuilds nothing, but cannot be used where there is no such file yet.
        """
        address = f"file:{quote(os.fsencode(self.database))}?mode=ro"
        for each in (f"{address}&readonly_shm=1", address):
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(each, timeout=1, uri=True)) as sql,
            ):
                return sql.execute(query, (self.session, *values)).fetchall()
        return []


def database_for(env: Mapping[str, str]) -> str:
    data = env.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, "opencode", env.get("OPENCODE_DB") or "opencode.db")


def _history(binding: Binding) -> History:
    return History(binding.details.get("database", ""), binding.session or "")


class Tokens(BaseTokens):
    """OpenCode stores the tokens of each reply in its database, from which lines are made up."""

    def lines(self, transcript: str, offset: int) -> Iterator[tuple[bytes, int]]:
        for step, at, tokens, model in History.at(transcript).steps_after(offset):
            yield json.dumps([step, at, tokens, model]).encode(), at

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        step, at, stored, model = json.loads(line)
        tokens = json.loads(stored)
        return Reply(
            id=step,
            at=at / 1000,
            input=int(tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"]),
            output=int(tokens["output"] + tokens["reasoning"]),
            model=model or "",
            cached=int(tokens["cache"]["read"]),
            written=int(tokens["cache"]["write"]),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        return [subagent.path for subagent in History.at(transcript).subagents()]


class Screens(BaseScreens):
    """The input box has a bar down its left, and ends in a row for the agent."""

    escapes = 2

    def read(self, screen: Screen) -> View:
        lines = [row.text for row in rows(screen)]
        titles = (line for line in lines if not re.match(_SPINNER, line))
        if screen.dialog or any(re.search(_DIALOG_TITLE, line) for line in titles):
            return View(State.BLOCKED)
        bottoms = [index for index, line in enumerate(lines) if re.match(_BOTTOM, line)]
        footer = lines[bottoms[-1] + 1 :] if bottoms else lines
        if not bottoms or any(line.lstrip().startswith(_BAR) for line in footer):
            is_asking = re.search(_REQUEST_KEYS, " ".join(footer[-6:]))
            return View(State.BLOCKED if is_asking else State.UNKNOWN)
        box = _box(lines[: bottoms[-1] + 1])
        # Whatever follows a box that a dead OpenCode has left behind starts at the left edge.
        if len(box) < 4 or " ·" not in box[-1] or any(line[:1].strip() for line in footer):
            return View(State.UNKNOWN)
        typed = box[1:-2]
        draft = "\n".join(typed)
        if re.fullmatch(_PLACEHOLDER, draft):
            draft = ""
        is_clipped = len(typed) >= _LEAST_FULL_HEIGHT
        if re.search(_AT_WORK, "\n".join(footer)):
            return View(State.BUSY, draft, is_clipped)
        if "commands" not in " ".join(footer):
            return View(State.UNKNOWN)
        return View(State.IDLE, draft, is_clipped)

    def pieces(self, line: str) -> list[str]:
        """None is blank, which would paste the clipboard, or names a file that it would attach."""
        most = _PIECE if max(line) <= "\uffff" else _PIECE // 2
        parts = re.split(_BEFORE_EXTENSION, line)
        return [
            piece for part in parts for piece in re.findall(rf"(?s)\s*\S.{{0,{most - 1}}}", part)
        ]


def _box(lines: list[str]) -> list[str]:
    """The rows of the box whose bottom is the last line, without any sidebar beside them."""
    *above, bottom = lines
    left = bottom.index("╹")
    right = bottom.rindex("▀")
    barred = takewhile(lambda line: line[left : left + 1] == _BAR, reversed(above))
    inside = [_within(line, right)[left + _MARGIN :].rstrip() for line in barred]
    return inside[::-1]


def _within(line: str, columns: int) -> str:
    """The start of a line, where a wide character takes two columns."""
    for index, character in enumerate(line):
        columns -= 2 if east_asian_width(character) in "WF" else 1
        if columns < 0:
            return line[:index]
    return line
