"""A run's record: reading its team, choosing its swarm, storing it, and reading it back."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from swarm_bus.delivery import mailbox, usage
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.launcher import anonymous
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.members import transcript
from swarm_bus.model import Contribution, Fallback, Kind, Run, RunState, Task, Usage, moment
from swarm_bus.model.agent import Agent
from swarm_bus.runs import branch, checkout, notification, rules
from swarm_bus.store import (
    Database,
    agent_table,
    conversation_table,
    event_table,
    launch_table,
    message_table,
    run_table,
    secrets,
    swarm_table,
    task_table,
)
from swarm_bus.store.run_table import Place, RunRequest, RunResult, StoredRun
from swarm_bus.system import config, git, processes, programs
from swarm_bus.system.background import Worker
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within
from swarm_bus.teams import Team, TeamSource, team_file, up
from swarm_bus.teams.values import REPO
from swarm_bus.util.secrets import quoted_in
from swarm_bus.util.text import excerpt

_UNWATCHED_ITERATIONS = 3
_FOR_PULL_REQUEST = (
    "swarm pushes the committed work and opens the pull request, so do neither yourself. Your last "
    "answer becomes its description: tell a reviewer what has changed and why."
)


def team_for(scope: Scope, request: RunRequest, values: Mapping[str, str]) -> Team:
    """The team as it is to run, if it can."""
    env = scope.caller.env
    given = {**values, "prompt": request.prompt} if request.prompt else values
    source = TeamSource(request.file, request.template, given, request.base)
    team = team_file.read(source, env, is_trusted=not request.read_only)
    if request.read_only:
        team = _made_read_only(team, request, values)
    if request.base:
        words = team.prompt, request.material, _FOR_PULL_REQUEST if team.job else None
        team = team._replace(prompt="\n\n".join(filter(None, words)))
    specs = up.specs_with_job(team)
    if not specs:
        raise Invalid("A run needs a member on this machine. Add one to the team.")
    if request.merge and request.place is Place.FOREGROUND and not _has_worktrees(team):
        raise Invalid("No member has a worktree, so there is nothing to --merge.")
    cap = config.load(scope.db.home).max_agents
    if len(specs) > cap:
        where = scope.db.home.file("config.toml")
        raise Conflict(f"That is over {cap} agents. Raise max_agents in {where}.")
    return team._replace(agents=specs)


def team_of(scope: Scope, run: StoredRun) -> Team:
    """The team of a run that goes on in another process. Its check is still the same."""
    team = team_for(scope, run.request, values_of(scope.db, run))
    _require_same_check(run, team)
    return team


def on_base(team: Team, run: StoredRun) -> Team:
    """The team, with the run's own commit as the base of each worktree in its repository."""
    if not run.base:
        return team
    root = Repository(folder_of(team)).root
    return team._replace(
        agents=[
            spec._replace(base=run.base)
            if spec.worktree and Repository(spec.cwd or team.folder).root == root
            else spec
            for spec in team.agents
        ]
    )


def require_prompt(prompt: str | None) -> None:
    if prompt is not None and not prompt.strip():
        raise Invalid("The prompt is empty. Say what the job is, or leave it out.")


# A run's life


def begin(
    scope: Scope,
    team: Team,
    request: RunRequest,
    values: Mapping[str, str],
    also: Callable[[StoredRun], None] = lambda _: None,
) -> StoredRun:
    """Record a new run that has a swarm to itself, in one transaction with what `also` stores."""
    db = scope.db
    name = scope.stated_swarm() or team.name or scope.swarm_name(for_team=True)
    before = checkout.describe(team, folder_of(team))
    with db.write():
        request = request._replace(title=name)
        if not scope.stated_swarm() and _is_used(db, name):
            name = f"{name}-{run_table.next_id(db)}"
        root = request.folder if _is_free(db, request.folder) else None
        swarm = swarm_table.ensure(db, name, root, team.description)
        _require_no_run(db, swarm.id)
        has_work = task_table.unfinished_ids(db, swarm.id)
        if not has_work and not any(spec.prompt for spec in team.agents):
            raise Invalid("The team has nothing to do. Give it a job with --prompt.")
        run = enqueue(scope, swarm.id, team, request, values)
        also(run)
        return _start(db, run, team, before)


