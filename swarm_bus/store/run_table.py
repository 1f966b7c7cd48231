"""The `runs` table, and in `run_members` each member's last answer."""

import json
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from swarm_bus.errors import NotFound
from swarm_bus.model import ForgeItem, LeftOut, RunState
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database
from swarm_bus.store.swarm_table import LIVE_CLAIM

_SELECT = """SELECT r.id, swarm_id, s.name, entry, process, started_at, ended_at, job,
                    state, error, branch, passed, commit_id, checked, left_out,
                    base, cost, iteration, unchanged, checkout_changes
             FROM runs r JOIN swarms s ON s.id = swarm_id"""


class Place(StrEnum):
    """Where a run's members are."""

    FOREGROUND = "foreground"
    BACKGROUND = "background"
    TABS = "tabs"


class RunRequest(NamedTuple):
    """What a run was asked to do. The column `job` stores it, by its fields' names."""

    folder: str
    file: str | None = None
    template: str | None = None
    prompt: str | None = None
    read_only: bool = False
    merge: bool = False
    max_iterations: int = 0
    """0 until the run is stored, if that is left to the team file."""
    title: str = ""
    """The team's name, to which its swarm's may add a number."""
    values_file: str | None = None
    """Where `secrets` keeps what `--set` gave."""
    quoted_file: str | None = None
    """Where it keeps the secrets that the job or the tasks hold, for a later report to mask."""
    check: str | None = None
    """The team's, when the run last began. It is compared with the file's, and never run."""
    checked_out: str | None = None
    """The full name of the branch that the person was on, when the run last began."""
    place: Place = Place.FOREGROUND
    terminal: str = "auto"
    """Where its tabs open, if it has any."""
    env_file: str | None = None
    """Where `secrets` keeps its environment until it ends, unless it is in the foreground."""
    timeout: float | None = None
    deadline: float | None = None
    """When that will have passed."""
    follow_up: str | None = None
    """The words with which the person last sent it back."""
    base: str | None = None
    """The remote's branch that takes the place of the team's base, for a pull request."""
    material: str | None = None
    """An issue, quoted. It follows the entry member's prompt, and is no value of the team's."""
    has_had_writers: bool | None = None
    """Whether any member could write, at any time that the run began. Unknown of old runs."""


class RunResult(NamedTuple):
    state: RunState
    error: str | None = None
    branch: str | None = None
    check: str | None = None
    """The command line that the work has passed."""
    commit: str | None = None
    checked: bool = False
    left_out: tuple[LeftOut, ...] = ()
    unchanged: bool = False
    checkout_changes: tuple[str, ...] = ()


class OnForge(NamedTuple):
    """What the `claims` table, which is the forge's, says of a run."""

    issue: ForgeItem | None = None
    pr: ForgeItem | None = None
    trouble: str | None = None
    is_live: bool = False
    """Its pull request is open, or is yet to be."""


class StoredRun(NamedTuple):
    id: int
    swarm_id: int
    swarm: str
    entry: str
    process: str
    started_at: float
    ended_at: float | None
    request: RunRequest
    outcome: RunResult
    base: str | None = None
    """The full id of the commit that it starts from."""
    cost: float | None = None
    iteration: int = 0
    """Which try at the check this is. It is 0 until the members have started."""


def next_id(db: Database) -> int:
    """The id that the next run of this transaction will have."""
    return int(db.value("SELECT seq FROM sqlite_sequence WHERE name = 'runs'") or 0) + 1


def add(db: Database, swarm_id: int, request: RunRequest, entry: str, process: str) -> int:
    """A run is queued until it is set running."""
    return db.insert(
        "runs",
        swarm_id=swarm_id,
        job=json.dumps(request._asdict()),
        entry=entry,
        process=process,
        state=RunState.QUEUED,
        started_at=time.time(),
    )


def set_running(db: Database, run: StoredRun) -> None:
    """Store a run as it starts or goes on."""
    set_request(db, run.id, run.request)
    db.update(
        "runs",
        run.id,
        entry=run.entry,
        process=run.process,
        started_at=run.started_at,
        base=run.base,
        iteration=run.iteration,
    )
    _set_outcome(db, run.id, RunResult(RunState.RUNNING), None)


