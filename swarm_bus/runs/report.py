"""What `swarm report` shows. Gathering it removes no member, and marks nothing read."""

import os
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf

from swarm_bus.delivery import mailbox, usage
from swarm_bus.errors import SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import exits
from swarm_bus.members import approvals, roster
from swarm_bus.model import (
    Alert,
    AlertKind,
    Branch,
    Finished,
    Kind,
    Member,
    Message,
    Report,
    Restart,
    Run,
    RunState,
    Standing,
    State,
    Step,
    Swarm,
    TaskState,
    Unfinished,
    Usage,
    Waiting,
    moment,
)
from swarm_bus.model.agent import HUMAN
from swarm_bus.runs import branch, commits, records, texts
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    event_table,
    run_table,
    swarm_table,
    task_table,
    team_table,
)
from swarm_bus.store.run_table import StoredRun
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within
from swarm_bus.util.limits import MAX_LABEL, from_now
from swarm_bus.util.text import excerpt
from swarm_bus.work import stuck
from swarm_bus.work.stuck import Diagnosis, Why

_MAX_RUNS = 10
# What an alert about a task's owner means for the task. Each completes "Dev …".
_TROUBLES = {
    AlertKind.LOOP: "has its mail held, as it was woken again and again",
    AlertKind.QUESTION: "waits for your answer",
    AlertKind.APPROVAL: "waits for your approval",
    AlertKind.STALLED: "has stalled",
}
_HALTS = {
    State.GONE: "is gone",
    State.FAILED: "has had a turn fail",
    State.BLOCKED: "waits on a dialog",
    State.IDLE: "is idle",
}


def of_swarm(scope: Scope, since: float | None, *, brief: bool = False) -> Report:
    """Unless a swarm was named, this also has the runs that were started here in other swarms."""
    db = scope.db
    swarm = scope.swarm()
    here = None if scope.stated_swarm() else os.getcwd()
    runs = [
        run
        for run in run_table.every(db, None if here else swarm.id)
        if run.swarm_id == swarm.id or (here and _is_of_project(run, here, swarm))
    ]
    others = [_waiting(db, each) for each in swarm_table.every(db) if each.id != swarm.id]
    return _gather(db, swarm, runs, _history(since), brief)._replace(
        elsewhere=tuple(each for each, _ in others if each.alerts or each.messages),
        notices_elsewhere=tuple(each.swarm for each, notices in others if notices),
    )


def of_every_swarm(db: Database, since: float | None, *, brief: bool = False) -> list[Report]:
    """Those that wait for the person come first."""
    runs = defaultdict(list)
    for run in run_table.every(db):
        runs[run.swarm_id].append(run)
    history = _history(since)
    reports = [_gather(db, each, runs[each.id], history, brief) for each in swarm_table.every(db)]
    return sorted(reports, key=lambda each: not (each.alerts or each.mail))


def of_run(
    db: Database,
    stored: StoredRun,
    *,
    with_tasks: bool = True,
    branches: Sequence[Branch] | None = None,
) -> Run:
    """A run in full, with what git says of its work now. If git fails, that is left unknown.

    `branches` are its swarm's, if they have been read already from the run's start or earlier.
    """
    run = records.in_full(db, stored, with_tasks=with_tasks)
    with suppress(SwarmError, OSError):
        earlier = branch.with_earlier_work(db, stored)
        if run.branch:
            repo, change = branch.change(db, stored)
            run = run._replace(change=change)
            if run.state is RunState.DONE and not change.landed and not run.pr:
                work = run.branch if change.on_branch else run.commit
                run = run._replace(take=_merge_command(repo, work or "", change.base))
        elif earlier.outcome.branch:
            run = run._replace(earlier_branch=earlier.outcome.branch)
            run = run._replace(change=branch.change(db, earlier)[1])
        elif run.state is RunState.DONE and not run.commit and _is_unmerged(db, stored, branches):
            run = run._replace(take=f"swarm merge --swarm {run.swarm}")
    return run


def _merge_command(repo: Repository, work: str, base: str | None) -> str:
    """It merges into the base, if that is a local branch, and else into what is checked out."""
    local = base if base and repo.tip(base) else None
    holder = repo.checkout_of(local) if local else None
    folder = holder or repo.root
    git = ["git"] if is_within(os.getcwd(), folder) else ["git", "-C", folder]
    switch = [[*git, "switch", local]] if local and not holder else []
    return " && ".join(map(shlex.join, [*switch, [*git, "merge", work]]))


