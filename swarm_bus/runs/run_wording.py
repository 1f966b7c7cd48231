"""A run in words."""

from swarm_bus.core.text import excerpt
from swarm_bus.model import Contribution, Run, RunState, Task
from swarm_bus.runs.page import Item, Page, Section

_STATES = {
    RunState.RUNNING: "is running",
    RunState.DONE: "is done",
    RunState.FAILED: "has failed",
    RunState.TIMEOUT: "has timed out",
}
_JOB = 500  # characters


def headline(run: Run) -> str:
    return f"Run {run.id} {_STATES[run.state]}"


def outcome(run: Run) -> str:
    """What there is to know beyond its state, if anything."""
    parts = [run.error]
    commit = run.commit and f"commit {run.commit[:8]}"
    if run.branch:
        whose = "What was merged" if run.left_out else "The work"
        parts.append(f"{whose} is on {', at '.join(filter(None, [run.branch, commit]))}.")
    elif commit:
        parts.append(f"Nobody has added anything to {commit}.")
    if run.check:
        parts.append(f"It has passed: {run.check}")
    elif run.branch and run.state is RunState.DONE:
        parts.append("It is unchecked, as the team has no check.")
    return " ".join(filter(None, parts))


def page_of(run: Run) -> Page:
    """The result comes first, and then what it rests on."""
    others = [each for each in run.agents if each.name != run.entry and each.result]
    sections = [
        Section("Result", text=run.result or "", footer=_if_silent(run)),
        *(Section(f"{each.name}'s last answer", text=each.result or "") for each in others),
        Section("Tasks", [_task(task) for task in run.tasks]),
        Section("Tokens", rows=[("Member", "Input", "Output"), *map(_tokens, run.agents)]),
    ]
    job = run.prompt and f"The job: {excerpt(run.prompt, _JOB)}"
    return Page(
        title=headline(run),
        summary=" ".join(filter(None, [outcome(run), job])) or f'In swarm "{run.swarm}".',
        sections=[each for each in sections if each.text or each.items or each.rows or each.footer],
    )


def _if_silent(run: Run) -> str:
    return "" if run.result else f"{run.entry} has given no answer."


def _task(task: Task) -> Item:
    owner = f", {task.owner}" if task.owner else ""
    return Item(f"{task.id}  {task.title} ({task.state}{owner})")


def _tokens(part: Contribution) -> tuple[str, str, str]:
    if not part.usage:
        return part.name, "unknown", "unknown"
    return part.name, f"{part.usage.input:,}", f"{part.usage.output:,}"
