"""A host's non-interactive mode: one process for each turn, which reads its prompt from stdin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.hosts.base.events import Kind


class Heard(NamedTuple):
    """What one line of a turn's output tells."""

    session: str | None = None
    deed: str | None = None
    """A tool call, or its refusal, in a few words for the person."""
    answer: str | None = None
    """The last of these is the turn's."""
    error: str | None = None
    is_final: bool = False
    """Trying again cannot mend that error."""


class BaseHeadless(ABC):
    is_sandboxed = False
    """Its commands cannot reach swarm's state, but for `Options.access`, and so are relayed."""
    final_statuses: tuple[int, ...] = ()
    """With these it exits on an error that trying again cannot mend."""
    project_code: tuple[str, ...] = ()
    """A project's files that can make it run programs, even when it is read-only."""

    @abstractmethod
    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        """How to run a new conversation's first turn, with nothing installed and nobody to ask.

        It prints JSON, an object a line. Its hooks are the commands that `hook_for` gives: for a
        `start` at a launch or a compaction, and for `prompt`, `tool`, `edit` and `shell`.
        """

    def cause_in(self, complaint: str, arguments: Sequence[str]) -> str | None:
        """Why it would not start with the user's arguments, where its stderr does not say."""
        return None

    @abstractmethod
    def resuming(self, session: str) -> list[str]:
        """What to add to those arguments, for a further turn in a session."""

    @abstractmethod
    def decode(self, event: Mapping[str, Any]) -> Heard:
        """What a line of the output tells. One of an unknown shape tells nothing."""
