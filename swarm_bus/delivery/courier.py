"""The detached process that keeps trying one member's mail. It holds no state of its own."""

import os
import sys
import time
from typing import TYPE_CHECKING

from swarm_bus import locks, log, registry
from swarm_bus.agent import Mode
from swarm_bus.delivery import dispatch, router
from swarm_bus.errors import SwarmError
from swarm_bus.paths import Home
from swarm_bus.store import Database

if TYPE_CHECKING:
    from swarm_bus.delivery.remote import Envoy

LIFETIME = 12 * 3600
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
ENVOY_PAUSE = 0.2  # an envoy paces its own calls


def run(home: Home, agent_id: int, lock: int | None) -> None:
    """Work for as long as there is work, holding `lock`, the member's courier lock."""
    deadline = time.monotonic() + LIFETIME
    while lock is not None:
        finished = _keep_trying(home, agent_id, deadline)
        os.close(lock)
        # A sender who found the lock taken a moment ago is counting on this courier.
        again = finished and _is_due(home, agent_id)
        lock = locks.acquire(dispatch.courier_lock(home, agent_id)) if again else None


def _keep_trying(home: Home, agent_id: int, deadline: float) -> bool:
    pause = SHORTEST_PAUSE
    envoy: Envoy | None = None
    while time.monotonic() < deadline and os.path.exists(home.database):
        try:
            with Database(home) as db:
                agent = registry.by_id(db, agent_id)
                if agent and agent.seat.mode is Mode.A2A and not agent.left_at:
                    from swarm_bus.delivery import remote

                    if not envoy or envoy.registered_at != agent.joined_at:
                        envoy = remote.Envoy(db, agent)
                    again, pause = envoy.attempt(db, agent), ENVOY_PAUSE
                else:
                    again = router.attempt(db, agent_id)
                if not again:
                    dispatch.revive(db)  # it may have written to a sender
                    return True
        except (SwarmError, OSError) as error:  # a full disk or a held database may pass
            log.write(home, f"courier: {error}")
        time.sleep(pause)
        pause = min(pause * 1.3, LONGEST_PAUSE)
    return False


def _is_due(home: Home, agent_id: int) -> bool:
    with Database(home) as db:
        return bool(db.value("SELECT due FROM agents WHERE id = ? AND left_at IS NULL", agent_id))


def main() -> None:
    root, agent_id, lock = sys.argv[1:]
    home = Home(root)
    try:
        run(home, int(agent_id), int(lock))
    except Exception:
        log.exception(home, "courier")


if __name__ == "__main__":
    main()
