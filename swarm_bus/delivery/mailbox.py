"""Storing mail, and the protocol by which every route claims it.

Whoever hands mail over holds the recipient's lock meanwhile. That keeps the order, and it means
that a delivery found `sending` by the lock's next holder was left by a crash.
"""

import time
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING

from swarm_bus import plugins
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    event_table,
    markers,
    message_table,
)
from swarm_bus.store.delivery_table import ALL, MailFilter, Pending
from swarm_bus.system import locks

if TYPE_CHECKING:
    from swarm_bus.store.attachments import CopiedFile

_UNTRIED = "waits in the inbox"
_KEPT = "kept for whoever next joins under this name"
_FRAME_BYTES = 200  # what is printed around a body, as text or as JSON
_PER_TRANSACTION = 2000  # deliveries
_GAP = 0.03  # SQLite's lock is not fair: a waiting writer needs a gap to get in


# Storing


def add(
    db: Database,
    sender: Agent | None,
    recipients: Sequence[Agent],
    body: str,
    *,
    kind: Kind = Kind.MESSAGE,
    quiet: bool = False,
    reply_to: int | None = None,
    key: str | None = None,
    remote: bool = False,
    from_user: bool = False,
    channel: str | None = None,
    quiet_for: Container[int] = (),
) -> int:
    """Store a message with its deliveries, and return its id. With no sender it is swarm's own.

    `quiet_for` has the ids of recipients whom it does not wake, though it wakes the others.
    The recipients are all of one swarm, in which the message is stored.
    """
    swarm_id = next(filter(None, [*recipients, sender])).swarm_id
    with db.write():
        is_for_elsewhere = not sender and any(each.is_human_elsewhere for each in recipients)
        recipients = _with_one_human(db, recipients)
        message_id = message_table.add(
            db,
            swarm_id,
            sender,
            body,
            kind=kind,
            reply_to=reply_to,
            key=key,
            remote=remote,
            from_user=from_user,
            channel=channel,
        )
        here = is_for_elsewhere and plugins.decider(db, swarm_id).machine()
        if here:  # swarm's other notices for the person stay on their machine
            message_table.mark_shared(db, message_id, here, get(db, swarm_id, message_id).uuid)
        has_no_route = any(each.left_at and each.binding.machine for each in recipients)
        if has_no_route and kind is not Kind.NOTICE:  # a merge brings notices of its own
            message_table.owe(db, message_id, is_unsent=True)  # in case the swarm is unlinked
        for agent in recipients:
            is_quiet = quiet or agent.id in quiet_for
            _queue_for(db, message_id, agent, is_quiet and not agent.binding.is_endpoint)
        event_table.record(db, swarm_id, "message", message=message_id)
        if sender and (
            sender.is_human_elsewhere or any(each.is_human for each in (sender, *recipients))
        ):
            from swarm_bus.delivery import questions

            questions.follow(db, sender, recipients, get(db, swarm_id, message_id))
    return message_id


def add_passing(db: Database, mail: Sequence[message_table.PassingMail]) -> None:
    """Store mail between members of other machines, which wakes nobody here.

    It takes few statements, since the search index is written out after each one.
    """
    ids = message_table.add_passing(db, mail)
    deliveries = [
        (message_id, reader_id, *waiting)
        for message_id, each in zip(ids, mail, strict=True)
        for reader_id, waiting in each.readers.items()
    ]
    delivery_table.add_many(db, deliveries)
    event_table.record_messages(db, mail[0].sender.swarm_id, ids)


def ask(
    db: Database,
    sender: Agent,
    asked: Agent,
    body: str,
    options: Sequence[str],
    *,
    from_user: bool = False,
) -> int:
    """Store a question with the answers that it offers, and return its id."""
    from swarm_bus.delivery import questions
    from swarm_bus.store import alert_table
    from swarm_bus.util.limits import valid_body

    text = valid_body(questions.with_options(body, options))
    with db.write():
        question = add(db, sender, [asked], text, kind=Kind.QUESTION, from_user=from_user)
        if options:
            alert_table.set_options(db, question, options)
    return question


def _with_one_human(db: Database, recipients: Sequence[Agent]) -> list[Agent]:
    """Put Human in place of any Human@MACHINE, since mail for Human goes to every machine."""
    meant = (
        agent_table.human(db, agent.swarm_id) if agent.is_human_elsewhere else agent
        for agent in recipients
    )
    return list({agent.id: agent for agent in meant}.values())


def attach(db: Database, message_id: int, files: "Sequence[CopiedFile]") -> None:
    """Give a message its files, as the last step of the transaction that stores it."""
    if files:
        from swarm_bus.store import attachments

        swarm_id = message_table.swarm_id_of(db, message_id)
        assert swarm_id
        plugins.decider(db, swarm_id).require_room(sum(each.size for each in files))
        attachments.add(db, message_id, files)


