"""Reports and runs in words."""

from collections.abc import Sequence
from datetime import datetime

from swarm_bus.model import (
    Alert,
    AlertKind,
    Branch,
    Commit,
    Contribution,
    Finished,
    Message,
    Report,
    Restart,
    Run,
    RunState,
    Standing,
    Task,
    TaskState,
    Unfinished,
    Usage,
)
from swarm_bus.util.page import Item, Page, Section
from swarm_bus.util.text import excerpt, plural
from swarm_bus.work.task_texts import place

_MAX_ITEMS = 50
_MAX_COMMITS = 10
_MAX_QUOTE = 2000
_MAX_PAST_ALERT = 100
_PRIVATE = {
    AlertKind.APPROVAL: "It asks for a permission.",
    AlertKind.QUESTION: "It has a question.",
}
_STATES = {
    RunState.QUEUED: "is queued",
    RunState.RUNNING: "is running",
    RunState.DONE: "is done",
    RunState.FAILED: "has failed",
    RunState.TIMEOUT: "has timed out",
    RunState.CANCELLED: "was cancelled",
}
_JOB = 500  # characters


def page_of(found: Report) -> Page:
    """The report as a page, with the long lists cut."""
    placed = {commit for task in found.finished for commit in task.commits}
    sections = [
        Section("Needs you", [_alert(alert) for alert in found.alerts]),
        _newest("Mail for you", [_mail(message) for message in found.mail]),
        _first("Stuck", [_unfinished(task) for task in found.stuck]),
        _first("Under way", [_unfinished(task) for task in found.under_way]),
        _newest("Finished", [_finished(task) for task in found.finished]),
        Section(
            "Branches",
            [_branch(branch, placed) for branch in found.branches],
            footer=_merge_hint(found),
        ),
        Section("Branches are unknown", [Item(found.git_error)] if found.git_error else []),
        _newest("Restarts", [_restart(restart) for restart in found.restarts]),
        _newest("Alerts that have cleared", [_cleared(alert) for alert in found.cleared]),
        Section("Members", rows=_members(found.members), footer=_tokens(found)),
    ]
    period = f", since {_when(found.since)}" if found.since else ""
    return Page(
        title=f'Swarm "{found.swarm}" at {found.at.astimezone():%Y-%m-%d %H:%M}{period}',
        summary=_summary(found),
        sections=[section for section in sections if section.items or section.rows],
    )


def page_of_run(run: Run) -> Page:
    """The result comes first, and then what it rests on."""
    others = [each for each in run.agents if each.name != run.entry and each.result]
    sections = [
        Section("Result", text=run.result or "", footer=_if_silent(run)),
        *(Section(f"{each.name}'s last answer", text=each.result or "") for each in others),
        Section("Tasks", [_task(task) for task in run.tasks]),
        Section("Tokens", rows=[("Member", "Input", "Output"), *map(_tokens_of_run, run.agents)]),
    ]
    job = run.prompt and f"The job: {excerpt(run.prompt, _JOB)}"
    return Page(
        title=headline(run),
        summary=" ".join(filter(None, [outcome(run), job])) or f'In swarm "{run.swarm}".',
        sections=[each for each in sections if each.text or each.items or each.rows or each.footer],
    )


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


def for_others(found: Report) -> Report:
    """Without the person's mail, and without what members have asked them to allow."""

    def bare(alerts: Sequence[Alert]) -> tuple[Alert, ...]:
        return tuple(each._replace(text=_PRIVATE.get(each.kind, each.text)) for each in alerts)

    mail = tuple(each._replace(body="") for each in found.mail)
    return found._replace(alerts=bare(found.alerts), cleared=bare(found.cleared), mail=mail)


def _summary(found: Report) -> str:
    done = [task for task in found.finished if task.state is TaskState.DONE]
    counts = [f"{plural(len(done), 'task')} done"]
    if found.stuck:
        counts.append(f"{len(found.stuck)} stuck")
    if found.under_way:
        counts.append(f"{len(found.under_way)} under way")
    waiting = [(len(found.alerts), "alert"), (len(found.mail), "message")]
    yours = " and ".join(plural(count, noun) for count, noun in waiting if count)
    return f"{', '.join(counts)}. {yours or 'No alert or mail'} for you."


def _first(title: str, items: Sequence[Item]) -> Section:
    return Section(title, items[:_MAX_ITEMS], footer=_left_out(items, "more"))


def _newest(title: str, items: Sequence[Item]) -> Section:
    return Section(title, items[-_MAX_ITEMS:], footer=_left_out(items, "earlier"))


