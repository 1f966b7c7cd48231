"""The process of a run that is in the background or in tabs. If it dies, another goes on."""

import os
from contextlib import suppress

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.identity.caller import Caller
from swarm_bus.identity.scope import Scope
from swarm_bus.model import RunState
from swarm_bus.runs import forge, loop, records
from swarm_bus.store import Database, run_table
from swarm_bus.store.run_table import Place, RunResult
from swarm_bus.system import background
from swarm_bus.system.background import Worker


def see_through(worker: Worker) -> None:
    with Database(worker.home) as db:
        with suppress(SwarmError):  # the run has the error, unless it was deleted
            _go_on(db, worker)
        worker.end()
        with suppress(SwarmError):  # the forge's own job tries again
            forge.publish(db, worker.job.subject)
        dispatch.revive(db)  # for the next in the queue


def _go_on(db: Database, worker: Worker) -> None:
    run = run_table.get(db, worker.job.subject)
    if run.ended_at or run.request.place is Place.FOREGROUND:
        return
    try:
        env = records.environment_of(db, run)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(run.request.folder)
        if not loop.await_turn(db, worker):
            return
        scope = Scope(db, Caller(env, os.getpid()), run.swarm)
        team = records.team_of(scope, run)
        if run.outcome.state is RunState.QUEUED:
            run = records.leave_queue(db, run, team)
        if not run.ended_at:
            loop.RunLoop(scope, run, team, worker=worker).run()
    except Exception as error:  # a successor would meet the same, again and again
        records.end(db, run, RunResult(RunState.FAILED, f"It could not go on: {error}"))
        raise


if __name__ == "__main__":
    background.serve(dispatch.run_for, see_through)
