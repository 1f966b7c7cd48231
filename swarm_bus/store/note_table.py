"""The `notes` table."""

import time
from typing import Any

from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import name_key
from swarm_bus.model import Note, moment
from swarm_bus.store import Database, event_table

EXISTS = "typeof(text) = 'text'"  # SQLite tells a value's type without reading the value


def find(db: Database, swarm_id: int, key: str) -> Note | None:
    sql = f"""SELECT name, text, version, author, updated_at FROM notes
              WHERE swarm_id = ? AND key = ? AND {EXISTS}"""
    row = db.row(sql, swarm_id, name_key(key))
    return _note(row) if row else None


def every(db: Database, swarm_id: int) -> list[Note]:
    """By key, without their texts."""
    sql = f"""SELECT name, NULL, version, author, updated_at FROM notes
              WHERE swarm_id = ? AND {EXISTS} ORDER BY key"""
    return [_note(row) for row in db.rows(sql, swarm_id)]


def as_stored(db: Database, swarm_id: int, key: str) -> Note:
    """A key's last version, with no text if that has deleted it."""
    sql = "SELECT name, text, version, author, updated_at FROM notes WHERE swarm_id = ? AND key = ?"
    return _note(db.row(sql, swarm_id, name_key(key)))


def put(db: Database, swarm_id: int, note: Note) -> None:
    """Store a note as it is."""
    sql = """INSERT INTO notes (swarm_id, name, key, version, author, updated_at, text)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (swarm_id, key)
             DO UPDATE SET version = ?4, author = ?5, updated_at = ?6, text = ?7"""
    key, text, version, by, at = note
    db.run(sql, swarm_id, key, name_key(key), version, by, at.timestamp(), text)
    event_table.record(
        db, swarm_id, "note", name=by, key=key, version=version, deleted=text is None
    )


def write(db: Database, author: Agent, key: str, text: str | None) -> Note:
    """Store a key's next version, which with no text deletes it. The caller holds the lock."""
    sql = "SELECT name, version FROM notes WHERE swarm_id = ? AND key = ?"
    spelt, version = db.row(sql, author.swarm_id, name_key(key)) or (key, 0)
    note = Note(spelt, text, version + 1, author.name, moment(time.time()))
    put(db, author.swarm_id, note)
    return note


def _note(row: Any) -> Note:
    *fields, updated_at = row
    return Note._make([*fields, moment(updated_at)])
