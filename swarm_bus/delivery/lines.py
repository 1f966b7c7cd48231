"""A line of mail on its way into a session, and waiting for the host to say that it has it.

The member's row keeps the last line, and the step that it has reached. Until that is settled, a
courier looks again.
"""

import time
from collections.abc import Callable
from enum import StrEnum

from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.delivery import budget, gate, mailbox, observe, wording
from swarm_bus.delivery.gate import Facts
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Message, Stage, State
from swarm_bus.store import Database, agent_table, markers

PATIENCE = 2.0
UNTAKEN = "typed, not yet taken"
UNHEARD = "handed to the agent, not yet taken"
_BLOCKED = "typed, but a hook blocked the prompt; unread in the inbox"
_POINTED = "a pointer was typed; the text is unread"
DEAF = "deaf"  # the detail that names a process whose channel has failed
WAS_POSTED = "posted"  # the detail that says that the last line went through the channel
FITS_ON_A_LINE = 40
LONG_REST = 60.0


class Step(StrEnum):
    """How far the last line has got."""

    PASTED = "pasted"
    ENTERED = "entered"
    POSTED = "posted"  # to the host's channel
    SUBMITTED = "submitted"  # the prompt hook saw it, but one of the user's may yet block it
    SETTLED = ""


def step_of(agent: Agent) -> Step:
    return Step(agent.binding.details.get("step", "")) if agent.typed else Step.SETTLED


def await_record(db: Database, agent: Agent, binding: Binding) -> bool:
    """Wait for the transcript to show a line that was taken, and return whether it does.

    No lock may be held meanwhile: the host writes it only when swarm's prompt hook has answered.
    """

    def settled() -> bool | None:
        now = agent_table.reload(db, agent.id)
        current = now.binding if now.binding.host else binding  # the hook may have followed /clear
        if step_of(now) is not Step.SUBMITTED:
            return True
        if is_recorded(current, typed(now)[-1]) is False:
            return None
        with db.write():
            if agent_table.reload(db, agent.id) == now:
                note(db, now, Step.SETTLED, typed(now))
        return True

    return bool(poll(settled))


def review(db: Database, agent: Agent, binding: Binding, facts: Facts) -> None:
    """Settle the last line if it is not in the box, and what became of it can be told."""
    step = step_of(agent)
    if step is Step.SETTLED or facts.leftover:
        return
    recorded = is_recorded(binding, typed(agent)[-1])
    with db.write():
        if recorded:
            _note_taken(db, agent, binding, unread_in_line(db, agent))
        elif not _has_come_to_rest(facts, step):
            return
        elif step is Step.PASTED and mailbox.wants_waking(db, agent):
            return  # it may still show
        elif recorded is False and agent.hooked:
            note_refused(db, agent)
        note(db, agent, Step.SETTLED, typed(agent))


def is_recorded(binding: Binding, line: str) -> bool | None:
    """Whether the host's transcript has a line as a prompt. None if there is no transcript."""
    host = HOSTS.get(binding.host or "")
    return host.sessions.has_prompt(binding, line) if host else None


def next_line(db: Database, agent: Agent, binding: Binding) -> tuple[list[Message], str]:
    """As much of the waiting mail as fits on one line, and that line."""
    waiting = mailbox.messages_of(mailbox.queued(db, agent, FITS_ON_A_LINE))
    parts = wording.batch(waiting, active_text(binding))
    return waiting[: len(parts)], " ".join(parts)


def submit(
    db: Database,
    agent: Agent,
    binding: Binding,
    messages: list[Message],
    enter: Callable[[], object] | None,
    step: Step,
) -> bool:
    """Press any Enter, and return whether the line was taken. If not, it stays at `step`."""
    pressed_at = time.time()

    def is_taken() -> bool | None:
        """Only a host that keeps no transcript is judged by its screen."""
        recorded = is_recorded(binding, agent.typed or "")
        if recorded or binding.mode is Mode.PUSH or _hook_has_run(db, agent, pressed_at):
            return True
        return has_let_go(observe.one(db.home, agent).facts) if recorded is None else None

    taken = False
    try:
        if enter:
            enter()
        taken = bool(poll(is_taken))
    finally:
        with db.write():
            budget.spend(db, agent)
            note(db, agent, Step.SUBMITTED if taken else step, typed(agent))
            if taken:
                _note_taken(db, agent, binding, messages)
            else:
                reason = UNHEARD if step is Step.POSTED else UNTAKEN
                mailbox.advance(db, agent, messages, Stage.SENT, reason, exposed=True)
    return taken