def _is_unmerged(db: Database, run: StoredRun, branches: Sequence[Branch] | None) -> bool:
    if run.request.read_only:
        return False
    if branches is None:
        branches = commits.worktree_branches(db, swarm_table.get(db, run.swarm), run.started_at)
    start, end = moment(int(run.started_at)), moment(run.ended_at or time.time())
    unmerged = (made for each in branches if each.unmerged for made in each.commits)
    return any(start <= made.at <= end for made in unmerged)


def _is_of_project(run: StoredRun, here: str, swarm: Swarm) -> bool:
    return is_within(here, run.request.folder) or is_within(run.request.folder, swarm.root or here)


def _waiting(db: Database, swarm: Swarm) -> tuple[Waiting, int]:
    """What needs the person there, and the number of their unread notices."""
    alerts = approvals.without_abandoned(db, swarm.id, alert_table.open_in(db, swarm.id))
    mail, notices = _mail_for_the_person(db, swarm, alerts)
    return Waiting(swarm.name, len(alerts), len(mail)), notices


def _history(since: float | None) -> commits.History:
    """Of the last `since` seconds, or of all time."""
    return commits.History(0.0 if since is None else from_now(-since))


def _gather(
    db: Database, swarm: Swarm, runs: Sequence[StoredRun], history: commits.History, brief: bool
) -> Report:
    """How things stand now, and what has happened since the history's start."""
    start = history.start
    agents = agent_table.members(db, swarm.id)
    with_mail = {agent.name for agent in agents if mailbox.wants_waking(db, agent)}
    members = roster.describe(db, agents, None, with_cost=True)
    alerts = approvals.without_abandoned(db, swarm.id, alert_table.open_in(db, swarm.id))
    states = {member.name: member.state for member in members}
    tasks = task_table.in_swarm(db, swarm.id, finished=False)
    unfinished = stuck.diagnose(tasks, states, alerts, with_mail)
    unowned = [each.task.id for each in unfinished if each.why is Why.NO_OWNER]
    drops = task_table.last_changes(db, swarm.id, unowned)
    try:
        branches, git_error = commits.branches(db, swarm, history), None
    except SwarmError as error:  # the rest of the report is still wanted
        branches, git_error = [], str(error)
    limit = texts.MAX_ITEMS if brief else None
    finished, earlier = _finished(db, swarm, start, branches, limit)
    cleared = alert_table.cleared_since(db, swarm.id, start, limit)
    is_cut = len(cleared) == limit
    earlier_cleared = alert_table.count_cleared(db, swarm.id, start, cleared[0].id) if is_cut else 0
    mail, notices = _mail_for_the_person(db, swarm, alerts)
    used = usage.in_swarm(db, swarm.id)
    limits = team_table.limits(db, swarm.id)
    recent = [run for run in reversed(runs) if not run.ended_at or run.ended_at >= start]

    def in_full(run: StoredRun) -> Run:
        is_covered = run.swarm_id == swarm.id and run.started_at >= start and not git_error
        return of_run(db, run, with_tasks=not brief, branches=branches if is_covered else None)

    return Report(
        swarm=swarm.name,
        at=moment(time.time()),
        since=moment(start) if start else None,
        alerts=tuple(alerts),
        mail=mail,
        notices=notices,
        stuck=tuple(_in_words(each, states, drops) for each in unfinished if each.is_stuck),
        under_way=tuple(_in_words(each, states, drops) for each in unfinished if not each.is_stuck),
        finished=finished,
        branches=tuple(branches),
        git_error=git_error,
        restarts=_restarts(db, swarm, start),
        fallbacks=records.fallbacks(db, swarm.id, start, time.time()),
        cleared=tuple(cleared),
        members=_standings(db, swarm, members, used),
        usage=usage.combined(used.values()),
        max_tokens=limits.max_tokens,
        max_cost=limits.max_cost,
        runs=tuple(map(in_full, recent[:_MAX_RUNS])),
        earlier_runs=len(recent[_MAX_RUNS:]),
        earlier_done=earlier[TaskState.DONE],
        earlier_cancelled=earlier[TaskState.CANCELLED],
        earlier_cleared=earlier_cleared,
    )


