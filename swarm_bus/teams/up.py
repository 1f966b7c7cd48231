"""Starting a standing team, or saying who would start."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from swarm_bus.delivery import dispatch, mailbox, probes, usage
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import spawn, standing, token_limit
from swarm_bus.launch.spec import MemberSpec, check_words, folder_for
from swarm_bus.model import Kind, Launch, Plan, PlannedMember, Spawned, State, Swarm
from swarm_bus.model.agent import Mode
from swarm_bus.store import (
    Database,
    agent_table,
    conversation_table,
    launch_table,
    secrets,
    swarm_table,
    team_table,
)
from swarm_bus.system import config, locks, scripts
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within
from swarm_bus.teams import Endpoint, Team, TeamSource, team_file
from swarm_bus.util.limits import name_key
from swarm_bus.work import tasks
from swarm_bus.worktrees import renewal, setup

T = TypeVar("T")

_LOCK_WAIT = 900

Start = Spawned | spawn.Started
"""A member's start: its outcome if that is known at once, or else what `outcomes` waits for."""


def plan(scope: Scope, source: TeamSource) -> Plan:
    team = team_file.read(source, scope.caller.env)
    members = [_planned(spec) for spec in specs_with_job(team)]
    members += [
        PlannedMember(each.name, "a2a", endpoint=each.url, token_env=each.token_env)
        for each in team.endpoints
    ]
    return Plan(
        name=swarm_name(scope, team),
        agents=tuple(members),
        entry=team.entry or None,
        setup=team.rules.setup,
        check=team.rules.check,
        notes=tuple(team.remarks),
    )


def specs_with_job(team: Team) -> list[MemberSpec]:
    """The members to start, with `team.prompt` after the entry member's own.

    To give another job than the file's, read the team with a value named `prompt`.
    """
    specs = []
    for spec in team.agents:
        if team.prompt and spec.name == team.entry:
            own = f"{spec.prompt.rstrip()}\n\n" if spec.prompt else ""
            spec = spec._replace(prompt=own + team.prompt)
            check_words(spec)
        specs.append(spec)
    return specs


def save_settings(db: Database, swarm_id: int, team: Team) -> None:
    """Record what the supervisor, `task add` and `merge` need to know of the team."""
    with db.write():
        values_file = secrets.keep_variables(db, team.rules.values)
        settings = team.settings._replace(
            values_file=values_file, commands_digest=team.rules.digest
        )
        team_table.save(db, swarm_id, settings._replace(base=team.rules.base))
    secrets.forget_unused_variables(db)


def register(scope: Scope, swarm: str, endpoint: Endpoint) -> Spawned:
    """Make an endpoint of the team's a member. A failure is in the result."""
    from swarm_bus.a2a import endpoints

    try:
        endpoints.register(
            scope,
            endpoint.name,
            endpoint.url,
            endpoint.description,
            endpoint.token,
            insecure=endpoint.insecure,
        )
    except SwarmError as error:
        return Spawned(endpoint.name, swarm, Launch.FAILED, error=str(error))
    return Spawned(endpoint.name, swarm, Launch.REGISTERED, endpoint.url)


def swarm_name(scope: Scope, team: Team) -> str:
    return scope.chosen or team.name or scope.swarm_name(for_team=True)


@contextmanager
def one_at_a_time(scope: Scope) -> Iterator[None]:
    """A second `up` waits for the first, and then starts whoever is still missing."""
    name = scope.swarm_name()
    with locks.holding(standing.up_lock(scope.db.home, name), _LOCK_WAIT) as held:
        if not held:
            raise Conflict(f'Another `swarm up` is still starting "{name}". Let it end first.')
        yield


