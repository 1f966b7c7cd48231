"""Gathering the morning page. It reaps nobody, and marks nothing read."""

import time
from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from swarm_bus.delivery import mailbox, usage
from swarm_bus.errors import SwarmError
from swarm_bus.launch import endings
from swarm_bus.members import approvals, roster
from swarm_bus.model import (
    Alert,
    AlertKind,
    Kind,
    Member,
    Message,
    Report,
    Restart,
    Standing,
    State,
    Swarm,
    Task,
    TaskState,
    Unfinished,
    Usage,
    moment,
)
from swarm_bus.model.agent import HUMAN
from swarm_bus.runs import commits
from swarm_bus.store import Database, agent_table, alert_table, event_table, task_table, team_table
from swarm_bus.util.limits import MAX_LABEL, from_now
from swarm_bus.util.text import excerpt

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


def gather(db: Database, swarm: Swarm, since: float | None) -> Report:
    """How things stand now, and what has happened in the last `since` seconds, or ever."""
    start = 0.0 if since is None else from_now(-since)
    members = roster.describe(db, agent_table.members(db, swarm.id), None)
    alerts = approvals.without_abandoned(db, swarm.id, alert_table.open_in(db, swarm.id))
    tasks = _tasks(db, swarm)
    stuck, under_way = sort_out(tasks, members, alerts)
    try:
        branches, git_error = commits.branches(db, swarm, start), None
    except SwarmError as error:  # the rest of the report is still wanted
        branches, git_error = [], str(error)
    used = usage.in_swarm(db, swarm.id)
    return Report(
        swarm=swarm.name,
        at=moment(time.time()),
        since=None if since is None else moment(start),
        alerts=tuple(alerts),
        mail=_mail_for_the_person(db, swarm, alerts),
        stuck=tuple(stuck),
        under_way=tuple(under_way),
        finished=commits.attribute(task_table.finished_since(db, swarm.id, start), branches),
        branches=tuple(branches),
        git_error=git_error,
        restarts=_restarts(db, swarm, start),
        cleared=tuple(alert_table.cleared_since(db, swarm.id, start)),
        members=_standings(members, used),
        usage=_sum(used.values()) if used else None,
        max_tokens=team_table.load(db, swarm.id).max_tokens,
    )


def _tasks(db: Database, swarm: Swarm) -> list[Task]:
    """All the tasks. The open ones come with their history, which says who has dropped them."""
    tasks = []
    for task in task_table.in_swarm(db, swarm.id, finished=True):
        in_full = task_table.find(db, swarm.id, task.id) if task.state is TaskState.OPEN else None
        tasks.append(in_full or task)
    return tasks


def _mail_for_the_person(
    db: Database, swarm: Swarm, alerts: Sequence[Alert]
) -> tuple[Message, ...]:
    """What the person has yet to read, less what the rest of the page already says."""
    person = agent_table.by_name(db, swarm.id, HUMAN)
    unread = mailbox.messages_of(mailbox.unread(db, person)) if person and person.is_human else []
    quoted = {alert.message for alert in alerts}
    return tuple(each for each in unread if each.kind is not Kind.NOTICE and each.id not in quoted)


def _restarts(db: Database, swarm: Swarm, start: float) -> tuple[Restart, ...]:
    restarts = []
    for event in event_table.of_types(db, swarm.id, ["restart"], since=start):
        status = event.data["status"]
        cause = endings.describe(status) if isinstance(status, int) else None
        resumed = bool(event.data["resumed"])
        restarts.append(Restart(str(event.data["name"]), event.at, cause, resumed))
    return tuple(restarts)


def _standings(members: Sequence[Member], used: Mapping[str, Usage]) -> tuple[Standing, ...]:
    """The members, and then those who have left and are known to have used tokens."""
    present = {
        each.name: Standing(each.name, each.state, each.unread, each.usage, each.machine)
        for each in members
    }
    former = [name for name in used if name not in present]
    return (*present.values(), *(Standing(name, None, None, used[name]) for name in former))


def _sum(usages: Collection[Usage]) -> Usage:
    return Usage(sum(each.input for each in usages), sum(each.output for each in usages))


# Which unfinished tasks are stuck, and why. No effects.


class _Outlook(NamedTuple):
    is_stuck: bool
    why: str


def sort_out(
    tasks: Sequence[Task], members: Sequence[Member], alerts: Sequence[Alert]
) -> tuple[list[Unfinished], list[Unfinished]]:
    """The tasks that are stuck, and those that are under way. Causes come before their effects."""
    cancelled = {task.id for task in tasks if task.state is TaskState.CANCELLED}
    over = TaskState.DONE, TaskState.CANCELLED
    unfinished = {task.id: task for task in tasks if task.state not in over}
    order = {id: unfinished.keys() & task.blocked_by for id, task in unfinished.items()}
    states = {member.name: member.state for member in members}
    stuck: dict[int, Unfinished] = {}
    under_way = []
    for task_id in TopologicalSorter(order).static_order():
        task = unfinished[task_id]
        if task.blocked_by:
            is_stuck, why = _of_waiting(task, cancelled, stuck)
        else:
            is_stuck, why = _of_ready(task, states, alerts)
        entry = Unfinished(task.id, task.title, task.owner, why, task.overdue)
        if is_stuck:
            stuck[task.id] = entry
        else:
            under_way.append(entry)
    return list(stuck.values()), under_way


def _of_waiting(task: Task, cancelled: set[int], stuck: Mapping[int, Unfinished]) -> _Outlook:
    for earlier in task.blocked_by:
        if earlier in cancelled:
            way_out = f"To free it: swarm task after {task.id} {earlier} --drop"
            return _Outlook(True, f"waits for task {earlier}, which was cancelled. {way_out}")
    for earlier in task.blocked_by:
        if earlier in stuck:
            return _Outlook(True, f"waits for task {earlier}, which is stuck")
    return _Outlook(False, f"waits for task {', '.join(map(str, task.blocked_by))}")


def _of_ready(task: Task, states: Mapping[str, State], alerts: Sequence[Alert]) -> _Outlook:
    if task.owner is None:
        nobody = f"nobody with the skill {task.skill}" if task.skill else "nobody"
        return _Outlook(True, f"{nobody} has taken it{_last_word(task)}")
    state = states.get(task.owner, State.UNKNOWN)
    troubles = [each for each in alerts if each.agent == task.owner and each.kind in _TROUBLES]
    if troubles and state is not State.GONE:
        return _Outlook(True, f"{task.owner} {_TROUBLES[troubles[0].kind]}")
    if state is State.IDLE and any(
        each.kind is AlertKind.BUDGET and not each.agent for each in alerts
    ):
        return _Outlook(True, f"{task.owner} is not woken, as the team has used its max_tokens")
    if state in _HALTS:
        return _Outlook(True, f"{task.owner} {_HALTS[state]}")
    if state is State.BUSY:
        return _Outlook(False, f"{task.owner} is at work")
    return _Outlook(False, f"{task.owner} has it, and swarm cannot see what they are doing")


def _last_word(task: Task) -> str:
    """Why a task is open again, if it has had an owner."""
    moves = [step for step in task.history if step.action != "edited"]
    if len(moves) < 2:
        return ""
    last = moves[-1]
    why = f": {excerpt(last.note, MAX_LABEL)}" if last.note else ""
    return f" since {last.by} {last.action} it{why}"
