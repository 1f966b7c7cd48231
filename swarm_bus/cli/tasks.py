"""Commands for the shared task list."""

import os
from collections.abc import Sequence
from textwrap import indent

import click

from swarm_bus import hosts
from swarm_bus.cli.output import clock, report, table, wants_json, writes_to_file
from swarm_bus.cli.parser import (
    F,
    TextCommand,
    body_from,
    command,
    complete_member,
    duration,
    joined,
    long_duration,
    number,
    open_bus,
    text_options,
)
from swarm_bus.model import Task, TaskState, Wording
from swarm_bus.util.text import inert, marked
from swarm_bus.work import task_texts

_UNCOMMITTED = (
    "Warning: this checkout has uncommitted changes, which the recorded commit lacks. "
    "See `git status`, and commit those that belong to the task."
)
_MAX_ON_CLAIM = 16_000  # characters, as hosts cut a tool's output not far above that
_MAX_ROWS = 200
_PRIORITY_HELP = "low, normal, high, urgent, or a number: higher goes first."
task_id = click.argument("task_id", metavar="ID", type=number)
deadline_option = click.option(
    "--deadline", type=long_duration, metavar="DURATION", help="When it is due, from now."
)


def _body_options(function: F) -> F:
    """A task's body, as --body or --file. `_body` reads them."""
    function = click.option("--file", metavar="PATH", help="Read the body from a file.")(function)
    body_help = "What is to be done, in full. A lone - reads it from stdin."
    return click.option("--body", metavar="TEXT", help=body_help)(function)


@command(cls=TextCommand)
@click.argument("title", nargs=-1, required=True)
@_body_options
@click.option("--to", metavar="AGENT", shell_complete=complete_member, help="Assign and notify.")
@click.option("--skill", metavar="S", help="Assign it to a member who has this skill, and room.")
@click.option("--after", metavar="ID", multiple=True, help="Wait for this task. May be repeated.")
@click.option("--priority", metavar="P", default="normal", help=_PRIORITY_HELP)
@deadline_option
def add(
    title: tuple[str, ...],
    body: str | None,
    file: str | None,
    to: str | None,
    skill: str | None,
    after: tuple[str, ...],
    priority: str,
    deadline: float | None,
) -> None:
    """Add a task."""
    body = _body(body, file) or ""
    added = open_bus().tasks.add(
        joined(title),
        body=body,
        to=to,
        after=_ids(after),
        priority=priority,
        deadline=deadline,
        skill=skill,
    )
    _report(added)


@command("list")
@click.option("--mine", is_flag=True, help="Only those that you hold or did; as Human, added.")
@click.option(
    "--state", metavar="S", multiple=True, help=f"One of {', '.join(TaskState)}. May be repeated."
)
@click.option("--all", "everything", is_flag=True, help="Print all of them, however many.")
def list_(mine: bool, state: tuple[str, ...], everything: bool) -> None:
    """List the best 200 tasks. --json and a script's file get all."""
    for_script = wants_json() or (writes_to_file() and not hosts.claimed_by(os.environ))
    limit = None if everything or for_script else _MAX_ROWS
    states = [each for names in state for each in names.split(",")]
    tasks = open_bus().tasks.list(mine=mine, state=states, limit=limit and limit + 1)
    report(tasks, "" if wants_json() else _listing(tasks, limit))


@command()
@task_id
def show(task_id: int) -> None:
    """Show a task with its history, body and comments."""
    task = open_bus().tasks.show(task_id)
    report(task, _in_full(task))


@command()
@task_id
def history(task_id: int) -> None:
    """Print the titles and bodies that edits have replaced, the newest first."""
    earlier = open_bus().tasks.history(task_id)
    report(earlier, _wordings(earlier))


@command()
@task_id
@click.option("--title", metavar="TEXT", help="A new title.")
@_body_options
@click.option("--priority", metavar="P", help=_PRIORITY_HELP)
@deadline_option
@click.option("--no-deadline", is_flag=True, help="Take its deadline away.")
def edit(
    task_id: int,
    title: str | None,
    body: str | None,
    file: str | None,
    priority: str | None,
    deadline: float | None,
    no_deadline: bool,
) -> None:
    """Change an unfinished task, and tell its owner."""
    body = _body(body, file)
    if {title, body, priority, deadline} == {None} and not no_deadline:
        raise click.UsageError("Say what to change: --title, --body, --priority or --deadline.")
    edited = open_bus().tasks.edit(
        task_id,
        title=title,
        body=body,
        priority=priority,
        deadline=deadline,
        no_deadline=no_deadline,
    )
    _report(edited)


@command(cls=TextCommand)
@task_id
@text_options
def comment(task_id: int, text: tuple[str, ...], file: str | None) -> None:
    """Add a comment, which stays with the task. Its owner and creator are told."""
    _report(open_bus().tasks.comment(task_id, body_from(text, file, "comment")))


