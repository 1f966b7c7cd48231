"""The `tasks` table with its parts: `task_bodies`, `task_order`, `task_steps` and `task_wordings`.

The id by which members know a task is its `number`. That is its row's id, unless the task came from
another machine. No number is above the highest id so far, so a new row's is always free.
"""

import json
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import inf
from typing import Any, NewType

from swarm_bus.model import Comment, Finished, Outcome, Step, Task, TaskState, Wording, moment
from swarm_bus.store import Database, mark_table, slots
from swarm_bus.util import limits

Row = NewType("Row", int)

COMMENTED = "commented"
"""The action of the steps that are a task's comments."""
EDITED = "edited"
REORDERED = "reordered"
"""No history shows these steps. They tell which of two copies of a task has the newer order."""

_IS_MOVE = f"action NOT IN ('{COMMENTED}', '{EDITED}', '{REORDERED}')"
_UNFINISHED = "state IN ('open', 'assigned', 'claimed')"
_FINISHED = "state IN ('done', 'cancelled')"
_BLOCKERS = """task_order JOIN tasks earlier ON earlier.id = after_id
               WHERE task_id = t.id AND earlier.state != 'done' AND NOT overtaken"""
_IS_READY = "NOT blocked"  # which triggers keep up to date
_NEXT_OPEN = 50
_IS_REMOTE = mark_table.shown("task", "t")
_NEEDS_ONE_OF = "skill IN (SELECT value FROM json_each(?))"
_AMONG = "number IN (SELECT value FROM json_each(?))"
_BEST_FIRST = "priority DESC, deadline IS NULL, deadline, t.number"
_AS_LISTED = f"NOT {_UNFINISHED}, {_BEST_FIRST}"
# Joins the finished task `t` to the step `s` that made it so.
_LAST_STEP = """task_steps s ON s.rowid = (
    SELECT max(rowid) FROM task_steps WHERE task_id = t.id AND action = t.state)"""
# Whether the task `old` may be pruned. ?1 is the cutoff, and ?2 the swarm's id.
_SPENT = """
    swarm_id = ?2 AND state IN ('done', 'cancelled')
    AND NOT EXISTS (SELECT 1 FROM task_steps WHERE task_id = old.id AND at >= ?1)
    AND NOT EXISTS (
        SELECT 1 FROM task_order JOIN tasks later ON later.id = task_id
        WHERE after_id = old.id AND later.state NOT IN ('done', 'cancelled'))"""

_CHOSEN_AND_SPENT = f"number IN (SELECT value FROM json_each(?3)) AND {_SPENT}"


def row_of(db: Database, swarm_id: int, task_id: int) -> Row:
    """Of a task that is known to be there."""
    return Row(
        db.value("SELECT id FROM tasks WHERE swarm_id = ? AND number = ?", swarm_id, task_id)
    )


def find(db: Database, swarm_id: int, task_id: int, *, with_history: bool = True) -> Task | None:
    found = _select(db, swarm_id, "number = ?", str(int(task_id)))  # as text, it can be of any size
    if not found or not with_history:
        return next(iter(found), None)
    sql = """SELECT at, who, action, note FROM task_steps
             WHERE task_id = ? AND action NOT IN (?, ?) ORDER BY rowid"""
    steps = db.rows(sql, row_of(db, swarm_id, task_id), COMMENTED, REORDERED)
    return found[0]._replace(history=tuple(Step(moment(at), *rest) for at, *rest in steps))


def description(db: Database, row: Row) -> dict[str, Any]:
    """What an edit can change."""
    title, *rest = db.row("SELECT title, priority, deadline FROM tasks WHERE id = ?", row)
    values = title, _body(db, row), *rest
    return dict(zip(("title", "body", "priority", "deadline"), values, strict=True))


def commenters(db: Database, row: Row) -> list[str]:
    sql = """SELECT who FROM task_steps WHERE task_id = ? AND action = ?
             GROUP BY who ORDER BY min(rowid)"""
    return [who for (who,) in db.rows(sql, row, COMMENTED)]


def with_details(db: Database, swarm_id: int, task: Task) -> Task:
    """The task with its body, its comments, and what it builds on."""
    row = row_of(db, swarm_id, task.id)
    sql = "SELECT at, who, note FROM task_steps WHERE task_id = ? AND action = ? ORDER BY rowid"
    comments = [Comment(moment(at), *rest) for at, *rest in db.rows(sql, row, COMMENTED)]
    return task._replace(
        body=_body(db, row),
        comments=tuple(comments),
        builds_on=tuple(outcomes_before(db, row)),
    )


