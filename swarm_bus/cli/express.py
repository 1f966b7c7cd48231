"""A plain `swarm send` or `broadcast`, without click, which takes longer to load than a push takes.

This only recognises; it never refuses. Anything with a flag in it, but for --as, is left to click.
"""

import os
from collections.abc import Callable

from swarm_bus.bus import Bus
from swarm_bus.cli import receipts
from swarm_bus.model import Receipt


def run(args: list[str]) -> bool:
    """Run the command if it is a plain one, and return whether it was."""
    name = None
    if args[:1] == ["--as"] and args[2:]:
        _, name, *args = args
    if any(word.startswith("-") for word in args):
        return False
    match args:
        case ["send", to, *words] if words:
            _deliver(name, lambda bus: bus.send(to, " ".join(words)))
        case ["broadcast", *words] if words:
            _deliver(name, lambda bus: bus.broadcast(" ".join(words)))
        case _:
            return False
    return True


def _deliver(name: str | None, send: Callable[[Bus], Receipt]) -> None:
    with Bus(name=name, pid=os.getppid(), human_by_default=True, unasked=True) as bus:
        print(receipts.wording(send(bus)), flush=True)
