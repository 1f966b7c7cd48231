"""The supervisor as a process of its own."""

import os
import time

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.store import Database
from swarm_bus.supervisor.loop import TICK, Supervisor
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker

_AFTER_AN_ERROR = 5.0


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
    supervisor = Supervisor(db, worker)
    while not worker.is_over and supervisor.tick():
        time.sleep(TICK)


if __name__ == "__main__":
    background.serve(dispatch.supervisor_for, run)
