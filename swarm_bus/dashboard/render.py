"""Records as styled text. Members' words are never parsed as markup, and no state needs colour."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from swarm_bus.dashboard.feed import MAX_ROWS
from swarm_bus.model import (
    Alert,
    Availability,
    Delivery,
    Kind,
    Lease,
    Member,
    Message,
    Note,
    Run,
    RunState,
    Stage,
    State,
    Task,
    Vote,
)
from swarm_bus.runs import texts
from swarm_bus.util.text import dollars, inert, marked, one_line, plural, printable

T = TypeVar("T")

MAX_LINES = 6
MAX_CHARACTERS = 600
MAX_NAMES = 5

_ALARM = "bold reverse #ff9f9f"  # a light red, which stays legible as a grey
_STATES = {
    State.IDLE: ("○ idle", "green"),
    State.BUSY: ("● busy", "yellow"),
    State.BLOCKED: ("! NEEDS YOU", _ALARM),
    State.FAILED: ("! failed", "bold red"),
    State.GONE: ("× gone", "dim"),
    State.UNKNOWN: ("? unknown", "dim"),
}
_RUN_STYLES = {
    RunState.RUNNING: "yellow",
    RunState.DONE: "green",
    RunState.FAILED: "bold red",
    RunState.TIMEOUT: "bold red",
}
_STAGES = {Stage.READ: "dim", Stage.FAILED: "bold red"}


def title(swarm: str, members: Sequence[Member], unread: Mapping[str, int], error: str) -> Text:
    """The top line: the swarm, whoever waits on a dialog, the user's mail, and any error."""
    count = plural(len(members), "member")
    text = Text.assemble((f" swarm {swarm} ", "bold reverse"), f" {count}")
    blocked = [member.name for member in members if member.state is State.BLOCKED]
    if blocked:
        text.append("  ").append(f" Dialog open: {', '.join(blocked)} ", _ALARM)
    if unread:
        counts = ", ".join(f"{count} in {name}" for name, count in unread.items())
        text.append(f"  Your inbox: {counts}", "bold")
    return text.append(f"  {one_line(error)}", "bold red")


def alert_rows(alerts: Sequence[Alert], swarm: str) -> list[Text]:
    """A line for each. Those of other swarms say so."""
    return [
        Text.assemble(
            (f"{alert.kind:8}", _ALARM),
            (f" {alert.since.astimezone():%H:%M} ", "dim"),
            ("" if alert.swarm == swarm else f"{alert.swarm}: ", "bold"),
            one_line(alert.text[:MAX_CHARACTERS]),
        )
        for alert in alerts
    ]


def alert_title(alert: Alert) -> Text:
    since = f"{alert.since.astimezone():%a %H:%M}"
    return Text(f'Alert {alert.id}: {alert.kind}, in "{alert.swarm}" since {since}')


def alert_in_full(alert: Alert, screen: str) -> Text:
    text = Text(inert(alert.text))
    if screen.strip():
        text.append(f"\n\nThe end of {alert.agent}'s screen:\n", "bold")
        text.append(printable(screen), "dim")
    return text


def runs(found: Sequence[Run], swarm: str) -> Text:
    """A line for each. Those of other swarms say so."""
    return Text("\n").join(_run(run, swarm) for run in found)


def roster(members: Sequence[Member]) -> list[Text]:
    width = max((cell_len(member.name) for member in members), default=0)
    return [_member(member, width) for member in members]


def conversation_title(party: str | None, search: str | None) -> Text:
    text = Text("Conversation")
    if party:
        text.append(f" with {party}")
    if search:
        text.append(f' matching "{search}"')
    return text


def conversation(messages: Sequence[Message]) -> Text:
    return Text("\n").join(map(_message, messages)) or Text("No messages.", "dim")


def work(
    tasks: Sequence[Task], leases: Sequence[Lease], notes: Sequence[Note], votes: Sequence[Vote]
) -> Text:
    """The panel of tasks, and of what else the team shares."""
    lines = [
        *_rows(votes, _vote, "swarm vote list"),
        *_rows(tasks, _task, "swarm task list"),
        *_rows(leases, _lease, "swarm leases"),
        *_rows(notes, _note, "swarm note list"),
    ]
    return Text("\n").join(lines) or Text("No tasks or leases.", "dim")


def _rows(records: Sequence[T], row: Callable[[T], Text], command_for_all: str) -> list[Text]:
    more = [Text(f"There are more: see {command_for_all}", "dim")] if records[MAX_ROWS:] else []
    return [*map(row, records[:MAX_ROWS]), *more]


