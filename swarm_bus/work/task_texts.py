"""What notices say of tasks. Most complete `Task 3 "its title" …`."""

from collections.abc import Sequence

from swarm_bus.model import Finished, Outcome, Task
from swarm_bus.util.text import aside, excerpt

_MAX_OUTCOMES = 10
_MAX_NOTE = 400
_MAX_QUOTE = 2000
_MAX_IDS = 20


def about(task: Task, news: str) -> str:
    return f'Task {task.id} "{task.title}" {news}'


def assigned(task: Task) -> str:
    return f"is assigned to you. {next_step(task)}"


def next_step(task: Task) -> str:
    """What the member who has just been given a task should do."""
    if task.blocked_by:
        return f"It waits for task {listed(task.blocked_by)}; you will be told when it is ready."
    return f"Run `swarm task claim {task.id}`, or `swarm task reject {task.id} 'why'`."


def done(task: Task, note: str | None) -> str:
    return f"is done: {note}{place(task)}" if note else f"is done{place(task)}."


def gone(name: str, why: str) -> str:
    """The note on the step by which a member that has gone releases a task."""
    return f"{name} is gone ({why})"


def place(work: Task | Outcome | Finished) -> str:
    """Where a done task's work is, in brackets. Nothing if that is not known."""
    if not work.commit:
        return ""
    branch = f" on {work.branch}" if work.branch else ""
    rest = ", and uncommitted changes" if work.uncommitted else ""
    return f" (commit {work.commit[:8]}{branch}{rest})"


def builds_on(outcomes: Sequence[Outcome]) -> list[str]:
    """A bounded account of what earlier tasks have left behind, with a line for each."""
    telling = [each for each in outcomes if each.note or each.commit]
    lines = [_outcome(each) for each in telling[:_MAX_OUTCOMES]]
    rest = [each.id for each in telling[_MAX_OUTCOMES:]]
    if rest:
        lines.append(f"Also after task {listed(rest)}: see `swarm task show ID`.")
    return lines


def quote(task: Task, text: str) -> str:
    """The start of a text that is kept with the task."""
    if len(text) <= _MAX_QUOTE:
        return text
    return f"{text[:_MAX_QUOTE]}… {_in_full(task.id)}"


def listed(ids: Sequence[int]) -> str:
    more = f" and {len(ids) - _MAX_IDS} more" if len(ids) > _MAX_IDS else ""
    return ", ".join(map(str, ids[:_MAX_IDS])) + more


def _outcome(earlier: Outcome) -> str:
    line = f'After task {earlier.id} "{aside(earlier.title)}", done by {earlier.by}{place(earlier)}'
    if not earlier.note:
        return f"{line}."
    pointer = f" {_in_full(earlier.id)}" if len(earlier.note) > _MAX_NOTE else ""
    return f"{line}: {excerpt(earlier.note, _MAX_NOTE)}{pointer}"


def _in_full(task_id: int) -> str:
    return f"(in full: `swarm task show {task_id}`)"
