"""The patterns that leases hold: what a member's words become, and which of them clash."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from swarm_bus.core import globs
from swarm_bus.errors import Invalid
from swarm_bus.system.paths import WORKTREES

MAX_LENGTH = 1000
MAX_WITH_INNER_TEXT = 200
_WORKTREE = re.compile(f"/{re.escape(WORKTREES)}/[^/]+/[^/]+")


def resolve(text: str, base: str) -> str:
    """A pattern as it is compared: absolute, with `..` and links resolved. A folder gets `/**`."""
    if not text.strip() or len(text) > MAX_LENGTH or "\0" in text:
        raise Invalid(f"A path or pattern has 1 to {MAX_LENGTH} characters.")
    if re.search(r"\{.*,.*\}", text):
        raise Invalid("Braces are not expanded in a pattern. Give each one separately.")
    names = os.path.expanduser(text).split("/")
    plain = list(takewhile(lambda name: not globs.has_wildcard(name), names))
    wild = names[len(plain) :]
    if ".." in wild:
        raise Invalid("A pattern cannot have .. after a wildcard. Spell the folder out.")
    start = "/" if plain == [""] else "/".join(plain)
    fixed = os.path.realpath(os.path.join(base, start))
    pattern = os.path.normpath(os.path.join(fixed, *wild))
    if text.endswith("/") or (not wild and _is_folder(fixed)):
        return os.path.join(pattern, "**")
    return pattern


def require_comparable(patterns: Iterable[str]) -> None:
    """Refuse more of one member's patterns than can be compared with the others' in good time."""
    count = sum(map(globs.has_inner_text, set(patterns)))
    if count > MAX_WITH_INNER_TEXT:
        raise Invalid(
            f"A member may hold {MAX_WITH_INNER_TEXT} patterns with text between two wildcards, "
            f"and that would be {count}. Lease fewer and wider ones."
        )


def clashing(patterns: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of the patterns that could name the same file as one of the others.

    A member's worktree is a place apart: a wildcard outside does not reach into it.
    """
    theirs = _by_worktree(others)
    found = set()
    for worktree, ours in _by_worktree(patterns).items():
        found |= globs.overlapping(ours, theirs.get(worktree, ()))
    return found


def twinned(patterns: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of the patterns that one of the others could name in another checkout of theirs."""
    theirs = _by_worktree(others)
    found = set()
    for worktree, ours in _by_worktree(patterns).items():
        elsewhere = [other for place in theirs.keys() - {worktree} for other in theirs[place]]
        hit = globs.overlapping(map(_in_main_checkout, ours), map(_in_main_checkout, elsewhere))
        found |= {pattern for pattern in ours if _in_main_checkout(pattern) in hit}
    return found


def _in_main_checkout(pattern: str) -> str:
    return _WORKTREE.sub("", pattern)


def _by_worktree(patterns: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    groups = defaultdict(list)
    for pattern in patterns:
        groups[tuple(_WORKTREE.findall(pattern))].append(pattern)
    return groups


def _is_folder(path: str) -> bool:
    """What does not exist yet counts as one if its name has no extension, like src or .github."""
    if os.path.exists(path):
        return os.path.isdir(path)
    return "." not in os.path.basename(path)[1:]
