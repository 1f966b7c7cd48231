"""Tasks as the command line prints them."""

from collections.abc import Sequence
from textwrap import indent

from swarm_bus.cli.output import clock, table
from swarm_bus.core.text import inert
from swarm_bus.model import Task, TaskState, Wording
from swarm_bus.work.tasks import wording

UNCOMMITTED = (
    "Warning: this checkout has uncommitted changes, which the recorded commit lacks. "
    "See `git status`, and commit those that belong to the task."
)
_MAX_ON_CLAIM = 16_000  # characters, as hosts cut a tool's output not far above that


def listing(tasks: Sequence[Task], limit: int | None = None) -> str:
    """A line for each task, up to the limit."""
    shown = tasks[:limit]
    text = table([_row(task) for task in shown]) or "No tasks."
    if len(shown) < len(tasks):
        text += "\nThere are more: `swarm task list` takes --all, --mine and --state."
    return text


def in_full(task: Task) -> str:
    steps = [("", clock(step.at), step.by, step.action, step.note or "") for step in task.history]
    parts = [f"{listing([task])}\n{table(steps)}", *_details(task)]
    edits = " ".join(step.note or "" for step in task.history if step.action == "edited")
    if "title" in edits or "body" in edits:
        parts.append(f"For its earlier wording: swarm task history {task.id}")
    return "\n\n".join(parts)


def wordings(earlier: Sequence[Wording]) -> str:
    paragraphs = [
        _quoted(f"Until {clock(each.replaced_at)}", f"{each.title}\n\n{each.body}")
        for each in earlier
    ]
    return "\n\n".join(paragraphs) or "It has no earlier wording."


def for_its_owner(task: Task) -> str:
    """What whoever takes a task must know, and how to see the rest if that is much."""
    parts = [listing([task])]
    reopenings = [step for step in task.history if step.action == "reopened"]
    if reopenings and reopenings[-1].note:
        parts.append(_quoted(f"{reopenings[-1].by} reopened it", reopenings[-1].note))
    text = "\n\n".join([*parts, *_details(task)])
    if len(text) <= _MAX_ON_CLAIM:
        return text
    return f"{text[:_MAX_ON_CLAIM]}…\nFor the rest: swarm task show {task.id}"


def _details(task: Task) -> list[str]:
    """The paragraphs for a task's body, what it builds on, and its comments."""
    paragraphs = [
        inert(task.body or "").strip("\n"),
        inert("\n".join(wording.builds_on(task.builds_on))),
        *(_quoted(f"{each.by} commented, {clock(each.at)}", each.text) for each in task.comments),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _quoted(heading: str, text: str) -> str:
    return f"{heading}:\n{indent(inert(text).rstrip(), '  ')}"


def _row(task: Task) -> tuple[str, ...]:
    notes = []
    if task.overdue:
        notes.append("OVERDUE")
    if task.deadline:
        notes.append(f"due {clock(task.deadline)}")
    if task.priority:
        notes.append(f"priority {task.priority}")
    if task.skill and task.state is TaskState.OPEN:
        notes.append(f"awaits a member with room and the skill {task.skill}")
    if task.blocked_by:
        notes.append(f"waits for {wording.listed(task.blocked_by)}")
    title = f"{task.title} ({'; '.join(notes)})" if notes else task.title
    return f"Task {task.id}", task.state, task.owner or "", title + wording.place(task)