def outcomes_before(db: Database, row: Row) -> list[Outcome]:
    """What has come of the done tasks that this one directly comes after, oldest first."""
    sql = f"""SELECT number, title, who, substr(note, 1, 1000), commit_id, branch, uncommitted,
                  {_IS_REMOTE}
              FROM task_order o JOIN tasks t ON t.id = after_id JOIN {_LAST_STEP}
              WHERE o.task_id = ? AND state = 'done' ORDER BY number"""
    rows = db.rows(sql, row)
    return [
        Outcome._make([*fields, _flag(uncommitted), bool(remote)])
        for *fields, uncommitted, remote in rows
    ]


def in_swarm(
    db: Database,
    swarm_id: int,
    *,
    finished: bool,
    states: Collection[TaskState] = (),
    owner_id: int | None = None,
    creator_id: int | None = None,
    limit: int | None = None,
    skip: int = 0,
) -> list[Task]:
    """The unfinished tasks, best first, and after them the finished ones if they are wanted.

    Each further argument narrows the list. Only the tasks that remain are read in full.
    """
    # SQLite looks at the finished tasks only if the unfinished ones do not reach the limit.
    parts = (
        f"""SELECT * FROM (
                SELECT number FROM tasks t INDEXED BY tasks_by_swarm
                WHERE swarm_id = ?1 AND {part} AND +state IN (SELECT value FROM json_each(?2))
                  AND owner_id IS coalesce(?3, owner_id) AND creator_id = coalesce(?4, creator_id)
                ORDER BY {_BEST_FIRST} LIMIT coalesce(?5 + ?6, -1))"""
        for part in ([_UNFINISHED, _FINISHED] if finished else [_UNFINISHED])
    )
    chosen = f"{' UNION ALL '.join(parts)} LIMIT coalesce(?5, -1) OFFSET ?6"
    params = json.dumps(list(states or TaskState)), owner_id, creator_id, limit, skip
    return _select(db, swarm_id, f"number IN ({chosen})", *params, order=_AS_LISTED)


def among(db: Database, swarm_id: int, ids: Collection[int]) -> list[Task]:
    """The tasks with these ids, in the order of `in_swarm`."""
    return _select(db, swarm_id, _AMONG, json.dumps(list(ids)), order=_AS_LISTED)


def next_up(db: Database, swarm_id: int) -> list[Task]:
    """The unfinished tasks that may move next, best first. The cost is the same however many wait.

    They are those with a deadline, and the ready ones that have an owner, need a skill, or are
    among the best of the open ones.
    """
    ready = f"SELECT number FROM tasks t INDEXED BY ready_tasks WHERE swarm_id = ?1 AND {_IS_READY}"
    sql = f"""SELECT * FROM ({ready} AND state = 'open' ORDER BY {_BEST_FIRST} LIMIT {_NEXT_OPEN})
              UNION ALL {ready} AND state IN ('assigned', 'claimed')
              UNION ALL SELECT number FROM tasks INDEXED BY tasks_with_skill
                  WHERE swarm_id = ?1 AND state = 'open' AND skill IS NOT NULL AND {_IS_READY}
              UNION ALL SELECT number FROM tasks INDEXED BY tasks_with_deadline
                  WHERE swarm_id = ?1 AND {_UNFINISHED} AND deadline IS NOT NULL"""
    ids = [task_id for (task_id,) in db.rows(sql, swarm_id)]
    return _select(db, swarm_id, _AMONG, json.dumps(ids), order=_BEST_FIRST)


def texts_in(db: Database, swarm_id: int) -> list[str]:
    """Every task's title, and the notes in its history."""
    sql = f"""SELECT title FROM tasks WHERE swarm_id = ?1
              UNION ALL SELECT note FROM tasks JOIN task_steps ON task_id = id
              WHERE swarm_id = ?1 AND action != '{COMMENTED}' AND note IS NOT NULL"""
    return [text for (text,) in db.rows(sql, swarm_id)]


