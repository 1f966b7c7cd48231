"""A courier is a background process that keeps trying one member's mail until none is left."""

import os
import time

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, router
from swarm_bus.delivery.router import Remaining
from swarm_bus.errors import SwarmError
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table
from swarm_bus.system import background, log
from swarm_bus.system.background import Worker
from swarm_bus.util import pace

_LIFETIME = 12 * 3600
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = pace.pause(2.0)
_FORWARDER_PAUSE = 0.2  # a forwarder paces its own calls


def run(worker: Worker | None) -> None:
    """Work for as long as there is work."""
    deadline = time.monotonic() + _LIFETIME
    while worker:
        finished = _keep_trying(worker, deadline)
        worker.end()
        # A sender who found the job taken a moment ago is counting on this courier.
        worker = Worker.begin(worker.home, worker.job) if finished and _is_due(worker) else None


def _keep_trying(worker: Worker, deadline: float) -> bool:
    """Return True once nothing is left to deliver, and False if this process must end first."""
    home = worker.home
    agent_id = worker.job.subject
    pause = _SHORTEST_PAUSE
    forwarders: dict[float, plugins.Forwarder | None] = {}
    while time.monotonic() < deadline and os.path.exists(home.database) and not worker.is_over:
        try:
            with Database(home) as db:
                agent = agent_table.by_id(db, agent_id)
                if not dispatch.settings_allow(db, [agent_id]):
                    remaining = Remaining.RETRY
                elif agent and not agent.left_at and not agent.binding.is_local:
                    remaining = _forward(db, agent, forwarders)
                    pause = _FORWARDER_PAUSE
                else:
                    remaining = router.attempt(db, agent_id)
                worker.declare(able=remaining is not Remaining.CUT_OFF)
                if remaining is Remaining.NOTHING:
                    dispatch.revive(db)  # it may have written to a sender
                    return True
        except (SwarmError, OSError) as error:  # a full disk or a held database may pass
            log.write(home, f"courier: {error}")
            worker.declare(able=False)
        time.sleep(pause)
        pause = min(pause * 1.3, _LONGEST_PAUSE)
    return False


def _forward(
    db: Database, agent: Agent, forwarders: dict[float, plugins.Forwarder | None]
) -> Remaining:
    """Make one attempt through the member's transport. Each time it joins, that starts afresh."""
    transport = plugins.transport(agent.binding.mode)
    if transport and agent.joined_at not in forwarders:
        forwarders[agent.joined_at] = transport.forwarder(db, agent)
    forwarder = forwarders.get(agent.joined_at)
    if not forwarder:
        return router.attempt(db, agent.id)
    return Remaining.RETRY if forwarder.attempt(db, agent) else Remaining.NOTHING


def _is_due(worker: Worker) -> bool:
    with Database(worker.home) as db:
        return worker.job.subject in dict(agent_table.due(db))


if __name__ == "__main__":
    background.serve(dispatch.courier_for, run)
