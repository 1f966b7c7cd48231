"""Terminals, behind one contract. Each is imported only when a pane in it is used."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from swarm_bus.core.agent import Pane
from swarm_bus.errors import TransportError

if TYPE_CHECKING:
    from swarm_bus.terminals.base import Terminal


class Entry(NamedTuple):
    cls: str
    tag: str
    """What users call it: in `members`, and after `--terminal`."""
    variable: str
    """Set in its panes."""


# Innermost first: an outer terminal's variables leak into the panes of an inner one.
TERMINALS = {
    "tmux": Entry("Tmux", "tmux", "TMUX_PANE"),
    "cmux_tui": Entry("CmuxTui", "cmux", "CMUX_TUI_TERMINAL_ID"),
    "cmux": Entry("Cmux", "cmux", "CMUX_SURFACE_ID"),
    "warp": Entry("Warp", "warp", "TERM_PROGRAM"),
}
CHOICES = ("auto", *sorted({entry.tag for entry in TERMINALS.values()}))


def kind(name: str) -> "type[Terminal]":
    found: type[Terminal] = getattr(import_module(f"{__name__}.{name}"), TERMINALS[name].cls)
    return found


def tag_of(pane: Pane) -> str:
    entry = TERMINALS.get(pane.terminal)
    return entry.tag if entry else pane.terminal


def of(pane: Pane) -> "Terminal":
    if pane.terminal not in TERMINALS:
        raise TransportError(
            f'This swarm does not know the terminal "{pane.terminal}". Upgrade it.'
        )
    return kind(pane.terminal)(pane.server)


def claimed_by(env: Mapping[str, str]) -> Iterator[Pane]:
    """The panes that an environment says it is in, innermost first. Any may be a leak."""
    for name, entry in TERMINALS.items():
        if env.get(entry.variable) and (pane := kind(name).here(env)):
            yield pane
