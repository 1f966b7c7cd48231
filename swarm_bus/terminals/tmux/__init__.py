"""tmux."""

from swarm_bus.terminals.tmux.terminal import Tmux

__all__ = ["Tmux"]
