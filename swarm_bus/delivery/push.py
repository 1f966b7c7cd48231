"""Typing mail into a pane: paste, look again, Enter, and watch it leave the box."""

import time
from collections.abc import Callable

from swarm_bus import mailbox, transports
from swarm_bus.agent import Agent, Mode, Pane
from swarm_bus.delivery import briefing, budget, gate, observe, text
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import TransportError
from swarm_bus.model import Message, Stage, State
from swarm_bus.store import Database
from swarm_bus.transports.base import Refused

ECHO_WAIT = 2.0
_FITS_ON_A_LINE = 40


def type_in(db: Database, agent: Agent, pane: Pane) -> None:
    """Type waiting mail. The caller holds the locks, and has just seen the gate open."""
    letters = mailbox.unread(db, agent, _FITS_ON_A_LINE, "state = 'queued'")
    parts = text.batch([letter.message for letter in letters])
    messages = [letter.message for letter in letters[: len(parts)]]
    if not messages:
        return
    line = " ".join(parts)
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        db.update("agents", agent.id, typed=line)
        briefing.prepare(db, agent, messages)
    try:
        transports.of(pane).paste(pane, line)
    except TransportError as error:
        # Unless the terminal said no, the paste may have landed. Then the box will show it.
        mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=not isinstance(error, Refused))
        raise
    _submit(db, agent._replace(typed=line), pane, messages)


def submit_leftover(db: Database, agent: Agent, pane: Pane) -> None:
    """Finish a push that was interrupted between its paste and its Enter."""
    messages = typed_and_unread(db, agent)
    mailbox.advance(db, agent, messages, Stage.SENDING)
    _submit(db, agent, pane, messages)


def typed_and_unread(db: Database, agent: Agent) -> list[Message]:
    """The messages of the line that was last pasted, unless another route has taken any."""
    ids = text.ids_in(agent.typed or "")
    messages = mailbox.among(db, agent, ids)
    return messages if len(messages) == len(ids) else []


def _submit(db: Database, agent: Agent, pane: Pane, messages: list[Message]) -> None:
    taken = False
    try:
        if _watch(db, agent, _holds_our_line):
            transports.of(pane).enter(pane)
            taken = agent.seat.mode is Mode.PUSH or _watch(db, agent, _has_let_go)
    finally:
        _settle(db, agent, messages, taken)


def _holds_our_line(facts: Facts) -> bool | None:
    state = gate.state_of(facts)
    if state is not State.IDLE or not facts.foreground or facts.mode is Mode.PERSON:
        return False
    if facts.mode is Mode.PUSH:
        return True
    return True if facts.leftover and facts.view and facts.view.state is State.IDLE else None


def _has_let_go(facts: Facts) -> bool | None:
    if not facts.view:
        return False
    return True if facts.view.state is not State.UNKNOWN and not facts.leftover else None


def _watch(db: Database, agent: Agent, judge: Callable[[Facts], bool | None]) -> bool:
    """Look at the agent until the judge says yes or no. Running out of time is a no."""
    deadline, pause = time.monotonic() + ECHO_WAIT, 0.002
    while (
        answer := judge(observe.one(db.home, agent).facts)
    ) is None and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return bool(answer)


def _settle(db: Database, agent: Agent, messages: list[Message], taken: bool) -> None:
    whole = [message for message in messages if text.is_typeable(message)]
    pointed = [message for message in messages if message not in whole]
    with db.write():
        budget.spend(db, agent)
        mailbox.advance(db, agent, pointed, Stage.SENT, "a pointer was typed; the text is unread")
        if taken:
            mailbox.advance(db, agent, whole, Stage.READ)
            db.update("agents", agent.id, typed=None, rings=0)
        else:
            mailbox.advance(db, agent, whole, Stage.SENT, "typed, not yet taken", exposed=True)
