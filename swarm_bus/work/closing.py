"""Taking a team down: closing the tabs that swarm opened, if they still run what it started."""

import json
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from swarm_bus import locks, processes, registry, swarms, transports
from swarm_bus.agent import Pane
from swarm_bus.delivery import dispatch
from swarm_bus.errors import NotFound, TransportError
from swarm_bus.model import Closed, Kept, Swarm
from swarm_bus.scope import Scope
from swarm_bus.store import Database
from swarm_bus.work import roster
from swarm_bus.work.worktrees import Worktrees

_EXIT_WAIT = 5.0


class _Tab(NamedTuple):
    name: str
    process: str
    pane: Pane | None


def down(scope: Scope, *, clean: bool) -> Closed:
    db, swarm = scope.db, scope.swarm()
    own = {process.key for process in scope.caller.lineage}
    with db.write():
        tabs, processes_started = _open_tabs(db, swarm), _forget_tabs(db, swarm)
        leaving = [a for a in registry.members(db, swarm.id) if a.seat.process in processes_started]
        for agent in leaving:
            roster.remove(db, agent, "closed")
    _close([tab for tab in tabs if tab.process not in own])
    deadline = time.monotonic() + _EXIT_WAIT
    for agent in leaving:  # each courier sees that its member has left, and exits
        with locks.holding(dispatch.courier_lock(db.home, agent.id), deadline - time.monotonic()):
            pass
    removed: list[str] = []
    kept: list[Kept] = []
    if clean:
        with suppress(NotFound):
            in_use = [agent.name for agent in registry.members(db, swarm.id)]
            removed, kept = Worktrees.nearest(swarm).clean(in_use)
    _close([tab for tab in tabs if tab.process in own])  # that ends this process too
    return Closed(
        swarm=swarm.name,
        tabs=tuple(tab.name for tab in tabs),
        worktrees_removed=tuple(removed),
        worktrees_kept=tuple(kept),
        still_up=tuple(other.name for other in swarms.every(db) if _open_tabs(db, other)),
    )


def _open_tabs(db: Database, swarm: Swarm) -> list[_Tab]:
    rows = db.rows("SELECT name, process, pane FROM tabs WHERE swarm_id = ?", swarm.id)
    return [
        _Tab(name, process, pane and Pane(*json.loads(pane)))
        for name, process, pane in rows
        if processes.find(process)
    ]


def _forget_tabs(db: Database, swarm: Swarm) -> set[str]:
    rows = db.rows("DELETE FROM tabs WHERE swarm_id = ? RETURNING process", swarm.id)
    return {process for (process,) in rows}


def _close(tabs: list[_Tab]) -> None:
    """Hang up on the agents, and end whatever of theirs outlasts that."""
    family: list[psutil.Process] = []
    for _, key, pane in tabs:
        with suppress(psutil.Error):
            agent = psutil.Process(processes.pid_of(key))
            family += [agent, *filter(_is_the_agents_own, agent.children(recursive=True))]
            try:
                if not pane:
                    raise TransportError("no pane")
                transports.of(pane).close(pane)
            except TransportError:
                agent.terminate()
    deadline = time.monotonic() + _EXIT_WAIT
    while family := [p for p in family if p.is_running() and processes.look(p.pid)]:
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def _is_the_agents_own(child: psutil.Process) -> bool:
    """What has moved to a session of its own, such as a shared daemon, may serve others."""
    return processes.tty_path(child.pid) is not None
