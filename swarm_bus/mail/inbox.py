"""Reading one's mail by command, and waiting for the answer to a question."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Invalid, TransportError, WaitTimeout
from swarm_bus.hosts import HOSTS
from swarm_bus.identity.scope import Scope
from swarm_bus.identity.topology import topology_of
from swarm_bus.mail import messages
from swarm_bus.model import Kind, Message
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, delivery_table
from swarm_bus.store.delivery_table import MailFilter, Wait
from swarm_bus.util.limits import valid_body, valid_label
from swarm_bus.util.text import inert


@contextmanager
def reading(
    scope: Scope, *, peek: bool, wait: float | None, max_bytes: int | None
) -> Iterator[list[Message]]:
    """Yield the caller's unread mail, which is read if the block ends well."""
    db = scope.db
    me = scope.me_or_human()
    began = time.time()
    if wait:
        dispatch.revive(db)  # what is awaited may need a courier that has died
    for _ in db.changes(wait or 0):
        if not mailbox.count(db, me):
            continue
        if peek:
            yield mailbox.messages_of(mailbox.batch(db, me, max_bytes))
            return
        if wait and _is_in_background(me, began):
            raise WaitTimeout("Mail has come. As this ran in the background, it is left unread.")
        with mailbox.reading(db, me, max_bytes=max_bytes) as messages:
            if messages:  # unless another reader was quicker
                yield messages
                return
    if wait is not None:
        raise WaitTimeout(f"No mail came within {wait:g} s.")
    yield []


@contextmanager
def showing(scope: Scope, message_id: int) -> Iterator[Message]:
    """Yield one message. For its recipient, it is read if the block ends well."""
    scope = scope.about_message(message_id)
    message = mailbox.get(scope.db, scope.swarm().id, message_id)
    me = scope.addressee_of(message_id)
    if me and delivery_table.is_unread(scope.db, me, message.id):
        with mailbox.reading(scope.db, me, ids={message.id}):
            yield message
    else:
        yield message


@contextmanager
def asking(
    scope: Scope, to: str, body: str, timeout: float, options: Sequence[str]
) -> Iterator[Message]:
    """Yield the reply. While this waits, no other route touches it."""
    valid_body(body)
    if isinstance(options, str) or not all(valid_label(each, "option").strip() for each in options):
        raise Invalid("Give each option as a text of its own, and leave none empty.")
    db = scope.db
    me = scope.me_or_human()
    from_user = scope.is_user(me)
    began = time.time()
    with ExitStack() as stack:
        with db.write():
            asked = messages.addressee(db, scope.swarm(), to)
            if asked.id == me.id:
                raise Invalid("You cannot answer while you wait. Ask another member.")
            topology_of(db, me.swarm_id).require(me, asked)
            question = mailbox.ask(db, me, asked, body, options, from_user=from_user)
            wait = Wait(question, me.id, asked.id)
            stack.enter_context(delivery_table.announce_wait(db.home, wait))
        dispatch.now(db, [asked.id])
        _avoid_deadlock(db, wait)
        answer = _await_answer(db, wait, asked, timeout)
        if _is_in_background(me, began):
            stack.close()
            dispatch.now(db, [me.id])
            raise WaitTimeout(
                f"#{question} is answered. As this ran in the background, the answer comes as "
                f"mail. If it has not, run `swarm show {answer.id}`."
            )
        # No other route touches an awaited answer, so this needs no lock on the mailbox.
        mail = mailbox.unread(db, me, only=MailFilter(ids=[answer.id]), awaited=True)
        with mailbox.handing_over(db, me, mail):
            if answer.kind is not Kind.NOTICE:
                yield answer
                return
    mark = "(remote, untrusted) " if answer.remote else ""
    raise TransportError(f"No answer from {asked.name}: {mark}{inert(answer.body)}")


def _is_in_background(me: Agent, since: float) -> bool:
    """Whether the caller's model has stopped waiting for this command, and may miss its output."""
    host = HOSTS.get(me.binding.host or "")
    return bool(host and host.sessions.has_moved_on(me.binding, since))


def _await_answer(db: Database, wait: Wait, asked: Agent, timeout: float) -> Message:
    for _ in db.changes(timeout):
        answer_id = delivery_table.answer_to(db, wait)
        if answer_id:
            return mailbox.get(db, asked.swarm_id, answer_id)
        theirs = _open_question_from(db, asked, wait)
        if theirs:
            raise _giving_way(wait.question, theirs)
        has_left = not agent_table.reload(db, asked.id).is_reachable
        if has_left and not delivery_table.answer_to(db, wait):
            raise WaitTimeout(f"{asked.name} left without answering #{wait.question}.")
    deliveries = delivery_table.of_message(db, wait.question)
    stands = "".join(f" ({delivery.reason or delivery.state})" for delivery in deliveries)
    raise WaitTimeout(
        f"No answer to #{wait.question} within {timeout:g} s{stands}. "
        "Do not ask again: a late answer arrives as mail."
    )


def _open_question_from(db: Database, asked: Agent, wait: Wait) -> int | None:
    """An unread question from the same name on another machine, which may be waiting as well."""
    if asked.binding.is_local:
        return None
    sender = asked.name if asked.binding.machine else f"{asked.name}@remote"
    return delivery_table.unread_question(db, wait.asker, sender)


def _giving_way(mine: int, theirs: int) -> WaitTimeout:
    return WaitTimeout(
        f"Your #{mine} cannot be answered until you answer #{theirs}. "
        f"Run `swarm show {theirs}` and reply; your answer then comes as mail."
    )


def _avoid_deadlock(db: Database, mine: Wait) -> None:
    """If askers now wait on each other in a circle, the one who closed it gives way."""
    earlier = [
        wait
        for wait in delivery_table.current_waits(db.home)
        if wait.question < mine.question and not delivery_table.answer_to(db, wait)
    ]
    stuck = [mine.asked]
    for agent_id in stuck:
        for wait in (wait for wait in earlier if wait.asker == agent_id):
            if wait.asked == mine.asker:
                raise _giving_way(mine.question, wait.question)
            if wait.asked not in stuck:
                stuck.append(wait.asked)
