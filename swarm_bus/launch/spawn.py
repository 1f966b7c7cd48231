"""Starting a member's program, or starting it again. It is a member from the first moment."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from swarm_bus import plugins, terminals
from swarm_bus.delivery import dispatch, gate, probes, questions
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import Conflict, Invalid, SwarmError, TransportError
from swarm_bus.hosts import AGENTS, HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import conversation, exits, program, standing, stop, tabs, token_limit
from swarm_bus.launch.conversation import FirstTurn
from swarm_bus.launch.launcher import Launcher
from swarm_bus.launch.spec import MemberSpec, as_agent, checked, needs_runner
from swarm_bus.members import life, panes, profiles
from swarm_bus.model import Health, Launch, Spawned, State
from swarm_bus.model.agent import Agent, Binding, Mode, Pane
from swarm_bus.store import (
    Database,
    agent_table,
    channel_table,
    event_table,
    launch_table,
    secrets,
    swarm_table,
    team_table,
)
from swarm_bus.store.launch_table import LastLaunch, LaunchSettings
from swarm_bus.system import config, processes
from swarm_bus.terminals.base import ArrangesTabs, Opened
from swarm_bus.util.limits import valid_name
from swarm_bus.work import tasks

PATIENCE = 45.0
POLL = 0.1


class Started(NamedTuple):
    """A member whose start file is written, and of which nothing more is known yet."""

    agent: Agent
    first_turn: FirstTurn
    opened: Opened | None
    """Its tab, if one was opened for this start."""
    start_file: str
    cwd: str
    deadline: float
    is_restart: bool = False
    """A restart that fails leaves a dead member. Any other start that fails is undone."""


class _Reserved(NamedTuple):
    agent: Agent
    settings: LaunchSettings
    first_turn: FirstTurn
    launcher: Launcher
    reused_file: str | None


class Lineup:
    """Members that all have their names before any starts, since the first may write to the last.

    Leaving the block frees the names of those that have not been launched.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._waiting: dict[int, _Reserved] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._waiting.values():
            _undo(self._scope.db, each.agent)

    def add(self, spec: MemberSpec, launcher: Launcher, *, resume: bool) -> Callable[[], Started]:
        """Reserve the name, and return what has the launcher start the member."""
        reserved = _reserve(self._scope, spec, launcher, resume)
        self._waiting[reserved.agent.id] = reserved

        def launch() -> Started:
            del self._waiting[reserved.agent.id]
            with _undone_on(BaseException, self._scope.db, reserved.agent):  # Ctrl-C too
                return _launch(self._scope.db, *reserved)

        return launch


def start(scope: Scope, spec: MemberSpec, launcher: Launcher, *, resume: bool = False) -> Started:
    """Reserve the name, and have the launcher start the member. `poll` tells how it turns out.

    With `resume`, a member that swarm has started before goes on from where it was.
    """
    with Lineup(scope) as lineup:
        return lineup.add(spec, launcher, resume=resume)()


def _reserve(scope: Scope, spec: MemberSpec, launcher: Launcher, resume: bool) -> _Reserved:
    db = scope.db
    env = scope.caller.env
    agents_env = {**env, **spec.env}
    spec = checked(spec, agents_env)
    if resume and spec.agents:
        spec = _as_last_agent(scope, spec, agents_env)
    spec = spec._replace(name=spec.name and valid_name(spec.name))
    variables = {key: agents_env[key] for key in _inherited_variables() if key in agents_env}
    settings = LaunchSettings(spec.for_a_row(), variables, launcher.terminal, launcher.server)
    swarm_name = scope.swarm_name()
    callers = scope.caller.memberships(db)
    known = swarm_table.find(db, swarm_name)
    if known:
        limit = team_table.limits(db, known.id).limit
        token_limit.require_countable(limit, spec, env, needs_hooks=not settings.has_runner)
    members = agent_table.members(db, known.id) if known else []
    dead = probes.dead_among(db, [agent for agent in members if agent.binding.is_local])
    binding = _binding_for(spec, settings)
    if known:
        plugins.decider(db, known.id).before_name(spec.name)
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name)
        _require_room(db, swarm.id, swarm.name, dead)
        name = spec.name or life.free_name(db, swarm.id)
        holder = agent_table.by_name(db, swarm.id, name)
        life.require_vacant(holder, dead)
        if spec.worktree or not holder:  # a name that was given up or removed is otherwise free
            tabs.require_closed(db, swarm, name)
        reused_file = _reusable_file(db, holder, launcher)
        agent = life.reserve(db, swarm.id, name, binding, spec.description)
        _set_channels_and_profile(db, agent, spec)
        parent = next((caller.name for caller in callers if caller.swarm_id == swarm.id), None)
        settings = settings._replace(env_file=secrets.keep_variables(db, spec.env))
        first_turn = _record_start(db, agent, settings, holder if resume else None, parent=parent)
    secrets.forget_unused_variables(db)
    life.confirm_name(db, agent)
    return _Reserved(agent, settings, first_turn, launcher, reused_file)