def set_request(db: Database, run_id: int, request: RunRequest) -> None:
    db.update("runs", run_id, job=json.dumps(request._asdict()))


def set_process(db: Database, run_id: int, process: str) -> None:
    db.update("runs", run_id, process=process)


def set_iteration(db: Database, run_id: int, iteration: int) -> None:
    db.update("runs", run_id, iteration=iteration)


def end(db: Database, run_id: int, outcome: RunResult) -> None:
    _set_outcome(db, run_id, outcome, time.time())


def delete(db: Database, run: StoredRun) -> bool:
    """Unless it has been resumed since it was read."""
    sql = "DELETE FROM runs WHERE id = ? AND process = ? AND ended_at IS ?"
    return bool(db.run(sql, run.id, run.process, run.ended_at))


def get(db: Database, run_id: int) -> StoredRun:
    row = db.row(f"{_SELECT} WHERE r.id = ?", run_id)
    if not row:
        raise NotFound(f"There is no run {run_id}. `swarm runs` lists them.")
    return _run(row)


def every(
    db: Database, swarm_id: int | None = None, limit: int | None = None, skip: int = 0
) -> list[StoredRun]:
    """The runs of one swarm, or of all, oldest first. `skip` and `limit` count from the newest."""
    sql = f"""{_SELECT} WHERE swarm_id = coalesce(?, swarm_id)
              ORDER BY r.id DESC LIMIT coalesce(?, -1) OFFSET ?"""
    return [_run(row) for row in reversed(db.rows(sql, swarm_id, limit, skip))]


def without_end(db: Database, swarm_id: int | None = None) -> list[StoredRun]:
    """Those of `every` that have stored no end. One in the foreground may have been killed."""
    sql = f"{_SELECT} WHERE ended_at IS NULL AND swarm_id = coalesce(?, swarm_id)"
    return sorted(map(_run, db.rows(sql, swarm_id)), key=lambda run: run.id)


def latest(db: Database) -> list[StoredRun]:
    """The last run of each swarm, and the last in each folder, oldest first."""
    sql = f"""{_SELECT} WHERE r.id IN (
                  SELECT max(id) FROM runs GROUP BY swarm_id
                  UNION SELECT max(id) FROM runs GROUP BY json_extract(job, '$.folder'))
              ORDER BY r.id"""
    return [_run(row) for row in db.rows(sql)]


def last_begun(db: Database, swarm_id: int) -> StoredRun | None:
    """The latest of the swarm's runs that have left the queue, and so have members."""
    sql = f"""{_SELECT} WHERE swarm_id = ?
              AND EXISTS (SELECT 1 FROM run_members WHERE run_id = r.id)
              ORDER BY r.id DESC LIMIT 1"""
    row = db.row(sql, swarm_id)
    return _run(row) if row else None


def running_in(db: Database, swarm_id: int) -> StoredRun | None:
    """The run that a swarm is at work on. One in the foreground may have been killed."""
    sql = f"{_SELECT} WHERE swarm_id = ? AND ended_at IS NULL AND state = ? ORDER BY r.id DESC"
    row = db.row(sql, swarm_id, RunState.RUNNING)
    return _run(row) if row else None


def running(db: Database) -> list[StoredRun]:
    """What `running_in` gives, for every swarm."""
    sql = f"{_SELECT} WHERE ended_at IS NULL AND state = ?"
    return [_run(row) for row in db.rows(sql, RunState.RUNNING)]


def set_cost(db: Database, run_id: int, cost: float | None) -> None:
    db.update("runs", run_id, cost=cost)


def checkout(db: Database, run_id: int) -> str | None:
    """How the user's checkout was as the run began, as JSON, if that is known."""
    text: str | None = db.value("SELECT checkout FROM runs WHERE id = ?", run_id)
    return text


def set_checkout(db: Database, run_id: int, text: str | None) -> None:
    db.update("runs", run_id, checkout=text)


def news(db: Database, run_id: int) -> str | None:
    """The notification of its end, if that has yet to go out."""
    text: str | None = db.value("SELECT news FROM runs WHERE id = ?", run_id)
    return text