def ends_between(
    db: Database, swarm_id: int, start: float, end: float = inf
) -> list[tuple[int, str, float]]:
    """The id, state and time of each task that was finished in a period, the earliest first."""
    sql = f"""SELECT number, state, at FROM tasks t JOIN {_LAST_STEP}
              WHERE swarm_id = ? AND {_FINISHED} AND at BETWEEN ? AND ? ORDER BY s.rowid"""
    return db.rows(sql, swarm_id, start, end)


def finished_since(db: Database, swarm_id: int, start: float) -> list[Finished]:
    return finished_among(db, swarm_id, [id for id, _, _ in ends_between(db, swarm_id, start)])


def finished_among(db: Database, swarm_id: int, ids: Collection[int]) -> list[Finished]:
    """Those of the tasks that are done or cancelled, in the order in which they became so."""
    sql = f"""SELECT number, title, state, who, at, (
                  SELECT min(at) FROM task_steps
                  WHERE task_id = t.id AND action IN ('assigned', 'claimed')),
                  note, commit_id, branch, uncommitted
              FROM tasks t JOIN {_LAST_STEP}
              WHERE swarm_id = ? AND {_AMONG} AND +{_FINISHED} ORDER BY s.rowid"""
    return [_finished(row) for row in db.rows(sql, swarm_id, json.dumps(list(ids)))]


def last_changes(db: Database, swarm_id: int, ids: Collection[int]) -> dict[int, Step]:
    """The last change of state or owner, of each of these tasks that has had one."""
    moves = f"FROM task_steps WHERE task_id = t.id AND {_IS_MOVE}"
    sql = f"""SELECT number, at, who, action, note
              FROM tasks t JOIN task_steps s ON s.rowid = (SELECT max(rowid) {moves})
              WHERE swarm_id = ? AND {_AMONG} AND (SELECT count(*) {moves}) > 1"""
    rows = db.rows(sql, swarm_id, json.dumps(list(ids)))
    return {task_id: Step(moment(at), *rest) for task_id, at, *rest in rows}


def held_by(db: Database, swarm_id: int, owner_id: int) -> list[Task]:
    """The unfinished tasks that a member has claimed or been assigned, oldest first."""
    return _select(db, swarm_id, f"{_UNFINISHED} AND owner_id = ?", owner_id)


def unfinished_ids(db: Database, swarm_id: int) -> list[int]:
    sql = f"SELECT number FROM tasks WHERE swarm_id = ? AND {_UNFINISHED} ORDER BY +number"
    return [id for (id,) in db.rows(sql, swarm_id)]


def count_unfinished(db: Database, swarm_id: int) -> int:
    sql = f"SELECT count(*) FROM tasks WHERE swarm_id = ? AND {_UNFINISHED}"
    return int(db.value(sql, swarm_id))


def ids_held_by(db: Database, swarm_id: int) -> dict[int, tuple[int, ...]]:
    """The ids of the unfinished tasks, by the id of the member that holds them."""
    sql = f"""SELECT owner_id, json_group_array(number) FROM tasks
              WHERE swarm_id = ? AND {_UNFINISHED} AND owner_id IS NOT NULL GROUP BY owner_id"""
    return {owner_id: tuple(sorted(json.loads(ids))) for owner_id, ids in db.rows(sql, swarm_id)}


def followers(db: Database, swarm_id: int, row: Row) -> list[Task]:
    """The unfinished tasks that come directly after this one, best first."""
    where = f"{_UNFINISHED} AND t.id IN (SELECT task_id FROM task_order WHERE after_id = ?)"
    return _select(db, swarm_id, where, row, order=_BEST_FIRST)


def best_ready(db: Database, swarm_id: int, member_id: int, skills: Sequence[str]) -> int | None:
    """The id of the task that a member should claim next. Those assigned to it go first."""
    task_id: int | None = db.value(
        f"""SELECT number FROM tasks t WHERE swarm_id = ? AND {_UNFINISHED}
            AND (state = 'open' OR (state = 'assigned' AND owner_id = ?))
            AND (state = 'assigned' OR skill IS NULL OR {_NEEDS_ONE_OF})
            AND {_IS_READY} ORDER BY state = 'open', {_BEST_FIRST}""",
        swarm_id,
        member_id,
        json.dumps(skills),
    )
    return task_id


def any_needs_skill(db: Database, swarm_id: int) -> bool:
    """Of those that are unfinished."""
    sql = f"SELECT 1 FROM tasks WHERE swarm_id = ? AND skill IS NOT NULL AND {_UNFINISHED}"
    return bool(db.value(sql, swarm_id))


