"""Jobs that move history in many transactions must not meet each other halfway."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarm_bus.errors import Conflict
from swarm_bus.system import locks
from swarm_bus.system.paths import Home

_PATIENCE = 600.0


@contextmanager
def holding(home: Home) -> Iterator[None]:
    """Wait for any other reset, restore, prune or import, and keep them out during the block."""
    with locks.holding(home.lock("history"), _PATIENCE) as held:
        if not held:
            raise Conflict("A reset, restore, prune or import is still running. Try again.")
        yield
