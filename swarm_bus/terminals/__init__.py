"""The terminals that swarm knows. Each is imported only when it is used."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane

if TYPE_CHECKING:
    from swarm_bus.terminals.base import Terminal


class _Known(NamedTuple):
    """What has to be known of a terminal before its module is imported."""

    class_name: str
    tag: str
    """What users call it: in `members`, and after `--terminal`."""
    variable: str
    """Set in its panes."""


# A key names the terminal's module, and is stored in rows, so it never changes.
# An outer terminal's variables leak into the panes of an inner one, and `confirm` tells which is
# which. For a caller with no tty, this order decides: the likeliest to be innermost comes first.
TERMINALS = {
    "tmux": _Known("Tmux", "tmux", "TMUX_PANE"),
    "zellij": _Known("Zellij", "zellij", "ZELLIJ_PANE_ID"),
    "cmux_tui": _Known("CmuxTui", "cmux", "CMUX_TUI_TERMINAL_ID"),
    "cmux": _Known("Cmux", "cmux", "CMUX_SURFACE_ID"),
    "kitty": _Known("Kitty", "kitty", "KITTY_WINDOW_ID"),
    "warp": _Known("Warp", "warp", "TERM_PROGRAM"),
}
NONE = "none"
CHOICES = ("auto", *sorted({entry.tag for entry in TERMINALS.values()}), NONE)


def kind(name: str) -> "type[Terminal]":
    """The class of the terminal that has this key."""
    module = import_module(f"{__name__}.{name}")
    found: type[Terminal] = getattr(module, TERMINALS[name].class_name)
    return found


def name_of(terminal: "Terminal") -> str:
    """The key under which `kind` finds a terminal's class."""
    return type(terminal).__module__.removeprefix(f"{__name__}.")


def of(pane: Pane) -> "Terminal":
    """The terminal server that a pane is in."""
    if pane.terminal not in TERMINALS:
        raise TransportError(
            f'This swarm does not know the terminal "{pane.terminal}". Upgrade it.'
        )
    return kind(pane.terminal).at(pane.server)


def tag_of(pane: Pane) -> str:
    """What users call the pane's terminal."""
    entry = TERMINALS.get(pane.terminal)
    return entry.tag if entry else pane.terminal


def claimed_by(env: Mapping[str, str]) -> Iterator[Pane]:
    """The panes that an environment says it is in, the likeliest first. Any may be a leak."""
    for name, entry in TERMINALS.items():
        pane = kind(name).here(env) if env.get(entry.variable) else None
        if pane:
            yield pane


def those_with(ability: "type[Terminal]") -> str:
    """The terminals that have an ability, for a message: "Cmux or tmux"."""
    titles = {each.title for each in map(kind, TERMINALS) if issubclass(each, ability)}
    *others, last = sorted(titles, key=str.casefold)
    return f"{', '.join(others)} or {last}" if others else last