def awaiting_skills(db: Database, swarm_id: int, skills: Collection[str]) -> list[Task]:
    """The tasks that are open and ready, and need one of these skills, best first."""
    where = f"skill IS NOT NULL AND state = 'open' AND {_NEEDS_ONE_OF} AND {_IS_READY}"
    return _select(db, swarm_id, where, json.dumps(list(skills)), order=_BEST_FIRST)


def loads(db: Database, swarm_id: int) -> Counter[int]:
    """How many ready tasks each member holds, by its id."""
    sql = f"""SELECT owner_id, count(*) FROM tasks t
              WHERE swarm_id = ? AND state IN ('assigned', 'claimed') AND {_IS_READY}
              GROUP BY owner_id"""
    return Counter(dict(db.rows(sql, swarm_id)))


def owner_ids(db: Database, swarm_id: int, task_id: int | None) -> set[int]:
    """Who holds this unfinished task or, with no id, any."""
    which = "state != 'open'" if task_id is None else f"number = {int(task_id)}"
    sql = f"SELECT owner_id FROM tasks WHERE {_UNFINISHED} AND swarm_id = ? AND {which}"
    return {owner_id for (owner_id,) in db.rows(sql, swarm_id) if owner_id}


def last_moves(db: Database, swarm_id: int, tasks: Sequence[Task]) -> dict[int, float]:
    """When the state or owner of each of these tasks last changed, or 0."""
    sql = f"""SELECT number, (
                 SELECT coalesce(max(at), 0) FROM task_steps
                 WHERE task_id = tasks.id AND {_IS_MOVE})
             FROM tasks WHERE swarm_id = ? AND {_AMONG}"""
    return dict(db.rows(sql, swarm_id, json.dumps([task.id for task in tasks])))


def declined(db: Database, swarm_id: int, tasks: Sequence[Task]) -> set[tuple[int, str]]:
    """The id of each open one of these, with the name of each member that chose to give it up."""
    ids = [task.id for task in tasks if task.state is TaskState.OPEN]
    sql = f"""SELECT number, who FROM tasks JOIN task_steps ON task_id = id
             WHERE swarm_id = ? AND {_AMONG}
               AND (action = 'rejected' OR (action = 'released' AND note IS NULL))"""
    return set(db.rows(sql, swarm_id, json.dumps(ids)))


def add(
    db: Database,
    swarm_id: int,
    title: str,
    *,
    priority: int,
    deadline: float | None,
    creator: int,
    skill: str | None = None,
    task_id: int | None = None,
) -> int:
    """Store an open task, and return its id. A linked swarm gives that, for all its machines."""
    place = {"id" if task_id > _highest_id(db) else "alias": task_id} if task_id else {}
    row = db.insert(
        "tasks",
        swarm_id=swarm_id,
        title=title,
        priority=priority,
        deadline=deadline,
        creator_id=creator,
        skill=skill,
        **place,
    )
    return task_id or row


def last_shared_id(db: Database, swarm_id: int) -> int:
    """The highest id that a linked swarm has given out, or 0."""
    sql = """SELECT max(coalesce((SELECT max(number) FROM tasks WHERE swarm_id = ?1), 0),
                        coalesce((SELECT max(number) FROM pruned_tasks WHERE swarm_id = ?1), 0))"""
    return int(db.value(sql, swarm_id))


def set_ids(db: Database, ids: Mapping[Row, int]) -> None:
    """Give tasks other ids, which they may have from each other."""
    for row in ids:
        db.update("tasks", row, alias=-row)
    for row, task_id in ids.items():
        db.update("tasks", row, alias=task_id)
    sql = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'tasks'"
    db.run(sql, max(ids.values(), default=0))


def overwrite(
    db: Database,
    row: Row,
    order: Mapping[Row, bool],
    steps: Iterable[Sequence[object]],
    wordings: Iterable[Sequence[object]],
    **columns: object,
) -> None:
    """Make a task what it is on other machines."""
    db.update("tasks", row, **columns)
    parts: dict[str, Iterable[Sequence[object]]] = {
        "task_order": order.items(),
        "task_steps": steps,
        "task_wordings": wordings,
    }
    for table, new in parts.items():
        db.rows(f"DELETE FROM {table} WHERE task_id = ?", row)
        for each in new:
            db.rows(f"INSERT INTO {table} VALUES (?, {slots(each)})", row, *each)