def _as_last_agent(scope: Scope, spec: MemberSpec, env: Mapping[str, str]) -> MemberSpec:
    """A member that has fallen back goes on as that agent, which has its conversation."""
    agent = agent_table.find(scope.db, scope.swarm_name(), spec.name or "")
    last = launch_table.find(scope.db, agent) if agent else None
    had = MemberSpec(**last.settings.spec) if last else spec
    choice = [(list(each.agents), each.model, list(each.args)) for each in (had, spec)]
    if had.resting and choice[0] == choice[1]:
        with suppress(SwarmError):
            as_it_was = spec._replace(resting=had.resting, briefing=had.briefing)
            return checked(as_agent(as_it_was, had.agent), env)
    return spec


def _reusable_file(db: Database, holder: Agent | None, launcher: Launcher) -> str | None:
    """The start file that a keeper waits for, if the name's last holder has crashed."""
    last = launch_table.find(db, holder) if holder and not holder.left_at else None
    if not last or last.status is None or not launcher.can_reuse(last):
        return None
    return exits.waiting_file(last)


def _inherited_variables() -> list[str]:
    """What the child takes from its parent. The rest comes from its terminal, like any tab's."""
    return ["PATH", *(host.folder_variable for host in HOSTS.values())]


def restart(
    db: Database,
    agent: Agent,
    fresh: bool = False,
    own_pane: Pane | None = None,
    new_spec: MemberSpec | None = None,
    hand_over: Callable[[], None] | None = None,
) -> Started:
    """Start a member again as swarm last did, ending its program first if that still runs.

    It starts in its own tab or, if that has gone, in a new one. `poll` can tell how it turns out.
    If nothing comes of it, the member is dead again. A `new_spec` is for a new job, and such a
    start is not reported as a restart. With `hand_over`, it is for another agent on the same job,
    and that is called as the name is reserved.
    """
    last = _last_launch(db, agent)
    settings = last.settings
    spec = new_spec or MemberSpec(**settings.spec)
    spec = checked(spec, {**settings.variables, **spec.env})
    if fresh and not new_spec:
        settings = settings._replace(spec=settings.spec | {"briefing": None})
    _require_own(db, agent, last)
    dead = probes.dead_among(db, agent_table.members(db, agent.swarm_id)) if agent.left_at else []
    stop.note_ended_turns(db, [agent])
    if needs_runner(spec) and not settings.has_runner:  # it leaves its tab
        settings = settings._replace(terminal=launch_table.STANDING, server="")
    binding = _binding_for(spec, settings)
    with db.write():
        before = agent_table.reload(db, agent.id)
        if _identity(before) != _identity(agent):
            raise Conflict(f'"{agent.name}" has changed meanwhile. Run this again.')
        if hand_over:
            hand_over()
        if before.left_at:
            _require_room(db, agent.swarm_id, agent.swarm, dead)
            agent = life.reserve(db, agent.swarm_id, agent.name, binding, None)
        else:
            agent = life.renew(db, before, binding)
        if new_spec and not hand_over:
            _set_channels_and_profile(db, agent, spec)
        if new_spec:
            env_file = secrets.keep_variables(db, spec.env)
            settings = settings._replace(spec=spec.for_a_row(), env_file=env_file)
        first_turn = _record_start(db, agent, settings, before, fresh=fresh)
        if not new_spec and not exits.was_cut_short(before, last):
            resumed = bool(first_turn.session)
            event_table.record(
                db, agent.swarm_id, "restart", name=agent.name, resumed=resumed, status=last.status
            )
    reused_file = None if before.left_at else exits.waiting_file(last)
    try:
        if settings.is_standing:
            launcher = standing.Standing(db, os.environ)
            started = _launch(db, agent, settings, first_turn, launcher, None)
        else:
            same = _same_launcher(db, agent, last, reused_file, own_pane)
            started = _launch(db, agent, settings, first_turn, same, reused_file)
    except BaseException:
        life.cancel_return(db, agent, before)
        raise
    replaced = last.process if before.binding.is_reserved else before.binding.process
    if reused_file and replaced:
        stop.end_program(replaced)
    return started._replace(is_restart=True)


