"""Leases: a member's claim, for a while, to be the only one who edits some files."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.model import Lease, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, lease_table, markers
from swarm_bus.system.paths import WORKTREES
from swarm_bus.util.limits import from_now, valid_label
from swarm_bus.work import globs

MAX_LENGTH = 1000
MAX_WITH_INNER_TEXT = 200
_WORKTREE = re.compile(f"/{re.escape(WORKTREES)}/[^/]+/[^/]+")
_MOST_WARNINGS = 5  # at one time


def in_force(db: Database, swarm_id: int) -> list[Lease]:
    """The leases of members that are not known to be dead."""
    held = lease_table.unexpired(db, swarm_id)
    dead = {holder.name for holder in _dead_holders(db, swarm_id, held)}
    return [lease for lease in held if lease.holder not in dead]


def take(db: Database, me: Agent, paths: Sequence[str], seconds: float, reason: str) -> list[Lease]:
    """Lease all of the paths or none. Taking one's own lease again renews it.

    Comparing patterns and probing their holders may be slow, and so never happens under the write
    lock. If leases have come meanwhile, the lock is given up to compare those.
    """
    patterns = [resolve_pattern(path, os.getcwd()) for path in paths]
    valid_label(reason, "reason")
    if seconds <= 0 or not patterns:
        raise Invalid("A lease needs a path, and a duration above zero.")
    require_comparable([*patterns, *(lease.pattern for lease in _own(db, me))])
    until = from_now(seconds)
    compared: set[Lease] = set()
    uncompared = _of_others(db, me)
    while True:
        obstacle = _first_alive(db, me, _clashing(uncompared, patterns))
        if obstacle:
            raise Conflict(refusal(obstacle))
        compared |= uncompared
        with db.write():
            uncompared = _of_others(db, me) - compared
            if not uncompared:
                lease_table.remove_expired(db)
                lease_table.put(db, me.id, patterns, reason, until)
                _announce(db, me, "lease", patterns)
                break
    warnings = _warnings_on(db, me, patterns)
    return [
        Lease(pattern, me.name, reason, moment(until), warnings.get(pattern))
        for pattern in sorted(set(patterns))
    ]


def release(db: Database, me: Agent, paths: Sequence[str] = ()) -> list[Lease]:
    """End the member's leases on these paths, or all of them."""
    wanted = {_stem(resolve_pattern(path, os.getcwd())): path for path in paths}
    with db.write():
        mine = _own(db, me)
        held = {_stem(lease.pattern) for lease in mine}
        for stem, path in wanted.items():
            if stem not in held:
                raise NotFound(f"You hold no lease on {path}. `swarm leases` lists them.")
        ended = [lease for lease in mine if not paths or _stem(lease.pattern) in wanted]
        patterns = [lease.pattern for lease in ended]
        if patterns:
            lease_table.remove(db, me.id, patterns)
            _announce(db, me, "release", patterns)
    return ended


def paths_of(cwd: str, files: Sequence[str]) -> list[str]:
    """A lease may cover a file, or just the link through which it is reached."""
    paths = [os.path.join(cwd, os.path.expanduser(file)) for file in files]
    return [each for path in paths for each in (os.path.realpath(path), os.path.abspath(path))]


def in_the_way(db: Database, me: Agent, patterns: Sequence[str]) -> Lease | None:
    """Another member's lease that overlaps. Those of a holder who turns out dead are ended."""
    return _first_alive(db, me, _clashing(_of_others(db, me), patterns))


def warn_once(db: Database, me: Agent, paths: Sequence[str]) -> list[str]:
    """Warnings of leases on these paths in other worktrees, unless the member has had them."""
    twins = _twins(db, me, paths)
    if not twins:
        return []
    with db.write():
        known = lease_table.warned_of(db, me.id)
        fresh = [lease for lease in twins if (lease.holder, lease.pattern) not in known]
        fresh = fresh[:_MOST_WARNINGS]
        for lease in fresh:
            lease_table.note_warning(db, me.swarm_id, lease, me.id)
    return [_warning(lease) for lease in fresh]