def notify(db: Database, agent: Agent, text: str) -> None:
    """Send a notice of swarm's own. Only members on this machine get those."""
    if agent.binding.is_local:
        add(db, None, [agent], text, kind=Kind.NOTICE)


def _queue_for(db: Database, message_id: int, agent: Agent, quiet: bool) -> None:
    """Queue a message for one recipient, and tell its hooks and the router."""
    delivery_table.add(db, message_id, agent, quiet=quiet, reason=_first_reason(db, agent, quiet))
    if agent.left_at is None and not agent.binding.machine:
        markers.flag_mail(db.home, agent)
        has_a_route = agent.binding.mode is not Mode.HEADLESS or agent.binding.process
        if has_a_route and not quiet and not agent.binding.has_runner:
            agent_table.set_due(db, agent.id, True)


def _first_reason(db: Database, agent: Agent, quiet: bool) -> str:
    """What a new delivery is said to wait for, until a route has been tried."""
    if agent.left_at and agent.is_human:
        return "waits in the user's inbox"
    if agent.left_at and agent.binding.mode is not Mode.CALLER:
        return f"left: {_KEPT}"
    if quiet:
        return "quiet: waits for its next turn"
    transport = plugins.transport(agent.binding.mode)
    if transport:
        return transport.why_waiting(db, agent)
    if agent.binding.has_runner:
        return "goes with its next turn or tool call"
    return _UNTRIED


# Looking


def get(db: Database, swarm_id: int, message_id: int) -> Message:
    """One message with its deliveries."""
    message = message_table.find(db, swarm_id, message_id)
    if not message:
        raise NotFound(f"There is no message #{message_id} in this swarm. Check the id.")
    return message._replace(deliveries=delivery_table.of_message(db, message_id))


def sender_of(db: Database, message_id: int) -> Agent | None:
    """Who sent a message, whether or not they are still there. None for swarm itself."""
    sender_id = message_table.sender_id_of(db, message_id)
    return agent_table.by_id(db, sender_id) if sender_id else None


def unread(
    db: Database,
    agent: Agent,
    limit: int | None = None,
    only: MailFilter = ALL,
    *,
    awaited: bool = False,
) -> list[Pending]:
    """The agent's unread mail, oldest first.

    An answer for which its `ask` is waiting is left to that, unless `awaited` is set.
    """
    waits = [] if awaited else delivery_table.current_waits(db.home)
    own_waits = [wait for wait in waits if wait.asker == agent.id]
    return delivery_table.unread(db, agent, only, limit, own_waits)


def queued(db: Database, agent: Agent, limit: int) -> list[Pending]:
    """The oldest of the mail that waits for a route."""
    only = MailFilter(stages=[Stage.QUEUED], ids=agent.binding.let_through)
    return unread(db, agent, limit, only)


def among(db: Database, agent: Agent, ids: set[int], *, awaited: bool = False) -> list[Message]:
    """Those of the agent's unread messages that have these ids."""
    if not ids:
        return []
    return messages_of(unread(db, agent, only=MailFilter(ids=ids), awaited=awaited))