def set_news(db: Database, run_id: int, text: str) -> None:
    db.update("runs", run_id, news=text)


def clear_news(db: Database, run_id: int, text: str | None) -> None:
    """Unless the run has been resumed, and has ended again."""
    db.run("UPDATE runs SET news = NULL WHERE id = ? AND news = ?", run_id, text)


def on_forge(db: Database, run_id: int) -> OnForge:
    sql = f"""SELECT issue, issue_url, pr, pr_url, state, trouble, {LIVE_CLAIM}
              FROM claims WHERE run_id = ?"""
    row = db.row(sql, run_id)
    if not row:
        return OnForge()
    issue, issue_url, pr, pr_url, state, trouble, is_live = row
    is_closed = state in ("merged", "issue_closed")
    return OnForge(
        ForgeItem(issue, issue_url, "closed" if is_closed else "open") if issue else None,
        ForgeItem(pr, pr_url, state if state in ("merged", "closed") else "open") if pr else None,
        trouble,
        bool(is_live),
    )


def values_files(db: Database) -> set[str]:
    sql = """SELECT json_extract(job, '$.values_file'), json_extract(job, '$.quoted_file'),
                    json_extract(job, '$.env_file') FROM runs
             UNION ALL SELECT env_file, NULL, NULL FROM claims
             UNION ALL SELECT env_file, NULL, NULL FROM backlogs"""
    return {name for row in db.rows(sql) for name in row if name}


def set_quoted_file(db: Database, run_id: int, name: str | None) -> None:
    db.run("UPDATE runs SET job = json_set(job, '$.quoted_file', ?) WHERE id = ?", name, run_id)


def add_members(db: Database, run_id: int, names: Sequence[str]) -> None:
    for name in names:
        db.run("INSERT OR IGNORE INTO run_members (run_id, name) VALUES (?, ?)", run_id, name)


def set_answer(db: Database, agent: Agent, answer: str) -> None:
    """Keep a member's answer with the run that its swarm is at work on."""
    run = running_in(db, agent.swarm_id)
    if run:
        sql = "UPDATE run_members SET answer = ? WHERE name = ? AND run_id = ?"
        db.run(sql, answer, agent.name, run.id)


def answers(db: Database, run_id: int) -> dict[str, str | None]:
    """The run's members, in the team's order, each with its last answer if it has given one."""
    sql = "SELECT name, answer FROM run_members WHERE run_id = ? ORDER BY rowid"
    return dict(db.rows(sql, run_id))


def edits(db: Database, run_id: int) -> dict[str, str]:
    """What members with no worktree have done in the user's checkout, as JSON, by their names."""
    sql = "SELECT name, edits FROM run_members WHERE run_id = ? AND edits IS NOT NULL"
    return dict(db.rows(sql, run_id))


def set_edits(db: Database, run_id: int, name: str, text: str) -> None:
    db.run("UPDATE run_members SET edits = ? WHERE run_id = ? AND name = ?", text, run_id, name)


def _set_outcome(db: Database, run_id: int, outcome: RunResult, ended_at: float | None) -> None:
    db.update(
        "runs",
        run_id,
        state=outcome.state,
        error=outcome.error,
        branch=outcome.branch,
        passed=outcome.check,
        commit_id=outcome.commit,
        checked=outcome.checked,
        left_out=json.dumps(outcome.left_out),
        unchanged=outcome.unchanged,
        checkout_changes=json.dumps(outcome.checkout_changes),
        ended_at=ended_at,
    )


def _run(row: Any) -> StoredRun:
    *rest, unchanged, paths = row
    *fields, job, state, error, branch, check, commit, checked, left, base, cost, iteration = rest
    left_out = tuple(LeftOut(*each) for each in json.loads(left))
    outcome = RunResult(RunState(state), error, branch, check, commit, bool(checked), left_out)
    outcome = outcome._replace(unchanged=bool(unchanged), checkout_changes=tuple(json.loads(paths)))
    request = RunRequest(**json.loads(job))
    request = request._replace(place=Place(request.place))
    return StoredRun._make([*fields, request, outcome, base, cost, iteration])