@command()
@click.argument("task_id", metavar="[ID]", type=number, required=False)
@click.option("--steal", is_flag=True, help="Take it from an owner who has stalled or is gone.")
def claim(task_id: int | None, steal: bool) -> None:
    """Take a task, by default the best ready one, and print its body."""
    if steal and task_id is None:
        raise click.UsageError("--steal needs the task's ID.")
    task = open_bus().tasks.claim(task_id, steal=steal)
    report(task, _for_its_owner(task))


@command()
@task_id
@click.option("--note", metavar="TEXT", help="The outcome, for its creator and later tasks.")
def done(task_id: int, note: str | None) -> None:
    """Finish a task, record its commit, and wake whoever that unblocks."""
    task = open_bus().tasks.done(task_id, note=note)
    _report(task)
    if task.uncommitted:
        click.echo(_UNCOMMITTED, err=True)


@command(cls=TextCommand)
@task_id
@click.argument("reason", nargs=-1)
def reopen(task_id: int, reason: tuple[str, ...]) -> None:
    """Send a done task back to its author, or revive a cancelled one."""
    _report(open_bus().tasks.reopen(task_id, joined(reason)))


@command()
@click.argument("task_ids", metavar="[ID]...", nargs=-1)
@click.option("--timeout", type=duration, metavar="DURATION", help="Then give up, and exit 3.")
def wait(task_ids: tuple[str, ...], timeout: float | None) -> None:
    """Wait until these tasks are done.

    If one of them is cancelled, exit 1. With no ID, wait until no task is unfinished.
    """
    limit = None if wants_json() else _MAX_ROWS + 1
    tasks = open_bus().tasks.wait(*_ids(task_ids), timeout=timeout, limit=limit)
    report(tasks, _listing(tasks, _MAX_ROWS))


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
    commands=[
        *(add, list_, show, history, edit, comment, after),
        *(claim, reject, release, handoff),
        *(done, cancel, reopen, wait),
    ],
)
def task() -> None:
    """Share out work on a task list."""


def _body(text: str | None, file: str | None) -> str | None:
    if text is None and file is None:
        return None
    return body_from(() if text is None else (text,), file, "body")


def _ids(words: tuple[str, ...]) -> list[int]:
    """Each word is an id, or several with commas."""
    return [number(each) for word in words for each in word.split(",")]


def _report(task: Task) -> None:
    report(task, _listing([task]))


# Tasks as the command line prints them.


def _listing(tasks: Sequence[Task], limit: int | None = None) -> str:
    """A line for each task, up to the limit."""
    shown = tasks[:limit]
    text = table([_row(task) for task in shown]) or "No tasks."
    if len(shown) < len(tasks):
        text += "\nThere are more: `swarm task list` takes --all, --mine and --state."
    return text


def _in_full(task: Task) -> str:
    steps = [("", clock(step.at), step.by, step.action, step.note or "") for step in task.history]
    parts = [f"{_listing([task])}\n{table(steps)}", *_details(task)]
    edits = " ".join(step.note or "" for step in task.history if step.action == "edited")
    if "title" in edits or "body" in edits:
        parts.append(f"For its earlier wording: swarm task history {task.id}")
    return "\n\n".join(parts)


def _wordings(earlier: Sequence[Wording]) -> str:
    paragraphs = [
        _quoted(
            f"Until {clock(each.replaced_at)}", marked(f"{each.title}\n\n{each.body}", each.remote)
        )
        for each in earlier
    ]
    return "\n\n".join(paragraphs) or "It has no earlier wording."


def _for_its_owner(task: Task) -> str:
    """What whoever takes a task must know, and how to see the rest if that is much."""
    parts = [_listing([task])]
    reopenings = [step for step in task.history if step.action == "reopened"]
    if reopenings and reopenings[-1].note:
        parts.append(_quoted(f"{reopenings[-1].by} reopened it", reopenings[-1].note))
    text = "\n\n".join([*parts, *_details(task)])
    if len(text) <= _MAX_ON_CLAIM:
        return text
    return f"{text[:_MAX_ON_CLAIM]}…\nFor the rest: swarm task show {task.id}"


def _details(task: Task) -> list[str]:
    """The paragraphs for a task's body, what it builds on, and its comments."""
    earlier = inert("\n".join(task_texts.builds_on(task.builds_on)))
    paragraphs = [
        inert(task.body or "").strip("\n"),
        earlier and marked(earlier, any(each.remote for each in task.builds_on)),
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
        notes.append(f"waits for {task_texts.listed(task.blocked_by)}")
    title = f"{task.title} ({'; '.join(notes)})" if notes else task.title
    return (
        f"Task {task.id}",
        task.state,
        task.owner or "",
        marked(title + task_texts.place(task), task.remote),
    )
