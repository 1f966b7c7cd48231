"""The contract that every agent host keeps. Hooks import this, so heavy imports come late."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.core.agent import Binding
from swarm_bus.core.screen import Row, Screen, rows
from swarm_bus.model import Check, State
from swarm_bus.system.processes import Process

Waker = Callable[[str], bool]
"""Starts a turn with some text and no keystrokes, and says whether the text was taken."""

_TRANSCRIPT_TAIL = 256 * 1024
_DIALOG_FOOTER = r"(?i)\b(esc|enter) (to )?(cancel|back|skip|decline|confirm|continue)\b"


def transcript_tail(path: str) -> bytes | None:
    """The end of a host's transcript, if it can be read. No transcript's format is official."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TRANSCRIPT_TAIL))
            return file.read()
    except OSError:
        return None


def entries_with(tail: bytes, text: str) -> list[bytes]:
    """The lines of a JSON transcript that hold a text."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1].encode()
    return [entry for entry in tail.split(b"\n") if escaped in entry]


class View(NamedTuple):
    """What a screen says of its agent."""

    state: State
    draft: str = ""
    """What is typed in the input box, as far as it shows."""
    clipped: bool = False
    """The draft begins above what shows."""


class Hook(NamedTuple):
    trigger: str
    """The host's name for the event."""
    event: str
    """swarm's name for it, as hooks/hook.sh takes it."""
    matcher: str = ""
    options: Mapping[str, object] = {}


class Entry(NamedTuple):
    """An item of a list in the host's JSON settings."""

    path: tuple[str, ...]
    value: object


COMMON_HOOKS = (
    Hook("SessionStart", "start"),
    Hook("UserPromptSubmit", "prompt"),
    Hook("PermissionRequest", "dialog"),
    Hook("PostToolUse", "tool"),
    Hook("Stop", "stop"),
)


