"""The background process that keeps trying one member's mail."""

import os
import time
from typing import TYPE_CHECKING

from swarm_bus import background, log, registry
from swarm_bus.agent import Mode
from swarm_bus.background import Shift
from swarm_bus.delivery import dispatch, router
from swarm_bus.delivery.router import Outlook
from swarm_bus.errors import SwarmError
from swarm_bus.store import Database

if TYPE_CHECKING:
    from swarm_bus.delivery.remote import Envoy

LIFETIME = 12 * 3600
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
ENVOY_PAUSE = 0.2  # an envoy paces its own calls


def run(shift: Shift | None) -> None:
    """Work for as long as there is work."""
    deadline = time.monotonic() + LIFETIME
    while shift:
        finished = _keep_trying(shift, deadline)
        shift.end()
        # A sender who found the job taken a moment ago is counting on this courier.
        shift = Shift.begin(shift.home, shift.job) if finished and _is_due(shift) else None


def _keep_trying(shift: Shift, deadline: float) -> bool:
    home, agent_id = shift.home, shift.job.subject
    pause = SHORTEST_PAUSE
    envoy: Envoy | None = None
    while time.monotonic() < deadline and os.path.exists(home.database) and not shift.is_over:
        try:
            with Database(home) as db:
                agent = registry.by_id(db, agent_id)
                if not dispatch.settings_allow(db, [agent_id]):
                    outlook = Outlook.RETRY
                elif agent and agent.seat.mode is Mode.A2A and not agent.left_at:
                    from swarm_bus.delivery import remote

                    if not envoy or envoy.registered_at != agent.joined_at:
                        envoy = remote.Envoy(db, agent)
                    outlook = Outlook.RETRY if envoy.attempt(db, agent) else Outlook.DONE
                    pause = ENVOY_PAUSE
                else:
                    outlook = router.attempt(db, agent_id)
                shift.declare(able=outlook is not Outlook.CUT_OFF)
                if outlook is Outlook.DONE:
                    dispatch.revive(db)  # it may have written to a sender
                    return True
        except (SwarmError, OSError) as error:  # a full disk or a held database may pass
            log.write(home, f"courier: {error}")
            shift.declare(able=False)
        time.sleep(pause)
        pause = min(pause * 1.3, LONGEST_PAUSE)
    return False


def _is_due(shift: Shift) -> bool:
    with Database(shift.home) as db:
        return shift.job.subject in dict(registry.due(db))


if __name__ == "__main__":
    background.serve(dispatch.courier_for, run)
