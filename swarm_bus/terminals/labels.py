"""A member's name on its tab. Each call talks to a terminal, so hold no write lock around it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Agent, Mode, Pane

if TYPE_CHECKING:
    from swarm_bus.terminals.base import ArrangesTabs


def text(agent: Agent) -> str:
    return f"{agent.swarm}/{agent.name}"


def put(agent: Agent, replacing: Iterable[Agent]) -> None:
    """Label the member's tab, in place of those who had its name or its pane."""
    for earlier in replacing:
        remove(earlier)
    pane = agent.binding.pane
    if pane:
        with suppress(TransportError):
            _tabs(pane).label(pane, text(agent), until_exit=agent.binding.mode is Mode.AGENT)


def remove(agent: Agent) -> None:
    pane = agent.binding.pane
    if pane:
        with suppress(TransportError):
            _tabs(pane).unlabel(pane, text(agent))


def _tabs(pane: Pane) -> "ArrangesTabs":
    from swarm_bus.terminals.base import ArrangesTabs  # hooks load this module, and seldom label

    return terminals.of(pane).require(ArrangesTabs)
