"""kitty, through the socket of its remote control, which only the user switches on."""

from swarm_bus.terminals.kitty.terminal import Kitty

__all__ = ["Kitty"]
