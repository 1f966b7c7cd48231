"""The contract: what every terminal does, and the abilities that one may have besides.

A terminal inherits from each ability that it has. A caller asks for one with `Terminal.require`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from swarm_bus import model
from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Screen

Wanted = TypeVar("Wanted", bound="Ability")


class Refused(TransportError):
    """The terminal certainly did not act. After any other error it may have."""


class Tab(NamedTuple):
    """A tab to open."""

    argv: list[str]
    title: str
    beside: Pane | None
    """A pane in the workspace to use."""
    workspace: str
    """Failing that, the title of the workspace to use, which is made if need be."""
    env: Mapping[str, str]
    """For any program that has to be started in order to open it."""


class Opened(NamedTuple):
    """A tab that has been opened."""

    place: str
    """Where it is, in words for the user."""
    attach: str | None = None
    """The command that shows it, for a user outside its terminal."""
    temporary_file: str | None = None
    """A file to remove once the tab has started."""


def numbered_pane(terminal: str, server: str | None, number: str) -> Pane | None:
    """The pane that a terminal's variables name, if they give a server and a whole number."""
    return Pane(terminal, server, number) if server and number.isdigit() else None


class Terminal(ABC):
    """One terminal server. A method that cannot reach it raises `TransportError`."""

    title: ClassVar[str]
    """Its name in a sentence."""

    def __init__(self, server: str) -> None:
        self.server = server

    @classmethod
    def at(cls, server: str) -> "Terminal":
        """The terminal at that address. An old version may be of a class with fewer abilities."""
        return cls(server)

    @classmethod
    @abstractmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        """The pane that the environment names, unchecked."""

    @abstractmethod
    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        """The pane, ready to be stored, if it is the one whose tty the process has."""

    @classmethod
    def check_version(cls, env: Mapping[str, str]) -> "model.Check | None":
        """For `doctor`: whether the installed version will do, where that can be told."""
        return None

    @classmethod
    def check_access(cls, env: Mapping[str, str]) -> "model.Check | None":
        """For `doctor`: what to switch on, if the caller is in this terminal and it is closed."""
        return None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        """Without `ReadsAndTypes`, every pane counts as alive, blank and closed to typing."""
        return dict.fromkeys(panes, Screen("", hold=f"{self.title} cannot be typed into"))

    def require(self, ability: type[Wanted]) -> Wanted:
        """This terminal as one that has the ability. If it lacks that, the user is told so."""
        if isinstance(self, ability):
            return self
        raise Refused(
            f"{self.title} gives other programs no way to {ability.purpose}. "
            f"Run tmux inside {self.title} for that."
        )


class Ability(Terminal):
    """Something that only some terminals can do."""

    purpose: ClassVar[str]
    """Ends the sentence "It gives other programs no way to"."""


class ReadsAndTypes(Ability):
    purpose = "read a pane or type into it"

    @abstractmethod
    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        """The screens of the panes that are alive. One that is left out is certainly gone."""

    @abstractmethod
    def history(self, pane: Pane, lines: int) -> str:
        """At least the pane's last lines, as plain text."""

    @abstractmethod
    def paste(self, pane: Pane, line: str) -> None:
        """Put one line of printable text into the pane, and return when Enter may follow."""

    @abstractmethod
    def enter(self, pane: Pane) -> None:
        """Press Enter in this pane and no other."""

    @abstractmethod
    def escape(self, pane: Pane) -> None:
        """Press Escape in this pane and no other."""

    @abstractmethod
    def erase(self, pane: Pane, count: int) -> None:
        """Press Backspace so many times."""


class OpensTabs(Ability):
    purpose = "open a tab"

    @classmethod
    @abstractmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        """A server that a caller outside this terminal could open a tab in."""

    @abstractmethod
    def open(self, tab: Tab) -> Opened:
        """Open a tab, without taking the focus if the terminal allows that."""


class ArrangesTabs(Ability):
    purpose = "rename or close a tab"

    @abstractmethod
    def rename(self, pane: Pane, title: str) -> None:
        """Title the pane's tab."""

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        """Show `SWARM/MEMBER` on a tab that is the user's, losing as little as the terminal allows.

        With `until_exit`, it is meant only for the program that is now in the foreground.
        """
        self.rename(pane, label)

    @abstractmethod
    def unlabel(self, pane: Pane, label: str) -> None:
        """Undo `label`, unless the tab has been given another title since."""

    @abstractmethod
    def close(self, pane: Pane) -> None:
        """Close the pane, which hangs up on what runs in it."""


class Focuses(Ability):
    purpose = "bring a tab to the front"

    @abstractmethod
    def focus(self, pane: Pane) -> str | None:
        """Bring the pane to the front. If no window shows it then, return a command that will."""

    def is_watched(self, pane: Pane) -> bool | None:
        """Whether a window shows the pane now. None if the terminal cannot tell."""
        return None


class Notifies(Ability):
    purpose = "show a notification"
    notifies_desktop: ClassVar[bool] = False
    """It passes its notifications on to the desktop."""

    @abstractmethod
    def notify(self, title: str, text: str) -> None:
        """Show a line to whoever is at this terminal, outside any pane and pressing no key."""


class ArrangesWorkspaces(Ability):
    purpose = "list its workspaces, rename them or move a tab to one"

    @abstractmethod
    def workspaces(self) -> "list[model.Workspace]":
        """The terminal's groups of tabs, whatever it calls them."""

    @abstractmethod
    def rename_workspace(self, workspace: str, title: str) -> None:
        """Title the workspace that has this id."""

    @abstractmethod
    def move(self, pane: Pane, workspace: str) -> None:
        """Move the pane, and no other, to the workspace that has this id. It keeps its identity."""

    def workspace_titled(self, title: str) -> str | None:
        """The id of the first workspace that has this title."""
        return next((found.id for found in self.workspaces() if found.title == title), None)