def enqueue(
    scope: Scope, swarm_id: int, team: Team, request: RunRequest, values: Mapping[str, str]
) -> StoredRun:
    """Record a new run, at the end of its swarm's queue."""
    db = scope.db
    is_watched = request.place is Place.FOREGROUND
    with db.write():
        request = request._replace(
            title=request.title or scope.swarm_name(),
            file=team.settings.file,
            prompt=team.job,
            check=team.rules.check,
            has_had_writers=_has_writers(team),
            max_iterations=request.max_iterations
            or team.max_iterations
            or (1 if is_watched else _UNWATCHED_ITERATIONS),
            merge=request.merge
            or not (is_watched or request.read_only or not _has_worktrees(team)),
            values_file=secrets.keep_variables(db, values),
            env_file=_keep_environment(scope, request),
        )
        return run_table.get(db, run_table.add(db, swarm_id, request, team.entry, _this_process()))


def leave_queue(db: Database, run: StoredRun, team: Team) -> StoredRun:
    """Record that a run starts now, from today's base, unless it has been cancelled."""
    return _start(db, run, team, checkout.describe(team, folder_of(team)))


def _start(db: Database, run: StoredRun, team: Team, before: str | None) -> StoredRun:
    """`before` describes the checkout, which can take too long to do in a transaction."""
    base = _base_of(team)
    with db.write():
        run = run_table.get(db, run.id)
        if run.ended_at:
            return run
        run_table.set_checkout(db, run.id, before)
        conversation_table.count_anew(db, run.swarm_id)  # it has the whole of max_tokens before it
        return _set_running(db, run._replace(base=base, started_at=time.time()), team)


def resume(
    scope: Scope,
    run: StoredRun,
    team: Team,
    request: RunRequest,
    words: str | None = None,
    also: Callable[[], None] = lambda: None,
) -> StoredRun:
    """Record that a run goes on, with what `also` stores. The `words` go to the entry member."""
    db = scope.db
    before = None if run.iteration else checkout.describe(team, folder_of(team))
    with db.write():
        _require_no_run(db, run.swarm_id)
        latest = run_table.last_begun(db, run.swarm_id)
        if latest and latest.id > run.id:
            raise Conflict(f'Run {latest.id} has had swarm "{run.swarm}" since. Resume that one.')
        if not request.read_only:  # or it has none
            _require_same_check(run, team)
        request = request._replace(
            check=team.rules.check, env_file=_keep_environment(scope, request)
        )
        also()
        message_table.forget_keys(db, run.swarm_id, rules.UNFINISHED)  # or it would fail at once
        entry = agent_table.by_name(db, run.swarm_id, team.entry)
        if words and entry and run.iteration:
            mailbox.add(db, None, [entry], words, kind=Kind.NOTICE)
            request = request._replace(follow_up=words)
        elif words:  # it has yet to hear of the job
            request = request._replace(prompt="\n\n".join(filter(None, [request.prompt, words])))
        if not run.iteration:
            run = run._replace(base=_base_of(team))
            run_table.set_checkout(db, run.id, before)
        return _set_running(
            db, run._replace(request=request, iteration=min(run.iteration, 1)), team
        )


def take_over(db: Database, run: StoredRun) -> None:
    """Record that this process sees the run through."""
    run_table.set_process(db, run.id, _this_process())


def end(db: Database, run: StoredRun, outcome: RunResult) -> None:
    """Store how a run has ended and tell the person, unless another process has done that."""
    try:
        run = run_table.get(db, run.id)
    except NotFound:  # its swarm was reset or deleted
        return
    answers = _answers_in_tabs(db, run)
    used = usage.combined(_usage_of(db, run).values())
    earlier = earlier_branch(db, run._replace(outcome=outcome, ended_at=time.time()))
    with db.write():
        run = run_table.get(db, run.id)
        if run.ended_at:
            return
        for agent, answer in answers:
            run_table.set_answer(db, agent, answer)
        _remember_quoted(db, run)
        run_table.end(db, run.id, outcome)
        run_table.set_cost(db, run.id, used.cost if used else None)
        run = run_table.get(db, run.id)
        run_table.set_request(db, run.id, run.request._replace(env_file=None))
        is_for_forge = run_table.on_forge(db, run.id).is_live
        sender = None if is_for_forge else store_news(db, run, earlier)
    if sender:
        notification.send(db, sender)
    secrets.forget_unused_variables(db)


