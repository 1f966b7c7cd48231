"""`swarm up`: starting those of a team who are not running, or saying who would start."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from swarm_bus.delivery import probes, usage
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import spawn, token_limit
from swarm_bus.launch.spec import MemberSpec, check_words, folder_for
from swarm_bus.launch.tabs import Tabs
from swarm_bus.members import panes
from swarm_bus.model import Launch, Plan, PlannedMember, Spawned, State, Swarm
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
from swarm_bus.system import config, locks
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within
from swarm_bus.teams import Endpoint, Team, TeamSource, team_file
from swarm_bus.teams.values import JOB
from swarm_bus.util.limits import name_key
from swarm_bus.work import tasks
from swarm_bus.worktrees import renewal, setup

_PATIENCE = 900


def up(
    scope: Scope,
    source: TeamSource,
    terminal: str,
    progress: Callable[[Spawned], None],
    *,
    fresh: bool,
    news: Callable[[str], None],
    note: Callable[[str], None],
) -> list[Spawned]:
    """Start whoever is missing, and tell `progress` of each member once its outcome is known.

    Before that, `note` gets the remarks on the file, and `news` how the worktrees are coming on.
    """
    team = team_file.read(source, scope.caller.env)
    for text in team.remarks:
        note(text)
    team = team._replace(agents=specs_with_job(team))
    scope = Scope(scope.db, scope.caller, _swarm_name(scope, team))
    results = []
    with _one_at_a_time(scope):
        known = swarm_table.find(scope.db, scope.swarm_name())
        if known and JOB in source.values and name_key(team.entry) in _live(scope.db, known):
            note(f"{team.entry} is running already, and did not get the job. Use `swarm send`.")
        for result in _bring_up(scope, team, terminal, fresh, news):
            progress(result)
            results.append(result)
    return results


def plan(scope: Scope, source: TeamSource) -> Plan:
    team = team_file.read(source, scope.caller.env)
    members = [_planned(spec) for spec in specs_with_job(team)]
    members += [
        PlannedMember(each.name, "a2a", endpoint=each.url, token_env=each.token_env)
        for each in team.endpoints
    ]
    return Plan(
        name=_swarm_name(scope, team),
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
        settings = team.settings._replace(values_file=values_file, lines=team.rules.digest)
        team_table.save(db, swarm_id, settings)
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


def _swarm_name(scope: Scope, team: Team) -> str:
    return scope.chosen or team.name or scope.swarm_name()


@contextmanager
def _one_at_a_time(scope: Scope) -> Iterator[None]:
    """A second `up` waits for the first, and then starts whoever is still missing."""
    name = scope.swarm_name()
    digest = sha256(os.fsencode(name_key(name))).hexdigest()  # a name may be too long for a file
    with locks.holding(scope.db.home.lock(f"up-{digest[:16]}"), _PATIENCE) as held:
        if not held:
            raise Conflict(f'Another `swarm up` is still starting "{name}". Let it end first.')
        yield


def _bring_up(
    scope: Scope, team: Team, terminal: str, fresh: bool, news: Callable[[str], None]
) -> Iterator[Spawned]:
    """Prepare the worktrees, then open all the tabs, and then wait for those together."""
    db = scope.db
    known = swarm_table.find(db, scope.swarm_name())
    live = _live(db, known) if known else {}
    root = _root(team, known, in_use=bool(live))
    missing = [spec for spec in team.agents if name_key(spec.name or "") not in live]
    for spec in missing:
        token_limit.require_countable(team.settings.limit, spec, scope.caller.env, needs_hooks=True)
    if missing:
        panes.server_for(scope, terminal)
        cap = config.load(db.home).max_agents
        if len(missing) + len(live) > cap:
            raise Conflict(
                f"That is over {cap} agents. Raise max_agents in {db.home.file('config.toml')}."
            )
    stored = swarm_table.ensure(db, scope.swarm_name(), root, team.description)
    renewal.renew(stored.name, team.agents, news, in_use=live, only_landed=not fresh)
    save_settings(db, stored.id, team)
    if fresh and not live:  # a new job, with the whole of max_tokens before it
        conversation_table.forget_all(db, stored.id)
    if usage.is_spent(db, stored.id):
        news("The team has used its max_tokens or max_cost, so nobody is woken. Raise it.")
    swarm = stored.name
    # No agent starts meanwhile, since it would find its team incomplete.
    broken = setup.prepare_all(swarm, [spec for spec in missing if spec.worktree], news)
    # These go first, since an agent's prompt may have it write to one at once.
    yield from (register(scope, swarm, endpoint) for endpoint in team.endpoints)
    started = []
    for spec in team.agents:
        name = spec.name or ""
        try:
            if name in broken:
                raise broken[name]
            if spec in missing:
                if fresh:
                    tasks.reopen_orphans(db, probes.dead_holder(db, swarm, name))
                tabs = Tabs.for_caller(scope, terminal)
                started.append(spawn.start(scope, spec, tabs, resume=not fresh))
            else:
                _require_no_wider(db, swarm, spec)
                blocked = live[name_key(name)] is State.BLOCKED
                yield Spawned(name, swarm, Launch.DIALOG if blocked else Launch.PRESENT)
        except setup.SetupFailed as error:
            yield Spawned(name, swarm, Launch.FAILED, error=str(error), output=error.output)
        except SwarmError as error:
            yield Spawned(name, swarm, Launch.FAILED, error=str(error))
    yield from _outcomes(db, started)


def _require_no_wider(db: Database, swarm: str, spec: MemberSpec) -> None:
    """A running member keeps what it was allowed at its start, whatever the file says now."""
    agent = agent_table.find(db, swarm, spec.name or "")
    launch = launch_table.find(db, agent) if agent else None
    if not launch:
        return
    had = launch.settings.spec
    narrowed = {
        "read_only": spec.read_only and not had.get("read_only"),
        "autonomous": had.get("autonomous") and not spec.autonomous,
        "allowed_tools": set(had.get("allowed_tools", ())) - set(spec.allowed_tools),
    }
    keys = ", ".join(key for key, is_narrowed in narrowed.items() if is_narrowed)
    if keys:
        raise Conflict(
            f"It is still running, and may do more than the team file now allows ({keys}). "
            f"Run `swarm stop {spec.name}`, and then this again."
        )


def _live(db: Database, swarm: Swarm) -> dict[str, State]:
    """The state of each agent that is not known to be dead, by its name's key."""
    agents = [
        agent for agent in agent_table.members(db, swarm.id) if agent.binding.mode is Mode.AGENT
    ]
    pairs = zip(agents, probes.states(db, agents), strict=True)
    return {name_key(agent.name): state for agent, state in pairs if state is not State.GONE}


def _root(team: Team, known: Swarm | None, *, in_use: bool) -> str:
    """Where the swarm belongs. It follows its team to another project, once that one is down."""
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


def _outcomes(db: Database, pending: list[spawn.Started]) -> Iterator[Spawned]:
    """Each start's outcome, in the order in which they become known."""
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
