"""The `marks` table: the tasks, notes and votes that have text from another machine.

Marks are this machine's own, and no part of what machines share.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from swarm_bus.store import Database

Kind = Literal["task", "note", "vote"]


class Mark(NamedTuple):
    kind: Kind
    number: int
    """A task's or a vote's id, or a note's version."""
    key: str = ""
    """A note's."""


def shown(kind: Kind, table: str, number: str = "", key: str = "''") -> str:
    """An SQL test of whether a row of that table has a mark, and the link is not trusted."""
    number = number or f"{table}.number"
    return f"""EXISTS (
        SELECT 1 FROM marks JOIN links ON links.id = marks.swarm_id AND NOT is_trusted
        WHERE marks.swarm_id = {table}.swarm_id AND marks.kind = '{kind}'
          AND marks.number = {number} AND marks.key = {key})"""


def every(db: Database, swarm_id: int) -> set[Mark]:
    rows = db.rows("SELECT kind, number, key FROM marks WHERE swarm_id = ?", swarm_id)
    return set(map(Mark._make, rows))


def add(db: Database, swarm_id: int, marks: Iterable[Mark]) -> None:
    for mark in marks:
        db.run("INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?)", swarm_id, *mark)


def drop(db: Database, swarm_id: int, marks: Iterable[Mark]) -> None:
    sql = "DELETE FROM marks WHERE swarm_id = ? AND kind = ? AND number = ? AND key = ?"
    for mark in marks:
        db.run(sql, swarm_id, *mark)
