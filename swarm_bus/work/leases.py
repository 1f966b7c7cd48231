"""Leases: a member's claim, for a while, to be the only one who edits some files."""

import os
import time
from collections.abc import Sequence

from swarm_bus import events, globs, markers, registry
from swarm_bus.agent import Agent
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.limits import from_now, valid_label
from swarm_bus.model import Lease, State, moment
from swarm_bus.store import Database


def in_force(db: Database, swarm_id: int) -> list[Lease]:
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
    in_the_way(db, me, patterns)  # probes holders, which must not happen under the write lock
    with db.write():
        if clashes := _clashes(db, me, patterns):
            raise Conflict(refusal(clashes[0]))
        db.run("DELETE FROM leases WHERE expires_at <= ?", time.time())
        for pattern in patterns:
            row = me.id, pattern, reason, from_now(seconds)
            db.run("INSERT OR REPLACE INTO leases VALUES (?, ?, ?, ?)", *row)
        _changed(db, me, "lease", patterns)
        return [lease for lease in in_force(db, me.swarm_id) if lease.pattern in patterns]


def release(db: Database, me: Agent, paths: Sequence[str] = ()) -> list[Lease]:
    """End the member's leases on these paths, or all of them."""
    wanted = {globs.resolve(path, os.getcwd()).removesuffix("/**"): path for path in paths}
    with db.write():
        mine = [lease for lease in in_force(db, me.swarm_id) if lease.holder == me.name]
        held = {lease.pattern.removesuffix("/**") for lease in mine}
        if missing := [path for pattern, path in wanted.items() if pattern not in held]:
            raise NotFound(f"You hold no lease on {missing[0]}. `swarm leases` lists them.")
        ended = [each for each in mine if not paths or each.pattern.removesuffix("/**") in wanted]
        for lease in ended:
            db.run("DELETE FROM leases WHERE agent_id = ? AND pattern = ?", me.id, lease.pattern)
        if ended:
            _changed(db, me, "release", [lease.pattern for lease in ended])
    return ended


def in_the_way(db: Database, me: Agent, patterns: Sequence[str]) -> Lease | None:
    """Another member's lease that overlaps. Those of a holder who turns out dead are ended."""
    for lease in _clashes(db, me, patterns):
        from swarm_bus.delivery import gate, observe

        if holder := registry.by_name(db, me.swarm_id, lease.holder):
            if gate.state_of(observe.one(db.home, holder).facts) is not State.GONE:
                return lease
            release(db, holder)
    return None


def refusal(lease: Lease) -> str:
    from swarm_bus.delivery.text import aside

    minutes = max(1, round((lease.expires_at.timestamp() - time.time()) / 60))
    why = f" ({aside(lease.reason)})" if lease.reason else ""
    return (
        f"{lease.holder} has leased {lease.pattern}{why} for {minutes} more min. "
        f"Work on something else, or ask: swarm ask {lease.holder} '…'"
    )


def _clashes(db: Database, me: Agent, patterns: Sequence[str]) -> list[Lease]:
    theirs = (lease for lease in in_force(db, me.swarm_id) if lease.holder != me.name)
    return [lease for lease in theirs if any(globs.overlap(lease.pattern, p) for p in patterns)]


def _changed(db: Database, agent: Agent, how: str, patterns: Sequence[str]) -> None:
    events.record(db, agent.swarm_id, how, name=agent.name, patterns=patterns)
    markers.flag_leases(db)
