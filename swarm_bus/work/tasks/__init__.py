"""The shared task list. Every change is one transaction, with its history and its notices."""

from swarm_bus.work.tasks.api import Tasks
from swarm_bus.work.tasks.change import give
from swarm_bus.work.tasks.inputs import URGENT
from swarm_bus.work.tasks.owners import (
    departed_owners,
    giving_back,
    held_by,
    reopen_all,
    reopen_orphans,
)

__all__ = [
    "URGENT",
    "Tasks",
    "departed_owners",
    "give",
    "giving_back",
    "held_by",
    "reopen_all",
    "reopen_orphans",
]
