"""A swarm's shared rows, read in bulk, and the table `task_digests`."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from swarm_bus.store import Database
from swarm_bus.store.task_table import Row
from swarm_bus.util.limits import name_key

_NAME = "(SELECT name FROM agents WHERE id = {})"
_CHOSEN = "IN (SELECT value FROM json_each(?))"


# Tasks


def task_rows(db: Database, swarm_id: int) -> list[Row]:
    sql = "SELECT id FROM tasks WHERE swarm_id = ? ORDER BY number"
    return [row for (row,) in db.rows(sql, swarm_id)]


def tasks(db: Database, rows: Collection[Row]) -> dict[Row, Any]:
    """By each one's row, the fields of `board.Task`."""
    chosen = json.dumps(list(rows))
    order = f"""SELECT task_id, number, overtaken FROM task_order JOIN tasks ON id = after_id
                WHERE task_id {_CHOSEN} ORDER BY number"""
    steps = f"SELECT task_id, at, who, action, note FROM task_steps WHERE task_id {_CHOSEN}"
    wordings = (
        f"SELECT task_id, replaced_at, title, body FROM task_wordings WHERE task_id {_CHOSEN}"
    )
    after, history, earlier = [
        _grouped(db.rows(sql, chosen))
        for sql in (order, f"{steps} ORDER BY rowid", f"{wordings} ORDER BY rowid")
    ]
    sql = f"""SELECT id, number, title, coalesce(body, ''), priority, deadline, skill,
                  {_NAME.format("creator_id")}, state, {_NAME.format("owner_id")},
                  commit_id, branch, uncommitted
              FROM tasks LEFT JOIN task_bodies ON task_id = id WHERE id {_CHOSEN} ORDER BY number"""
    return {
        row: (*fields, dict(after[row]), history[row], earlier[row])
        for row, *fields in db.rows(sql, chosen)
    }


def pruned(db: Database, swarm_id: int) -> list[Any]:
    sql = "SELECT number, added_at, seen FROM pruned_tasks WHERE swarm_id = ? ORDER BY 1, 2"
    return db.rows(sql, swarm_id)


# Their digests


def without_digest(db: Database, swarm_id: int) -> list[Row]:
    sql = """SELECT id FROM tasks LEFT JOIN task_digests ON task_id = id
             WHERE swarm_id = ? AND digest IS NULL"""
    return [row for (row,) in db.rows(sql, swarm_id)]


def set_digest(db: Database, row: Row, digest: int) -> None:
    db.rows("INSERT OR REPLACE INTO task_digests VALUES (?, ?)", row, digest)


def summary(db: Database, swarm_id: int) -> list[Any]:
    """The sum of the tasks' digests, and a like figure for the pruned ones."""
    live = "SELECT sum(digest) FROM tasks JOIN task_digests ON task_id = id WHERE swarm_id = ?"
    gone = "SELECT count(*), sum(number) FROM pruned_tasks WHERE swarm_id = ?"
    return [db.value(live, swarm_id), *db.row(gone, swarm_id)]


# Notes and votes


def notes(db: Database, swarm_id: int, *, with_earlier: bool) -> dict[str, list[Any]]:
    """By each note's name, the fields of `board.Version`, the oldest first."""
    earlier = """SELECT name, old.version, old.author, old.updated_at, old.text, replaced_at
                 FROM notes JOIN note_versions old ON note_id = notes.id
                 WHERE swarm_id = ? ORDER BY old.id"""
    last = "SELECT name, version, author, updated_at, text, NULL FROM notes WHERE swarm_id = ?"
    rows = db.rows(earlier, swarm_id) if with_earlier else []
    found = _grouped(rows + db.rows(last, swarm_id))
    return {name: found[name] for name in sorted(found, key=name_key)}


def votes(db: Database, swarm_id: int) -> list[Any]:
    """The fields of `board.Vote`."""
    sql = f"""SELECT number, {_NAME.format("opener_id")}, question, options, quorum, deadline,
                  state, winner, (SELECT json_group_object(name, choice)
                      FROM ballots JOIN agents ON agents.id = agent_id WHERE vote_id = votes.id)
              FROM votes WHERE swarm_id = ? ORDER BY number"""
    return [
        (id, opener, question, json.loads(options), *rest, json.loads(ballots))
        for id, opener, question, options, *rest, ballots in db.rows(sql, swarm_id)
    ]


def _grouped(rows: Iterable[Any]) -> defaultdict[Any, list[Any]]:
    """By their first column, the rest of the rows."""
    found = defaultdict(list)
    for row in rows:
        found[row[0]].append(row[1:])
    return found
