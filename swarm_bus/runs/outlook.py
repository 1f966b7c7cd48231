"""Which unfinished tasks are stuck, and why. No effects."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from swarm_bus.core.limits import MAX_LABEL
from swarm_bus.core.text import excerpt
from swarm_bus.model import Alert, AlertKind, Member, State, Task, TaskState, Unfinished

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
