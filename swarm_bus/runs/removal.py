"""Deleting old runs, with those of their branches and worktrees whose work has landed."""

import os
import time
from collections import Counter

from swarm_bus.errors import SwarmError
from swarm_bus.hosts.acp.sessions import delete_transcript
from swarm_bus.launch import stop
from swarm_bus.members import alerts
from swarm_bus.model import Alert, AlertKind, RunState, moment
from swarm_bus.runs import branch, records
from swarm_bus.store import (
    Database,
    conversation_table,
    run_table,
    secrets,
    swarm_table,
    team_table,
)
from swarm_bus.store.run_table import StoredRun
from swarm_bus.system import log
from swarm_bus.system.paths import is_within


def prune(
    db: Database, swarm_id: int | None, before: float, *, also_here: bool, dry_run: bool
) -> dict[str, int]:
    """Delete the runs that were over by a time, in one swarm or in all, and count what went.

    A run is not over while its pull request is open, or is yet to be.
    Most runs have a swarm of their own, so `also_here` adds those that were started in this folder.
    """
    old = [
        run
        for run in run_table.every(db)
        if swarm_id in (None, run.swarm_id)
        or (also_here and is_within(os.getcwd(), run.request.folder))
        if (run.ended_at or run.started_at) < before
        and records.in_brief(db, run).state not in (RunState.QUEUED, RunState.RUNNING)
        and not run_table.on_forge(db, run.id).is_live
    ]
    if dry_run:
        return {"runs": len(old)}
    counts: Counter[str] = Counter()
    for run in old:
        if _delete(db, run):
            counts["runs"] += 1
            left = [each.started_at for each in run_table.every(db, run.swarm_id)]
            until = min([before, *left])
            for conversation in conversation_table.ended(db, run.swarm_id, until):
                delete_transcript(db.home, conversation.binding)
            conversation_table.delete_ended(db, run.swarm_id, until)
            try:
                _clear_repositories(db, run, counts)
            except SwarmError as error:  # the other runs are still to go
                log.write(db.home, f"What run {run.id} has in git is kept. {error}")
    if old:
        secrets.forget_unused_variables(db)
    return counts


def announce_cut_short(db: Database, run: StoredRun) -> None:
    """Tell the person of an unfinished run that has gone with its swarm, and has no record left."""
    text = f'Run {run.id} was cancelled.\nSwarm "{run.swarm}" was reset or deleted.'
    now = moment(time.time())
    alert = Alert(0, run.swarm, AlertKind.FINISHED, run.entry, text, now, None, None, None)
    alerts.announce(db, alert, {"run": run.id, "state": RunState.CANCELLED})


def _delete(db: Database, run: StoredRun) -> bool:
    """`up` has to know afterwards, too, that a team file's own prompt has had its run."""
    with db.write():
        is_deleted = run_table.delete(db, run)
        if is_deleted and run.request.prompt:
            team_table.remember_job(db, run.swarm_id, run.request.prompt)
    return is_deleted


def _clear_repositories(db: Database, run: StoredRun, counts: Counter[str]) -> None:
    """A swarm's worktrees serve all of its runs, and so go with the last."""
    for trees in branch.repositories(db, run):
        if not run_table.every(db, run.swarm_id):
            swarm = swarm_table.get(db, run.swarm)
            removed = stop.clear_worktrees(db, swarm, trees, only_landed=True)
            counts.update(worktrees=len(removed.worktrees), branches=len(removed.branches))
        counts["branches"] += branch.remove_landed(trees, run)
