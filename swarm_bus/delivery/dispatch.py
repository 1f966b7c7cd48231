"""Starting deliveries once mail is stored, and the background processes that see them through.

A member is due while it has mail that a route should bring. Nothing here can undo or fail a send.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import background, locks, log
from swarm_bus.system.background import Job
from swarm_bus.system.paths import VARIABLES, Home

_MAX_THREADS = 32


def now(db: Database, agent_ids: Iterable[int]) -> None:
    """Try these members at once, side by side, and leave what cannot go now to couriers."""
    wanted = set(agent_ids)
    due = {agent_id: mode for agent_id, mode in _due(db) if agent_id in wanted}
    can_start = bool(due) and settings_allow(db, list(due))
    local = []
    for agent_id, mode in due.items():
        if can_start and not plugins.transport(mode):  # no sender waits on the network
            local.append(agent_id)
        else:
            start_courier(db.home, agent_id)
    if len(local) == 1:
        _try(db, local[0])
    elif local:
        _side_by_side(db.home, local)
    revive_supervisors_and_links(db)  # the caller may not close its bus for a long time


def ring(db: Database, agent: Agent) -> None:
    """Have a member's runner, which fetches its own mail, look at once."""
    from swarm_bus.store import launch_table  # which would delay every other send
    from swarm_bus.system import bell

    last = launch_table.find(db, agent)
    if last and last.start_file:
        bell.ring(last.start_file)


def _try(db: Database, agent_id: int) -> None:
    """Make one attempt in this process, and leave what remains to a courier."""
    from swarm_bus.delivery import router

    try:
        done = router.attempt(db, agent_id) is router.Remaining.NOTHING
    except Exception:  # the message is stored: an error here would make its sender repeat it
        log.exception(db.home, "delivery")
        done = False
    if not done:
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

    count = min(len(agent_ids), _MAX_THREADS)
    threads = [Thread(target=work, args=(agent_ids[start::count],)) for start in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _due(db: Database) -> list[tuple[int, str]]:
    """The id and mode of each member with work to do, or none if the store cannot be read."""
    try:
        return agent_table.due(db)
    except SwarmError as error:
        log.write(db.home, str(error))
        return []


def settings_allow(db: Database, agent_ids: Sequence[int]) -> bool:
    """Whether config.toml can be read. If not, that is what these members' mail waits for."""
    from swarm_bus.system import config  # which would delay every hook

    try:
        config.load(db.home)
    except Invalid as error:
        with suppress(SwarmError):
            for agent_id in agent_ids:
                mailbox.explain(db, agent_table.reload(db, agent_id), str(error).rstrip("."))
        return False
    return True


# Background processes


def revive(db: Database) -> None:
    """Start each background process that is needed and missing, say after a crash."""
    revive_couriers(db)
    revive_supervisors_and_links(db)


def revive_supervisors_and_links(db: Database) -> None:
    """Start the supervisors, keepers, runs' processes and plug-ins' jobs that are missing."""
    revive_keepers(db.home)
    try:
        runs = swarm_table.runs_wanting_process(db)
        swarms = {*swarm_table.wanting_supervisor(db), *runs}
        jobs = [*map(run_for, runs.values()), *map(supervisor_for, swarms), *plugins.jobs(db)]
        unannounced = swarm_table.runs_with_news(db)
    except SwarmError as error:
        log.write(db.home, str(error))
        return
    for job in jobs:
        background.ensure(db.home, job)
    for run_id in unannounced:
        revive_notification(db, run_id)


def revive_keepers(home: Home) -> None:
    """A standing team wants one for as long as the person's variables are kept for it."""
    with suppress(OSError):
        for name in os.listdir(home.file(VARIABLES)):
            swarm_id = name.removeprefix("keeper-").removesuffix(".json")
            if name.startswith("keeper-") and swarm_id.isdecimal():
                background.ensure(home, keeper_for(int(swarm_id)))


def revive_notification(db: Database, run_id: int) -> None:
    """Have a run's notification sent, unless that is under way or has just happened."""
    job = notification_for(run_id)
    background.ensure(db.home, job, lambda: run_id in swarm_table.runs_with_news(db))


def revive_plugins(db: Database) -> None:
    for job in plugins.jobs(db):
        background.ensure(db.home, job)


def revive_couriers(db: Database) -> None:
    for agent_id, _ in _due(db):
        if not locks.is_held(mailbox.lock_of(db, agent_id)):
            start_courier(db.home, agent_id)


def start_courier(home: Home, agent_id: int) -> None:
    background.ensure(home, courier_for(agent_id))


def has_courier(home: Home, agent_id: int) -> bool:
    return locks.is_held(courier_lock(home, agent_id))


def courier_for(agent_id: int) -> Job:
    return Job("courier", "swarm_bus.delivery.courier", agent_id)


def supervisor_for(swarm_id: int) -> Job:
    return Job("supervisor", "swarm_bus.supervisor", swarm_id)


def keeper_for(swarm_id: int) -> Job:
    return Job("keeper", "swarm_bus.launch.standing", swarm_id)


def run_for(run_id: int) -> Job:
    return Job("run", "swarm_bus.runs", run_id)


def notification_for(run_id: int) -> Job:
    return Job("notification", "swarm_bus.runs.notification", run_id)


def courier_lock(home: Home, agent_id: int) -> str:
    return courier_for(agent_id).lock(home)