def _left_out(items: Sequence[Item], which: str) -> str:
    count = len(items) - _MAX_ITEMS
    return f"And {count} {which}: --format json has them all." if count > 0 else ""


def _alert(alert: Alert) -> Item:
    """Its text is kept whole, since it may be a request that the reader goes on to approve."""
    about = f", {alert.agent}" if alert.agent else ""
    return Item(f"Alert {alert.id} ({alert.kind}{about}), since {_when(alert.since)}", alert.text)


def _cleared(alert: Alert) -> Item:
    until = f" to {_when(alert.cleared_at)}" if alert.cleared_at else ""
    return Item(
        f"{_when(alert.since)}{until}, {alert.kind}: {excerpt(alert.text, _MAX_PAST_ALERT)}"
    )


def _mail(message: Message) -> Item:
    sender = f"{message.sender} (remote)" if message.remote else message.sender
    line = f"Message {message.id} from {sender}, {_when(message.created_at)}"
    return _quoting(line, message.body, f"swarm show {message.id}")


def _unfinished(task: Unfinished) -> Item:
    overdue = " (overdue)" if task.overdue else ""
    return Item(f'Task {task.id} "{task.title}"{overdue}: {task.why}')


def _finished(task: Finished) -> Item:
    line = f'Task {task.id} "{task.title}": {task.state} by {task.by}, {_when(task.at)}'
    item = _quoting(line + place(task), task.note or "", f"swarm task show {task.id}")
    return item._replace(below=[*item.below, *_commits(task.commits)])


def _quoting(line: str, text: str, command_for_all: str) -> Item:
    rest = [f"For the rest: {command_for_all}"] if len(text) > _MAX_QUOTE else []
    return Item(line, text[:_MAX_QUOTE].strip("\n"), rest)


def _branch(branch: Branch, placed: set[Commit]) -> Item:
    """The commits that are `placed` under a task are only counted here."""
    facts = [plural(len(branch.commits), "commit")]
    if branch.unmerged:
        facts.append(f"{branch.unmerged} not in your branch")
    if branch.uncommitted:
        facts.append("uncommitted changes")
    line = f"{branch.name} ({', '.join(branch.members)}): {', '.join(facts)}"
    return Item(line, below=_commits([each for each in branch.commits if each not in placed]))


def _merge_hint(found: Report) -> str:
    if not any(branch.unmerged for branch in found.branches):
        return ""
    return f"To gather them for review: swarm merge --swarm {found.swarm}"


def _commits(commits: Sequence[Commit]) -> list[str]:
    lines = [f"{commit.id[:8]} {commit.subject}" for commit in commits[-_MAX_COMMITS:]]
    earlier = len(commits) - len(lines)
    return [f"({plural(earlier, 'earlier commit')})", *lines] if earlier else lines


def _restart(restart: Restart) -> Item:
    after = f" after it {restart.cause}" if restart.cause else " on request"
    how = "with its conversation" if restart.resumed else "afresh"
    return Item(f"{_when(restart.at)}: {restart.name} was restarted{after}, {how}")


def _members(members: Sequence[Standing]) -> list[tuple[str, ...]]:
    rows = [
        (_with_machine(each), each.state or "left", str(each.unread or ""), *_counts(each.usage))
        for each in members
    ]
    return [("Name", "State", "Unread", "Tokens in", "Tokens out"), *rows] if rows else []


def _with_machine(member: Standing) -> str:
    return f"{member.name} on {member.machine}" if member.machine else member.name


def _counts(usage: Usage | None) -> tuple[str, str]:
    return (f"{usage.input:,}", f"{usage.output:,}") if usage else ("unknown", "unknown")


def _tokens(found: Report) -> str:
    if not found.usage:
        return ""
    limit = f", of the {found.max_tokens:,} allowed" if found.max_tokens else ""
    return f"{found.usage.tokens:,} tokens since the team began{limit}."


def _when(time: datetime) -> str:
    """A time on the user's clock, with its day unless that is today."""
    local = time.astimezone()
    is_today = local.date() == datetime.now().astimezone().date()
    return f"{local:%H:%M}" if is_today else f"{local:%Y-%m-%d %H:%M}"


def _if_silent(run: Run) -> str:
    return "" if run.result else f"{run.entry} has given no answer."


def _task(task: Task) -> Item:
    owner = f", {task.owner}" if task.owner else ""
    return Item(f"{task.id}  {task.title} ({task.state}{owner})")


def _tokens_of_run(part: Contribution) -> tuple[str, str, str]:
    return part.name, *_counts(part.usage)
