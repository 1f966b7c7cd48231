"""The `outbox` table. A record goes out as one frame or more, which are numbered without a gap."""

import time
from typing import NamedTuple

from swarm_bus.store import Database

FRAME_BYTES = 256 * 1024
# For each table: what it is a part of, and its column that says of which one.
_WATCHED = {
    "tasks": ("tasks", "id"),
    "task_bodies": ("tasks", "task_id"),
    "task_order": ("tasks", "task_id"),
    "task_steps": ("tasks", "task_id"),
    "notes": ("notes", "id"),
    "votes": ("votes", "id"),
    "ballots": ("votes", "vote_id"),
}
_ROWS = {"INSERT": "new", "UPDATE": "new", "DELETE": "old"}


class Piece(NamedTuple):
    """What one frame carries."""

    number: int
    part: int
    is_last: bool
    data: bytes


def add(db: Database, swarm_id: int, event_id: int, record: bytes) -> int:
    """Queue a record in this event's place, and return its id."""
    return db.insert("outbox", swarm_id=swarm_id, event=event_id, at=time.time(), record=record)


def has_unnumbered(db: Database, swarm_id: int) -> bool:
    return bool(db.value("SELECT 1 FROM outbox WHERE swarm_id = ? AND last IS NULL", swarm_id))


def number(db: Database, swarm_id: int, logged: int) -> None:
    """Give the records that wait their frames' numbers, after any that the log has had.

    An empty outbox goes on from the clock: others may have heard more than the log still shows.
    """
    last = max(logged, last_number(db, swarm_id) or time.time_ns() // 1000)
    sql = """SELECT id, length(record) FROM outbox
             WHERE swarm_id = ? AND last IS NULL ORDER BY event, id"""
    for record_id, size in db.rows(sql, swarm_id):
        first = last + 1
        last = first + (size - 1) // FRAME_BYTES
        db.update("outbox", record_id, first=first, last=last)


def unnumber_from(db: Database, swarm_id: int, first: int) -> None:
    sql = "UPDATE outbox SET first = NULL, last = NULL WHERE swarm_id = ? AND last >= ?"
    db.run(sql, swarm_id, first)


def first_number(db: Database, swarm_id: int) -> int:
    """Of the oldest frame that can still be sent, or 0."""
    sql = "SELECT first FROM outbox WHERE swarm_id = ? AND last > 0 ORDER BY last LIMIT 1"
    return int(db.value(sql, swarm_id) or 0)


def last_number(db: Database, swarm_id: int) -> int:
    return int(db.value("SELECT max(last) FROM outbox WHERE swarm_id = ?", swarm_id) or 0)


def pieces(db: Database, swarm_id: int, after: int, up_to: int) -> list[Piece]:
    """What goes in the frames between two numbers."""
    sql = """SELECT first, last, record FROM (
                 SELECT * FROM outbox WHERE swarm_id = ?1 AND last > ?2 ORDER BY last LIMIT ?3 - ?2)
             WHERE first <= ?3"""
    found = []
    for first, last, record in db.rows(sql, swarm_id, after, up_to):
        for number in range(max(first, after + 1), min(last, up_to) + 1):
            start = (number - first) * FRAME_BYTES
            data = record[start : start + FRAME_BYTES]
            found.append(Piece(number, number - first, number == last, data))
    return found


def id_of(db: Database, swarm_id: int, last: int, record: bytes) -> int | None:
    """Of the record that has just come back through the log, if it is from this outbox."""
    sql = "SELECT id FROM outbox WHERE swarm_id = ? AND last = ? AND record = ?"
    record_id: int | None = db.value(sql, swarm_id, last, record)
    return record_id


def settle(db: Database, record_id: int, *, has_won: bool) -> None:
    db.update("outbox", record_id, has_won=has_won)


def has_won(db: Database, record_id: int) -> bool | None:
    """Whether a record has taken effect. None until it has come back through the log."""
    verdict = db.value("SELECT has_won FROM outbox WHERE id = ?", record_id)
    return None if verdict is None else bool(verdict)


def withdraw(db: Database, record_id: int) -> bool:
    """Take a record back and return True, unless it may have been sent."""
    return bool(db.run("DELETE FROM outbox WHERE id = ? AND last IS NULL", record_id))


def count_after(db: Database, swarm_id: int, number: int) -> int:
    """How many records come after this frame."""
    sql = "SELECT count(*) FROM outbox WHERE swarm_id = ? AND (last IS NULL OR last > ?)"
    return int(db.value(sql, swarm_id, number))


def drop_up_to(db: Database, swarm_id: int, number: int, before: float) -> None:
    """Delete the oldest records, as far as they are all confirmed and from before a time."""
    recent = "SELECT min(last) - 1 FROM outbox WHERE swarm_id = ?1 AND last <= ?2 AND at >= ?3"
    sql = f"DELETE FROM outbox WHERE swarm_id = ?1 AND last <= coalesce(({recent}), ?2)"
    db.run(sql, swarm_id, number, before)


# Which tasks, notes and votes a change has touched, as SQLite itself has seen.


class Items(NamedTuple):
    """Of the board, by their ids and keys."""

    tasks: list[int]
    notes: list[str]
    votes: list[int]


def watch_board(db: Database) -> None:
    """Begin to take note. This is for a `Database.rehearsal`, whose end undoes it."""
    db.run("CREATE TEMP TABLE touched (whole TEXT, id INTEGER)")
    for table, (whole, column) in _WATCHED.items():
        for action, row in _ROWS.items():
            db.run(
                f"""CREATE TEMP TRIGGER {table}_{action} AFTER {action} ON {table} BEGIN
                    INSERT INTO touched VALUES ('{whole}', {row}.{column}); END"""
            )


def touched_items(db: Database) -> Items:
    return _select(db, "id IN (SELECT id FROM touched WHERE whole = '{table}')")


def every_item(db: Database, swarm_id: int) -> Items:
    return _select(db, f"swarm_id = {swarm_id:d}")


def _select(db: Database, where: str) -> Items:
    found = []
    for table, column in ("tasks", "number"), ("notes", "name"), ("votes", "number"):
        sql = f"SELECT {column} FROM {table} WHERE {where.format(table=table)} ORDER BY 1"
        found.append([value for (value,) in db.rows(sql)])
    return Items(*found)
