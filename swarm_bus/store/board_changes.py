"""Which tasks, notes and votes a change has touched, as SQLite itself has seen."""

from typing import NamedTuple

from swarm_bus.store import Database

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


class Items(NamedTuple):
    """Of the board, by their ids and keys."""

    tasks: list[int]
    notes: list[str]
    votes: list[int]


def watch(db: Database) -> None:
    """Begin to take note. This is for a `Database.rehearsal`, whose end undoes it."""
    db.run("CREATE TEMP TABLE touched (whole TEXT, id INTEGER)")
    for table, (whole, column) in _WATCHED.items():
        for action, row in _ROWS.items():
            db.run(
                f"""CREATE TEMP TRIGGER {table}_{action} AFTER {action} ON {table} BEGIN
                    INSERT INTO touched VALUES ('{whole}', {row}.{column}); END"""
            )


def touched(db: Database) -> Items:
    return _select(db, "id IN (SELECT id FROM touched WHERE whole = '{table}')")


def everything(db: Database, swarm_id: int) -> Items:
    return _select(db, f"swarm_id = {swarm_id:d}")


def _select(db: Database, where: str) -> Items:
    found = []
    for table, column in ("tasks", "number"), ("notes", "name"), ("votes", "number"):
        sql = f"SELECT {column} FROM {table} WHERE {where.format(table=table)} ORDER BY 1"
        found.append([value for (value,) in db.rows(sql)])
    return Items(*found)
