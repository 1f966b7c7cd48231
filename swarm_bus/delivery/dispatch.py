"""Setting deliveries in motion once mail is stored. Nothing here can undo or fail a send."""

import os
from collections.abc import Iterable

from swarm_bus import locks, log
from swarm_bus.agent import Mode
from swarm_bus.errors import SwarmError
from swarm_bus.paths import Home
from swarm_bus.store import Database

MAX_THREADS = 32


def now(db: Database, agent_ids: Iterable[int]) -> None:
    """Try these members at once, side by side, and leave the rest to couriers."""
    wanted, due = set(agent_ids), []
    for agent_id, mode in _due(db):
        if agent_id in wanted and mode == Mode.A2A:
            start_courier(db.home, agent_id)  # no sender waits on the network
        elif agent_id in wanted:
            due.append(agent_id)
    if len(due) == 1:
        _try(db, due[0])
    elif due:
        _side_by_side(db.home, due)


def revive(db: Database) -> None:
    """Start a courier for each member that needs one and has none, say after a crash."""
    for agent_id, _ in _due(db):
        if not locks.is_held(db.home.lock(f"mail-{agent_id}")):
            start_courier(db.home, agent_id)


def start_courier(home: Home, agent_id: int) -> None:
    """Start the member's courier unless it has one. The courier inherits the lock taken here."""
    try:
        if (lock := locks.acquire(courier_lock(home, agent_id))) is None:
            return
        try:
            from swarm_bus import programs

            argv = programs.own("swarm_bus.delivery.courier", home.root, str(agent_id), str(lock))
            programs.detach(argv, keep=[lock])
        finally:
            os.close(lock)
    except (SwarmError, OSError):
        log.exception(home, "starting a courier")


def courier_lock(home: Home, agent_id: int) -> str:
    return home.lock(f"courier-{agent_id}")


def _due(db: Database) -> list[tuple[int, str]]:
    try:
        return db.rows("SELECT id, mode FROM agents WHERE due")
    except SwarmError as error:
        log.write(db.home, str(error))
        return []


def _try(db: Database, agent_id: int) -> None:
    from swarm_bus.delivery import router

    try:
        again = router.attempt(db, agent_id)
    except Exception:  # the message is stored: an error here would make its sender repeat it
        log.exception(db.home, "delivery")
        again = True
    if again:
        start_courier(db.home, agent_id)


def _side_by_side(home: Home, agent_ids: list[int]) -> None:
    from threading import Lock, Thread

    writing = Lock()

    def work(share: list[int]) -> None:
        try:
            with Database(home, queue=writing) as db:
                for agent_id in share:
                    _try(db, agent_id)
        except SwarmError:
            log.exception(home, "delivery")

    count = min(len(agent_ids), MAX_THREADS)
    threads = [Thread(target=work, args=(agent_ids[start::count],)) for start in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
