"""The supervisor's alerts and notices. Each says what has happened, and the next step."""

import time
from collections.abc import Sequence
from datetime import datetime

from swarm_bus.delivery.message_texts import listed_tasks, titled_task
from swarm_bus.launch.exits import Cause, Ending
from swarm_bus.model import State, Task
from swarm_bus.model.agent import HUMAN, Failure
from swarm_bus.store.alert_table import Verdict
from swarm_bus.store.delivery_table import Undelivered
from swarm_bus.util.text import dollars, excerpt, plural

_QUOTED = 200  # characters


def died(name: str, how: str, restarts: int = 0) -> str:
    history = f", after {plural(restarts, 'restart')}" if restarts else ""
    return (
        f"{name} {how}{history}, and is not started again. "
        f"See why with `swarm read {name}`, and then run `swarm restart {name}`."
    )


def died_over_budget(name: str, how: str) -> str:
    return (
        f"{name} {how}, and is not started again, "
        "as the team has used its max_tokens or max_cost. "
        f"Raise that, and then run `swarm restart {name}`."
    )


def ended(name: str, ending: Ending) -> str:
    start = "Start it again" if ending.cause is Cause.UNKNOWN else f"Run `swarm restart {name}`"
    return f"{name} {ending.detail}. {start}, or reopen its tasks with `swarm reap --name {name}`."


def not_restarted(name: str, error: str) -> str:
    return f"{name} has crashed, and could not be started again: {error}"


def failed(name: str, failure: Failure, retry_at: float, relief: tuple[float, str] | None) -> str:
    """`relief` is when another agent can take over, and which."""
    start = f"{name}'s turn failed: {failure.summary}."
    if relief and (failure.needs_person or relief[0] < retry_at):
        start += f" At {_clock(relief[0])} it goes on as {relief[1]}, whose limit lifts first."
    retry = f"`swarm send {name} continue --as {HUMAN}`"  # nobody else's mail tries again
    if failure.needs_person:
        return f"{start} Mend that, and then run {retry}."
    return (
        f"{start} It is asked to continue at {_clock(retry_at)}, and then until it does. "
        f"To try at once: {retry}."
    )


NOT_STARTED = "it waited at a dialog as it started"


def outgrown(name: str, failure: Failure, *, can_restart: bool) -> str:
    step = f"run `swarm restart {name} --fresh`" if can_restart else "clear it in its tab"
    return (
        f"{name}'s conversation is too long for its model: {failure.summary}. "
        f"For a new one, {step}. It is then told of its tasks."
    )


NEW_CONVERSATION = (
    "Your conversation grew too long for the model, so this is a new one. Redo nothing: see how "
    "far you got with `swarm task list`, `swarm log`, `git status` and `git log`, and carry on."
)


def dialog(name: str, failure: Failure | None) -> str:
    after = f", after its turn failed: {failure.summary}" if failure else ""
    return f"{name} waits at a dialog{after}. Answer it in its tab: `swarm focus {name}`."


def silent(name: str, since: float) -> str:
    return (
        f"{name} is in a turn, and has shown no sign of life since {_clock(since)}. "
        f"Look with `swarm read {name}`; `swarm interrupt {name}` ends the turn."
    )


def unreached(name: str, mail: Undelivered) -> str:
    return (
        f"{name}'s mail has waited since {_clock(mail.since)} ({mail.reason}). "
        f"Look with `swarm read {name}`, or go there: `swarm focus {name}`."
    )


def reminder(task: Task) -> str:
    claim = f"Claim it with `swarm task claim {task.id}`" if task.state == "assigned" else "Go on"
    return (
        f"You are idle, and hold task {titled_task(task)}. {claim}, "
        f"or run `swarm task done {task.id}` "
        f"or `swarm task release {task.id}`. If you are stuck, tell {task.creator}."
    )


def urgent(task: Task) -> str:
    return (
        f"Task {titled_task(task)} is urgent, and nobody has it. Run `swarm task claim {task.id}`."
    )


def idle(name: str, state: State, task: Task) -> str:
    doing = "is idle" if state is State.IDLE else "shows no sign of work"
    return (
        f"{name} {doing}, though it was sent a reminder. Look with `swarm read {name}`, "
        f"or pass its work on: `swarm task handoff {task.id} NAME`."
    )


def overdue(task: Task, deadline: float) -> str:
    owner = f"{task.owner} has it" if task.owner else "nobody has it"
    return (
        f"Task {titled_task(task)} was due at {_clock(deadline)}, and {owner}. "
        f"See `swarm task show {task.id}`."
    )


def standstill(situation: str, stranded: Sequence[Task]) -> str:
    first = stranded[0]
    others = f" Also stuck: {listed_tasks(stranded[1:])}." if stranded[1:] else ""
    if first.blocked_by:
        trouble = "waits for a cancelled task"
        way_out = f"`swarm task after {first.id} {first.blocked_by[0]} --drop`"
    else:
        trouble = "has no owner"
        way_out = f"`swarm task handoff {first.id} NAME`"
    return f"{situation}, and task {titled_task(first)} {trouble}. Run {way_out}.{others}"


def budget(used: int, limit: int) -> str:
    return (
        f"The team has used {used:,} tokens of its {limit:,}, so nobody is woken any more. "
        "Raise max_tokens in the team file, and run `swarm up`."
    )


def cost(used: float, limit: float) -> str:
    return (
        f"The team has used about {dollars(used)} of its {dollars(limit)}, so nobody is woken any "
        "more. Raise max_cost in the team file, and run `swarm up`."
    )


def without_price(name: str, model: str) -> str:
    return (
        f'swarm knows no price for {name}\'s model "{model[:80]}", so max_cost neither counts nor '
        "stops it. Put max_tokens in the team file too, and run `swarm up`."
    )


def uncounted(name: str, limit: str) -> str:
    return (
        f"{name} runs none of swarm's hooks, so {limit} neither counts nor stops it. "
        f"Run `swarm doctor`, do as it says, and then run `swarm restart {name}`."
    )


def loop(name: str, wakes: int) -> str:
    return (
        f"{name} has been woken {wakes} times while no task or commit moved, so its mail is held. "
        f"See why with `swarm log`. A message from you lets it go on: `swarm send {name} TEXT`."
    )


# What has become of an alert


def decided(verdict: Verdict, at: datetime | None) -> str:
    how = "allowed always" if verdict.always else "allowed" if verdict.allowed else "denied"
    when = f"at {_clock(at.timestamp())}" if at else "a moment ago"
    why = f": {verdict.reason.rstrip('.')}" if verdict.reason else ""
    return f"It was {how} {when}{why}."


def replied(reply: str, at: datetime) -> str:
    return f"It was answered at {_clock(at.timestamp())}: {excerpt(reply, _QUOTED)}"


def started_again(name: str, at: float) -> str:
    return f"{name} was started again at {_clock(at)}."


def cleared(at: datetime) -> str:
    return f"It ended at {_clock(at.timestamp())}, with no answer through swarm."


def _clock(at: float) -> str:
    return time.strftime("%H:%M on %a %d %b", time.localtime(at))
