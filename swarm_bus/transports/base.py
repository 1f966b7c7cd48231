"""The contract that every terminal keeps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from swarm_bus.agent import Pane
from swarm_bus.errors import TransportError
from swarm_bus.screen import Screen


class Refused(TransportError):
    """The terminal certainly did not act. After any other error it may have."""


class Terminal(ABC):
    """One terminal server. A method that cannot reach it raises `TransportError`."""

    def __init__(self, server: str) -> None:
        self.server = server

    @classmethod
    @abstractmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        """The pane that the environment names, unchecked."""

    @abstractmethod
    def confirm(self, pane: Pane, tty: int) -> Pane | None:
        """The pane, ready to be stored, unless it is not the one with this tty device."""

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
    def rename(self, pane: Pane, title: str) -> None:
        """Title the pane's tab."""
