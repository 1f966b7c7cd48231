"""Path patterns, and whether two of them can name the same file.

`*` and `?` match within a name, and `**` any number of folders. Brackets are literal, since web
frameworks put them in file names.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

_WILDCARD = "[*?]"


def has_wildcard(text: str) -> bool:
    return re.search(_WILDCARD, text) is not None


def has_inner_text(pattern: str) -> bool:
    """Whether text stands between two wildcards, where `overlapping` cannot sort patterns by it."""
    inner = re.split(_WILDCARD, pattern)[1:-1]
    return any(text.strip("/") for text in inner)


def overlap(first: str, second: str) -> bool:
    """Whether some path matches both patterns."""
    return _meet(_names(first), _names(second), "**", _names_meet)


def overlapping(patterns: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of the patterns that overlap one of the others, without trying every pair."""
    ours = [_outline(pattern) for pattern in patterns]
    theirs = [_outline(pattern) for pattern in others]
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
    fixed = re.split(_WILDCARD, _folded(pattern))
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


def _names(pattern: str) -> list[str]:
    return _folded(pattern).split("/")


def _folded(pattern: str) -> str:
    """The pattern as the disk compares it. Those of macOS ignore letter case and composition."""
    if sys.platform == "darwin":
        from swarm_bus.util.limits import name_key

        return name_key(pattern)
    return pattern


def _names_meet(first: str, second: str) -> bool:
    return first == second or _meet(first, second, "*", _letters_meet)


def _letters_meet(first: str, second: str) -> bool:
    return first == second or "?" in (first, second)


def _meet(a: Sequence[str], b: Sequence[str], star: str, agree: Callable[[str, str], bool]) -> bool:
    """Whether some sequence matches both. Walks the two patterns together."""
    pending = [(0, 0)]
    seen = set()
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
