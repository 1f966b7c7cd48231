"""Zellij, through its command line."""

from swarm_bus.terminals.zellij.terminal import Zellij

__all__ = ["Zellij"]
