"""The contract that every terminal keeps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swarm_bus.core.agent import Pane
from swarm_bus.core.screen import Screen
from swarm_bus.errors import TransportError
from swarm_bus.model import Workspace
from swarm_bus.system.processes import Process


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
    place: str
    attach: str | None = None
    temporary_file: str | None = None
    """A file to remove once the tab has started."""


class Terminal(ABC):
    """One terminal server. A method that cannot reach it raises `TransportError`."""

    def __init__(self, server: str) -> None:
        self.server = server

    @classmethod
    @abstractmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        """The pane that the environment names, unchecked."""

    @classmethod
    @abstractmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        """A server that a caller outside this terminal could open a tab in."""

    @abstractmethod
    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        """The pane, ready to be stored, if it is the one whose tty the process has."""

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
    def erase(self, pane: Pane, count: int) -> None:
        """Press Backspace so many times."""

    @abstractmethod
    def rename(self, pane: Pane, title: str) -> None:
        """Title the pane's tab."""

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        """Show `SWARM/MEMBER` on a tab that is the user's, losing as little as the terminal allows.

        With `until_exit`, it is meant only for the program that is now in the foreground.
        """
        self.rename(pane, label)

    def unlabel(self, pane: Pane, label: str) -> None:  # noqa: B027
        """Undo `label`, unless the tab has been given another title since."""

    @abstractmethod
    def open(self, tab: Tab) -> Opened:
        """Open a tab, without taking the focus if the terminal allows that."""

    @abstractmethod
    def close(self, pane: Pane) -> None:
        """Close the pane, which hangs up on what runs in it."""

    @abstractmethod
    def move(self, pane: Pane, workspace: str) -> None:
        """Move the pane, and no other, to a workspace. It keeps its identity."""

    @abstractmethod
    def workspaces(self) -> list[Workspace]: ...

    @abstractmethod
    def rename_workspace(self, workspace: str, title: str) -> None: ...

    def workspace_titled(self, title: str) -> str | None:
        return next((found.id for found in self.workspaces() if found.title == title), None)