def _run(run: Run, swarm: str) -> Text:
    cost = None if run.cost is None else dollars(run.cost)
    facts = ", ".join(filter(None, [texts.standing(run), cost]))
    return Text.assemble(
        (f"run {run.id} ", "dim"),
        (f"{run.state:9}", _RUN_STYLES.get(run.state, "dim")),
        (f" {(run.ended_at or run.started_at).astimezone():%a %H:%M} ", "dim"),
        (f"{facts}  " if facts else "", "bold"),
        ("" if run.swarm == swarm else f"{run.swarm}: ", "bold"),
        one_line(texts.job_of(run)[:MAX_CHARACTERS]),
    )


def _member(member: Member, name_width: int) -> Text:
    state, style = _STATES[member.state]
    doing = one_line(member.status or member.description)
    return Text.assemble(
        (set_cell_size(member.name, name_width + 2), "bold"),
        (f"{state:11}", style),
        (f"  {member.host or member.transport:9}", "dim"),
        (f"{member.unread} unread  " if member.unread else "", "bold"),
        (f"on {member.machine}  " if member.machine else "", "dim"),
        ("paused  " if member.mode is Availability.PAUSED else "", "yellow"),
        f"{marked(doing, member.remote)}  " if doing else "",
        (f"{', '.join(member.skills)}  " if member.skills else "", "italic"),
        (f"{_rounded(member.usage.tokens)} tokens" if member.usage else "", "dim"),
        (f", {dollars(member.usage.cost)}" if member.usage and member.usage.cost else "", "dim"),
    )


def _rounded(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1_000_000:.1f}M"
    return f"{count // 1000}k" if count >= 1000 else str(count)


def _vote(vote: Vote) -> Text:
    tally = ", ".join(f"{option} {count}" for option, count in vote.tally.items())
    return Text.assemble(
        (f"vote {vote.id} ", "dim"),
        marked(one_line(vote.question), vote.remote),
        (f" {one_line(tally)}", "bold"),
        (f" until {vote.deadline.astimezone():%H:%M}", "dim"),
    )


def _note(note: Note) -> Text:
    return Text.assemble(
        ("note ", "dim"),
        marked(note.key, note.remote),
        (f" version {note.version} by {note.by}", "dim"),
    )


def _lease(lease: Lease) -> Text:
    end_of_path = "/".join(lease.pattern.split("/")[-3:])
    return Text.assemble(
        ("lease ", "dim"),
        (lease.holder, "bold"),
        f" …/{one_line(end_of_path)}",
        (f" until {lease.expires_at.astimezone():%H:%M}", "dim"),
    )


def _message(message: Message) -> Text:
    head = Text.assemble(
        (f"{message.created_at.astimezone():%H:%M} #{message.id} ", "dim"),
        (message.sender, "bold cyan"),
        " (remote)" if message.remote else "",
        " asks " if message.kind is Kind.QUESTION else " → ",
        (f"#{message.channel} " if message.channel else "", "bold magenta"),
        _recipients(message.deliveries),
        (f"  re #{message.reply_to}" if message.reply_to else "", "dim"),
    )
    whole = inert(message.body[: MAX_CHARACTERS + 1]).strip("\n")
    shown = "\n".join(whole[:MAX_CHARACTERS].split("\n")[:MAX_LINES])
    more = f" … (swarm show {message.id})" if shown != whole else ""
    names = ", ".join(inert(each.name) for each in message.attachments)
    files = f"\n  attached: {names}" if names else ""
    return Text.assemble(head, "\n  ", shown.replace("\n", "\n  "), (more + files, "dim"))


def _recipients(deliveries: Sequence[Delivery]) -> Text:
    """Where the message stands. Those with whom it stands alike are named together, or counted."""
    alike = defaultdict(list)
    for delivery in deliveries:
        alike[delivery.state, delivery.reason].append(delivery.to)
    groups = []
    for (stage, reason), names in alike.items():
        who = ", ".join(names) if len(names) <= MAX_NAMES else f"{len(names)} members"
        why = f": {one_line(reason)}" if reason else ""
        style = _STAGES.get(stage, "yellow")
        groups.append(Text.assemble((who, "bold"), (f" ({stage}{why})", style)))
    return Text(", ").join(groups)


def _task(task: Task) -> Text:
    waits = f" after {', '.join(map(str, task.blocked_by))}" if task.blocked_by else ""
    return Text.assemble(
        (f"task {task.id} ", "dim"),
        ("OVERDUE " if task.overdue else "", "bold red"),
        marked(one_line(task.title), task.remote),
        (f" {task.state}{waits} ", "dim"),
        (task.owner or "", "bold"),
    )
