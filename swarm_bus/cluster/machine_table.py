"""What a link knows of each machine: the tables `machines` and `name_holders`."""

import json
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from swarm_bus.store import Database
from swarm_bus.util.limits import name_key

_COLUMNS = "name, key, heard, stamp, has_left, confirmed, seen_at, beat, is_behind"


class MachineRow(NamedTuple):
    name: str
    key: str
    """As the log first showed it."""
    heard: int
    """The number of its last record that has been taken."""
    stamp: int
    """The highest on any of its batches."""
    has_left: bool
    confirmed: int
    """The number of this machine's last record that it has taken."""
    seen_at: float
    beat: int
    """The stamp on its last heartbeat, or 0."""
    is_behind: bool
    """It was last seen on a release with an earlier log."""


class Holder(NamedTuple):
    machine: str
    record: bytes


def find(db: Database, swarm_id: int, name: str) -> MachineRow | None:
    row = db.row(f"SELECT {_COLUMNS} FROM machines WHERE swarm_id = ? AND name = ?", swarm_id, name)
    return MachineRow._make(row) if row else None


def every(db: Database, swarm_id: int) -> list[MachineRow]:
    sql = f"SELECT {_COLUMNS} FROM machines WHERE swarm_id = ? ORDER BY name"
    return [MachineRow._make(row) for row in db.rows(sql, swarm_id)]


def others(db: Database, swarm_id: int) -> list[MachineRow]:
    """By name, without this machine and those that have left."""
    sql = f"""SELECT {_COLUMNS} FROM machines WHERE swarm_id = ?1 AND NOT has_left
              AND name != (SELECT machine FROM links WHERE id = ?1) ORDER BY name"""
    return [MachineRow._make(row) for row in db.rows(sql, swarm_id)]


def pin(db: Database, swarm_id: int, name: str, key: str) -> MachineRow:
    """The machine of this name. One that is new gets this key, for good."""
    peer = find(db, swarm_id, name)
    if not peer:
        sql = "INSERT OR IGNORE INTO machines (swarm_id, name, key, seen_at) VALUES (?, ?, ?, ?)"
        db.run(sql, swarm_id, name, key, time.time())
    return peer or pin(db, swarm_id, name, key)


def note_batch(db: Database, swarm_id: int, name: str, *, heard: int, stamp: int) -> None:
    sql = """UPDATE machines SET heard = ?1, stamp = max(stamp, ?2),
                 is_behind = is_behind AND NOT ?1
             WHERE swarm_id = ?3 AND name = ?4"""
    db.rows(sql, heard, stamp, swarm_id, name)


def forget_log(db: Database, swarm_id: int) -> None:
    db.run("UPDATE machines SET heard = 0, stamp = 0 WHERE swarm_id = ?", swarm_id)


def forget_stamps(db: Database, swarm_id: int) -> None:
    """So that batches which are read again are not taken for replays."""
    db.run("UPDATE machines SET stamp = 0 WHERE swarm_id = ?", swarm_id)


def note_behind(db: Database, swarm_id: int, name: str) -> None:
    sql = "UPDATE machines SET is_behind = 1 WHERE swarm_id = ? AND name = ? AND NOT is_behind"
    db.run(sql, swarm_id, name)


def set_left(db: Database, swarm_id: int, name: str, has_left: bool) -> None:
    sql = "UPDATE machines SET has_left = ? WHERE swarm_id = ? AND name = ?"
    db.run(sql, has_left, swarm_id, name)


def note_beat(
    db: Database, swarm_id: int, name: str, beat: int, confirmed: int, reports: Mapping[str, object]
) -> None:
    """`reports` has what it says of each of its members, by the name's key."""
    sql = """UPDATE machines SET seen_at = ?, beat = ?, confirmed = ?, reports = ?, is_behind = 0
             WHERE swarm_id = ? AND name = ?"""
    db.run(
        sql, time.time(), beat, confirmed, json.dumps(reports, ensure_ascii=False), swarm_id, name
    )


def report_on(db: Database, swarm_id: int, machine: str, name: str) -> dict[str, Any]:
    """What a machine last said of one of its members, if anything."""
    sql = "SELECT json_extract(reports, ?) FROM machines WHERE swarm_id = ? AND name = ?"
    path = f"$.{json.dumps(name_key(name), ensure_ascii=False)}"
    found: dict[str, Any] = json.loads(db.value(sql, path, swarm_id, machine) or "{}")
    return found


def holdups(db: Database, swarm_id: int) -> list[tuple[str, str]]:
    """What each member's mail waits for, as its machine last said."""
    sql = """SELECT report.key, json_extract(value, '$.holdup')
             FROM machines, json_each(reports) report WHERE swarm_id = ?"""
    return db.rows(sql, swarm_id)


# Names


def holder_of(db: Database, swarm_id: int, name: str) -> Holder | None:
    sql = "SELECT machine, record FROM name_holders WHERE swarm_id = ? AND key = ?"
    row = db.row(sql, swarm_id, name_key(name))
    return Holder._make(row) if row else None


def holds(db: Database, swarm_id: int, machine: str, name: str) -> bool:
    holder = holder_of(db, swarm_id, name)
    return holder is not None and holder.machine == machine


def held_by(db: Database, swarm_id: int, machine: str) -> list[str]:
    """The keys of the names that a machine holds."""
    sql = "SELECT key FROM name_holders WHERE swarm_id = ? AND machine = ?"
    return [key for (key,) in db.rows(sql, swarm_id, machine)]


def claims_of(db: Database, swarm_id: int, machine: str) -> list[bytes]:
    sql = "SELECT record FROM name_holders WHERE swarm_id = ? AND machine = ? ORDER BY key"
    return [record for (record,) in db.rows(sql, swarm_id, machine)]


def release_all(db: Database, swarm_id: int) -> None:
    db.run("DELETE FROM name_holders WHERE swarm_id = ?", swarm_id)


def hold(db: Database, swarm_id: int, name: str, holder: Holder) -> None:
    sql = "INSERT OR REPLACE INTO name_holders VALUES (?, ?, ?, ?)"
    db.run(sql, swarm_id, name_key(name), *holder)


def release(db: Database, swarm_id: int, name: str) -> None:
    db.run("DELETE FROM name_holders WHERE swarm_id = ? AND key = ?", swarm_id, name_key(name))
