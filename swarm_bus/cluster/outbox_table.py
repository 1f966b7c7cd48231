"""The `outbox` table: this machine's records, until every other machine has confirmed them."""

import time

from swarm_bus.store import Database

RETURNED = "{}"
"""The verdict on a record that has come back through the log, until more is known."""
_KIND = "CAST(substr(record, 1, 4) AS TEXT)"


def add(db: Database, swarm_id: int, event_id: int, record: bytes, *, is_work: bool) -> int:
    """Queue a record in this event's place, and return its id."""
    fields = {"event": event_id, "at": time.time(), "is_work": is_work, "record": record}
    return db.insert("outbox", swarm_id=swarm_id, **fields)


def has_unnumbered(db: Database, swarm_id: int, *, only_work: bool = False) -> bool:
    sql = "SELECT 1 FROM outbox WHERE swarm_id = ? AND number IS NULL AND is_work >= ? LIMIT 1"
    return bool(db.value(sql, swarm_id, only_work))


def has_unjudged_work(db: Database, swarm_id: int, logged: int) -> bool:
    sql = "SELECT 1 FROM outbox WHERE swarm_id = ? AND number > ? AND is_work LIMIT 1"
    return has_unnumbered(db, swarm_id, only_work=True) or bool(db.value(sql, swarm_id, logged))


def number(db: Database, swarm_id: int, last: int, *, with_changes: bool) -> int:
    """Number the records that wait, after this number, and return the highest."""
    sql = f"""SELECT id FROM outbox WHERE swarm_id = ? AND number IS NULL
              AND (? OR {_KIND} != 'Chan') ORDER BY event, id"""
    for (record_id,) in db.rows(sql, swarm_id, with_changes):
        last += 1
        db.update("outbox", record_id, number=last)
    return last


def next_batch(db: Database, swarm_id: int, after: int, count: int, size: int) -> list[int]:
    """The numbers of the next records that can go together. A merge goes alone."""
    sql = f"""SELECT number, is_work, length(record),
                    is_work AND {_KIND} = 'Merg'
             FROM outbox WHERE swarm_id = ? AND number > ? ORDER BY number LIMIT ?"""
    rows = db.rows(sql, swarm_id, after, count)
    numbers: list[int] = []
    for number, is_work, length, is_merge in rows:
        size -= length
        if numbers and (size < 0 or is_work != rows[0][1] or is_merge or rows[0][3]):
            break
        numbers.append(number)
    return numbers


def between(db: Database, swarm_id: int, first: int, last: int) -> list[bytes]:
    sql = "SELECT record FROM outbox WHERE swarm_id = ? AND number BETWEEN ? AND ? ORDER BY number"
    return [record for (record,) in db.rows(sql, swarm_id, first, last)]


def before(db: Database, swarm_id: int, number: int, *, with_work: bool) -> int:
    """The number of the record before this one, or 0."""
    sql = """SELECT number FROM outbox WHERE swarm_id = ? AND number < ? AND is_work <= ?
             ORDER BY number DESC LIMIT 1"""
    return int(db.value(sql, swarm_id, number, with_work) or 0)


def note_return(db: Database, swarm_id: int, number: int, record: bytes) -> int | None:
    """A record has come back through the log. Returns its id, if it is from this outbox."""
    sql = """UPDATE outbox SET verdict = coalesce(verdict, ?)
             WHERE swarm_id = ? AND number = ? AND record = ? RETURNING id"""
    record_id: int | None = db.value(sql, RETURNED, swarm_id, number, record)
    return record_id


def settle(db: Database, record_id: int, verdict: str) -> None:
    db.update("outbox", record_id, verdict=verdict)


def unjudged_changes(db: Database, swarm_id: int) -> list[bytes]:
    sql = f"SELECT record FROM outbox WHERE swarm_id = ? AND verdict IS NULL AND {_KIND} = 'Chan'"
    return [record for (record,) in db.rows(sql, swarm_id)]


def settle_work(db: Database, swarm_id: int, number: int) -> None:
    """The changes up to this one are in a snapshot, which does not say what came of each."""
    sql = "UPDATE outbox SET verdict = ? WHERE swarm_id = ? AND number <= ? AND verdict IS NULL"
    db.run(f"{sql} AND is_work", RETURNED, swarm_id, number)


def verdict_on(db: Database, record_id: int) -> str | None:
    """None until the record has come back through the log, or has been given up."""
    row = db.row("SELECT verdict FROM outbox WHERE id = ?", record_id)
    return row[0] if row else RETURNED


def unnumber_missed(db: Database, swarm_id: int, low: int, high: int, *, with_work: bool) -> None:
    """Queue again the records between two numbers that have not come back."""
    sql = """UPDATE outbox SET number = NULL WHERE swarm_id = ? AND number > ? AND number <= ?
             AND verdict IS NULL AND is_work <= ?"""
    db.run(sql, swarm_id, low, high, with_work)


def give_up_changes(db: Database, swarm_id: int, before: float) -> None:
    sql = (
        f"DELETE FROM outbox WHERE swarm_id = ? AND verdict IS NULL AND at < ? AND {_KIND} = 'Chan'"
    )
    db.run(sql, swarm_id, before)


def begin_anew(db: Database, swarm_id: int) -> None:
    """Queue the mail and receipts again, and of the rest keep only the changes never sent."""
    is_kept = f"{_KIND} IN ('Mail', 'Rece') OR ({_KIND} = 'Chan' AND number IS NULL)"
    db.run(f"DELETE FROM outbox WHERE swarm_id = ? AND NOT ({is_kept})", swarm_id)
    db.run("UPDATE outbox SET number = NULL, verdict = NULL WHERE swarm_id = ?", swarm_id)


def unlogged_mail(db: Database, swarm_id: int) -> list[tuple[str, bool]]:
    """For each message or receipt that has not come back: its uuid, and whether it is a message."""
    sql = f"""SELECT json_extract(CAST(substr(record, instr(record, x'0a')) AS TEXT), '$.uuid'),
                     {_KIND} = 'Mail'
              FROM outbox WHERE swarm_id = ? AND verdict IS NULL AND {_KIND} IN ('Mail', 'Rece')
              ORDER BY 2"""
    return db.rows(sql, swarm_id)


def withdraw(db: Database, record_id: int) -> bool:
    """Take a record back and return True, unless it may have been sent."""
    return bool(db.run("DELETE FROM outbox WHERE id = ? AND number IS NULL", record_id))


def count_after(db: Database, swarm_id: int, number: int) -> int:
    """How many records come after this one."""
    sql = """SELECT (SELECT count(*) FROM outbox WHERE swarm_id = ?1 AND number IS NULL)
                  + (SELECT count(*) FROM outbox WHERE swarm_id = ?1 AND number > ?2)"""
    return int(db.value(sql, swarm_id, number))


def drop_up_to(db: Database, swarm_id: int, number: int, before: float) -> None:
    """Delete the oldest records, as far as they are all confirmed and from before a time."""
    recent = """SELECT number - 1 FROM outbox WHERE swarm_id = ?1 AND number <= ?2 AND at >= ?3
                ORDER BY number LIMIT 1"""
    sql = f"DELETE FROM outbox WHERE swarm_id = ?1 AND number <= coalesce(({recent}), ?2)"
    db.run(sql, swarm_id, number, before)
