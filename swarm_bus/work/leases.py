"""Leases: a member's claim, for a while, to be the only one who edits some files."""

import os
import time
from collections.abc import Sequence

from swarm_bus.core import globs
from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import from_now, valid_label
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.model import Lease, State, moment
from swarm_bus.store import Database, agent_table, event_table, markers


def in_force(db: Database, swarm_id: int) -> list[Lease]:
    """The leases of members that are not known to be dead."""
    held = _unexpired(db, swarm_id)
    dead = {holder.name for holder in _dead_holders(db, swarm_id, held)}
    return [lease for lease in held if lease.holder not in dead]


def _unexpired(db: Database, swarm_id: int) -> list[Lease]:
    rows = db.rows(
        """SELECT pattern, name, reason, expires_at FROM leases JOIN agents a ON a.id = agent_id
           WHERE swarm_id = ? AND expires_at > ? ORDER BY pattern""",
        swarm_id,
        time.time(),
    )
    return [Lease(pattern, name, reason, moment(until)) for pattern, name, reason, until in rows]


def take(db: Database, me: Agent, paths: Sequence[str], seconds: float, reason: str) -> list[Lease]:
    """Lease all of the paths or none. Taking one's own lease again renews it."""
    patterns = [globs.resolve(path, os.getcwd()) for path in paths]
    valid_label(reason, "reason")
    if seconds <= 0 or not patterns:
        raise Invalid("A lease needs a path, and a duration above zero.")
    until = from_now(seconds)
    # Comparing many patterns and probing their holders must not happen under the write lock.
    cleared = _of_others(db, me)
    obstacle = _first_alive(db, me, _clashing(cleared, patterns))
    if obstacle:
        raise Conflict(refusal(obstacle))
    with db.write():
        clashes = _clashing(_of_others(db, me) - cleared, patterns)
        if clashes:
            raise Conflict(refusal(clashes[0]))
        db.run("DELETE FROM leases WHERE expires_at <= ?", time.time())
        for pattern in patterns:
            row = me.id, pattern, reason, until
            db.run("INSERT OR REPLACE INTO leases VALUES (?, ?, ?, ?)", *row)
        _changed(db, me, "lease", patterns)
    return [Lease(pattern, me.name, reason, moment(until)) for pattern in sorted(set(patterns))]


def release(db: Database, me: Agent, paths: Sequence[str] = ()) -> list[Lease]:
    """End the member's leases on these paths, or all of them."""
    wanted = {globs.resolve(path, os.getcwd()).removesuffix("/**"): path for path in paths}
    with db.write():
        mine = [lease for lease in _unexpired(db, me.swarm_id) if lease.holder == me.name]
        held = {lease.pattern.removesuffix("/**") for lease in mine}
        missing = [path for pattern, path in wanted.items() if pattern not in held]
        if missing:
            raise NotFound(f"You hold no lease on {missing[0]}. `swarm leases` lists them.")
        ended = [each for each in mine if not paths or each.pattern.removesuffix("/**") in wanted]
        for lease in ended:
            db.run("DELETE FROM leases WHERE agent_id = ? AND pattern = ?", me.id, lease.pattern)
        if ended:
            _changed(db, me, "release", [lease.pattern for lease in ended])
    return ended


def in_the_way(db: Database, me: Agent, patterns: Sequence[str]) -> Lease | None:
    """Another member's lease that overlaps. Those of a holder who turns out dead are ended."""
    return _first_alive(db, me, _clashing(_of_others(db, me), patterns))


def refusal(lease: Lease) -> str:
    from swarm_bus.core.text import aside

    minutes = max(1, round((lease.expires_at.timestamp() - time.time()) / 60))
    why = f" ({aside(lease.reason)})" if lease.reason else ""
    return (
        f"{lease.holder} has leased {lease.pattern}{why} for {minutes} more min. "
        f"Work on something else, or ask: swarm ask {lease.holder} '…'"
    )


def _of_others(db: Database, me: Agent) -> set[Lease]:
    return {lease for lease in _unexpired(db, me.swarm_id) if lease.holder != me.name}


def _clashing(held: set[Lease], patterns: Sequence[str]) -> list[Lease]:
    hit = globs.overlapping((lease.pattern for lease in held), patterns)
    return sorted(lease for lease in held if lease.pattern in hit)


def _first_alive(db: Database, me: Agent, clashes: list[Lease]) -> Lease | None:
    """The first lease whose holder may be alive. Dead holders lose all of theirs."""
    ended = set()
    for holder in _dead_holders(db, me.swarm_id, clashes):
        with db.write():
            now = agent_table.reload(db, holder.id)
            if (now.joined_at, now.binding) == (
                holder.joined_at,
                holder.binding,
            ):  # not come back since
                release(db, holder)
                ended.add(holder.name)
    return next((lease for lease in clashes if lease.holder not in ended), None)


def _dead_holders(db: Database, swarm_id: int, held: list[Lease]) -> list[Agent]:
    if not held:
        return []
    from swarm_bus.delivery import gate, observe

    found = (agent_table.by_name(db, swarm_id, name) for name in {lease.holder for lease in held})
    holders = [agent for agent in found if agent]
    seen = zip(holders, observe.several(db.home, holders), strict=True)
    return [
        holder for holder, observation in seen if gate.state_of(observation.facts) is State.GONE
    ]


def _changed(db: Database, agent: Agent, how: str, patterns: Sequence[str]) -> None:
    event_table.record(db, agent.swarm_id, how, name=agent.name, patterns=patterns)
    markers.flag_leases(db)
