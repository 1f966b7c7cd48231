"""The supervisor's loop."""

import os
import time

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.members import approvals
from swarm_bus.store import Database, watch_table
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker
from swarm_bus.teams.supervisor import acting, rules
from swarm_bus.teams.supervisor.facts import Rows
from swarm_bus.teams.supervisor.watching import Watch, read_rows

TICK = 2.0
_AFTER_AN_ERROR = 5.0
_SLEPT = 5.0  # the clock is this far out after a tick only if the machine has slept
_TRIAL = 60.0  # before a blind supervisor makes way, for one that may see no more than it does


def run(worker: Worker) -> None:
    """Watch the swarm for as long as it needs that."""
    last_error = ""
    while os.path.exists(worker.home.database) and not worker.is_over:
        try:
            with Database(worker.home) as db:
                _supervise(db, worker)
            return
        except (SwarmError, OSError) as error:  # a full disk or a held database may pass
            if str(error) != last_error:
                log.write(worker.home, f"supervisor: {error}")
            last_error = str(error)
            worker.declare(able=False)
        time.sleep(_AFTER_AN_ERROR)


def _supervise(db: Database, worker: Worker) -> None:
    swarm_id = worker.job.subject
    watch = Watch(db, swarm_id)
    trial_ends = time.monotonic() + _TRIAL
    while not worker.is_over:
        now = time.time()
        began = time.monotonic()
        db.require_in_place()
        approvals.clear_abandoned(db, swarm_id)
        facts = watch.facts(now)
        plan = rules.decide(facts, now)
        if worker.is_over:  # looking takes a while, and a successor would do the same
            return
        acting.carry_out(db, swarm_id, facts.rows, plan)
        if plan.is_finished and _retire(db, worker, facts.rows):
            return
        dispatch.revive_couriers(db)
        worker.declare(able=began < trial_ends or not watch.is_blind)
        worked = time.monotonic() - began
        time.sleep(TICK)
        if abs(time.time() - now - worked - TICK) > _SLEPT:
            watch.awake_since = time.time()


def _retire(db: Database, worker: Worker, decided_on: Rows) -> bool:
    """Give the job up and return True, unless the rows have changed since the decision.

    Both happen under the write lock, so whoever next changes the rows finds the job free.
    """
    with db.write():
        if read_rows(db, worker.job.subject) != decided_on:
            return False
        watch_table.remove(db, worker.job.subject)
        worker.end()
    return True


if __name__ == "__main__":
    background.serve(dispatch.supervisor_for, run)
