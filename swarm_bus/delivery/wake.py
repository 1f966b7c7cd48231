"""The routes that press no key: a host's own way in, and a notice on a person's terminal."""

import time

from swarm_bus.core.agent import Agent, Binding
from swarm_bus.delivery import budget, lines, mailbox, wording
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Waker
from swarm_bus.model import Stage
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.store.delivery_table import MailFilter
from swarm_bus.system import processes, tty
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


def attempt(db: Database, agent: Agent, binding: Binding) -> bool:
    """Try the wakers that have not been tried, and return whether one took the text.

    A host may hold such a text for a long time, so where hooks can supply the mail it says only
    that there is some: the mail stays queued, and a late wake repeats nothing.
    """
    mail = mailbox.queued(db, agent, _AT_ONCE)
    messages = mailbox.messages_of(mail)
    if not messages:
        return False
    parts = [] if agent.hooked else wording.batch(messages)
    line = " ".join(parts) or wording.new_mail(messages)
    carried = mail[: len(parts)]
    with mailbox.claim(db, agent, carried):
        tried = _try_wakers(wakers(db.home, binding), agent.wakers_tried, line)
    with db.write():
        for message, stage in carried:
            if tried is None:
                mailbox.advance(db, agent, [message], stage)
            else:
                whole = wording.is_typeable(message)
                mailbox.advance(db, agent, [message], Stage.SENT, _UNCONFIRMED, exposed=whole)
        if tried is not None:
            budget.spend(db, agent)
            agent_table.set_wakers_tried(db, agent, tried if agent.hooked else 0)
    return tried is not None


def _try_wakers(available: list[Waker], tried: int, line: str) -> int | None:
    """Go on until one takes the line, and return how many are tried then. None if none does."""
    for number, waker in enumerate(available[tried:], tried + 1):
        taken = waker(line)
        if taken:
            return number
    return None


def await_answer(db: Database, agent: Agent, binding: Binding) -> None:
    """Give a woken agent a moment to take its mail, so that the sender's receipt can say so."""
    deadline = time.monotonic() + ANSWER_WAIT
    while not _has_answered(db, agent, binding) and time.monotonic() < deadline:
        time.sleep(0.02)


def _has_answered(db: Database, agent: Agent, binding: Binding) -> bool:
    if agent.hooked:
        return not mailbox.wants_waking(db, agent)
    handed = MailFilter(reason=_UNCONFIRMED, exposed=True)
    messages = mailbox.messages_of(mailbox.unread(db, agent, _AT_ONCE, handed))
    recorded = [
        message
        for message in messages
        if any(lines.is_recorded(binding, line) for line in wording.either_way(message))
    ]
    mailbox.advance(db, agent, recorded, Stage.READ)
    return recorded == messages


def notify(db: Database, agent: Agent) -> None:
    """Print a notice as output on the person's terminal. The mail stays in the inbox."""
    messages = mailbox.messages_of(mailbox.queued(db, agent, _AT_ONCE))
    text = "".join(f"{wording.in_brief(message)}\r\n" for message in messages)
    path = processes.tty_path(processes.pid_of(agent.binding.process or "0"))
    try:
        tty.write(path or "", f"\r\n{text}")
    except OSError as error:
        raise TransportError(f"its terminal cannot be written to: {error.strerror}") from error
    mailbox.advance(db, agent, messages, Stage.SENT, "notice shown; unread in the inbox")
