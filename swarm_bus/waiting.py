"""Who is blocked in `ask`. Each asker holds a lock, so a killed one stops counting at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from swarm_bus import locks
from swarm_bus.paths import Home


class Wait(NamedTuple):
    question: int
    asker: int
    asked: int


@contextmanager
def announce(home: Home, wait: Wait) -> Iterator[None]:
    path = os.path.join(home.folder("waits"), "-".join(map(str, wait)))
    with locks.holding(path, wait=5):
        try:
            yield
        finally:
            os.unlink(path)


def current(home: Home) -> list[Wait]:
    try:
        names = os.listdir(home.file("waits"))
    except FileNotFoundError:
        return []
    held = (name for name in names if name[0].isdigit() and locks.is_held(home.file("waits", name)))
    return [Wait(*map(int, name.split("-"))) for name in held]