class Host(ABC):
    name: str
    title: str
    oldest_version: str
    session_variable: str
    tool_variable: str
    """Set for the commands that it runs, by every version."""
    private_variables: tuple[str, ...]
    """How the names start of the variables that belong to one session."""
    folder_variable: str
    prompt_mark: str
    """What the first row of the input box starts with."""
    settings_file: str
    hooks: tuple[Hook, ...]
    after_install: str
    uses_login_shell = False
    trusts_by_position = False
    """A hook that moves in its list has to be reviewed again."""

    def runs_as(self, argv: Sequence[str]) -> bool:
        """Whether a command line is this host, or the script that launches it."""
        names = [os.path.basename(word).partition(".")[0] for word in argv[:2]]
        return names[:1] == [self.name] or (
            names[1:] == [self.name] and names[0] in ("node", "bun", "sh", "bash")
        )

    def is_shared(self, argv: Sequence[str]) -> bool:
        """Whether the process serves many sessions, so that its pane and variables mislead."""
        return False

    def is_subagent(self, env: Mapping[str, str]) -> bool:
        return False

    def follow(self, binding: Binding, taken: Container[str]) -> Binding | None:
        """For a session in a shared process, the one that has replaced it in its window.

        That is the same binding if none has, and None if it is too soon to tell. Sessions that
        are `taken` are known to be other members'.
        """
        return binding

    def is_resumed(self, binding: Binding) -> bool:
        """Whether the session is open again since its process ended, though no hook has said so."""
        return False

    def rule_entries(self, commands: Sequence[str]) -> list[Entry]:
        """The settings that let these swarm commands run unasked."""
        return []

    def rule_files(self, commands: Sequence[str]) -> dict[str, str]:
        """The same, for a host that keeps its rules in files of their own."""
        return {}

    @abstractmethod
    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        """The session for which an MCP server under this process was just called."""

    @abstractmethod
    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        """The files that a call to one of its edit tools would change."""

    @abstractmethod
    def carry_on(self, words: str) -> dict[str, object]:
        """The Stop hook's answer that continues the turn with these words."""

    @abstractmethod
    def check_trust(self, env: Mapping[str, str], settings: dict[str, Any], script: str) -> Check:
        """Whether the host will run the installed hooks, whose commands start with `script`."""

    def project_settings(self, project: str) -> list[str]:
        """The files in which a project overrides the user's settings, the strongest last."""
        return []

    def check_sandbox(self, layers: Sequence[Any], commands: Sequence[str]) -> Check | None:
        """If these settings, the strongest last, set up a sandbox: whether swarm runs outside."""
        return None

    def folder(self, env: Mapping[str, str]) -> str:
        """Where it keeps its settings."""
        return os.path.abspath(
            os.path.expanduser(env.get(self.folder_variable) or f"~/.{self.name}")
        )

    def skills_home(self, env: Mapping[str, str]) -> str:
        """The folder whose `skills` it reads."""
        return self.folder(env)

    @abstractmethod
    def arguments(self, autonomous: bool) -> list[str]:
        """The flags with which to spawn it."""

    @abstractmethod
    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        """What to remember of a session, so that any process can ask after it and wake it."""

    @abstractmethod
    def report(self, binding: Binding) -> State | None:
        """What the host's own files say that the session is doing, if they can be read."""

    @abstractmethod
    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        """Whether the transcript has the line in a recent prompt. None if there is none."""

    def most_continuations(self, env: Mapping[str, str]) -> float:
        """How many times running its Stop hook may continue a turn."""
        return float("inf")

    @abstractmethod
    def wakers(self, binding: Binding) -> list[Waker]:
        """The ways to wake the session without typing, best first."""

    @abstractmethod
    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        """Whether the rows around the input box show a turn in progress."""

    @abstractmethod
    def is_placeholder(self, text: str) -> bool:
        """Whether text in the box is the host's own, judged without styles."""

    def read(self, screen: Screen) -> View:
        """Read a screen. Only the bottom counts: the conversation above can quote anything."""
        lines = rows(screen)
        box = self._find_box(lines)
        if screen.dialog:
            return View(State.BLOCKED)
        if box is None:
            footer = " ".join(row.text.strip() for row in lines[-3:])
            return View(State.BLOCKED if re.search(_DIALOG_FOOTER, footer) else State.UNKNOWN)
        top, bottom = box
        draft = self._draft(screen, lines[top + 1 : bottom])
        clipped = "↑" in lines[top].text + lines[top + 1].text[-1:]
        if clipped:
            draft = re.sub(r"(?m)\s[↑↓]$", "", draft)  # the box's own arrows
        above, below = lines[:top], lines[bottom + 1 :]
        if self.has_dialog(screen, above):
            return View(State.BLOCKED, draft, clipped)
        busy = self.is_working(screen, above, below)
        return View(State.BUSY if busy else State.IDLE, draft, clipped)

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        """Whether a dialog is open although the input box shows."""
        return False

    def _find_box(self, lines: list[Row]) -> tuple[int, int] | None:
        """The rules above and below the input box, which is the last thing drawn but a footer."""
        rules = [index for index, row in enumerate(lines) if row.text.startswith("───")]
        if len(rules) < 2 or rules[-1] - rules[-2] < 2:
            return None
        top, bottom = rules[-2:]
        first, footer = lines[top + 1].text, lines[bottom + 1 :]
        marked = re.match(self.prompt_mark, first) or "↑" in lines[top].text
        # Whatever follows a box that an exited agent left behind starts at the left edge.
        stray = any(row.text[:1].strip() for row in footer)
        asking = re.search(_DIALOG_FOOTER, " ".join(row.text.strip() for row in footer))
        return (top, bottom) if marked and not stray and not asking else None

    def _draft(self, screen: Screen, box: list[Row]) -> str:
        text = "\n".join(row.text[2:] for row in box)
        if screen.box_empty is False:
            return text or " "
        if screen.styled:
            solid = "\n".join(row.solid[2:] for row in box).strip()
            # The cursor may be drawn over a placeholder's first character, which undims it.
            ghost = solid != text.strip() and solid in ("", text[:1])
            return "" if ghost else text
        return "" if screen.box_empty or self.is_placeholder(text) else text
