"""Gathering the morning page. It reaps nobody, and marks nothing read."""

import time
from collections.abc import Collection, Mapping, Sequence

from swarm_bus.core.agent import HUMAN
from swarm_bus.core.limits import from_now
from swarm_bus.delivery import mailbox, usage
from swarm_bus.errors import SwarmError
from swarm_bus.members import approvals, roster
from swarm_bus.model import (
    Alert,
    Kind,
    Member,
    Message,
    Report,
    Restart,
    Standing,
    Swarm,
    Task,
    TaskState,
    Usage,
    moment,
)
from swarm_bus.runs import commits, outlook
from swarm_bus.store import Database, agent_table, alert_table, event_table, task_table, team_table
from swarm_bus.teams import endings


def gather(db: Database, swarm: Swarm, since: float | None) -> Report:
    """How things stand now, and what has happened in the last `since` seconds, or ever."""
    start = 0.0 if since is None else from_now(-since)
    members = roster.describe(db, agent_table.members(db, swarm.id), None)
    alerts = approvals.without_abandoned(db, swarm.id, alert_table.open_in(db, swarm.id))
    tasks = _tasks(db, swarm)
    stuck, under_way = outlook.sort_out(tasks, members, alerts)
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