def earlier_branch(db: Database, run: StoredRun) -> str | None:
    """A run that has merged nothing since it went on must not pass for one that never did."""
    if run.outcome.commit and not run.outcome.branch:
        with suppress(SwarmError, OSError):
            return branch.with_earlier_work(db, run).outcome.branch
    return None


def store_news(db: Database, run: StoredRun, earlier: str | None) -> Worker | None:
    """The notification of its end. That of a run for a pull request waits for the link."""
    ended = in_brief(db, run)._replace(earlier_branch=earlier)
    return notification.store(db, secrets.mask(db.home).record(ended))


def _answers_in_tabs(db: Database, run: StoredRun) -> list[tuple[Agent, str]]:
    """A runner stores its member's answer itself."""
    if run.request.place is not Place.TABS or run.outcome.state is not RunState.RUNNING:
        return []
    agents = (agent_table.by_name(db, run.swarm_id, name) for name in run_table.answers(db, run.id))
    found = ((each, transcript.last_answer(db, each, run.started_at)) for each in agents if each)
    mask = secrets.mask(db.home)
    return [(agent, mask(answer)) for agent, answer in found if answer]


def _remember_quoted(db: Database, run: StoredRun) -> None:
    """Tasks stay exact, and whoever posts the report may not know the secrets in them."""
    words = [run.request.prompt, *task_table.texts_in(db, run.swarm_id)]
    quoted = quoted_in("\n".join(filter(None, words)), [*secrets.known(db.home)])
    if quoted:
        run_table.set_quoted_file(db, run.id, secrets.keep_variables(db, quoted))


# Reading it back


def unfinished(db: Database, swarm_id: int | None) -> list[StoredRun]:
    """The swarm's run that is going on, if any, and then those in its queue. None is all."""
    return [run for run in run_table.without_end(db, swarm_id) if not has_ended(run)]


def has_ended(run: StoredRun) -> bool:
    return _outcome_of(run).state not in (RunState.QUEUED, RunState.RUNNING)


def latest_end(db: Database, run: StoredRun) -> float:
    """Nobody knows when a run was killed, but it was before the swarm's next one began."""
    if run.ended_at or not has_ended(run):
        return run.ended_at or time.time()
    starts = (each.started_at for each in run_table.every(db, run.swarm_id))
    return min((start for start in starts if start > run.started_at), default=time.time())


def environment_of(db: Database, run: StoredRun) -> dict[str, str]:
    """The variables with which a run in the background or in tabs was started."""
    try:
        return secrets.load_variables(db, run.request.env_file)
    except NotFound:
        raise NotFound("A backup does not keep its environment.") from None


def values_of(db: Database, run: StoredRun) -> dict[str, str]:
    """What `--set` gave."""
    try:
        return secrets.load_variables(db, run.request.values_file)
    except NotFound:
        raise NotFound(
            f"Run {run.id} cannot go on: a backup keeps no --set values. "
            f"Start another with them, and with --swarm {run.swarm}."
        ) from None


def in_brief(db: Database, run: StoredRun) -> Run:
    outcome = _outcome_of(run)
    forge = run_table.on_forge(db, run.id)
    return Run(
        id=run.id,
        swarm=run.swarm,
        state=outcome.state,
        error=outcome.error,
        prompt="\n\n".join(filter(None, [run.request.prompt, run.request.material])) or None,
        entry=run.entry,
        result=run_table.answers(db, run.id).get(run.entry),
        started_at=moment(run.started_at),
        ended_at=moment(run.ended_at) if run.ended_at else None,
        branch=outcome.branch,
        check=outcome.check,
        commit=outcome.commit,
        checked=outcome.checked,
        left_out=outcome.left_out,
        unchanged=outcome.unchanged,
        checkout_changes=outcome.checkout_changes,
        base=run.base,
        cost=run.cost,
        issue=forge.issue,
        pr=forge.pr,
        forge_error=forge.trouble,
        read_only=run.request.has_had_writers is False,
    )


