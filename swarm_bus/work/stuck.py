"""Whether an unfinished task is stuck, and why. No effects.

The supervisor, a run and the report all ask here. They differ in what they do about the answer,
and in how long they wait first.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from graphlib import TopologicalSorter
from typing import NamedTuple

from swarm_bus.model import Alert, AlertKind, State, Task

_HALTED = (State.GONE, State.FAILED, State.BLOCKED, State.IDLE)
_HOLDING_UP = (AlertKind.LOOP, AlertKind.QUESTION, AlertKind.APPROVAL, AlertKind.STALLED)


class Why(Enum):
    """Why a task is not finished yet."""

    # It is under way.
    OWNER_BUSY = auto()
    OWNER_UNSEEN = auto()
    OWNER_HAS_MAIL = auto()
    AFTER_UNFINISHED = auto()
    # It is stuck.
    NO_OWNER = auto()
    OWNER_HALTED = auto()
    OWNER_HAS_ALERT = auto()
    OUT_OF_TOKENS = auto()
    AFTER_CANCELLED = auto()
    AFTER_STUCK = auto()


_UNDER_WAY = Why.OWNER_BUSY, Why.OWNER_UNSEEN, Why.OWNER_HAS_MAIL, Why.AFTER_UNFINISHED


class Diagnosis(NamedTuple):
    task: Task
    why: Why
    earlier: int | None = None
    """The cancelled or stuck task that it waits for."""
    alert: AlertKind | None = None
    """What holds its owner up."""

    @property
    def is_stuck(self) -> bool:
        return self.why not in _UNDER_WAY


def diagnose(
    unfinished: Sequence[Task],
    states: Mapping[str, State],
    alerts: Sequence[Alert],
    with_mail: Collection[str],
) -> list[Diagnosis]:
    """Every task, each after those that it waits for.

    `states` are the owners', by name. `with_mail` names those whose mail will start a turn.
    """
    tasks = {task.id: task for task in unfinished}
    graph = {task.id: tasks.keys() & task.blocked_by for task in unfinished}
    stuck: set[int] = set()
    found = []
    for task_id in TopologicalSorter(graph).static_order():
        found.append(_diagnosis(tasks[task_id], tasks, stuck, states, alerts, with_mail))
        if found[-1].is_stuck:
            stuck.add(task_id)
    return found


def diagnose_next(unfinished: Sequence[Task], states: Mapping[str, State]) -> list[Diagnosis]:
    """Only the tasks that wait for no unfinished one. If these are all stuck, so are the rest."""
    ids = {task.id for task in unfinished}
    first = (task for task in unfinished if ids.isdisjoint(task.blocked_by))
    return [_diagnosis(task, ids, (), states, (), ()) for task in first]


def is_out_of_tokens(alerts: Sequence[Alert]) -> bool:
    """Whether the team has used its max_tokens, so that nobody is woken."""
    return any(alert.kind is AlertKind.BUDGET and not alert.agent for alert in alerts)


def _diagnosis(
    task: Task,
    unfinished: Collection[int],
    stuck: Collection[int],
    states: Mapping[str, State],
    alerts: Sequence[Alert],
    with_mail: Collection[str],
) -> Diagnosis:
    for earlier in task.blocked_by:
        if earlier not in unfinished:  # one that is done would not block it
            return Diagnosis(task, Why.AFTER_CANCELLED, earlier)
    for earlier in task.blocked_by:
        if earlier in stuck:
            return Diagnosis(task, Why.AFTER_STUCK, earlier)
    if task.blocked_by:
        return Diagnosis(task, Why.AFTER_UNFINISHED)
    if not task.owner:
        return Diagnosis(task, Why.NO_OWNER)
    state = states.get(task.owner, State.UNKNOWN)
    for alert in alerts:
        if alert.agent == task.owner and alert.kind in _HOLDING_UP and state is not State.GONE:
            return Diagnosis(task, Why.OWNER_HAS_ALERT, alert=alert.kind)
    if state is State.IDLE and is_out_of_tokens(alerts):
        return Diagnosis(task, Why.OUT_OF_TOKENS)
    if state is State.IDLE and task.owner in with_mail:
        return Diagnosis(task, Why.OWNER_HAS_MAIL)
    if state in _HALTED:
        return Diagnosis(task, Why.OWNER_HALTED)
    return Diagnosis(task, Why.OWNER_BUSY if state is State.BUSY else Why.OWNER_UNSEEN)