def delete(db: Database, row: Row) -> None:
    db.run("DELETE FROM tasks WHERE id = ?", row)


def set_state(db: Database, row: Row, state: TaskState, owner_id: int | None) -> None:
    db.update("tasks", row, state=state, owner_id=owner_id)


def set_priority(db: Database, row: Row, priority: int) -> None:
    db.update("tasks", row, priority=priority)


def reword(db: Database, row: Row, title: str, body: str, at: float | None = None) -> None:
    """Replace a task's texts, and keep those that it had. A link may bring the same ones twice."""
    old = db.value("SELECT title FROM tasks WHERE id = ?", row), _body(db, row)
    if old == (title, body):
        return
    if any(old):
        sql = "DELETE FROM task_wordings WHERE task_id = ? AND title = ? AND body = ?"
        db.run(sql, row, *old)
        at = at or time.time()
        db.insert("task_wordings", task_id=row, replaced_at=at, title=old[0], body=old[1])
    db.update("tasks", row, title=title)
    set_body(db, row, body)


def earlier_wordings(db: Database, row: Row) -> list[Wording]:
    """The newest first."""
    sql = "SELECT title, body, replaced_at FROM task_wordings WHERE task_id = ? ORDER BY rowid DESC"
    remote = bool(db.value(f"SELECT {_IS_REMOTE} FROM tasks t WHERE id = ?", row))
    return [Wording(title, body, moment(at), remote) for title, body, at in db.rows(sql, row)]


def set_deadline(db: Database, row: Row, deadline: float | None) -> None:
    db.update("tasks", row, deadline=deadline)


def set_body(db: Database, row: Row, body: str) -> None:
    db.run("INSERT OR REPLACE INTO task_bodies VALUES (?, ?)", row, body)


def set_work(
    db: Database, row: Row, commit: str | None, branch: str | None, uncommitted: bool | None
) -> None:
    """Note where a task's work is."""
    db.update("tasks", row, commit_id=commit, branch=branch, uncommitted=uncommitted)


def add_step(
    db: Database, row: Row, who: str, action: str, note: str | None, at: float | None = None
) -> None:
    """Add to a task's history."""
    at = time.time() if at is None else at
    db.insert("task_steps", task_id=row, at=at, who=who, action=action, note=note)


def add_order(db: Database, row: Row, earlier: Row) -> None:
    """Make a task wait for another, even one that it had overtaken."""
    sql = "INSERT OR REPLACE INTO task_order (task_id, after_id) VALUES (?, ?)"
    db.run(sql, row, earlier)


def set_overtaken(db: Database, row: Row, earlier: Row) -> None:
    """Let a task go on, though one that it comes after is no longer done."""
    sql = "UPDATE task_order SET overtaken = 1 WHERE task_id = ? AND after_id = ?"
    db.run(sql, row, earlier)


def clear_overtaken(db: Database, row: Row) -> None:
    """Make a task wait again for all that it comes after."""
    db.run("UPDATE task_order SET overtaken = 0 WHERE task_id = ?", row)


def drop_order(db: Database, row: Row, earlier: Row) -> None:
    db.run("DELETE FROM task_order WHERE task_id = ? AND after_id = ?", row, earlier)


def comes_after(db: Database, row: Row, earlier: Row) -> bool:
    """Whether a task is the other one, or waits for it through any number of tasks."""
    sql = """WITH RECURSIVE needed (id) AS (
                 SELECT ? UNION SELECT after_id FROM task_order JOIN needed ON task_id = id)
             SELECT 1 FROM needed WHERE id = ?"""
    return bool(db.value(sql, row, earlier))


def spent_ids(db: Database, swarm_id: int, before: float) -> list[int]:
    """The long finished tasks that no unfinished one comes after."""
    sql = f"SELECT number FROM tasks AS old WHERE {_SPENT} ORDER BY number"
    return [id for (id,) in db.rows(sql, before, swarm_id)]


