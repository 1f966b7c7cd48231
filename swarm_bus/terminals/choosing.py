"""Choosing the terminal in which to open a tab."""

from collections.abc import Mapping

from swarm_bus import terminals
from swarm_bus.core.agent import Pane
from swarm_bus.errors import NotFound, suggest
from swarm_bus.terminals.base import OpensTabs


def for_new_tab(
    tag: str, env: Mapping[str, str], own: Pane | None
) -> tuple[OpensTabs, Pane | None]:
    """The nearest terminal that fits `--terminal`, and the caller's own pane if it is in that."""
    tag = tag.lower()
    if tag not in terminals.CHOICES:
        raise NotFound(f'There is no terminal "{tag}".{suggest(tag, terminals.CHOICES)}')
    names = [name for name, entry in terminals.TERMINALS.items() if tag in ("auto", entry.tag)]
    if own and own.terminal in names:
        return terminals.of(own).require(OpensTabs), own
    for pane in terminals.claimed_by(env):
        if pane.terminal in names:
            return terminals.of(pane).require(OpensTabs), None
    for kind in map(terminals.kind, names):
        if issubclass(kind, OpensTabs):
            server = kind.available(env)
            if server:
                return kind(server), None
    wanted = terminals.those_with(OpensTabs) if tag == "auto" else tag
    raise NotFound(f"Cannot find {wanted}. Install it, or run this inside it.")
