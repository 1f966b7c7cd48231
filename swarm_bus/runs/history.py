"""Runs as the API shows them."""

from swarm_bus.delivery import usage
from swarm_bus.model import Contribution, Run, RunState, moment
from swarm_bus.store import Database, run_table, task_table
from swarm_bus.store.run_table import Outcome, StoredRun
from swarm_bus.system import processes


def outcome_of(run: StoredRun) -> Outcome:
    """A run that was killed has stored none."""
    if run.outcome.state is RunState.RUNNING and not processes.may_be_alive(run.process):
        return Outcome(RunState.FAILED, "It was killed.")
    return run.outcome


def in_brief(db: Database, run: StoredRun) -> Run:
    outcome = outcome_of(run)
    return Run(
        id=run.id,
        swarm=run.swarm,
        state=outcome.state,
        error=outcome.error,
        prompt=run.job.prompt,
        entry=run.entry,
        result=run_table.answers(db, run.id).get(run.entry),
        started_at=moment(run.started_at),
        ended_at=moment(run.ended_at) if run.ended_at else None,
        branch=outcome.branch,
        check=outcome.check,
        commit=outcome.commit,
        checked=outcome.checked,
        left_out=outcome.left_out,
    )


def in_full(db: Database, run: StoredRun) -> Run:
    """Tokens are counted by the swarm, and so are unknown once that has had a later run."""
    is_latest = run_table.every(db, run.swarm_id)[-1].id == run.id
    used = usage.in_swarm(db, run.swarm_id) if is_latest else {}
    answers = run_table.answers(db, run.id).items()
    return in_brief(db, run)._replace(
        agents=tuple(Contribution(name, answer, used.get(name)) for name, answer in answers),
        tasks=tuple(task_table.in_swarm(db, run.swarm_id, finished=True)),
    )
