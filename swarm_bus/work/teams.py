"""Bringing a whole team up, and taking it down again."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress

import psutil

from swarm_bus import config, locks, processes, registry, swarms, transports
from swarm_bus.agent import Agent, Mode, Pane
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, NotFound, SwarmError, TransportError
from swarm_bus.limits import name_key
from swarm_bus.model import Closed, Launch, Spawned, State, Swarm
from swarm_bus.paths import Home
from swarm_bus.scope import Scope
from swarm_bus.store import Database
from swarm_bus.work import panes, roster, spawning, teamfile
from swarm_bus.work.teamfile import Team
from swarm_bus.work.worktrees import Repository

_EXIT_WAIT = 5.0


def up(
    scope: Scope, path: str | None, terminal: str, progress: Callable[[Spawned], None]
) -> list[Spawned]:
    team = teamfile.read(path, scope.caller.env)
    scope = Scope(scope.db, scope.caller, scope.chosen or team.name or scope.swarm_name())
    results = []
    for result in _bring_up(scope, team, terminal):
        progress(result)
        results.append(result)
    return results


def _bring_up(scope: Scope, team: Team, terminal: str) -> Iterator[Spawned]:
    db, known = scope.db, swarms.find(scope.db, scope.swarm_name())
    live = _live(db, known) if known else {}
    missing = [order for order in team.agents if name_key(order.name or "") not in live]
    if missing:
        panes.server_for(scope, terminal)
        cap = config.load(db.home).max_agents
        if len(missing) + sum(agent.seat.mode is Mode.AGENT for agent in live.values()) > cap:
            raise Conflict(
                f"That is over {cap} agents. Raise max_agents in {db.home.file('config.toml')}."
            )
    root = None if known and known.root else team.folder
    swarm = swarms.ensure(db, scope.swarm_name(), root, team.description).name
    started = []
    for order in team.agents:
        try:
            if order in missing:
                started.append(spawning.start(scope, order, terminal))
            else:
                yield Spawned(order.name or "", swarm, Launch.PRESENT)
        except SwarmError as error:
            yield Spawned(order.name or "", swarm, Launch.FAILED, error=str(error))
    with ThreadPoolExecutor(max(1, len(started))) as threads:
        settling = [threads.submit(_settle, db.home, each) for each in started]
        yield from (_register(scope, swarm, endpoint) for endpoint in team.endpoints)
        yield from (outcome.result() for outcome in as_completed(settling))


def _live(db: Database, swarm: Swarm) -> dict[str, Agent]:
    members = [
        a for a in registry.members(db, swarm.id) if a.seat.is_local and not a.seat.is_imported
    ]
    pairs = zip(members, roster.states(db, members), strict=True)
    return {name_key(agent.name): agent for agent, state in pairs if state is not State.GONE}


def _settle(home: Home, started: spawning.Started) -> Spawned:
    try:
        with Database(home) as db:
            return spawning.settle(db, started)
    except SwarmError as error:
        return Spawned(started.agent.name, started.agent.swarm, Launch.FAILED, error=str(error))


def _register(scope: Scope, swarm: str, endpoint: teamfile.Endpoint) -> Spawned:
    from swarm_bus.work import endpoints

    try:
        endpoints.register(scope, *endpoint)
    except SwarmError as error:
        return Spawned(endpoint.name, swarm, Launch.FAILED, error=str(error))
    return Spawned(endpoint.name, swarm, Launch.REGISTERED, endpoint.url)


def down(scope: Scope, *, clean: bool) -> Closed:
    """Close the tabs that swarm opened, for as long as they still run what it started there."""
    db, swarm = scope.db, scope.swarm()
    own = {process.key for process in scope.caller.lineage}
    with db.write():
        rows = db.rows(
            """DELETE FROM tabs WHERE agent_id IN (SELECT id FROM agents WHERE swarm_id = ?)
               RETURNING agent_id, process, pane""",
            swarm.id,
        )
        tabs = [
            (registry.reload(db, id), key, pane and Pane(*json.loads(pane)))
            for id, key, pane in rows
        ]
        for agent, key, _ in tabs:
            if agent.seat.process == key and not agent.left_at:
                roster.remove(db, agent, "closed")
    running = [(agent, key, pane) for agent, key, pane in tabs if processes.find(key)]
    _close([(key, pane) for _, key, pane in running if key not in own])
    deadline = time.monotonic() + _EXIT_WAIT
    for agent, _, _ in tabs:  # each courier sees that its member has left, and exits
        with locks.holding(dispatch.courier_lock(db.home, agent.id), deadline - time.monotonic()):
            pass
    removed: list[str] = []
    kept: list[str] = []
    if clean:
        with suppress(NotFound):
            in_use = [agent.name for agent in registry.members(db, swarm.id)]
            removed, kept = repository(swarm).clean(in_use)
    _close([(key, pane) for _, key, pane in running if key in own])  # that ends this process too
    return Closed(tuple(agent.name for agent, _, _ in running), tuple(removed), tuple(kept))


def repository(swarm: Swarm) -> Repository:
    """The repository at the swarm's root or, failing that, around the current folder."""
    with suppress(NotFound):
        return Repository(swarm.root or os.getcwd(), swarm.name)
    return Repository(os.getcwd(), swarm.name)


def _close(tabs: list[tuple[str, Pane | None]]) -> None:
    """Hang up on the agents, and end whatever of theirs outlasts that."""
    family: list[psutil.Process] = []
    for key, pane in tabs:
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
    with suppress(OSError, psutil.Error):
        return child.terminal() is not None
    return False