def _finished(
    db: Database, swarm: Swarm, start: float, branches: Sequence[Branch], limit: int | None
) -> tuple[tuple[Finished, ...], Counter[str]]:
    """The finished tasks, and how many of each state the limit has left out.

    It leaves out none that may have commits, which would then pass for the work of no task.
    """
    made = (commit.at.timestamp() for branch in branches for commit in branch.commits)
    first_commit = min(made, default=inf)
    ends = task_table.ends_between(db, swarm.id, start)
    older = ends[:-limit] if limit else []
    left_out = {task_id: state for task_id, state, at in older if at < first_commit}
    ids = [task_id for task_id, _, _ in ends if task_id not in left_out]
    tasks = task_table.finished_among(db, swarm.id, ids)
    return commits.attribute(tasks, branches), Counter(left_out.values())


def _in_words(
    found: Diagnosis, states: Mapping[str, State], drops: Mapping[int, Step]
) -> Unfinished:
    task = found.task
    match found.why:
        case Why.OWNER_BUSY:
            why = f"{task.owner} is at work"
        case Why.OWNER_UNSEEN:
            why = f"{task.owner} has it, and swarm cannot see what they are doing"
        case Why.OWNER_HAS_MAIL:
            why = f"{task.owner} is idle, and is to be woken for mail"
        case Why.AFTER_UNFINISHED:
            why = f"waits for task {', '.join(map(str, task.blocked_by))}"
        case Why.NO_OWNER:
            nobody = f"nobody with the skill {task.skill}" if task.skill else "nobody"
            why = f"{nobody} has taken it{_last_word(drops.get(task.id))}"
        case Why.OWNER_HALTED:
            why = f"{task.owner} {_HALTS[states[task.owner or '']]}"
        case Why.OWNER_HAS_ALERT:
            assert found.alert
            why = f"{task.owner} {_TROUBLES[found.alert]}"
        case Why.OUT_OF_TOKENS:
            why = f"{task.owner} is not woken, as the team has used its max_tokens or max_cost"
        case Why.AFTER_CANCELLED:
            way_out = f"To free it: swarm task after {task.id} {found.earlier} --drop"
            why = f"waits for task {found.earlier}, which was cancelled. {way_out}"
        case Why.AFTER_STUCK:
            why = f"waits for task {found.earlier}, which is stuck"
    return Unfinished(task.id, task.title, task.owner, why, task.overdue)


def _last_word(last: Step | None) -> str:
    """Why a task is open again, if it has had an owner."""
    if not last:
        return ""
    why = f": {excerpt(last.note, MAX_LABEL)}" if last.note else ""
    return f" since {last.by} {last.action} it{why}"


def _mail_for_the_person(
    db: Database, swarm: Swarm, alerts: Sequence[Alert]
) -> tuple[tuple[Message, ...], int]:
    """What the person has yet to read, less what an alert quotes. Notices are only counted."""
    person = agent_table.by_name(db, swarm.id, HUMAN)
    unread = mailbox.messages_of(mailbox.unread(db, person)) if person and person.is_human else []
    quoted = {alert.message for alert in alerts}
    unread = [each for each in unread if each.id not in quoted]
    mail = tuple(each for each in unread if each.kind is not Kind.NOTICE)
    return mail, len(unread) - len(mail)


def _restarts(db: Database, swarm: Swarm, start: float) -> tuple[Restart, ...]:
    restarts = []
    for event in event_table.of_types(db, swarm.id, ["restart"], since=start):
        status = event.data["status"]
        cause = exits.describe(status) if isinstance(status, int) else None
        resumed = bool(event.data["resumed"])
        restarts.append(Restart(str(event.data["name"]), event.at, cause, resumed))
    return tuple(restarts)


def _standings(
    db: Database, swarm: Swarm, members: Sequence[Member], used: Mapping[str, Usage]
) -> tuple[Standing, ...]:
    """The members, and then those who have left and are known to have used tokens."""
    idle = records.none_used(db, swarm.id, [each.name for each in members if not each.usage], inf)
    present = {
        each.name: Standing(
            each.name, each.state, each.unread, idle.get(each.name, each.usage), each.machine
        )
        for each in members
    }
    former = [name for name in used if name not in present]
    return (*present.values(), *(Standing(name, None, None, used[name]) for name in former))
