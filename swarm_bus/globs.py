"""Path patterns, and whether two of them can name the same file.

`*` and `?` match within a name, and `**` any number of folders. Brackets are literal, since web
frameworks put them in file names.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence

from swarm_bus.errors import Invalid
from swarm_bus.paths import WORKTREES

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


def _parts(pattern: str) -> list[str]:
    if sys.platform == "darwin":  # its disks ignore letter case and composition
        from swarm_bus.limits import name_key

        pattern = name_key(pattern)
    return pattern.split("/")


def _names_meet(first: str, second: str) -> bool:
    return first == second or _meet(first, second, "*", lambda a, b: a == b or "?" in (a, b))


def _meet(a: Sequence[str], b: Sequence[str], star: str, agree: Callable[[str, str], bool]) -> bool:
    """Whether some sequence matches both. Walks the two patterns together."""
    pending, seen = [(0, 0)], set()
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        i, j = place
        if (i, j) == (len(a), len(b)):
            return True
        if star in (*a[i : i + 1], *b[j : j + 1]):  # a star ends here, or swallows the other's item
            pending += [(i + 1, j)] * (i < len(a)) + [(i, j + 1)] * (j < len(b))
        elif i < len(a) and j < len(b) and agree(a[i], b[j]):
            pending.append((i + 1, j + 1))
    return False
