"""What can be seen of a host's sessions from outside, with no help from a hook.

A host has three classes for this. `Sessions` reads the host's own files and wakes a session,
`Tokens` counts what a session has used, and `Screens` reads its pane.
"""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

from swarm_bus.hosts.base.events import ToolCall
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Row, Screen, rows

Waker = Callable[[str], bool]
"""Starts a turn with some text and no keystrokes, and says whether the text was taken."""
_TRANSCRIPT_TAIL = 256 * 1024
_LARGEST_ENTRY = 8 << 20  # bytes
_RESET = r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)"
_RULE = "───"
_MARK_WIDTH = 2
_DIALOG_FOOTER = r"(?i)\b(esc|enter) (to )?(cancel|back|skip|decline|confirm|continue)\b"


class BaseSessions(ABC):
    """Where a host offers no way to tell, the defaults say "unknown"."""

    @abstractmethod
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        """What to remember of a session, so that any process can ask after it and wake it."""

    def wakers(self, binding: Binding) -> list[Waker]:
        """The ways to wake the session without typing, best first. There may be none."""
        return []

    def message_socket(self, binding: Binding) -> Waker | None:
        """A way in that is quicker than typing, marks a peer's text as a teammate's, and
        is known to open no dialog. The transcript must show what it has taken."""
        return None

    def report(self, binding: Binding) -> State | None:
        """What the host's own files say that the session is doing, if they can be read."""
        return None

    def dialog(self, binding: Binding) -> str | None:
        """If those files show an open dialog: something that tells it from the next."""
        return None

    def has_result(self, binding: Binding, request: ToolCall, since: float) -> bool:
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

    @abstractmethod
    def events_in(self, entry: dict[str, Any]) -> Iterable["Event"]:
        """What one entry of a transcript says has happened. Another entry may say the same."""

    def entries(self, transcript: str) -> Iterator[dict[str, Any]]:
        """All of a transcript's entries, oldest first."""
        return oldest_first(transcript)

    def entries_before(self, transcript: str, place: int | None) -> Iterator["Placed"]:
        """The entries before a place or the end, newest first. Only a few are read at a time."""
        with suppress(OSError), open(transcript, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            for start, end in _lines_before(file, size if place is None else min(place, size)):
                if end - start > _LARGEST_ENTRY:
                    yield Placed(start, None)
                    continue
                line = os.pread(file.fileno(), end - start, start)
                if line.startswith(b"{"):
                    with suppress(ValueError):
                        yield Placed(start, json.loads(line))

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


class Placed(NamedTuple):
    """An entry of a transcript."""

    place: int
    entry: dict[str, Any] | None
    """None if it is too large to read."""


def _lines_before(file: BinaryIO, end: int) -> Iterator[tuple[int, int]]:
    """Where each line before an offset starts and ends, the last one first."""
    for stop in range(end, 0, -_TRANSCRIPT_TAIL):
        offset = max(0, stop - _TRANSCRIPT_TAIL)
        block = os.pread(file.fileno(), stop - offset, offset)
        for newline in reversed([*re.finditer(b"\n", block)]):
            yield offset + newline.end(), end
            end = offset + newline.start()
    yield 0, end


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


def oldest_first(path: str) -> Iterator[dict[str, Any]]:
    """All the entries of a JSON transcript. The file may be gone, and a partial line is none."""
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            if line.startswith(b"{"):
                with suppress(ValueError):
                    yield json.loads(line)


def text_in(content: object) -> str:
    """The words in a message's content, which is a text or a list of texts and blocks."""
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case list(blocks):
            return "\n".join(filter(None, map(text_in, blocks)))
    return ""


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


def reset_in(text: str, said_at: float) -> float | None:
    """When a usage limit ends, by an error that gives the local time, and any other day's date."""
    found = re.search(_RESET, text)
    if not found:
        return None
    day, year, time = found.groups()
    date = f"{day} {year}" if day else f"{datetime.fromtimestamp(said_at):%b %d %Y}"
    try:
        return datetime.strptime(f"{date} {time}", "%b %d %Y %I:%M %p").timestamp()
    except ValueError:
        return None


def entries_with(tail: bytes, text: str) -> list[bytes]:
    """The lines of a JSON transcript that hold a text."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1].encode()
    return [entry for entry in tail.split(b"\n") if escaped in entry]


class Said(NamedTuple):
    """Words that the model was given or, if it is `by_agent`, that it answered."""

    at: float
    text: str
    by_agent: bool = False
    is_stand_in: bool = False
    """The host has put it in the place of its model's answer, as it does with an error."""


class Called(NamedTuple):
    at: float
    call_id: str
    tool: str
    arguments: object


class Returned(NamedTuple):
    at: float
    call_id: str
    text: str


Event = Said | Called | Returned


class Reply(NamedTuple):
    """One answer of the model's, as one line of a transcript describes it."""

    id: str
    """Several lines in a row may describe the same reply, and some only a part of its tokens."""
    at: float
    input: int
    """With the tokens that were read from a cache, or written to one."""
    output: int
    model: str = ""
    """Nothing, where an earlier line has named it."""
    cached: int = 0
    """The part of `input` that was read from a cache."""
    written: int = 0
    """The part of `input` that was written to a cache."""
    written_for_an_hour: int = 0
    """The part of `written` that is kept longer, at a higher price."""


class BaseTokens(ABC):
    """Finds in a host's transcripts the tokens that a session has used.

    No transcript's format is official, so the caller skips a line whose shape is a surprise.
    """

    @abstractmethod
    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        """The reply that a line describes, unless it was copied from another session."""

    def lines(self, transcript: str, offset: int) -> Iterator[tuple[bytes, int]]:
        """The whole lines from an offset on, each with the next offset. The file may be gone."""
        with suppress(OSError), open(transcript, "rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                offset += len(line)
                yield line, offset

    def model_in(self, line: bytes) -> str | None:
        """The model that a line names for the replies that follow, if those do not name it."""
        return None

    def subagents_beside(self, transcript: str) -> list[str]:
        """The subagents' transcripts that can be found from the place of the session's own."""
        return []

    def subagent_in(self, line: bytes) -> str | None:
        """The session of a subagent that a line names, where subagents have sessions."""
        return None


class View(NamedTuple):
    """What a screen says of its agent."""

    state: State
    draft: str = ""
    """What is typed in the input box, as far as it shows."""
    clipped: bool = False
    """The draft begins above what shows."""


class BaseScreens(ABC):
    escapes = 1
    """How many presses of Escape end a turn."""
    active_text: str | None = None
    """A regular expression for text that this host would act on if it were typed, such as `@file`.

    A message that matches is not typed: its reader gets a pointer. `delivery/message_texts.py`
    has the pattern that all hosts share, so this has only what is special to one.
    """
    enter_delay = 0.0
    """How long a paste must have shown, for Enter to submit it."""

    @abstractmethod
    def read(self, screen: Screen) -> View:
        """What the agent is doing. `IDLE` with no draft gets typed into, so doubt is `UNKNOWN`.

        The conversation on the screen can quote anything, and must count for nothing.
        """

    def pieces(self, line: str) -> list[str]:
        """How to paste a line, for the input box to show it as it is."""
        return [line]


class BoxedScreens(BaseScreens):
    """Screens that end in an input box between two rules, and a footer.

    Only the bottom of a screen counts, as the conversation above can quote anything.
    """

    prompt_mark: str
    """A pattern for what the first row of the input box starts with."""

    @abstractmethod
    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        """Whether the rows around the input box show a turn in progress."""

    @abstractmethod
    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        """Whether a dialog is open although the input box shows."""

    @abstractmethod
    def is_placeholder(self, text: str) -> bool:
        """Whether text in the box is the host's own, judged without styles."""

    def read(self, screen: Screen) -> View:
        if screen.dialog:
            return View(State.BLOCKED)
        lines = rows(screen)
        box = self._find_box(screen, lines)
        if box is None:
            return View(State.BLOCKED if _asks_for_a_key(lines[-3:]) else State.UNKNOWN)
        top, bottom = box
        draft = self._draft(screen, lines[top + 1 : bottom])
        clipped = "↑" in lines[top].text or lines[top + 1].text.endswith("↑")
        if clipped:
            draft = re.sub(r"(?m)\s[↑↓]$", "", draft)  # the box's own arrows
        above = lines[:top]
        below = lines[bottom + 1 :]
        if self.has_dialog(screen, above):
            return View(State.BLOCKED, draft, clipped)
        if self.is_working(screen, above, below):
            return View(State.BUSY, draft, clipped)
        return View(State.IDLE, draft, clipped)

    def edges(self, screen: Screen, lines: list[Row]) -> list[int]:
        """The rows that may be the top or the bottom of a box."""
        return [index for index, row in enumerate(lines) if row.text.startswith(_RULE)]

    def _find_box(self, screen: Screen, lines: list[Row]) -> tuple[int, int] | None:
        """The rules above and below the input box, which is the last thing drawn but a footer."""
        rules = self.edges(screen, lines)
        if len(rules) < 2 or rules[-1] - rules[-2] < 2:
            return None
        top, bottom = rules[-2:]
        footer = lines[bottom + 1 :]
        is_marked = re.match(self.prompt_mark, lines[top + 1].text) or "↑" in lines[top].text
        # Whatever follows a box that an exited agent left behind starts at the left edge.
        is_left_behind = any(map(starts_at_edge, footer))
        if not is_marked or is_left_behind or _asks_for_a_key(footer):
            return None
        return top, bottom

    def _draft(self, screen: Screen, box: list[Row]) -> str:
        """What the user has typed in the box, which a placeholder is not."""
        text = "\n".join(row.text[_MARK_WIDTH:] for row in box)
        if screen.box_empty is False:
            return text or " "
        if screen.styled:
            solid = "\n".join(row.solid[_MARK_WIDTH:] for row in box).strip()
            # The cursor may be drawn over a placeholder's first character, which undims it.
            is_dim = solid != text.strip() and solid in ("", text[:1])
            return "" if is_dim else text
        return "" if screen.box_empty or self.is_placeholder(text) else text


def starts_at_edge(row: Row) -> bool:
    """Whether a row has text in its first column."""
    return bool(row.text[:1].strip())


def has_spinner_in_title(screen: Screen) -> bool:
    return bool(re.match("[⠁-⣿]", screen.title))


def _asks_for_a_key(footer: list[Row]) -> bool:
    """Whether these rows say how to answer a dialog."""
    text = " ".join(row.text.strip() for row in footer)
    return bool(re.search(_DIALOG_FOOTER, text))
