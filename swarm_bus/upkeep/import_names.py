"""Names for imported swarms and members: the Node tool allowed some that this one does not."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import count

from swarm_bus.core.limits import MAX_NAME, name_key, valid_name
from swarm_bus.errors import Invalid
from swarm_bus.upkeep.node_tool import key


def assign(old: Iterable[str], given: dict[str, str], taken: Collection[str]) -> dict[str, str]:
    """A name for each old one's key, such that no two share one. Those `given` before stand.

    A name that is valid as it is has the first claim. A later claimant gets a number, and that
    name must not be `taken` by anything here either.
    """
    names = dict(given)
    used = set(map(name_key, names.values()))
    for name in sorted(dict.fromkeys(old), key=lambda name: legal(name) != name):
        if key(name) in names:
            continue
        new = legal(name)
        if name_key(new) in used:
            avoided = used.union(taken)
            new = next(each for each in _numbered(new) if name_key(each) not in avoided)
        names[key(name)] = new
        used.add(name_key(new))
    return names


def _numbered(name: str) -> Iterator[str]:
    """The name with -2, -3 and so on, cut so that it stays within the limit."""
    for number in count(2):
        suffix = f"-{number}"
        yield name[: MAX_NAME - len(suffix)] + suffix


def legal(name: str) -> str:
    """The old tool allowed any name. What this one does not allow becomes a dash."""
    with suppress(Invalid):
        return valid_name(name)
    return re.sub(r"[^\w.-]+", "-", name.strip()).lstrip("-.")[:MAX_NAME] or "unnamed"