def batch(
    db: Database, agent: Agent, max_bytes: int | None, only: MailFilter = ALL
) -> list[Pending]:
    """The oldest unread messages that fit in so many bytes when printed, and at least one."""
    if max_bytes is None:
        return unread(db, agent, only=only)
    mail = unread(db, agent, max(1, max_bytes // _FRAME_BYTES), only)
    sizes = map(_printed_size, messages_of(mail))
    fitting = sum(total <= max_bytes for total in accumulate(sizes))
    return mail[: max(1, fitting)]


def _printed_size(message: Message) -> int:
    files = sum(len(each.name + each.path) + _FRAME_BYTES for each in message.attachments)
    return len(message.body.encode()) + _FRAME_BYTES + files


def messages_of(mail: Sequence[Pending]) -> list[Message]:
    return [pending.message for pending in mail]


def count(db: Database, agent: Agent) -> int:
    """How many messages the agent has yet to read."""
    return delivery_table.count_unread(db, agent)


def awaits_answers(db: Database, agent: Agent) -> bool:
    """Whether a member elsewhere has taken mail whose outcome has yet to be fetched."""
    transport = plugins.transport(agent.binding.mode)
    return bool(transport and transport.awaits_answers(db, agent))


def wants_waking(db: Database, agent: Agent) -> bool:
    """Whether it has queued mail that is not quiet, and of which it has not been told."""
    return delivery_table.any_unannounced(db, agent)


# Handing over


def lock_of(db: Database, agent_id: int) -> str:
    """The path of the lock that whoever hands over this member's mail holds."""
    return db.home.lock(f"mail-{agent_id}")


@contextmanager
def locked(db: Database, agent: Agent, wait: float) -> Iterator[bool]:
    """Take the right to hand over the agent's mail, and yield whether that succeeded."""
    with locks.holding(lock_of(db, agent.id), wait) as held:
        if held:
            delivery_table.requeue_sending(db, agent)
        yield held


@contextmanager
def claim(db: Database, agent: Agent, mail: Sequence[Pending]) -> Iterator[None]:
    """Mark mail as being handed over. If the block raises, it is put back as it was."""
    advance(db, agent, messages_of(mail), Stage.SENDING)
    try:
        yield
    except Exception:
        for stage in {pending.stage for pending in mail}:
            messages = [pending.message for pending in mail if pending.stage is stage]
            advance(db, agent, messages, stage)
        raise


@contextmanager
def handing_over(db: Database, agent: Agent, mail: Sequence[Pending]) -> Iterator[list[Message]]:
    """Yield the messages, which become read only if the block ends well."""
    messages = messages_of(mail)
    with claim(db, agent, mail):
        yield messages
    advance(db, agent, messages, Stage.READ)


@contextmanager
def reading(
    db: Database, agent: Agent, *, ids: set[int] | None = None, max_bytes: int | None = None
) -> Iterator[list[Message]]:
    """Hand unread mail over. A block inside another gets only what has come since."""
    with ExitStack() as stack:
        if agent.id not in db.reading:
            held = stack.enter_context(locked(db, agent, wait=30))
            if not held:
                raise Conflict(f"Another process is still reading {agent.name}'s mail. Try again.")
            db.reading.add(agent.id)
            stack.callback(db.reading.remove, agent.id)
        unclaimed = MailFilter(stages=[Stage.QUEUED, Stage.SENT], ids=ids)
        mail = batch(db, agent, max_bytes, unclaimed)
        yield stack.enter_context(handing_over(db, agent, mail))


def advance(
    db: Database,
    agent: Agent,
    messages: Sequence[Message],
    stage: Stage,
    reason: str | None = None,
    *,
    exposed: bool = False,
) -> None:
    """Move deliveries to a stage. One that is read or failed stays so.

    `exposed` says that the agent may have seen them, so that a later copy is marked as a repeat.
    """
    for start in range(0, len(messages), _PER_TRANSACTION):
        if start:
            time.sleep(_GAP)
        ids = [message.id for message in messages[start : start + _PER_TRANSACTION]]
        with db.write():
            delivery_table.advance(db, agent, ids, stage, reason, exposed=exposed)
            if stage is Stage.READ and agent.binding.session:
                _note_reading(db, agent)


def _note_reading(db: Database, agent: Agent) -> None:
    """An agent that reads has answered any wake, and may have left its hooks nothing to do."""
    agent_table.set_wakers_tried(db, agent, 0)
    if not unread(db, agent, 1, awaited=True):
        markers.clear_mail(db.home, agent)


def mark_unread(db: Database, agent: Agent, ids: set[int], stage: Stage, reason: str) -> None:
    """Make messages unread again, because the host dropped the prompt that carried them."""
    with db.write():
        for message_id in sorted(ids):
            delivery_table.put_back(db, agent, message_id, stage, reason)
        markers.flag_mail(db.home, agent)


def keep_for_next_turn(db: Database, agent: Agent) -> None:
    """After an interrupt: let none of the mail that waits now start a turn."""
    delivery_table.make_quiet(db, agent, "it was interrupted: waits for its next turn")


def mark_unseen(db: Database, agent: Agent, messages: Sequence[Message]) -> None:
    """Note that an attempt which might have shown these messages certainly did not."""
    with db.write():
        for message in messages:
            delivery_table.clear_exposed(db, agent, message.id)


# Saying why mail waits


def explain(db: Database, agent: Agent, reason: str) -> None:
    """Say what the agent's queued mail is waiting for."""
    delivery_table.explain_queued(db, agent, reason)


def report_no_reader(db: Database, agent: Agent, why: str) -> None:
    """Note that the agent's mail has no reader now, and tell those who wrote to it.

    A sender who is about to learn that from the receipt, or already has, is not told twice.
    """
    if agent.is_human:
        return  # the person reads it from any shell
    reason = f"{why}: {_KEPT}"
    informed = [reason, _UNTRIED] if agent.left_at is None else [reason]
    with db.write():
        uninformed = delivery_table.unread_by_sender(db, agent, except_reasons=informed)
        delivery_table.explain_unread(db, agent, reason)
        for sender_id, total, last in uninformed:
            which = f"#{last} and {total - 1} more" if total > 1 else f"#{last}"
            sender = agent_table.by_id(db, sender_id)
            if sender and sender.is_reachable:
                name = agent.name_in(sender.swarm_id)
                notify(db, sender, f"{name} has not read your {which} ({reason}).")
