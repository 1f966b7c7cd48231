"""The `alerts` table, which has what needs a person, with `approvals`.

One cause has one open alert.
"""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm_bus.model import Alert, AlertKind, moment
from swarm_bus.store import Database, event_table

_SELECT = """
    SELECT a.id, s.name, kind, agent, text, since, task_id, message_id, cleared_at, machine,
           options
    FROM alerts a JOIN swarms s ON s.id = swarm_id
"""
_SPENT = "cleared_at < ?1 AND swarm_id = coalesce(?2, swarm_id)"


class Concern(NamedTuple):
    """An alert that is yet to be stored."""

    kind: AlertKind
    cause: str
    """The same for as long as the trouble is the same, and different for the next."""
    text: str
    """What has happened, and the next step."""
    agent: str | None = None
    task: int | None = None
    message: int | None = None
    machine: str | None = None
    """The other machine that has raised it."""


def raise_once(db: Database, swarm_id: int, concern: Concern) -> Alert | None:
    """Store an alert and return it, unless its cause has one that is open. It holds no secret."""
    from swarm_bus.store import secrets  # which would delay every hook

    with db.write():
        if (concern.kind, concern.cause) in open_causes(db, swarm_id):
            return None
        concern = concern._replace(text=secrets.mask(db.home)(concern.text))
        alert_id = db.insert(
            "alerts",
            swarm_id=swarm_id,
            kind=concern.kind,
            cause=concern.cause,
            agent=concern.agent,
            task_id=concern.task,
            message_id=concern.message,
            text=concern.text,
            machine=concern.machine,
            since=time.time(),
        )
        about = {"kind": concern.kind, "agent": concern.agent, "text": concern.text}
        event_table.record(db, swarm_id, "alert", alert=alert_id, **about)
        return by_id(db, alert_id)


def set_options(db: Database, message_id: int, options: Sequence[str]) -> None:
    """Add the answers that a question offers, in the transaction that raises its alert."""
    from swarm_bus.store import secrets

    masked = json.dumps(list(map(secrets.mask(db.home), options)))
    sql = "UPDATE alerts SET options = ? WHERE message_id = ? AND cleared_at IS NULL"
    db.run(sql, masked, message_id)


def next_id(db: Database) -> int:
    """The id that the next alert of this transaction will have, for a text that names it."""
    return int(db.value("SELECT seq FROM sqlite_sequence WHERE name = 'alerts'") or 0) + 1


def clear(db: Database, swarm_id: int, kind: AlertKind, cause: str) -> None:
    """End the open alert for a cause, if it has one."""
    sql = """UPDATE alerts SET cleared_at = ?
             WHERE swarm_id = ? AND kind = ? AND cause = ? AND cleared_at IS NULL RETURNING id"""
    with db.write():
        for (alert_id,) in db.rows(sql, time.time(), swarm_id, kind, cause):
            event_table.record(db, swarm_id, "cleared", alert=alert_id)


def replace(db: Database, swarm_id: int, old: Sequence[Concern], new: Sequence[Concern]) -> None:
    """Clear those of some open alerts whose causes have ended, and raise those that are new."""
    holding = {(concern.kind, concern.cause) for concern in new}
    for concern in old:
        if (concern.kind, concern.cause) not in holding:
            clear(db, swarm_id, concern.kind, concern.cause)
    for concern in new:
        raise_once(db, swarm_id, concern)


def open_causes(db: Database, swarm_id: int) -> set[tuple[AlertKind, str]]:
    sql = "SELECT kind, cause FROM alerts WHERE swarm_id = ? AND cleared_at IS NULL"
    return {(AlertKind(kind), cause) for kind, cause in db.rows(sql, swarm_id)}


def open_concerns(db: Database, swarm_id: int, machine: str | None = None) -> list[Concern]:
    """The swarm's open alerts as this machine, or another, has raised them, oldest first."""
    sql = """SELECT kind, cause, text, agent, task_id, message_id, machine FROM alerts
             WHERE swarm_id = ? AND machine IS ? AND cleared_at IS NULL ORDER BY id"""
    return [Concern(AlertKind(kind), *rest) for kind, *rest in db.rows(sql, swarm_id, machine)]


def by_id(db: Database, alert_id: int) -> Alert | None:
    row = db.row(f"{_SELECT} WHERE a.id = ?", alert_id)
    return _alert(row) if row else None


def open_in(db: Database, swarm_id: int | None) -> list[Alert]:
    """The open alerts of one swarm, or of all, oldest first."""
    # The + has SQLite read the index of open alerts, and not every alert that there has been.
    sql = f"{_SELECT} WHERE cleared_at IS NULL AND swarm_id = coalesce(?, swarm_id) ORDER BY +a.id"
    return [_alert(row) for row in db.rows(sql, swarm_id)]


def cleared_since(
    db: Database, swarm_id: int, start: float, limit: int | None = None
) -> list[Alert]:
    """Oldest first. `limit` keeps the newest."""
    sql = f"{_SELECT} WHERE swarm_id = ? AND cleared_at >= ? ORDER BY a.id DESC LIMIT ?"
    rows = db.rows(sql, swarm_id, start, -1 if limit is None else limit)
    return [_alert(row) for row in reversed(rows)]


