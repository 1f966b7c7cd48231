"""Whether a run goes on, has failed, needs a reminder sent, or is complete. No effects."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from swarm_bus.delivery import message_texts
from swarm_bus.model import Alert, AlertKind, State, Task, Vote
from swarm_bus.work import stuck, votes
from swarm_bus.work.stuck import Diagnosis, Why

UNFINISHED = "unfinished "
"""How the key of a reminder about a task begins."""


class RunMember(NamedTuple):
    """One of the run's members."""

    name: str
    activity: State | None
    """None while it starts."""
    trouble: str | None = None
    """Why its last turn failed, or how it has ended."""
    is_lost: bool = False
    """Nothing will be tried: it is not started again, or its failure needs the person."""


class Situation(NamedTuple):
    """All that a run is judged on."""

    entry: str
    """The member that got the job."""
    members: Sequence[RunMember]
    """Those who have not left."""
    has_mail: bool = False
    """Mail waits that will start a turn, or an endpoint has yet to answer."""
    tasks: Sequence[Task] = ()
    """Those that are unfinished."""
    moved_at: Mapping[int, float] = {}
    alerts: Sequence[Alert] = ()
    sent: Collection[str] = ()
    """The keys of the notices so far."""
    votes: Sequence[Vote] = ()
    """Those that are open."""
    elsewhere: Collection[str] = ()
    """The names of the members on other machines, unless those are away."""
    outlasts_outages: bool = False
    """A member whose turns fail is waited for, for as long as the supervisor tries again."""


class Reminder(NamedTuple):
    name: str
    text: str
    key: str


class NextStep(NamedTuple):
    """With nothing in it, the run goes on."""

    failure: str | None = None
    reminders: Sequence[Reminder] = ()
    is_complete: bool = False
    votes_to_close: Sequence[int] = ()


def judge(situation: Situation) -> NextStep:
    failure = _member_lost(situation)
    if failure:
        return NextStep(failure)
    if any(member.activity in (State.BUSY, None) for member in situation.members):
        return NextStep()
    is_quiet = not situation.has_mail and not any(member.trouble for member in situation.members)
    if is_quiet and not (situation.tasks or situation.votes):
        return NextStep(is_complete=True)
    alerts = [alert for alert in situation.alerts if not alert.machine]
    looping = next((alert.agent for alert in alerts if alert.kind is AlertKind.LOOP), None)
    if looping:
        return NextStep(f"{looping} was woken again and again, while no task or commit moved.")
    if stuck.is_out_of_tokens(alerts):
        return NextStep("The team has used its max_tokens or max_cost, with work left.")
    return _once_idle(situation) if is_quiet else NextStep()


def _once_idle(situation: Situation) -> NextStep:
    """Every member is idle and has no mail, but tasks or votes are left."""
    # Besides its own members, a run waits only for those on other machines.
    states = {task.owner: State.GONE for task in situation.tasks if task.owner}
    states |= {member.name: State.IDLE for member in situation.members}
    states |= dict.fromkeys(situation.elsewhere, State.UNKNOWN)
    tasks = stuck.diagnose_next(situation.tasks, states)
    votes_elsewhere = any(vote.opener in situation.elsewhere for vote in situation.votes)
    if votes_elsewhere or not all(each.is_stuck for each in tasks):
        return NextStep()
    if situation.votes:
        return _on_votes(situation)
    reminders = _reminders(situation, tasks)
    if reminders:
        return NextStep(reminders=reminders)
    return NextStep(
        f"The team has stopped, and left {message_texts.listed_tasks(situation.tasks)} unfinished."
    )


def _member_lost(situation: Situation) -> str | None:
    """The supervisor raises these alerts only once it has tried what it can."""
    if all(member.name != situation.entry for member in situation.members):
        return f"{situation.entry} was stopped, or has left."
    final = [AlertKind.DIED] if situation.outlasts_outages else [AlertKind.DIED, AlertKind.FAILED]
    given_up = {alert.agent for alert in situation.alerts if alert.kind in final}
    for member in situation.members:
        if member.trouble and (member.is_lost or member.name in given_up):
            return f"{member.name} {member.trouble}."
    return None


def _on_votes(situation: Situation) -> NextStep:
    """Everyone is idle, so no ballot will come unasked. Remind each voter once, and then count."""
    reminders = []
    for vote in situation.votes:
        for member in situation.members:
            key = f"ballot {vote.id} {member.name}"
            if member.name in vote.waiting and key not in situation.sent:
                text = f"Vote {vote.id} still awaits you. {votes.how_to_cast(vote)}"
                reminders.append(Reminder(member.name, text, key))
    if reminders:
        return NextStep(reminders=reminders)
    return NextStep(votes_to_close=[vote.id for vote in situation.votes])


def _reminders(situation: Situation, stuck_tasks: Sequence[Diagnosis]) -> list[Reminder]:
    """One for each move of each task, to its owner or else to the entry."""
    names = {member.name for member in situation.members}
    reminders = []
    for task, why, *_ in stuck_tasks:
        key = f"{UNFINISHED}{task.id} {situation.moved_at[task.id]}"
        if key in situation.sent:
            continue
        start = f"Everyone is idle, and task {message_texts.titled_task(task)}"
        if why is Why.OWNER_HALTED and task.owner in names:
            text = f"{start} is yours. Finish it and run `swarm task done {task.id}`, or reject it."
            reminders.append(Reminder(task.owner, text, key))
        else:
            text = f"{start} has nobody who can do it. Hand it to a member, do it, or cancel it."
            reminders.append(Reminder(situation.entry, text, key))
    return reminders
