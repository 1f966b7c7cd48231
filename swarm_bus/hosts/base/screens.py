"""Reading a host's screen."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from swarm_bus.core.screen import Screen
from swarm_bus.model import State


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
    """A pattern for what it acts on in a prompt, beyond what `wording` keeps from every host."""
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
