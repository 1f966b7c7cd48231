"""The background process that keeps trying one member's mail."""

import os
import time
from typing import TYPE_CHECKING

from swarm_bus.delivery import dispatch, router
from swarm_bus.delivery.router import Prospect
from swarm_bus.errors import SwarmError
from swarm_bus.model.agent import Mode
from swarm_bus.store import Database, agent_table
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker

if TYPE_CHECKING:
    from swarm_bus.a2a.outbound import Forwarder

LIFETIME = 12 * 3600
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
FORWARDER_PAUSE = 0.2  # a forwarder paces its own calls


def run(worker: Worker | None) -> None:
    """Work for as long as there is work."""
    deadline = time.monotonic() + LIFETIME
    while worker:
        finished = _keep_trying(worker, deadline)
        worker.end()
        # A sender who found the job taken a moment ago is counting on this courier.
        worker = Worker.begin(worker.home, worker.job) if finished and _is_due(worker) else None


def _keep_trying(worker: Worker, deadline: float) -> bool:
    """Return True once nothing is left to deliver, and False if this process must end first."""
    home = worker.home
    agent_id = worker.job.subject
    pause = SHORTEST_PAUSE
    forwarder: Forwarder | None = None
    while time.monotonic() < deadline and os.path.exists(home.database) and not worker.is_over:
        try:
            with Database(home) as db:
                agent = agent_table.by_id(db, agent_id)
                if not dispatch.settings_allow(db, [agent_id]):
                    outlook = Prospect.RETRY
                elif agent and agent.binding.mode is Mode.A2A and not agent.left_at:
                    from swarm_bus.a2a import outbound

                    if not forwarder or forwarder.registered_at != agent.joined_at:
                        forwarder = outbound.Forwarder(db, agent)
                    outlook = Prospect.RETRY if forwarder.attempt(db, agent) else Prospect.DONE
                    pause = FORWARDER_PAUSE
                else:
                    outlook = router.attempt(db, agent_id)
                worker.declare(able=outlook is not Prospect.CUT_OFF)
                if outlook is Prospect.DONE:
                    dispatch.revive(db)  # it may have written to a sender
                    return True
        except (SwarmError, OSError) as error:  # a full disk or a held database may pass
            log.write(home, f"courier: {error}")
            worker.declare(able=False)
        time.sleep(pause)
        pause = min(pause * 1.3, LONGEST_PAUSE)
    return False


def _is_due(worker: Worker) -> bool:
    with Database(worker.home) as db:
        return worker.job.subject in dict(agent_table.due(db))


if __name__ == "__main__":
    background.serve(dispatch.courier_for, run)
