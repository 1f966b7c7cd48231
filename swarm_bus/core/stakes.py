"""Which tasks a member's trouble holds up, in the words with which an alert ends."""

from collections.abc import Sequence

from swarm_bus.core.text import aside
from swarm_bus.model import Task

_LISTED = 20


def held(name: str, unfinished: Sequence[Task]) -> str:
    """Sentences on the tasks that a member holds, each after a space. Nothing, if it has none."""
    tasks = [task for task in unfinished if task.owner == name]
    if not tasks:
        return ""
    more = f", and {listed(tasks[1:])}" if tasks[1:] else ""
    return f" It holds task {titled(tasks[0])}{more}.{waiting(tasks, unfinished)}"


def waiting(tasks: Sequence[Task], unfinished: Sequence[Task]) -> str:
    """The same for the other tasks that come after these, directly or not."""
    followers: dict[int, list[Task]] = {}
    for task in unfinished:
        for earlier in task.blocked_by:
            followers.setdefault(earlier, []).append(task)
    found = list(tasks)
    seen = {task.id for task in tasks}
    for task in found:
        fresh = [later for later in followers.get(task.id, []) if later.id not in seen]
        seen.update(later.id for later in fresh)
        found += fresh
    others = found[len(tasks) :]
    return f" Waiting for that: {listed(others)}." if others else ""


def titled(task: Task) -> str:
    return f'{task.id} "{aside(task.title)}"'


def listed(tasks: Sequence[Task]) -> str:
    more = f" and {len(tasks) - _LISTED} more" if len(tasks) > _LISTED else ""
    ids = ", ".join(str(task.id) for task in tasks[:_LISTED])
    return f"{'tasks' if tasks[1:] else 'task'} {ids}{more}"
