"""Starting an agent in a new tab, as a member from the first moment."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from swarm_bus import terminals
from swarm_bus.cluster import board
from swarm_bus.delivery import dispatch, gate, probes, questions
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import Conflict, SwarmError, TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import command_line, exit, keeper, open_tabs, token_limit
from swarm_bus.launch import start as launcher
from swarm_bus.launch.command_line import Beginning
from swarm_bus.launch.spec import MemberSpec, checked
from swarm_bus.members import life, panes, profiles
from swarm_bus.model import Health, Launch, Spawned, State
from swarm_bus.model.agent import Agent, Binding, Mode, Pane
from swarm_bus.store import (
    Database,
    agent_table,
    channel_table,
    launch_table,
    secrets,
    swarm_table,
    team_table,
)
from swarm_bus.store.launch_table import Recipe
from swarm_bus.system import config, programs
from swarm_bus.terminals.base import ArrangesTabs, Opened, OpensTabs, Tab
from swarm_bus.util.limits import valid_name
from swarm_bus.work import tasks

PATIENCE = 45.0
POLL = 0.1

_RECORD_WAIT = 3.0


class Started(NamedTuple):
    """An agent whose tab has its ticket, and of which nothing more is known yet."""

    agent: Agent
    opening: Beginning
    opened: Opened | None
    """None if it starts in the tab that it had."""
    ticket: str
    cwd: str
    deadline: float
    is_restart: bool = False
    """If it fails, it is left as a dead member, where any other start is taken back."""


class _Place(NamedTuple):
    """Where an agent is to start: in a terminal, or from a ticket file for which a run waits."""

    terminal: str = ""
    server: str = ""
    beside: Pane | None = None
    ticket: str | None = None


def start(scope: Scope, order: MemberSpec, terminal: str, *, resume: bool = False) -> Started:
    """Reserve the name and open the tab. `settle` or `poll` must follow.

    With `resume`, a member that swarm has started before goes on from where it was.
    """
    order = _checked(scope, order)
    server, beside = panes.server_for(scope, terminal)
    return _start(scope, order, _Place(terminals.name_of(server), server.server, beside), resume)


def start_headless(scope: Scope, order: MemberSpec, ticket: str, *, resume: bool) -> Started:
    """Like `start`, with no tab. The caller starts a runner from the ticket that this writes."""
    return _start(scope, _checked(scope, order), _Place(ticket=ticket), resume)


def _checked(scope: Scope, order: MemberSpec) -> MemberSpec:
    order = checked(order, {**scope.caller.env, **order.env})
    return order._replace(name=order.name and valid_name(order.name))


def _start(scope: Scope, order: MemberSpec, place: _Place, resume: bool) -> Started:
    db = scope.db
    env = scope.caller.env
    agents_env = {**env, **order.env}
    variables = {key: agents_env[key] for key in _inherited_variables() if key in agents_env}
    recipe = Recipe(order.for_a_row(), variables, place.terminal, place.server)
    swarm_name = scope.swarm_name()
    callers = scope.caller.memberships(db)
    known = swarm_table.find(db, swarm_name)
    if known:
        limit = team_table.load(db, known.id).max_tokens
        token_limit.require_countable(limit, order, env, in_tab=not place.ticket)
    members = agent_table.members(db, known.id) if known else []
    dead = probes.dead_among(db, [agent for agent in members if agent.binding.is_local])
    binding = binding_for(order, recipe)
    board.await_hub(db, swarm_name, order.name)
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name)
        require_room(db, swarm.id, swarm.name, dead)
        name = order.name or life.free_name(db, swarm.id)
        holder = agent_table.by_name(db, swarm.id, name)
        life.require_vacant(holder, dead)
        if order.worktree or not holder:  # a name that was given up or reaped is otherwise free
            open_tabs.require_closed(db, swarm, name)
        tab = place.ticket or _waiting_tab(db, holder, recipe)
        agent = life.reserve(db, swarm.id, name, binding, order.description)
        for channel in order.channels:
            channel_table.subscribe(db, agent, channel)
        profiles.revise(db, agent, skills=order.skills, capacity=order.capacity)
        parent = next((caller.name for caller in callers if caller.swarm_id == swarm.id), None)
        recipe = recipe._replace(env_file=secrets.keep_variables(db, order.env))
        opening = prepare(db, agent, recipe, holder if resume else None, parent=parent)
    secrets.forget_unused_variables(db)
    board.await_verdict(db, agent)
    with _undone_on(BaseException, db, agent):  # Ctrl-C too: nothing runs yet
        return launch(db, agent, recipe, opening, tab, place.beside, env)


def binding_for(order: MemberSpec, recipe: Recipe) -> Binding:
    """What is known of an agent before it has started."""
    host = HOSTS.get(order.agent)
    details = host.sessions.details(recipe.variables, None) if host else {}
    return Binding(
        Mode.AGENT, host.name if host else None, details=details, has_runner=recipe.is_headless
    )


def require_room(db: Database, swarm_id: int, swarm: str, dead: Sequence[Agent]) -> None:
    """Refuse to start another agent in a swarm that has as many as it may."""
    cap = config.load(db.home).max_agents
    live = [
        agent
        for agent in agent_table.members(db, swarm_id)
        if agent.binding.mode is Mode.AGENT and not probes.is_among(agent, dead)
    ]
    if len(live) >= cap:
        raise Conflict(
            f'Swarm "{swarm}" already has {cap} live agents. Stop one, or raise '
            f"max_agents in {db.home.file('config.toml')}."
        )


def prepare(
    db: Database,
    agent: Agent,
    recipe: Recipe,
    before: Agent | None,
    *,
    fresh: bool = False,
    parent: str | None = None,
) -> Beginning:
    """Record a start, in the transaction that reserves the name, and say how it is to begin.

    The member gets back the tasks that it had `before` and, unless `fresh`, the conversation.
    """
    order = MemberSpec(**recipe.order)
    last = launch_table.find(db, agent)
    with tasks.giving_back(db, agent, last.dropped if before and last else ()):
        if before and last and not fresh:
            opening = command_line.resumed_conversation(db, agent, order, before, last)
        else:
            opening = command_line.new_conversation(db, agent, order, parent)
    if before and opening.session:
        questions.raise_again(db, agent, since=before.reserved_at)
    command_line.hold_first_words(db, agent, opening, last)
    launch_table.begin(db, agent, recipe, opening.session, opening.reprise)
    return opening


def launch(
    db: Database,
    agent: Agent,
    recipe: Recipe,
    opening: Beginning,
    tab: str | None,
    beside: Pane | None,
    env: Mapping[str, str] = os.environ,
) -> Started:
    """Hand a reserved member's ticket to the tab that waits for this file, or to a new one."""
    if recipe.is_headless and not tab:
        raise Conflict(f'"{agent.name}" was in a run. Start it again with `swarm run --resume`.')
    ticket = command_line.build(db, agent, recipe, opening)
    path = tab or launcher.new_ticket_file(db.home)
    ticket.write(path)
    opened = None
    if not tab:
        command = programs.own(keeper.__name__, path, launcher.__name__, exit.__name__)
        title = f"{agent.swarm}/{agent.name}"
        tabs_env = launcher.anonymous(env)
        tabs_env.pop(programs.MARK, None)  # or the tab would end with the member that asks for it
        wanted = Tab(command, title, beside, f"swarm-{agent.swarm}", tabs_env)
        try:
            opened = terminals.kind(recipe.terminal)(recipe.server).require(OpensTabs).open(wanted)
        except BaseException:
            _discard([path])
            raise
    dispatch.now(db, [agent.id])  # for mail that came with the name
    return Started(agent, opening, opened, path, ticket.cwd, time.monotonic() + PATIENCE)


