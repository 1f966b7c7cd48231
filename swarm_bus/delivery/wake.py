"""The routes that press no key: a host's own way in, and a notice on a person's terminal."""

import os
import time

from swarm_bus.core.agent import Agent, Binding
from swarm_bus.delivery import budget, mailbox, push, wording
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Waker
from swarm_bus.model import Stage
from swarm_bus.store import Database, markers
from swarm_bus.system import processes
from swarm_bus.system.paths import Home

ANSWER_WAIT = 1.5
_AT_ONCE = 40
_UNCONFIRMED = "handed to the agent, unconfirmed"


def wakers(home: Home, binding: Binding) -> list[Waker]:
    """The host's own ways in, and last any hook that sleeps in the session."""
    host = HOSTS.get(binding.host or "")
    found = host.sessions.wakers(binding) if host else []
    if markers.has_waiter(home, binding):
        found.append(lambda _: markers.rouse_waiter(home, binding))
    return found


def ring(db: Database, agent: Agent, binding: Binding) -> bool:
    """Try the wakers that have not been tried, and return whether one took the text.

    A host may hold such a text for a long time, so where hooks can supply the mail it is only a
    doorbell: the mail stays queued, and a late ring repeats nothing.
    """
    letters = mailbox.unread(db, agent, _AT_ONCE, "state = 'queued'")
    messages = [letter.message for letter in letters]
    if not messages:
        return False
    parts = [] if agent.hooked else wording.batch(messages)
    line = " ".join(parts) or wording.doorbell(messages)
    carried = letters[: len(parts)]
    with mailbox.claim(db, agent, carried):
        untried = enumerate(wakers(db.home, binding)[agent.rings :], agent.rings + 1)
        rings = next((number for number, bell in untried if bell(line)), None)
    with db.write():
        for message, stage, _ in carried:
            if rings is None:
                mailbox.advance(db, agent, [message], stage)
            else:
                whole = wording.is_typeable(message)
                mailbox.advance(db, agent, [message], Stage.SENT, _UNCONFIRMED, exposed=whole)
        if rings is not None:
            budget.spend(db, agent)
            db.update("agents", agent.id, rings=rings if agent.hooked else 0)
    return rings is not None


def await_answer(db: Database, agent: Agent, binding: Binding) -> None:
    """Give a woken agent a moment to take its mail, so that the sender's receipt can say so."""
    deadline = time.monotonic() + ANSWER_WAIT
    while not _has_answered(db, agent, binding) and time.monotonic() < deadline:
        time.sleep(0.02)


def _has_answered(db: Database, agent: Agent, binding: Binding) -> bool:
    if agent.hooked:
        return not mailbox.wants_waking(db, agent)
    letters = mailbox.unread(db, agent, _AT_ONCE, f"exposed AND reason = '{_UNCONFIRMED}'")
    messages = [letter.message for letter in letters]
    recorded = [
        message
        for message in messages
        if any(push.is_recorded(binding, line) for line in wording.either_way(message))
    ]
    mailbox.advance(db, agent, recorded, Stage.READ)
    return recorded == messages


def notify(db: Database, agent: Agent) -> None:
    """Print a notice as output on the person's terminal. The mail stays in the inbox."""
    messages = [letter.message for letter in mailbox.unread(db, agent, _AT_ONCE, "state='queued'")]
    lines = "".join(f"{wording.in_brief(message)}\r\n" for message in messages)
    path = processes.tty_path(processes.pid_of(agent.binding.process or "0"))
    try:
        terminal = os.open(path or "", os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            os.write(terminal, f"\r\n{lines}".encode())
        finally:
            os.close(terminal)
    except OSError as error:
        raise TransportError(f"its terminal cannot be written to: {error.strerror}") from error
    mailbox.advance(db, agent, messages, Stage.SENT, "notice shown; unread in the inbox")