def check_room(scope: Scope, team: Team, terminal: str) -> None:
    """Refuse a team whose missing members cannot be started. This changes nothing."""
    db = scope.db
    running = live(scope)
    missing = _missing(team, running)
    for spec in missing:
        in_tab = not isinstance(standing.launcher_for(scope, spec, terminal), standing.Standing)
        token_limit.require_countable(
            team.settings.limit, spec, scope.caller.env, needs_hooks=in_tab
        )
    if missing:
        cap = config.load(db.home).max_agents
        if len(missing) + len(running) > cap:
            raise Conflict(
                f"That is over {cap} agents. Raise max_agents in {db.home.file('config.toml')}."
            )


def ensure_swarm(scope: Scope, team: Team) -> Swarm:
    known = swarm_table.find(scope.db, scope.swarm_name())
    root = _root(team, known, in_use=bool(live(scope)))
    return swarm_table.ensure(scope.db, scope.swarm_name(), root, team.description)


def renew(scope: Scope, team: Team, say: Callable[[str], None], *, fresh: bool) -> None:
    """Outside a run, move the worktrees of members that are not running to the latest base."""
    swarm = scope.swarm()
    running = live(scope)
    renewal.renew(swarm.name, team.agents, say, in_use=running, only_landed=not fresh)
    if fresh and not running:  # a new job, for which max_tokens counts from zero
        conversation_table.count_anew(scope.db, swarm.id)


def start(
    scope: Scope,
    team: Team,
    terminal: str,
    say: Callable[[str], None],
    *,
    fresh: bool = False,
    everyone: bool = False,
    pulse: scripts.Pulse = scripts.pause,
) -> list[Start]:
    """Prepare the worktrees, and then start those who are missing.

    With `everyone`, those who are running begin a new conversation too, in the tabs that they have.
    """
    db = scope.db
    swarm = scope.swarm()
    running = live(scope)
    wanted = team.agents if everyone else _missing(team, running)
    if usage.is_spent(db, swarm.id):
        say("The team has used its max_tokens or max_cost, so nobody is woken. Raise it.")
    # No agent starts meanwhile, since it would find its team incomplete.
    setup_errors = setup.prepare_all(
        swarm.name, [spec for spec in wanted if spec.worktree], say, pulse
    )
    pulse()  # raises if the run has been cancelled meanwhile
    # Endpoints go first, since an agent's prompt may have it write to one at once.
    starts: list[Start] = [register(scope, swarm.name, endpoint) for endpoint in team.endpoints]
    lineup = spawn.Lineup(scope)

    def line_up(spec: MemberSpec) -> Start | Callable[[], Start]:
        name = spec.name or ""
        state = running.get(name_key(name))
        if name in setup_errors:
            raise setup_errors[name]
        if not state:
            if fresh:
                tasks.reopen_orphans(db, probes.dead_holder(db, swarm.name, name))
            launcher = standing.launcher_for(scope, spec, terminal)
            return lineup.add(spec, launcher, resume=not fresh)
        if everyone:
            return partial(_start_over, scope, spec)
        _refuse_stale_permissions(db, swarm.name, spec)
        outcome = Launch.DIALOG if state is State.BLOCKED else Launch.PRESENT
        return Spawned(name, swarm.name, outcome)

    with lineup:
        steps = [(spec, _or_failed(swarm, spec, partial(line_up, spec))) for spec in team.agents]
        for spec, step in steps:
            starts.append(_or_failed(swarm, spec, step) if callable(step) else step)
    return starts


def _or_failed(swarm: Swarm, spec: MemberSpec, step: Callable[[], T]) -> T | Spawned:
    """One member's failure stops no other."""
    try:
        return step()
    except SwarmError as error:
        failed = Spawned(spec.name or "", swarm.name, Launch.FAILED, error=str(error))
        if isinstance(error, setup.SetupFailed):
            return failed._replace(output=error.output)
        return failed


def _start_over(scope: Scope, spec: MemberSpec) -> Start:
    """Restart a running member on a new conversation, if swarm started its program.

    A program that the person started is left running, and gets its prompt as mail.
    """
    db = scope.db
    agent = scope.member_here(spec.name or "")
    last = launch_table.find(db, agent)
    if last and agent.binding.process in (None, last.process):
        return spawn.restart(db, agent, fresh=True, new_spec=spec)
    if spec.prompt:
        mailbox.add(db, None, [agent], spec.prompt, kind=Kind.NOTICE)
        dispatch.now(db, [agent.id])
    return Spawned(agent.name, agent.swarm, Launch.PRESENT)