def _identity(agent: Agent) -> tuple[object, ...]:
    """What changes when a member leaves, or is given another program."""
    return agent.left_at, agent.reserved_at, agent.binding.process


def _same_launcher(
    db: Database, agent: Agent, last: LastLaunch, reused_file: str | None, own_pane: Pane | None
) -> Launcher:
    """The `last` start's launcher. It opens nothing if a keeper waits for `reused_file`."""
    settings = last.settings
    if not settings.has_runner:
        beside = None if reused_file else _neighbour(db, agent, last, own_pane)
        return tabs.Tabs(settings.terminal, settings.server, beside, os.environ)
    if not reused_file:
        raise Conflict(f'"{agent.name}" was in a run. Start it again with `swarm run --resume`.')
    from swarm_bus.launch.runners import Runners

    return Runners(db, os.environ)


def _neighbour(db: Database, agent: Agent, last: LastLaunch, own_pane: Pane | None) -> Pane | None:
    """Where a member's new tab goes: beside the caller or the team, if in the same terminal."""
    running = [
        member.binding.pane
        for member in agent_table.members(db, agent.swarm_id)
        if processes.is_running(member.binding.process)
    ]
    panes = filter(None, [own_pane, *running])
    return next((pane for pane in panes if pane.server == last.settings.server), None)


def _last_launch(db: Database, agent: Agent) -> LastLaunch:
    last = launch_table.find(db, agent)
    if not last:
        raise Invalid(
            f'swarm does not know how "{agent.name}" was started. Start it again as you did then, '
            f"or have swarm start it: swarm spawn --name {agent.name}"
        )
    return last


def _require_own(db: Database, agent: Agent, last: LastLaunch) -> None:
    """Refuse while something has the name, or its conversation, that cannot be replaced."""
    binding = agent.binding
    if agent.left_at:
        if processes.is_running(binding.process):
            raise Conflict(f'"{agent.name}" has left, but its program still runs. End that first.')
        return
    is_in_its_tab = binding.process == last.process and exits.waiting_file(last)
    if is_in_its_tab or probes.dead_among(db, [agent]):
        return
    if binding.is_reserved:
        raise Conflict(f'"{agent.name}" is already starting. Give it a moment.')
    raise Conflict(
        f'"{agent.name}" runs outside the tab that swarm opened for it. End it first: '
        f"swarm stop {agent.name}"
    )


# The steps that a start and a restart share.


def _binding_for(spec: MemberSpec, settings: LaunchSettings) -> Binding:
    """What is known of an agent before it has started."""
    host = AGENTS.get(spec.agent)
    details = host.sessions.details(settings.variables, None) if host else {}
    return Binding(
        Mode.AGENT, host.name if host else None, details=details, has_runner=settings.has_runner
    )


def _set_channels_and_profile(db: Database, agent: Agent, spec: MemberSpec) -> None:
    for channel in spec.channels:
        channel_table.subscribe(db, agent, channel)
    profiles.revise(db, agent, skills=spec.skills, capacity=spec.capacity)


def _require_room(db: Database, swarm_id: int, swarm: str, dead: Sequence[Agent]) -> None:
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


