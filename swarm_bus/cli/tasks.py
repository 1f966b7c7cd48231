"""Commands for the shared task list."""

import click

from swarm_bus.cli.options import (
    TextCommand,
    command,
    complete_member,
    joined,
    long_duration,
    number,
    open_bus,
)
from swarm_bus.cli.output import clock, report, table
from swarm_bus.model import Task

task_id = click.argument("task_id", metavar="ID", type=number)


@command(cls=TextCommand)
@click.argument("title", nargs=-1, required=True)
@click.option("--to", metavar="AGENT", shell_complete=complete_member, help="Assign and notify.")
@click.option("--after", metavar="ID", multiple=True, help="Wait for this task. May be repeated.")
@click.option(
    "--priority",
    metavar="P",
    default="normal",
    help="low, normal, high, urgent, or a number: higher goes first.",
)
@click.option(
    "--deadline", type=long_duration, metavar="DURATION", help="When it is due, from now."
)
def add(
    title: tuple[str, ...],
    to: str | None,
    after: tuple[str, ...],
    priority: str,
    deadline: float | None,
) -> None:
    """Add a task."""
    earlier = [number(each) for ids in after for each in ids.split(",")]
    tasks = open_bus().tasks
    _report(tasks.add(joined(title), to=to, after=earlier, priority=priority, deadline=deadline))


@command("list")
def list_() -> None:
    """List the tasks, the best first."""
    tasks = open_bus().tasks.list()
    report(tasks, table([_row(task) for task in tasks]) or "No tasks.")


@command()
@task_id
def show(task_id: int) -> None:
    """Show a task with its history."""
    task = open_bus().tasks.show(task_id)
    steps = [("", clock(step.at), step.by, step.action, step.note or "") for step in task.history]
    report(task, f"{table([_row(task)])}\n{table(steps)}")


@command()
@click.argument("task_id", metavar="[ID]", type=number, required=False)
def claim(task_id: int | None) -> None:
    """Take a task, by default the best one that is ready."""
    _report(open_bus().tasks.claim(task_id))


@command()
@task_id
@click.option("--note", metavar="TEXT", help="The outcome, for the task's creator.")
def done(task_id: int, note: str | None) -> None:
    """Finish a task, and wake whoever that unblocks."""
    _report(open_bus().tasks.done(task_id, note=note))


@command(cls=TextCommand)
@task_id
@click.argument("reason", nargs=-1, required=True)
def reject(task_id: int, reason: tuple[str, ...]) -> None:
    """Turn down a task that was assigned to you."""
    _report(open_bus().tasks.reject(task_id, joined(reason)))


@command()
@task_id
def release(task_id: int) -> None:
    """Put a task of yours back on the list."""
    _report(open_bus().tasks.release(task_id))


@command()
@task_id
@click.argument("agent", shell_complete=complete_member)
def handoff(task_id: int, agent: str) -> None:
    """Pass a task to another member."""
    _report(open_bus().tasks.handoff(task_id, agent))


@command()
@task_id
def cancel(task_id: int) -> None:
    """Drop a task. Those that come after it stay blocked."""
    _report(open_bus().tasks.cancel(task_id))


@command()
@task_id
@click.argument("earlier", type=number)
@click.option("--drop", is_flag=True, help="Stop waiting for it instead.")
def after(task_id: int, earlier: int, drop: bool) -> None:
    """Make a task wait for an earlier one."""
    _report(open_bus().tasks.after(task_id, earlier, drop=drop))


@command(
    cls=click.Group,
    commands=[add, list_, show, claim, done, reject, release, handoff, cancel, after],
)
def task() -> None:
    """Share out work on a task list."""


def _report(task: Task) -> None:
    report(task, table([_row(task)]))


def _row(task: Task) -> tuple[str, ...]:
    notes = []
    if task.overdue:
        notes.append("OVERDUE")
    if task.deadline:
        notes.append(f"due {clock(task.deadline)}")
    if task.priority:
        notes.append(f"priority {task.priority}")
    if task.blocked_by:
        notes.append(f"waits for {', '.join(map(str, task.blocked_by))}")
    title = f"{task.title} ({'; '.join(notes)})" if notes else task.title
    return f"Task {task.id}", task.state, task.owner or "", title
