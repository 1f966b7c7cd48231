"""A turn that ended on an error, as any host may report it."""

from typing import NamedTuple

_SUMMARY = 160


class Failure(NamedTuple):
    at: float
    text: str
    """In the host's own words."""
    is_final: bool
    """Trying again cannot help until a person has acted, as with a login or a bill."""
    resets_at: float | None = None
    """When a usage limit ends, if the host says."""

    @property
    def summary(self) -> str:
        """The start of the text, fit to stand inside one of swarm's own lines."""
        from swarm_bus.core.text import one_line, unforged

        return unforged(one_line(self.text[:_SUMMARY])).rstrip(".") or "no reason given"
