"""Finding, in a host's own transcripts, the tokens that a session has used."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from swarm_bus.core.agent import Binding


class Reply(NamedTuple):
    """One answer of the model's, as one line of a transcript describes it."""

    id: str
    """Several lines in a row may describe the same reply, and some only a part of its tokens."""
    at: float
    input: int
    """With the tokens that were read from a cache, or written to one."""
    output: int


class BaseUsage(ABC):
    """No transcript's format is official. The caller skips a line whose shape is a surprise."""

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

    def subagents_beside(self, transcript: str) -> list[str]:
        """The subagents' transcripts that can be found from the place of the session's own."""
        return []

    def subagent_in(self, line: bytes) -> str | None:
        """The session of a subagent that a line names, where subagents have sessions."""
        return None
