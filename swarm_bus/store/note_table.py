"""The `notes` table, and `note_versions`, which has what each write has replaced."""

import json
from collections.abc import Sequence
from typing import Any

from swarm_bus.model import Note, moment
from swarm_bus.store import Database, event_table, mark_table
from swarm_bus.util import limits
from swarm_bus.util.limits import name_key

EXISTS = "typeof(text) = 'text'"  # SQLite tells a value's type without reading the value
_IS_REMOTE = mark_table.shown("note", "notes", "notes.version", "notes.key")
_WAS_REMOTE = mark_table.shown("note", "notes", "old.version", "notes.key")


def find(db: Database, swarm_id: int, key: str) -> Note | None:
    sql = f"""SELECT name, text, version, author, updated_at, {_IS_REMOTE} FROM notes
              WHERE swarm_id = ? AND key = ? AND {EXISTS}"""
    row = db.row(sql, swarm_id, name_key(key))
    return _note(row) if row else None


def every(db: Database, swarm_id: int, limit: int | None = None, skip: int = 0) -> list[Note]:
    """By key, without their texts."""
    sql = f"""SELECT name, NULL, version, author, updated_at, {_IS_REMOTE} FROM notes
              WHERE swarm_id = ? AND {EXISTS} ORDER BY key LIMIT coalesce(?, -1) OFFSET ?"""
    return [_note(row) for row in db.rows(sql, swarm_id, limit, skip)]


def as_stored(db: Database, swarm_id: int, key: str) -> Note:
    """A key's last version, with no text if that has deleted it."""
    sql = f"""SELECT name, text, version, author, updated_at, {_IS_REMOTE} FROM notes
              WHERE swarm_id = ? AND key = ?"""
    return _note(db.row(sql, swarm_id, name_key(key)))


def at_version(db: Database, swarm_id: int, key: str, version: int) -> Note | None:
    sql = f"""SELECT name, text, version, author, updated_at, {_IS_REMOTE} FROM notes
             WHERE swarm_id = ?1 AND key = ?2 AND version = ?3
             UNION ALL
             SELECT name, old.text, old.version, old.author, old.updated_at, {_WAS_REMOTE}
             FROM notes JOIN note_versions old ON note_id = notes.id
             WHERE swarm_id = ?1 AND key = ?2 AND old.version = ?3"""
    row = db.row(sql, swarm_id, name_key(key), version)
    return _note(row) if row else None


def history(db: Database, swarm_id: int, key: str, limit: int | None) -> list[Note]:
    """A key's versions, the newest first. One that has deleted it has no text."""
    sql = f"""SELECT name, text, version, author, updated_at, remote FROM (
                 SELECT name, text, version, author, updated_at, NULL AS replaced_at,
                     {_IS_REMOTE} AS remote FROM notes
                 WHERE swarm_id = ?1 AND key = ?2
                 UNION ALL
                 SELECT name, old.text, old.version, old.author, old.updated_at, replaced_at,
                     {_WAS_REMOTE}
                 FROM notes JOIN note_versions old ON note_id = notes.id
                 WHERE swarm_id = ?1 AND key = ?2
                   AND (old.version != notes.version OR old.text IS NOT notes.text))
             ORDER BY replaced_at IS NOT NULL, version DESC LIMIT coalesce(?3, -1)"""
    return [_note(row) for row in db.rows(sql, swarm_id, name_key(key), limit)]


def put(db: Database, swarm_id: int, note: Note) -> None:
    """Store a note as it is, and keep what it replaces. A link may bring a version twice."""
    keep = """INSERT INTO note_versions (note_id, version, author, updated_at, replaced_at, text)
              SELECT id, version, author, updated_at, ?, text FROM notes
              WHERE swarm_id = ? AND key = ? AND NOT EXISTS (
                  SELECT 1 FROM note_versions old WHERE note_id = notes.id
                  AND old.version = notes.version AND old.text IS notes.text)"""
    db.run(keep, note.at.timestamp(), swarm_id, name_key(note.key))
    sql = """INSERT INTO notes (swarm_id, name, key, version, author, updated_at, text)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (swarm_id, key)
             DO UPDATE SET version = ?4, author = ?5, updated_at = ?6, text = ?7"""
    key, text, version, by, at, _ = note
    db.run(sql, swarm_id, key, name_key(key), version, by, at.timestamp(), text)
    event_table.record(
        db, swarm_id, "note", name=by, key=key, version=version, deleted=text is None
    )


