"""The `approvals` table: for each alert of that kind, the hook that waits and what it is told."""

from typing import NamedTuple

from swarm_bus.store import Database


class Verdict(NamedTuple):
    allowed: bool
    reason: str = ""


class Waiting(NamedTuple):
    """An approval whose alert is open."""

    swarm_id: int
    agent: str
    cause: str
    process: str
    """The hook."""
    holds_back: bool
    """The host shows no dialog while the hook waits."""


def add(db: Database, alert_id: int, process: str, *, holds_back: bool) -> None:
    db.insert("approvals", alert_id=alert_id, process=process, holds_back=holds_back)


def waiting(db: Database, swarm_id: int | None) -> list[Waiting]:
    """In one swarm, or in all."""
    sql = """SELECT swarm_id, agent, cause, process, holds_back
             FROM alerts JOIN approvals ON alert_id = id
             WHERE cleared_at IS NULL AND swarm_id = coalesce(?, swarm_id)"""
    return [Waiting(*row) for row in db.rows(sql, swarm_id)]


def decide(db: Database, alert_id: int, verdict: Verdict) -> bool:
    """Store a verdict and return True, unless there is one already or the alert has cleared."""
    sql = """UPDATE approvals SET allowed = ?, reason = ? WHERE alert_id = ? AND allowed IS NULL
             AND EXISTS (SELECT 1 FROM alerts WHERE id = alert_id AND cleared_at IS NULL)"""
    return bool(db.run(sql, *verdict, alert_id))


def verdict_on(db: Database, alert_id: int) -> Verdict | None:
    sql = "SELECT allowed, reason FROM approvals WHERE alert_id = ? AND allowed IS NOT NULL"
    row = db.row(sql, alert_id)
    return Verdict(bool(row[0]), row[1]) if row else None


def set_handed_over(db: Database, alert_id: int) -> None:
    db.run("UPDATE approvals SET handed_over = 1 WHERE alert_id = ?", alert_id)


def was_handed_over(db: Database, alert_id: int) -> bool:
    return bool(db.value("SELECT handed_over FROM approvals WHERE alert_id = ?", alert_id))