def _waiting_tab(db: Database, holder: Agent | None, recipe: Recipe) -> str | None:
    """The ticket file of the tab in which the name's holder crashed, if it is in this terminal."""
    last = launch_table.find(db, holder) if holder and not holder.left_at else None
    if not last or last.status is None or last.recipe.server != recipe.server:
        return None
    return open_tabs.reusable(last)


def settle(db: Database, started: Started) -> Spawned:
    """Watch a started agent until there is something true to say of it."""
    while True:
        spawned = poll(db, started)
        if spawned:
            return spawned
        time.sleep(POLL)


def poll(db: Database, started: Started) -> Spawned | None:
    """How the start has turned out, or None while it is too early to say."""
    if started.is_restart:
        return _poll(db, started)
    with _undone_on(Exception, db, started.agent):
        return _poll(db, started)


def _poll(db: Database, started: Started) -> Spawned | None:
    opened = started.opened
    tab_file = opened.temporary_file if opened else None
    try:
        outcome = _outcome(db, started)
    except SwarmError:
        _discard([started.ticket, tab_file])
        raise
    if not outcome:
        return None
    _discard([tab_file])
    return Spawned(
        started.agent.name,
        started.agent.swarm,
        outcome,
        opened.place if opened else None,
        opened.attach if opened else None,
        started.cwd,
        resumed=bool(started.opening.session),
        note=started.opening.note,
    )


def _outcome(db: Database, started: Started) -> Launch | None:
    """None while nothing shows yet. An agent that has exited, or never started, is an error."""
    agent = agent_table.reload(db, started.agent.id)
    is_late = time.monotonic() > started.deadline
    if not agent.binding.process:
        if agent.left_at:
            raise Conflict(f'"{agent.name}" was removed before it had started.')
        if is_late:
            place = started.opened.place if started.opened else "its tab"
            raise TransportError(f"Nothing started in {place}. Look at it.")
        return None
    facts = probes.observe(db.home, agent).facts
    state = gate.state_of(facts)
    if state is State.GONE:
        way_out = " To drop its conversation, add --fresh." if started.opening.session else ""
        raise SwarmError(f'"{agent.name}" exited as it started. {_last_words(db, agent)}{way_out}')
    if state is State.BLOCKED:
        agent_table.set_began_on_dialog(db, agent)
        return Launch.DIALOG
    if agent.hooked or not agent.binding.host or _is_running(facts):
        return Launch.JOINED
    return Launch.STARTING if is_late else None


def _is_running(facts: Facts) -> bool:
    """Without hooks, whether the agent is seen to be past its first-run dialogs."""
    if not facts.view or facts.hold:
        return facts.reported is not None
    return facts.view.state is State.BUSY or (facts.view.state is State.IDLE and not facts.starting)


def _last_words(db: Database, agent: Agent) -> str:
    """The best clue to why an agent exited."""
    host = HOSTS.get(agent.binding.host or "")
    version = host.check_version(os.environ) if host else None
    if version and version.health is Health.FAIL:
        return f"{version.detail} {version.fix}"
    open_tabs.last_word(db, agent, _RECORD_WAIT)
    with suppress(SwarmError):
        said = panes.read(db, agent, 6).strip()
        if said:
            return f"It said: {said}"
    return "Run it by hand to see why."


@contextmanager
def _undone_on(failure: type[BaseException], db: Database, agent: Agent) -> Iterator[None]:
    """If the block fails so, take back the reservation and any tab that it has."""
    try:
        yield
    except failure:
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
