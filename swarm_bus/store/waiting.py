"""Who is blocked in `ask`. Each asker holds a lock, so a killed one stops counting at once."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from swarm_bus.system import locks
from swarm_bus.system.paths import Home, is_blank

_NAME = r"\d+-\d+-\d+"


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
            if is_blank(path):  # otherwise the lock was taken on a file of the user's
                os.unlink(path)


def current(home: Home) -> list[Wait]:
    try:
        names = os.listdir(home.file("waits"))
    except FileNotFoundError:
        return []
    paths = {name: home.file("waits", name) for name in names if re.fullmatch(_NAME, name)}
    held = (name for name, path in paths.items() if os.path.isfile(path) and locks.is_held(path))
    return [Wait(*map(int, name.split("-"))) for name in held]