def in_full(db: Database, run: StoredRun, *, with_tasks: bool = True) -> Run:
    used = _usage_of(db, run)
    total = usage.combined(used.values())
    answers = run_table.answers(db, run.id).items()
    silent = [name for name, answer in answers if not answer]
    used = none_used(db, run.swarm_id, silent, latest_end(db, run)) | used
    return in_brief(db, run)._replace(
        usage=total,
        cost=total.cost if total else None,
        agents=tuple(Contribution(name, answer, used.get(name)) for name, answer in answers),
        tasks=tuple(_tasks_of(db, run)) if with_tasks else (),
        fallbacks=fallbacks(db, run.swarm_id, run.started_at, latest_end(db, run))
        if answers
        else (),
    )


def none_used(db: Database, swarm_id: int, names: Iterable[str], until: float) -> dict[str, Usage]:
    """No tokens, for each of these members that had joined by then and has had no turn."""
    agents = (agent_table.by_name(db, swarm_id, name) for name in names)
    return {
        each.name: Usage(0, 0, 0, 0.0)
        for each in agents
        if each and each.joined_at <= until and transcript.has_had_no_turn(db, each)
    }


def fallbacks(db: Database, swarm_id: int, start: float, end: float) -> tuple[Fallback, ...]:
    """The changes of agent in a period."""
    found = []
    for event in event_table.of_types(db, swarm_id, ["fallback"], since=start):
        if event.at > moment(end):
            continue
        data: dict[str, Any] = dict(event.data)
        data.update(at=event.at, done=tuple(data["done"]), tasks=tuple(data["tasks"]))
        found.append(Fallback(**data))
    return tuple(found)


def _has_begun(db: Database, run: StoredRun) -> bool:
    """It gets its members as it leaves the queue."""
    return bool(run_table.answers(db, run.id))


def _usage_of(db: Database, run: StoredRun) -> dict[str, Usage]:
    if not _has_begun(db, run):
        return {}
    return usage.between(db, run.swarm_id, run.started_at, latest_end(db, run))


def _tasks_of(db: Database, run: StoredRun) -> list[Task]:
    """Those that were finished in its time and, unless a later run has them, the unfinished."""
    if not _has_begun(db, run):
        return []
    ends = task_table.ends_between(db, run.swarm_id, run.started_at, latest_end(db, run))
    own = {task_id for task_id, _, _ in ends}
    latest = run_table.last_begun(db, run.swarm_id)
    if latest and latest.id == run.id:
        own.update(task_table.unfinished_ids(db, run.swarm_id))
    return task_table.among(db, run.swarm_id, own)


def _outcome_of(run: StoredRun) -> RunResult:
    """A run in the foreground that was killed has stored none. Any other goes on."""
    is_running = run.outcome.state is RunState.RUNNING
    if (
        is_running
        and run.request.place is Place.FOREGROUND
        and not processes.may_be_alive(run.process)
    ):
        return RunResult(RunState.FAILED, "It was killed.")
    return run.outcome


def _made_read_only(team: Team, request: RunRequest, values: Mapping[str, str]) -> Team:
    """For `run --read-only`, which is meant for a branch that the user does not trust.

    The team is refused if a member could still run the branch's code, or read outside it.
    """
    if request.merge:
        raise Invalid("Read-only members change nothing, so there is nothing to --merge.")
    chosen = [request.folder, os.path.dirname(team.settings.file or ""), values.get(REPO)]
    folders = [os.path.realpath(os.path.expanduser(each)) for each in chosen if each]
    for spec in team.agents:
        folder = os.path.realpath(spec.cwd or request.folder)
        if not any(is_within(folder, each) for each in folders):
            raise Invalid(
                f"{spec.name} would read {folder}, which is outside this folder and the team "
                'file\'s. Start the run there, or remove its "cwd".'
            )
        _require_no_project_code(spec, folder)
    return team._replace(agents=[spec._replace(read_only=True) for spec in team.agents])


def _require_no_project_code(spec: MemberSpec, folder: str) -> None:
    """Only what git tracks can have come with a branch."""
    host = HOSTS.get(spec.agent)
    if not host:  # it is refused as it starts, since nothing keeps it from writing
        return
    patterns = [
        f":(top,glob,icase)**/{name}{end}"
        for name in host.one_turn.project_code
        for end in ("", "/**")
    ]
    if not patterns:
        return
    listing = ["git", *git.looking_into(folder), "ls-files", "--", *patterns]
    found = programs.run(listing, env=git.undirected(os.environ), timeout=git.PATIENCE).stdout
    if found:
        raise Invalid(
            f"{spec.name} cannot be read-only: {host.title} would load {found.splitlines()[0]}, "
            "which can run programs. Give the job to another agent. If you trust the branch, set "
            '"read_only" in the team file, and leave out --read-only.'
        )