def count_cleared(db: Database, swarm_id: int, start: float, before_id: int) -> int:
    """How many of those that have cleared since a time are older than an alert."""
    sql = "SELECT count(*) FROM alerts WHERE swarm_id = ? AND cleared_at >= ? AND id < ?"
    return int(db.value(sql, swarm_id, start, before_id))


def take_unannounced(db: Database, swarm_id: int) -> list[Alert]:
    """The open alerts that nobody has been told of. From now on they count as announced."""
    fresh = "swarm_id = ? AND cleared_at IS NULL AND announced_at IS NULL"
    if not db.value(f"SELECT 1 FROM alerts WHERE {fresh}", swarm_id):
        return []
    with db.write():
        rows = db.rows(f"{_SELECT} WHERE {fresh} ORDER BY a.id", swarm_id)
        db.run(f"UPDATE alerts SET announced_at = ? WHERE {fresh}", time.time(), swarm_id)
    return [_alert(row) for row in rows]


def spent_ids(db: Database, swarm_id: int | None, before: float) -> list[int]:
    """The alerts that cleared long ago, in one swarm or in all."""
    return [id for (id,) in db.rows(f"SELECT id FROM alerts WHERE {_SPENT}", before, swarm_id)]


def delete_spent(db: Database, swarm_id: int | None, before: float, ids: Sequence[int]) -> int:
    sql = f"DELETE FROM alerts WHERE id IN (SELECT value FROM json_each(?3)) AND {_SPENT}"
    return db.run(sql, before, swarm_id, json.dumps(ids))


def _alert(row: Any) -> Alert:
    id, swarm, kind, agent, text, since, task, message, cleared_at, machine, options = row
    cleared = moment(cleared_at) if cleared_at else None
    alert = Alert(id, swarm, AlertKind(kind), agent, text, moment(since), task, message, cleared)
    return alert._replace(machine=machine, options=tuple(json.loads(options)))


# The `approvals` table: for each alert that stands for a dialog, the hook that waits behind it and
# what that is told.


class Verdict(NamedTuple):
    allowed: bool
    reason: str = ""
    always: bool = False
    """The member may make the same request again, unasked."""


class Sameness(NamedTuple):
    """What a later request has to share with one that was allowed always."""

    request: str
    period: str
    """The run or, outside one, the member's process."""


class Waiting(NamedTuple):
    """A hook whose alert is open."""

    alert: int
    swarm_id: int
    agent: str
    kind: AlertKind
    cause: str
    process: str
    """The hook."""
    holds_back: bool
    """The host shows no dialog while the hook waits."""


def add_approval(
    db: Database, alert_id: int, process: str, same: Sameness, *, holds_back: bool
) -> None:
    fields = same._asdict()
    db.insert("approvals", alert_id=alert_id, process=process, holds_back=holds_back, **fields)


def set_masked(db: Database, alert_id: int) -> None:
    db.run("UPDATE approvals SET masked = 1 WHERE alert_id = ?", alert_id)


def is_masked(db: Database, alert_id: int) -> bool:
    """Whether a part of the request was masked as its alert was stored."""
    return bool(db.value("SELECT masked FROM approvals WHERE alert_id = ?", alert_id))


def is_always_allowed(db: Database, swarm_id: int, name: str, same: Sameness) -> bool:
    sql = """SELECT 1 FROM approvals JOIN alerts ON alert_id = id
             WHERE always AND allowed AND handed_over AND request = ? AND period = ?
             AND swarm_id = ? AND agent = ?"""
    return bool(db.value(sql, *same, swarm_id, name))


def waiting_approval(db: Database, swarm_id: int | None) -> list[Waiting]:
    """In one swarm, or in all."""
    sql = """SELECT id, swarm_id, agent, kind, cause, process, holds_back
             FROM alerts JOIN approvals ON alert_id = id
             WHERE cleared_at IS NULL AND swarm_id = coalesce(?, swarm_id)"""
    rows = map(Waiting._make, db.rows(sql, swarm_id))
    return [each._replace(kind=AlertKind(each.kind)) for each in rows]


def decide(db: Database, alert_id: int, verdict: Verdict) -> bool:
    """Store a verdict and return True, unless there is one already or the alert has cleared."""
    sql = """UPDATE approvals SET allowed = ?, reason = ?, always = ?
             WHERE alert_id = ? AND allowed IS NULL
             AND EXISTS (SELECT 1 FROM alerts WHERE id = alert_id AND cleared_at IS NULL)"""
    return bool(db.run(sql, *verdict, alert_id))


def verdict_on(db: Database, alert_id: int) -> Verdict | None:
    sql = "SELECT allowed, reason, always FROM approvals WHERE alert_id = ? AND allowed IS NOT NULL"
    row = db.row(sql, alert_id)
    return Verdict(bool(row[0]), row[1], bool(row[2])) if row else None


def set_handed_over(db: Database, alert_id: int) -> None:
    db.run("UPDATE approvals SET handed_over = 1 WHERE alert_id = ?", alert_id)


def was_handed_over(db: Database, alert_id: int) -> bool:
    return bool(db.value("SELECT handed_over FROM approvals WHERE alert_id = ?", alert_id))