def _hook_has_run(db: Database, agent: Agent, since: float) -> bool:
    now = agent_table.reload(db, agent.id)
    noted = now.activity is State.BUSY and now.activity_at > since
    return noted or markers.has_answered(db.home, agent.binding)


def has_let_go(facts: Facts) -> bool | None:
    """Whether the box shows, and is empty. A dialog may hide a line that is still in it."""
    if not facts.view or facts.view.state is State.BLOCKED:
        return False
    return True if facts.view.state is not State.UNKNOWN and not facts.view.draft else None


def _has_come_to_rest(facts: Facts, step: Step) -> bool:
    if step is Step.POSTED or (step is Step.SUBMITTED and facts.reported and not facts.view):
        return gate.is_between_turns(facts) and facts.since_wake > PATIENCE
    if not facts.view:
        return facts.mode is not Mode.AGENT
    is_idle = gate.is_between_turns(facts) and facts.view.state is State.IDLE
    return is_idle and facts.since_wake > PATIENCE


def note(db: Database, agent: Agent, step: Step, texts: list[str]) -> None:
    """Store what has been typed, and how far it has got."""
    agent_table.set_typed(db, agent, "\n".join(texts) or None)
    agent_table.set_detail(db, agent, "step", step)
    if step in (Step.PASTED, Step.POSTED):
        agent_table.set_detail(db, agent, WAS_POSTED, "yes" if step is Step.POSTED else "")


def _note_taken(db: Database, agent: Agent, binding: Binding, messages: list[Message]) -> None:
    whole = [message for message in messages if wording.is_typeable(message, active_text(binding))]
    pointed = [message for message in messages if message not in whole]
    mailbox.advance(db, agent, whole, Stage.READ)
    mailbox.advance(db, agent, pointed, Stage.SENT, _POINTED)
    agent_table.set_wakers_tried(db, agent, 0)


def note_refused(db: Database, agent: Agent) -> None:
    """The line started no turn. Unless the user's hook forbade that, try another route."""
    if step_of(agent) is Step.SUBMITTED:
        mailbox.mark_unread(db, agent, wording.ids_in(agent.typed or ""), Stage.SENT, _BLOCKED)
    elif step_of(agent) is Step.ENTERED:
        mailbox.advance(db, agent, unread_in_line(db, agent), Stage.QUEUED)
        pause_typing(db, agent, LONG_REST)
    elif step_of(agent) is Step.POSTED:
        mailbox.advance(db, agent, unread_in_line(db, agent), Stage.QUEUED)
        agent_table.set_detail(db, agent, DEAF, agent.binding.process or "")


def pause_typing(db: Database, agent: Agent, seconds: float) -> None:
    """Type nothing for a while. Native wakes go on."""
    until = time.time() + min(seconds, observe.LONGEST_REST)
    agent_table.set_detail(db, agent, observe.DECLINED, str(until))


def active_text(binding: Binding) -> str | None:
    host = HOSTS.get(binding.host or "")
    return host.screens.active_text if host else None


def typed(agent: Agent) -> list[str]:
    return (agent.typed or "").split("\n")


def unread_in_line(db: Database, agent: Agent) -> list[Message]:
    return mailbox.among(db, agent, wording.ids_in(agent.typed or ""))


def poll(question: Callable[[], bool | None]) -> bool | None:
    """Ask until the answer is yes or no. It is None if time runs out."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while True:
        answer = question()
        if answer is not None or time.monotonic() > deadline:
            return answer
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