def _require_same_check(run: StoredRun, team: Team) -> None:
    """Only the user may put another in its place, as they have if the run was over by then."""
    file = team.settings.file
    if not file or run.request.check in (None, team.rules.check):
        return
    if team.rules.check and run.ended_at and os.path.getmtime(file) > run.ended_at:
        return
    raise Conflict(
        f"Run {run.id} began with the check `{excerpt(run.request.check or '', 200)}`, "
        f"which {file} "
        "no longer has. Put it back, or start a new run."
    )


def _set_running(db: Database, run: StoredRun, team: Team) -> StoredRun:
    request = run.request._replace(
        checked_out=_checked_out(team),
        has_had_writers=_has_writers(team) or run.request.has_had_writers,
    )
    run_table.set_running(
        db, run._replace(request=request, entry=team.entry, process=_this_process())
    )
    run_table.add_members(db, run.id, [spec.name or "" for spec in team.agents])
    up.save_settings(db, run.swarm_id, team)
    return run_table.get(db, run.id)


def _keep_environment(scope: Scope, request: RunRequest) -> str | None:
    if request.place is Place.FOREGROUND:
        return None
    env = anonymous(scope.caller.env)
    env.pop(programs.MARK, None)  # or the run would end with the member that has started it
    return secrets.keep_variables(scope.db, env)


def _has_writers(team: Team) -> bool:
    return not all(spec.read_only for spec in team.agents)


def _has_worktrees(team: Team) -> bool:
    return any(spec.worktree for spec in team.agents)


def folder_of(team: Team) -> str:
    """A folder in the repository that a run merges."""
    return next((spec.cwd or team.folder for spec in team.agents if spec.worktree), team.folder)


def _base_of(team: Team) -> str | None:
    with suppress(SwarmError):  # a team with no worktrees needs no repository
        base = team.rules.base if _has_worktrees(team) else None
        return Repository(folder_of(team)).commit_of(base or "HEAD")
    return None


def _checked_out(team: Team) -> str | None:
    with suppress(SwarmError):  # a team with no worktrees needs no repository
        return Repository(folder_of(team)).ask("symbolic-ref", "--quiet", "HEAD")
    return None


def _is_used(db: Database, name: str) -> bool:
    """Whether a team has been in the swarm, whose mail and branches would pass to this one."""
    swarm = swarm_table.find(db, name)
    if not swarm:
        return False
    agents = agent_table.past_and_present(db, swarm.id)
    return bool(run_table.every(db, swarm.id)) or any(
        launch_table.find(db, agent) or agent.binding.host for agent in agents
    )


def _is_free(db: Database, folder: str) -> bool:
    """Whether commands in the folder may come to mean the run's swarm: nobody else is there."""
    swarm = swarm_table.around(db, folder) or swarm_table.find(db, swarm_table.DEFAULT)
    members = agent_table.members(db, swarm.id) if swarm else []
    return all(_is_of_killed_run(db, agent) for agent in members)


def displaced(db: Database, run: StoredRun) -> str | None:
    """The swarm of a team that is down, if commands in its folder mean the run's from now on."""
    if run.request.place is Place.TABS or not swarm_table.get(db, run.swarm).root:
        return None
    swarm = swarm_table.around(db, run.request.folder, for_team=True)
    if not swarm or swarm.id == run.swarm_id or swarm.members:
        return None
    return None if swarm_table.is_left_to_runs(db, swarm) else swarm.name


def _is_of_killed_run(db: Database, agent: Agent) -> bool:
    binding = agent.binding
    is_of_run = swarm_table.is_of_run(db, agent)
    return is_of_run and not (binding.is_reserved or processes.is_running(binding.process))


def _require_no_run(db: Database, swarm_id: int) -> None:
    for run in unfinished(db, swarm_id):
        raise Conflict(
            f'Run {run.id} is still {run.outcome.state} in swarm "{run.swarm}". Let it end, or '
            f"cancel it: swarm run --cancel {run.id}"
        )


def _this_process() -> str:
    process = processes.look(os.getpid())
    assert process
    return process.key
