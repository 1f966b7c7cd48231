"""The Cmux app for macOS."""

from swarm_bus.terminals.cmux.terminal import Cmux

__all__ = ["Cmux"]
