"""One tick after another, by whoever has the job: a process of its own, or a run."""

import time

from swarm_bus.delivery import dispatch
from swarm_bus.members import approvals
from swarm_bus.store import Database, watch_table
from swarm_bus.system.background import Worker
from swarm_bus.teams.supervisor import acting, rules
from swarm_bus.teams.supervisor.facts import Rows
from swarm_bus.teams.supervisor.watching import Watch, read_rows

TICK = 2.0
_SLEPT = 5.0  # the clock is this far out between ticks only if the machine has slept
_TRIAL = 60.0  # before a blind supervisor makes way, for one that may see no more than it does


class Shift:
    """One worker's time as a swarm's supervisor."""

    def __init__(self, db: Database, worker: Worker) -> None:
        self._db = db
        self._worker = worker
        self._swarm_id = worker.job.subject
        self._watch = Watch(db, self._swarm_id)
        self._trial_ends = time.monotonic() + _TRIAL
        self._rested_at = time.time()

    def tick(self) -> bool:
        """Look, decide and act. Returns False once the job is no longer this worker's."""
        db = self._db
        now = time.time()
        if not -_SLEPT < now - self._rested_at < TICK + _SLEPT:
            self._watch.awake_since = now
        began = time.monotonic()
        db.require_in_place()
        approvals.clear_abandoned(db, self._swarm_id)
        facts = self._watch.facts(now)
        plan = rules.decide(facts, now)
        if self._worker.is_over:  # looking takes a while, and a successor would do the same
            return False
        acting.carry_out(db, self._swarm_id, facts.rows, plan)
        if plan.is_finished and self._retire(facts.rows):
            return False
        dispatch.revive_couriers(db)
        dispatch.revive_link(db, self._swarm_id)
        self._worker.declare(able=began < self._trial_ends or not self._watch.is_blind)
        self._rested_at = now + time.monotonic() - began
        return True

    def _retire(self, decided_on: Rows) -> bool:
        """Give the job up and return True, unless the rows have changed since the decision.

        Both happen under the write lock, so whoever next changes the rows finds the job free.
        """
        with self._db.write():
            if read_rows(self._db, self._swarm_id) != decided_on:
                return False
            watch_table.remove(self._db, self._swarm_id)
            self._worker.end()
        return True
