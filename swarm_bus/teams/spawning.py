"""Starting an agent in a new tab, as a member from the first moment."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from shutil import which
from typing import NamedTuple

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.limits import valid_name
from swarm_bus.delivery import dispatch, gate, liveness, observe
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError, TransportError, suggest
from swarm_bus.hosts import DEFAULT_HOST, HOSTS, Host
from swarm_bus.hosts.base.commands import Options
from swarm_bus.identity.scope import Scope
from swarm_bus.members import joining, life, panes
from swarm_bus.model import Health, Launch, Spawned, State
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import config, programs
from swarm_bus.system.git import Repository
from swarm_bus.teams import keeper, launch, open_tabs
from swarm_bus.teams.worktrees import Worktrees
from swarm_bus.terminals.base import ArrangesTabs, Opened, Tab
from swarm_bus.work import tasks

PATIENCE = 45.0
POLL = 0.1
MAX_PROMPT_BYTES = 100_000  # it travels as one argument, and Linux allows 128 kB


class Order(NamedTuple):
    """What to start, from `spawn` or from a team file."""

    name: str | None = None
    agent: str = DEFAULT_HOST
    cwd: str | None = None
    prompt: str | None = None
    autonomous: bool = False
    args: Sequence[str] = ()
    worktree: bool = False
    description: str | None = None


class Started(NamedTuple):
    """An agent whose tab is open, and of which nothing more is known yet."""

    agent: Agent
    opened: Opened
    ticket: str
    cwd: str
    deadline: float


def program_for(order: Order, env: Mapping[str, str]) -> tuple[Host, str]:
    """The host that an order names, and the path of its program."""
    host = HOSTS.get(order.agent.strip().lower())
    if not host:
        raise NotFound(f'There is no agent "{order.agent}".{suggest(order.agent, HOSTS)}')
    program = which(host.name, path=env.get("PATH"))
    if not program:
        raise NotFound(f"{host.name} is not on the PATH. Install {host.title} first.")
    return host, os.path.abspath(program)


def folder_for(order: Order) -> str:
    """The folder that an order names, if the agent can be started there."""
    cwd = os.path.abspath(os.path.expanduser(order.cwd or "."))
    if not os.path.isdir(cwd):
        raise NotFound(f"{cwd} is not a folder. Give one that exists.")
    if order.worktree:
        Repository(cwd)  # refuses a folder that has none
    return cwd


def check_words(order: Order) -> None:
    """Refuse a prompt or argument that cannot be passed to a program."""
    if len(os.fsencode(order.prompt or "")) > MAX_PROMPT_BYTES:
        raise Invalid("The prompt is over 100 kB. Put it in a file, and have the agent read that.")
    if "\0" in "".join([order.prompt or "", *order.args]):
        raise Invalid("A prompt or argument cannot hold a NUL character. Remove it.")


def start(scope: Scope, order: Order, terminal: str) -> Started:
    """Reserve the name and open the tab. `settle` or `poll` must follow."""
    db = scope.db
    env = scope.caller.env
    host, program = program_for(order, env)
    cwd = folder_for(order)
    check_words(order)
    name = order.name and valid_name(order.name)
    server, beside = panes.server_for(scope, terminal)
    agent = _reserve(scope, name, host, order)
    path = os.path.join(db.home.folder("tickets"), f"{os.urandom(8).hex()}.json")
    with _undone_on(BaseException, db, agent, [path]):  # Ctrl-C too: nothing runs yet
        if order.worktree:
            cwd = Worktrees(cwd, agent.swarm).provide(agent.name, cwd)
        opening = _opening(scope, agent, order.prompt)
        line = host.commands.interactive(Options(opening, order.autonomous, order.args))
        inherited = {key: env[key] for key in _inherited_variables() if key in env}
        identity = {"SWARM_HOME": db.home.root, "SWARM_AGENT_NAME": agent.name}
        argv = [program, *line.arguments]
        variables = {**inherited, **line.env, **identity}
        ticket = launch.Ticket(agent.id, agent.joined_at, argv, cwd, variables)
        with open(path, "w", encoding="utf-8") as file:
            json.dump(ticket._asdict(), file)
        command = programs.own(keeper.__name__, path, launch.__name__)
        title = f"{agent.swarm}/{agent.name}"
        tab = Tab(command, title, beside, f"swarm-{agent.swarm}", launch.anonymous(env))
        opened = server.open(tab)
    dispatch.now(db, [agent.id])  # for mail that came with the name
    return Started(agent, opened, path, cwd, time.monotonic() + PATIENCE)


def settle(db: Database, started: Started) -> Spawned:
    """Watch a started agent until there is something true to say of it."""
    while True:
        spawned = poll(db, started)
        if spawned:
            return spawned
        time.sleep(POLL)


def poll(db: Database, started: Started) -> Spawned | None:
    """How the start has turned out, or None while it is too early to say."""
    agent, opened, ticket, cwd, deadline = started
    with _undone_on(Exception, db, agent, [ticket, opened.temporary_file]):
        agent = agent_table.reload(db, agent.id)
        if agent.left_at and not agent.binding.process:
            raise Conflict(f'"{agent.name}" was removed before it had started.')
        outcome = _outcome(db, agent)
        if not outcome and time.monotonic() < deadline:
            return None
        if not agent.binding.process:
            raise TransportError(f"Nothing started in {opened.place}. Look at it.")
    _discard([opened.temporary_file])
    outcome = outcome or Launch.STARTING
    return Spawned(agent.name, agent.swarm, outcome, opened.place, opened.attach, cwd)


def _outcome(db: Database, agent: Agent) -> Launch | None:
    """None while nothing shows yet. An agent that has exited is an error."""
    if not agent.binding.process:
        return None
    facts = observe.one(db.home, agent).facts
    state = gate.state_of(facts)
    if state is State.GONE:
        raise SwarmError(f'"{agent.name}" exited as it started. {_last_words(agent)}')
    if state is State.BLOCKED:
        return Launch.DIALOG
    return Launch.JOINED if agent.hooked or _is_running(facts) else None


def _is_running(facts: Facts) -> bool:
    """Without hooks, whether the agent is seen to be past its first-run dialogs."""
    if not facts.view or facts.hold:
        return facts.reported is not None
    return facts.view.state is State.BUSY or (facts.view.state is State.IDLE and not facts.starting)


def _last_words(agent: Agent) -> str:
    """The best clue to why an agent exited."""
    from swarm_bus.hosts import versions

    version = versions.of_host(HOSTS[agent.binding.host or ""], os.environ)
    if version.health is Health.FAIL:
        return f"{version.detail} {version.fix}"
    with suppress(SwarmError):
        said = panes.read(agent, 6).strip()
        if said:
            return f"It said: {said}"
    return "Run it by hand to see why."


def _reserve(scope: Scope, name: str | None, host: Host, order: Order) -> Agent:
    """Take the name, or a free one, if the swarm has room for another agent."""
    db = scope.db
    swarm_name = scope.swarm_name()
    known = swarm_table.find(db, swarm_name)
    members = agent_table.members(db, known.id) if known else []
    dead = liveness.dead_among(db, [agent for agent in members if agent.binding.is_local])
    cap = config.load(db.home).max_agents
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name)
        live = [
            agent
            for agent in agent_table.members(db, swarm.id)
            if agent.binding.mode is Mode.AGENT and not liveness.is_among(agent, dead)
        ]
        if len(live) >= cap:
            raise Conflict(
                f'Swarm "{swarm.name}" already has {cap} live agents. Stop one, or raise '
                f"max_agents in {db.home.file('config.toml')}."
            )
        name = name or joining.free_name(db, swarm.id)
        holder = agent_table.by_name(db, swarm.id, name)
        life.require_vacant(holder, dead)
        if order.worktree or not holder:  # a name that was given up or reaped is otherwise free
            open_tabs.require_closed(db, swarm, name)
        details = host.sessions.details(scope.caller.env, None)
        binding = Binding(Mode.AGENT, host.name, details=details)
        return life.reserve(db, swarm.id, name, binding, order.description)


@contextmanager
def _undone_on(
    failure: type[BaseException], db: Database, agent: Agent, files: list[str | None]
) -> Iterator[None]:
    """If the block fails so, take back the reservation, its files and any tab that it has."""
    try:
        yield
    except failure:
        _discard(files)
        now = agent_table.by_id(db, agent.id)
        if now and now.joined_at == agent.joined_at:
            if not now.left_at:
                life.remove(db, now, "failed to start")
            if now.binding.pane:
                with suppress(TransportError):
                    terminals.of(now.binding.pane).require(ArrangesTabs).close(now.binding.pane)
        raise


def _discard(files: list[str | None]) -> None:
    for path in filter(None, files):
        with suppress(OSError):
            os.unlink(path)


def _inherited_variables() -> list[str]:
    """What the child takes from its parent. The rest comes from its terminal, like any tab's."""
    return ["PATH", *(host.folder_variable for host in HOSTS.values())]


def _opening(scope: Scope, agent: Agent, prompt: str | None) -> str:
    """The agent's first prompt: who it is, and then the user's words."""
    callers = scope.caller.memberships(scope.db)
    parent = next((caller for caller in callers if caller.swarm == agent.swarm), None)
    by = f', started by "{parent.name}"' if parent else ""
    welcome = (
        f'You have joined swarm "{agent.swarm}" as "{agent.name}"{by}. Mail from its members '
        "arrives by itself; write with `swarm send NAME 'text'`, as the swarm skill describes."
    )
    idle = "There is nothing to do until mail comes: just say that you are ready."
    held = ", ".join(str(task.id) for task in tasks.held_by(scope.db, agent))
    if held:
        welcome += f" Unfinished tasks came with the name: {held}. See `swarm task show ID`."
        idle = "Carry on with them."
    return f"{welcome}\n\n{prompt or idle}"
