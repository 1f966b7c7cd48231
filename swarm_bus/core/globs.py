"""Path patterns, and whether two of them can name the same file.

`*` and `?` match within a name, and `**` any number of folders. Brackets are literal, since web
frameworks put them in file names.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.system.paths import WORKTREES

MAX_PATTERN = 1000
_WORKTREE = re.compile(f"/{re.escape(WORKTREES)}/[^/]+/[^/]+")


def resolve(text: str, base: str) -> str:
    """A pattern as it is compared: absolute, with `..` and links resolved. A folder gets `/**`."""
    if not text.strip() or len(text) > MAX_PATTERN or "\0" in text:
        raise Invalid(f"A path or pattern has 1 to {MAX_PATTERN} characters.")
    if re.search(r"\{.*,.*\}", text):
        raise Invalid("Braces are not expanded in a pattern. Give each one separately.")
    parts = os.path.expanduser(text).split("/")
    wild = next((index for index, part in enumerate(parts) if re.search("[*?]", part)), len(parts))
    fixed = os.path.realpath(os.path.join(base, "/".join(parts[:wild]) or "/" * (wild > 0)))
    if ".." in parts[wild:]:
        raise Invalid("A pattern cannot have .. after a wildcard. Spell the folder out.")
    pattern = os.path.normpath(os.path.join(fixed, *parts[wild:]))
    unborn = not os.path.exists(fixed) and "." not in os.path.basename(fixed)[1:]  # .github, src
    is_folder = text.endswith("/") or (wild == len(parts) and (os.path.isdir(fixed) or unborn))
    return os.path.join(pattern, "**") if is_folder else pattern


def overlap(first: str, second: str) -> bool:
    """A member's worktree is a place apart: a wildcard outside does not reach into it."""
    same_place = _WORKTREE.findall(first) == _WORKTREE.findall(second)
    return same_place and _meet(_parts(first), _parts(second), "**", _names_meet)


def overlapping(patterns: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of the patterns that overlap one of the others, without trying every pair."""
    ours, theirs = list(map(_outline, patterns)), list(map(_outline, others))
    swapped = ((our, their) for their, our in _alike(theirs, ours))
    found = set()
    for our, their in chain(_alike(ours, theirs), swapped):
        if our.pattern not in found and overlap(our.pattern, their.pattern):
            found.add(our.pattern)
    return found


class _Outline(NamedTuple):
    """A pattern, and the text with which every path that it matches begins and ends."""

    pattern: str
    head: str
    tail: str


def _outline(pattern: str) -> _Outline:
    fixed = re.split("[*?]", _folded(pattern))
    # `**` may stand for no folder at all, and then takes a slash beside it along.
    return _Outline(pattern, fixed[0].rstrip("/"), fixed[-1].lstrip("/"))


def _alike(short: list[_Outline], long: list[_Outline]) -> Iterator[tuple[_Outline, _Outline]]:
    """The pairs in which the first's head begins the second's, and the tails could agree."""
    by_head = defaultdict(list)
    for outline in short:
        by_head[outline.head].append(outline)
    lengths = {len(head) for head in by_head}
    for second in long:
        for head in {second.head[:length] for length in lengths}:
            for first in by_head.get(head, ()):
                if first.tail.endswith(second.tail) or second.tail.endswith(first.tail):
                    yield first, second


def _parts(pattern: str) -> list[str]:
    return _folded(pattern).split("/")


def _folded(pattern: str) -> str:
    if sys.platform == "darwin":  # its disks ignore letter case and composition
        from swarm_bus.core.limits import name_key

        return name_key(pattern)
    return pattern


def _names_meet(first: str, second: str) -> bool:
    return first == second or _meet(first, second, "*", lambda a, b: a == b or "?" in (a, b))


def _meet(a: Sequence[str], b: Sequence[str], star: str, agree: Callable[[str, str], bool]) -> bool:
    """Whether some sequence matches both. Walks the two patterns together."""
    pending, seen = [(0, 0)], set()
    while pending:
        place = pending.pop()
        if place in seen:
            continue
        seen.add(place)
        i, j = place
        if (i, j) == (len(a), len(b)):
            return True
        if star in (*a[i : i + 1], *b[j : j + 1]):  # a star ends here, or swallows the other's item
            if i < len(a):
                pending.append((i + 1, j))
            if j < len(b):
                pending.append((i, j + 1))
        elif i < len(a) and j < len(b) and agree(a[i], b[j]):
            pending.append((i + 1, j + 1))
    return False
