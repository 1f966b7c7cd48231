"""Votes. Whoever first sees that one is over closes it: a command, the supervisor or a run."""

from swarm_bus.work.votes.api import Votes
from swarm_bus.work.votes.closing import close, is_over, settle

__all__ = ["Votes", "close", "is_over", "settle"]