def refusal(lease: Lease) -> str:
    """What to tell a member who runs into this lease."""
    return f"{_described(lease)}. Work on something else, or ask: swarm ask {lease.holder} '…'"


def _warning(lease: Lease) -> str:
    return (
        f"{_described(lease)}, in another checkout. You may edit yours, but the two may conflict "
        f"when they are merged. To agree on it: swarm ask {lease.holder} '…'"
    )


def _warnings_on(db: Database, me: Agent, patterns: Sequence[str]) -> dict[str, str]:
    """A warning for each of the patterns that someone has leased in another worktree."""
    warnings: dict[str, str] = {}
    for lease in _twins(db, me, patterns)[:_MOST_WARNINGS]:
        for pattern in twinned(patterns, [lease.pattern]):
            warnings[pattern] = f"{warnings.get(pattern, '')} {_warning(lease)}".lstrip()
    return warnings


def _twins(db: Database, me: Agent, patterns: Sequence[str]) -> list[Lease]:
    """Living members' leases on the same paths in other checkouts of the repository."""
    held = _of_others(db, me)
    hit = twinned((lease.pattern for lease in held), patterns)
    twins = sorted(lease for lease in held if lease.pattern in hit)
    dead = {holder.name for holder in _dead_holders(db, me.swarm_id, twins)} if twins else set()
    return [lease for lease in twins if lease.holder not in dead]


def _described(lease: Lease) -> str:
    from swarm_bus.util.text import aside

    minutes = max(1, round((lease.expires_at.timestamp() - time.time()) / 60))
    why = f" ({aside(lease.reason)})" if lease.reason else ""
    return f"{lease.holder} has leased {lease.pattern}{why} for {minutes} more min"


def _own(db: Database, me: Agent) -> list[Lease]:
    return [lease for lease in lease_table.unexpired(db, me.swarm_id) if lease.holder == me.name]


def _of_others(db: Database, me: Agent) -> set[Lease]:
    return {lease for lease in lease_table.unexpired(db, me.swarm_id) if lease.holder != me.name}


def _stem(pattern: str) -> str:
    """A pattern, whether or not it was taken for a folder. That may have changed since."""
    return pattern.removesuffix("/**")


def _clashing(held: set[Lease], patterns: Sequence[str]) -> list[Lease]:
    hit = clashing((lease.pattern for lease in held), patterns)
    return sorted(lease for lease in held if lease.pattern in hit)


def _first_alive(db: Database, me: Agent, clashes: list[Lease]) -> Lease | None:
    """The first lease whose holder may be alive. Dead holders lose all of theirs."""
    if not clashes:
        return None
    from swarm_bus.delivery import probes

    ended = set()
    for holder in _dead_holders(db, me.swarm_id, clashes):
        with db.write():
            if probes.is_among(agent_table.reload(db, holder.id), [holder]):
                release(db, holder)
                ended.add(holder.name)
    return next((lease for lease in clashes if lease.holder not in ended), None)


def _dead_holders(db: Database, swarm_id: int, held: list[Lease]) -> list[Agent]:
    from swarm_bus.delivery import probes

    names = {lease.holder for lease in held}
    holders = (agent_table.by_name(db, swarm_id, name) for name in names)
    return probes.dead_among(db, [agent for agent in holders if agent and agent.binding.is_local])


def _announce(db: Database, agent: Agent, event: str, patterns: Sequence[str]) -> None:
    """Tell those who watch the swarm, and the hook script that guards edits."""
    event_table.record(db, agent.swarm_id, event, name=agent.name, patterns=patterns)
    markers.flag_leases(db)


# The patterns that leases hold: what a member's words become, and which of them clash.


def resolve_pattern(text: str, base: str) -> str:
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