def write(db: Database, swarm_id: int, key: str, text: str | None, by: str, at: float) -> int:
    """Store a key's next version, which with no text deletes it, and return its number."""
    sql = "SELECT name, version FROM notes WHERE swarm_id = ? AND key = ?"
    spelt, version = db.row(sql, swarm_id, name_key(key)) or (key, 0)
    put(db, swarm_id, Note(spelt, text, version + 1, by, moment(at)))
    return int(version + 1)


def overwrite(db: Database, swarm_id: int, key: str, versions: Sequence[Sequence[Any]]) -> None:
    """Make a note what it is on other machines, which with no versions is nothing.

    Each has its number, author, time, text and time of replacement. The present one is the last.
    """
    db.run("DELETE FROM notes WHERE swarm_id = ? AND key = ?", swarm_id, name_key(key))
    if not versions:
        return
    *earlier, (version, by, at, text, _) = versions
    fields = {"version": version, "author": by, "updated_at": at, "text": text}
    note_id = db.insert("notes", swarm_id=swarm_id, name=key, key=name_key(key), **fields)
    sql = """INSERT INTO note_versions (note_id, version, author, updated_at, text, replaced_at)
             VALUES (?, ?, ?, ?, ?, ?)"""
    for each in earlier:
        db.rows(sql, note_id, *each)
    event_table.record(
        db, swarm_id, "note", name=by, key=key, version=version, deleted=text is None
    )


def spent_ids(db: Database, swarm_id: int | None, before: float) -> list[int]:
    """The versions that were replaced before a time, in one swarm or in all."""
    sql = """SELECT old.id FROM note_versions old JOIN notes ON notes.id = note_id
             WHERE replaced_at < ? AND swarm_id = coalesce(?, swarm_id)"""
    return [id for (id,) in db.rows(sql, before, swarm_id)]


def delete_spent(db: Database, swarm_id: int | None, before: float, ids: Sequence[int]) -> int:
    """Delete those versions, which stay spent once they are, and return how many that was."""
    chosen = "IN (SELECT value FROM json_each(?))"
    sql = f"""INSERT OR IGNORE INTO pruned_versions SELECT swarm_id, old.updated_at
              FROM note_versions old JOIN notes ON notes.id = note_id WHERE old.id {chosen}"""
    db.run(sql, json.dumps(ids))
    sql = """DELETE FROM pruned_versions WHERE swarm_id = ?1 AND written_at <= (
                 SELECT written_at FROM pruned_versions WHERE swarm_id = ?1
                 ORDER BY 1 DESC LIMIT 1 OFFSET ?2)"""
    db.run(sql, swarm_id, limits.MAX_PRUNED)
    return db.run(f"DELETE FROM note_versions WHERE id {chosen}", json.dumps(ids))


def pruned(db: Database, swarm_id: int) -> list[float]:
    """When the pruned versions were written, which tells a merge that they have been seen."""
    sql = "SELECT written_at FROM pruned_versions WHERE swarm_id = ? ORDER BY 1"
    return [at for (at,) in db.rows(sql, swarm_id)]


def set_pruned(db: Database, swarm_id: int, times: Sequence[float]) -> None:
    db.run("DELETE FROM pruned_versions WHERE swarm_id = ?", swarm_id)
    for at in times:
        db.rows("INSERT OR IGNORE INTO pruned_versions VALUES (?, ?)", swarm_id, at)


def _note(row: Any) -> Note:
    *fields, updated_at, remote = row
    return Note._make([*fields, moment(updated_at), bool(remote)])