def _missing(team: Team, running: Collection[str]) -> list[MemberSpec]:
    return [spec for spec in team.agents if name_key(spec.name or "") not in running]


def _refuse_stale_permissions(db: Database, swarm: str, spec: MemberSpec) -> None:
    """A running member keeps what it was allowed at its start, whatever the file says now."""
    agent = agent_table.find(db, swarm, spec.name or "")
    launch = launch_table.find(db, agent) if agent else None
    if not launch:
        return
    had = launch.settings.spec
    narrowed = {
        "read_only": spec.read_only and not had.get("read_only"),
        "autonomous": had.get("autonomous") and not spec.autonomous,
        "allowed_tools": {*had.get("allowed_tools", ()), *had.get("listed_tools", ())}
        - {*spec.allowed_tools, *spec.listed_tools},
        "agent": set(had.get("agents", ())) - {had.get("agent"), spec.agent, *spec.agents},
    }
    keys = ", ".join(key for key, is_narrowed in narrowed.items() if is_narrowed)
    if keys:
        raise Conflict(
            f"It is still running, and may do more than the team file now allows ({keys}). "
            f"Run `swarm stop {spec.name}`, and then this again."
        )


def live(scope: Scope) -> dict[str, State]:
    """The state of each agent that is not known to be dead, by its name's key."""
    swarm = swarm_table.find(scope.db, scope.swarm_name())
    members = agent_table.members(scope.db, swarm.id) if swarm else []
    agents = [agent for agent in members if agent.binding.mode is Mode.AGENT]
    pairs = zip(agents, probes.states(scope.db, agents), strict=True)
    return {name_key(agent.name): state for agent, state in pairs if state is not State.GONE}


def _root(team: Team, known: Swarm | None, *, in_use: bool) -> str:
    """The swarm's project folder. It can change only while none of the members is running."""
    if known and known.root:
        places = [team.folder, *(spec.cwd for spec in team.agents if spec.cwd)]
        if any(is_within(place, known.root) for place in places) and os.path.isdir(known.root):
            return known.root
        if in_use:
            raise Conflict(
                f'Swarm "{known.name}" is at work in {known.root}. Stop it with '
                f"`swarm down --swarm {known.name}`, or give this team another name with --swarm."
            )
    with suppress(SwarmError):  # `swarm up teams/build.toml` is about the folder that it is run in
        here = os.getcwd()
        if is_within(team.folder, here) and is_within(here, Repository(team.folder).root):
            return here
    return team.folder


def outcomes(db: Database, starts: Sequence[Start]) -> Iterator[Spawned]:
    """Each start's outcome, in the order in which they become known."""
    yield from (each for each in starts if isinstance(each, Spawned))
    pending = [each for each in starts if isinstance(each, spawn.Started)]
    while pending:
        time.sleep(spawn.POLL)
        for started in list(pending):
            try:
                spawned = spawn.poll(db, started)
            except SwarmError as error:
                agent = started.agent
                spawned = Spawned(agent.name, agent.swarm, Launch.FAILED, error=str(error))
            if spawned:
                pending.remove(started)
                yield spawned


def _planned(spec: MemberSpec) -> PlannedMember:
    """The values of its `env` are left out, since those may be secret."""
    return PlannedMember(
        name=spec.name or "",
        agent=spec.agent,
        persona=spec.persona,
        read_only=spec.read_only,
        worktree=spec.worktree,
        model=spec.model,
        cwd=folder_for(spec),
        prompt=spec.prompt,
        command=tuple(spec.command),
        args=tuple(spec.args),
        allowed_tools=tuple(spec.allowed_tools),
        autonomous=spec.autonomous,
        env=tuple(spec.env),
    )