def _record_start(
    db: Database,
    agent: Agent,
    settings: LaunchSettings,
    before: Agent | None,
    *,
    fresh: bool = False,
    parent: str | None = None,
) -> FirstTurn:
    """Record a start, in the transaction that reserves the name, and say how it is to begin.

    The member gets back the tasks that it had `before` and, unless `fresh`, the conversation.
    """
    spec = MemberSpec(**settings.spec)
    last = launch_table.find(db, agent)
    launch_table.begin(db, agent, settings, None, None)  # its first words depend on where it runs
    with tasks.giving_back(db, agent, last.dropped if before and last else ()):
        if before and last and not fresh:
            first_turn = conversation.resumed(db, agent, spec, before, last)
        else:
            first_turn = conversation.new(db, agent, spec, parent)
    if before and first_turn.session:
        questions.raise_again(db, agent, since=before.reserved_at)
    conversation.mail_first_words(db, agent, first_turn, last)
    launch_table.begin(db, agent, settings, first_turn.session, first_turn.pending_words)
    return first_turn


def _launch(
    db: Database,
    agent: Agent,
    settings: LaunchSettings,
    first_turn: FirstTurn,
    launcher: Launcher,
    reused_file: str | None,
) -> Started:
    """Write a reserved member's start file, and open its tab unless a keeper awaits the file."""
    start_file = program.prepare(db, agent, settings, first_turn, launcher)
    path = reused_file or launcher.path_for(db.home, agent)
    start_file.write(path)
    try:
        opened = None if reused_file else launcher.open(agent, path)
    except BaseException:
        _discard([path])
        raise
    dispatch.now(db, [agent.id])  # mail may have been waiting under this name
    return Started(agent, first_turn, opened, path, start_file.cwd, time.monotonic() + PATIENCE)


# How a start turns out.


def await_outcome(db: Database, started: Started) -> Spawned:
    """Watch a started agent until it is known how its start has turned out."""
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
        _discard([started.start_file, tab_file])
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
        resumed=bool(started.first_turn.session),
        note=started.first_turn.note,
        has_tab=not started.agent.binding.has_runner,
    )


def _outcome(db: Database, started: Started) -> Launch | None:
    """None while nothing shows yet. An agent that has exited, or never started, is an error."""
    agent = agent_table.reload(db, started.agent.id)
    is_late = time.monotonic() > started.deadline
    if not agent.binding.process:
        if agent.left_at:
            raise Conflict(f'"{agent.name}" was removed before it had started.')
        if is_late and agent.binding.has_runner:
            raise TransportError(f"Nothing started. See why in {db.home.file('swarm.log')}.")
        if is_late:
            place = started.opened.place if started.opened else "its tab"
            raise TransportError(f"Nothing started in {place}. Look at it.")
        return None
    facts = probes.observe(db.home, agent).facts
    state = gate.state_of(facts)
    if state is State.GONE:
        way_out = " To drop its conversation, add --fresh." if started.first_turn.session else ""
        raise SwarmError(f'"{agent.name}" exited as it started. {_exit_clue(db, agent)}{way_out}')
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


def _exit_clue(db: Database, agent: Agent) -> str:
    """The best clue to why an agent exited."""
    host = HOSTS.get(agent.binding.host or "")
    version = host.check_version(os.environ) if host else None
    if version and version.health is Health.FAIL:
        return f"{version.detail} {version.fix}"
    exits.await_status(db, agent)
    with suppress(SwarmError):
        said = panes.read(db, agent, 6).strip()
        if said:
            return f"It said: {said}"
    return "Run it by hand to see why."


@contextmanager
def _undone_on(failure: type[BaseException], db: Database, agent: Agent) -> Iterator[None]:
    try:
        yield
    except failure:
        _undo(db, agent)
        raise


def _undo(db: Database, agent: Agent) -> None:
    """Give up a reserved name, and close any tab that it has."""
    now = agent_table.by_id(db, agent.id)
    if now and now.joined_at == agent.joined_at:
        if not now.left_at:
            life.remove(db, now, "failed to start")
        if now.binding.pane:
            with suppress(TransportError):
                terminals.of(now.binding.pane).require(ArrangesTabs).close(now.binding.pane)


def _discard(files: list[str | None]) -> None:
    for path in filter(None, files):
        with suppress(OSError):
            os.unlink(path)
