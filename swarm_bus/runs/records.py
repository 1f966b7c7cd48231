"""A run's record: reading its team, choosing its swarm, storing it, and reading it back."""

import os
from collections.abc import Mapping

from swarm_bus.delivery import usage
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.model import Contribution, Run, RunState, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import (
    Database,
    agent_table,
    conversation_table,
    launch_table,
    run_table,
    secrets,
    swarm_table,
    task_table,
)
from swarm_bus.store.run_table import RunRequest, RunResult, StoredRun
from swarm_bus.system import config, git, processes, programs
from swarm_bus.system.paths import is_within
from swarm_bus.teams import Team, TeamSource, team_file, up
from swarm_bus.teams.values import REPO
from swarm_bus.util.text import excerpt


def team_for(scope: Scope, job: RunRequest, values: Mapping[str, str]) -> Team:
    """The team as it is to run, if it can."""
    env = scope.caller.env
    given = {**values, "prompt": job.prompt} if job.prompt else values
    team = team_file.read(
        TeamSource(job.file, job.template, given), env, is_trusted=not job.read_only
    )
    if job.read_only:
        team = _made_read_only(team, job, values)
    specs = up.specs_with_job(team)
    if not specs:
        raise Invalid("A run needs a member on this machine. Add one to the team.")
    if job.merge and not any(spec.worktree for spec in specs):
        raise Invalid("No member has a worktree, so there is nothing to --merge.")
    cap = config.load(scope.db.home).max_agents
    if len(specs) > cap:
        where = scope.db.home.file("config.toml")
        raise Conflict(f"That is over {cap} agents. Raise max_agents in {where}.")
    return team._replace(agents=specs)


def begin(scope: Scope, team: Team, job: RunRequest, values: Mapping[str, str]) -> StoredRun:
    """Record a new run."""
    db = scope.db
    name = scope.stated_swarm() or team.name or scope.swarm_name()
    with db.write():
        job = job._replace(title=name, file=team.settings.file, check=team.rules.check)
        if not scope.stated_swarm() and _is_used(db, name):
            name = f"{name}-{run_table.next_id(db)}"
        root = job.folder if _is_free(db, job.folder) else None
        swarm = swarm_table.ensure(db, name, root, team.description)
        _require_no_run(db, swarm.id)
        has_work = task_table.in_swarm(db, swarm.id, finished=False)
        if not has_work and not any(spec.prompt for spec in team.agents):
            raise Invalid("The team has nothing to do. Give it a job with --prompt.")
        conversation_table.forget_all(db, swarm.id)  # it has the whole of max_tokens before it
        job = job._replace(values_file=secrets.keep_variables(db, values))
        run_id = run_table.add(db, swarm.id, job, team.entry, _this_process())
        return _with_team(db, run_id, team)


def resume(db: Database, run: StoredRun, team: Team, job: RunRequest) -> StoredRun:
    """Record that a run goes on, in this process."""
    with db.write():
        _require_no_run(db, run.swarm_id)
        latest = run_table.every(db, run.swarm_id)[-1]
        if latest.id != run.id:
            raise Conflict(f'Run {latest.id} has had swarm "{run.swarm}" since. Resume that one.')
        if not job.read_only:  # or it has none
            _require_same_check(run, team)
        job = job._replace(check=team.rules.check)
        run_table.reopen(db, run.id, job, team.entry, _this_process())
        return _with_team(db, run.id, team)


def values_of(db: Database, run: StoredRun) -> dict[str, str]:
    """What `--set` gave."""
    try:
        return secrets.load_variables(db, run.job.values_file)
    except NotFound:
        raise NotFound(
            f"Run {run.id} cannot go on: a backup keeps no --set values. "
            f"Start another with them, and with --swarm {run.swarm}."
        ) from None


def in_brief(db: Database, run: StoredRun) -> Run:
    outcome = _outcome_of(run)
    return Run(
        id=run.id,
        swarm=run.swarm,
        state=outcome.state,
        error=outcome.error,
        prompt=run.job.prompt,
        entry=run.entry,
        result=run_table.answers(db, run.id).get(run.entry),
        started_at=moment(run.started_at),
        ended_at=moment(run.ended_at) if run.ended_at else None,
        branch=outcome.branch,
        check=outcome.check,
        commit=outcome.commit,
        checked=outcome.checked,
        left_out=outcome.left_out,
        base=run.base,
        cost=run.cost,
    )


def in_full(db: Database, run: StoredRun) -> Run:
    is_queued = run.outcome.state is RunState.QUEUED
    used = {} if is_queued else usage.between(db, run.swarm_id, run.started_at, run.ended_at)
    total = usage.combined(used.values())
    answers = run_table.answers(db, run.id).items()
    return in_brief(db, run)._replace(
        usage=total,
        cost=total.cost if total else None,
        agents=tuple(Contribution(name, answer, used.get(name)) for name, answer in answers),
        tasks=tuple(task_table.in_swarm(db, run.swarm_id, finished=True)),
    )


def _outcome_of(run: StoredRun) -> RunResult:
    """A run that was killed has stored none."""
    if run.outcome.state is RunState.RUNNING and not processes.may_be_alive(run.process):
        return RunResult(RunState.FAILED, "It was killed.")
    return run.outcome


def _made_read_only(team: Team, job: RunRequest, values: Mapping[str, str]) -> Team:
    """For `run --read-only`, which is meant for a branch that the user does not trust.

    The team is refused if a member could still run the branch's code, or read outside it.
    """
    if job.merge:
        raise Invalid("Read-only members change nothing, so there is nothing to --merge.")
    chosen = [job.folder, os.path.dirname(team.settings.file or ""), values.get(REPO)]
    folders = [os.path.realpath(os.path.expanduser(each)) for each in chosen if each]
    for spec in team.agents:
        folder = os.path.realpath(spec.cwd or job.folder)
        if not any(is_within(folder, each) for each in folders):
            raise Invalid(
                f"{spec.name} would read {folder}, which is outside this folder and the team "
                'file\'s. Start the run there, or remove its "cwd".'
            )
        _require_no_project_code(spec, folder)
    return team._replace(agents=[spec._replace(read_only=True) for spec in team.agents])


def _require_no_project_code(spec: MemberSpec, folder: str) -> None:
    """Only what git tracks can have come with a branch."""
    host = HOSTS[spec.agent]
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
    if not file or run.job.check in (None, team.rules.check):
        return
    if team.rules.check and run.ended_at and os.path.getmtime(file) > run.ended_at:
        return
    raise Conflict(
        f"Run {run.id} began with the check `{excerpt(run.job.check or '', 200)}`, which {file} "
        "no longer has. Put it back, or start a new run."
    )


def _with_team(db: Database, run_id: int, team: Team) -> StoredRun:
    run = run_table.get(db, run_id)
    run_table.add_members(db, run_id, [spec.name or "" for spec in team.agents])
    up.save_settings(db, run.swarm_id, team)
    return run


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
    return all(_is_of_killed_run(agent) for agent in members)


def _is_of_killed_run(agent: Agent) -> bool:
    binding = agent.binding
    return binding.has_runner and not (binding.is_reserved or processes.is_running(binding.process))


def _require_no_run(db: Database, swarm_id: int) -> None:
    for run in run_table.every(db, swarm_id):
        if _outcome_of(run).state is RunState.RUNNING:
            raise Conflict(f'Run {run.id} is still running in swarm "{run.swarm}". Let it end.')


def _this_process() -> str:
    process = processes.look(os.getpid())
    assert process
    return process.key