def delete_spent(db: Database, swarm_id: int, before: float, ids: Sequence[int]) -> int:
    """Delete those of the tasks that are still spent, and return how many that was.

    The times of their steps are kept, so that no other machine's copy brings them back. Those
    of the oldest tasks give way, but never the newest's, whose id must not be used again.
    """
    chosen = f"tasks AS old INDEXED BY tasks_by_number WHERE {_CHOSEN_AND_SPENT}"
    steps = "SELECT at FROM task_steps WHERE task_id = ? ORDER BY rowid"
    for row, task_id in db.rows(
        f"SELECT id, number FROM {chosen}", before, swarm_id, json.dumps(ids)
    ):
        times = [at for (at,) in db.rows(steps, row)] or [0.0]
        _add_pruned(db, swarm_id, task_id, times[0], sorted(set(times)))
    db.run(
        """DELETE FROM pruned_tasks WHERE rowid IN (SELECT id FROM (
               SELECT rowid AS id, sum(json_array_length(seen)) OVER (
                   ORDER BY number DESC, added_at DESC
                   ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS newer
               FROM pruned_tasks WHERE swarm_id = ?) WHERE newer >= ?)""",
        swarm_id,
        limits.MAX_PRUNED,
    )
    return db.run(f"DELETE FROM {chosen}", before, swarm_id, json.dumps(ids))


def set_pruned(db: Database, swarm_id: int, new: Iterable[tuple[int, float, list[float]]]) -> None:
    db.run("DELETE FROM pruned_tasks WHERE swarm_id = ?", swarm_id)
    for each in new:
        _add_pruned(db, swarm_id, *each)


def _add_pruned(
    db: Database, swarm_id: int, task_id: int, added_at: float, seen: list[float]
) -> None:
    sql = "INSERT OR REPLACE INTO pruned_tasks VALUES (?, ?, ?, ?)"
    db.rows(sql, swarm_id, task_id, added_at, json.dumps(seen))


def _highest_id(db: Database) -> int:
    return int(db.value("SELECT seq FROM sqlite_sequence WHERE name = 'tasks'") or 0)


def _body(db: Database, row: Row) -> str:
    return str(db.value("SELECT body FROM task_bodies WHERE task_id = ?", row) or "")


def _select(
    db: Database, swarm_id: int, where: str, *params: object, order: str = "+t.number"
) -> list[Task]:
    """The swarm's id is the first parameter, and `params` follow it."""
    rows = db.rows(
        f"""SELECT t.number, title, state, priority, deadline, {_UNFINISHED},
               (SELECT name FROM agents WHERE id = owner_id),
               (SELECT name FROM agents WHERE id = creator_id),
               (SELECT group_concat(number) FROM task_order JOIN tasks ON id = after_id
                WHERE task_id = t.id),
               (SELECT group_concat(earlier.number) FROM {_BLOCKERS}),
               commit_id, branch, uncommitted, skill, {_IS_REMOTE}
            FROM tasks t WHERE swarm_id = ? AND {where} ORDER BY {order}""",
        swarm_id,
        *params,
    )
    now = time.time()
    return [_task(row, now) for row in rows]


def _task(row: Any, now: float) -> Task:
    id, title, state, priority, deadline, is_live, owner, creator, after, blocked_by, *rest = row
    commit, branch, uncommitted, skill, remote = rest
    return Task(
        id=id,
        title=title,
        state=TaskState(state),
        owner=owner,
        creator=creator,
        priority=priority,
        deadline=deadline and moment(deadline),
        overdue=bool(is_live) and deadline is not None and deadline < now,
        after=_ids(after),
        blocked_by=_ids(blocked_by),
        commit=commit,
        branch=branch,
        uncommitted=_flag(uncommitted),
        skill=skill,
        remote=bool(remote),
    )


def _ids(listed: str | None) -> tuple[int, ...]:
    return tuple(sorted(map(int, listed.split(",")))) if listed else ()


def _finished(row: Any) -> Finished:
    id, title, state, by, at, begun, note, commit, branch, uncommitted = row
    return Finished(
        id=id,
        title=title,
        state=TaskState(state),
        by=by,
        at=moment(at),
        begun_at=begun and moment(begun),
        note=note,
        commit=commit,
        branch=branch,
        uncommitted=_flag(uncommitted),
    )


def _flag(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)


def last_move_in(db: Database, swarm_id: int) -> float:
    """When the state or owner of any of the swarm's tasks last changed, or 0."""
    sql = f"""SELECT max(at) FROM tasks JOIN task_steps ON task_id = tasks.id
              WHERE swarm_id = ? AND {_IS_MOVE}"""
    return float(db.value(sql, swarm_id) or 0)
