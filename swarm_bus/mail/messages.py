"""Sending, replying and broadcasting: store the message, and then try to deliver it."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.identity.topology import topology_of
from swarm_bus.model import Kind, Message, Receipt, Stage, Swarm
from swarm_bus.model.agent import Agent, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    message_table,
    swarm_table,
)
from swarm_bus.store.delivery_table import Wait
from swarm_bus.util.limits import name_key, valid_body, valid_label

if TYPE_CHECKING:
    from swarm_bus.store.attachments import CopiedFile

_CALLER_SUFFIX = "remote"  # what follows the @ in the name of an A2A caller
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_ASKER_WAIT = 1.0


def send(
    scope: Scope, to: str | Sequence[str], body: str, *, quiet: bool, key: str | None, attach: Paths
) -> Receipt:
    body = body_with(body, attach)
    listed = to.split(",") if isinstance(to, str) else to
    names = [name for name in listed if name.strip()]
    if not names:
        raise Invalid("No recipient was named. `swarm members` lists who is there.")
    db = scope.db
    me = scope.me_or_human()
    from_user = scope.is_user(me)
    swarm = scope.swarm()
    with copied_attachments(scope, attach) as files, db.write():
        earlier = None if key is None else _sent_before(db, me, key, body, names, files)
        if earlier:
            return earlier
        address = _users_addressee if from_user else addressee
        found = (address(db, swarm, name) for name in names)
        recipients = list({agent.id: agent for agent in found}.values())
        if len({agent.swarm_id for agent in recipients}) > 1:
            raise Invalid("A message goes to the members of one swarm. Send one to each.")
        topology = topology_of(db, me.swarm_id)
        for agent in recipients:
            topology.require(me, agent)
        message_id = mailbox.add(
            db, me, recipients, body, quiet=quiet, key=key, from_user=from_user
        )
        mailbox.attach(db, message_id, files)
    return deliver(db, message_id, recipients)


def _users_addressee(db: Database, swarm: Swarm, name: str) -> Agent:
    """Starting a team changes which swarm a folder means. No agent is told of other swarms."""
    try:
        return addressee(db, swarm, name)
    except NotFound:
        namesakes = agent_table.named(db, name)
        if not namesakes or agent_table.by_name(db, swarm.id, name):
            raise
        other = namesakes[0]
        raise NotFound(
            f'There is no "{other.name}" in swarm "{swarm.name}", but "{other.swarm}" '
            f"has one. To write there, add --swarm {other.swarm}"
        ) from None


def reply(
    scope: Scope,
    message_id: int,
    body: str,
    *,
    quiet: bool,
    attach: Paths,
    require: Callable[[], None] = lambda: None,
) -> Receipt:
    """`require` is called in the transaction that stores the reply, and may raise to refuse."""
    body = body_with(body, attach)
    db = scope.db
    scope = scope.about_message(message_id)
    me = scope.addressee_of(message_id) or scope.me_or_human()
    from_user = scope.is_user(me)
    with copied_attachments(scope, attach) as files, db.write():
        require()
        original = mailbox.get(db, me.swarm_id, message_id)
        author = mailbox.sender_of(db, message_id)
        if not author and original.sender != message_table.SWARM_ITSELF:
            raise NotFound(
                f"The swarm of {original.sender} has been reset or deleted. "
                f"If it has that member again, use `swarm send {original.sender}`."
            )
        if not author:
            raise Invalid(f"#{message_id} is a notice from swarm itself, and needs no reply.")
        recipients = [author]
        if author.id == me.id:  # adding to one's own message
            named = (
                agent_table.by_id(db, id) for id in delivery_table.recipient_ids(db, message_id)
            )
            recipients = list(filter(None, named))
        unwoken: set[int] = set()
        if original.channel:
            recipients, unwoken = _in_channel(db, me, author, original, body)
        elif author.is_stranger_elsewhere:
            raise Invalid(f"{author.name} is no member, and gets no reply. Use `swarm send`.")
        elif me.id not in delivery_table.recipient_ids(db, message_id):  # else it is an answer
            topology_of(db, me.swarm_id).require(me, author)
        answer = mailbox.add(
            db,
            me,
            recipients,
            body,
            reply_to=message_id,
            quiet=quiet,
            from_user=from_user,
            channel=original.channel,
            quiet_for=unwoken,
        )
        if original.kind is Kind.QUESTION and me.id not in db.reading:
            mailbox.advance(db, me, [original], Stage.READ)  # wherever it was seen
        modes = {agent.binding.mode for agent in recipients}
        for transport in filter(None, map(plugins.transport, modes)):
            transport.on_reply(db, me, original, answer)
        mailbox.attach(db, answer, files)
    if Wait(message_id, author.id, me.id) in delivery_table.current_waits(db.home):
        _let_asker_read(db, author, answer)
    return deliver(db, answer, recipients)


def broadcast(scope: Scope, body: str, *, quiet: bool) -> Receipt:
    valid_body(body)
    db = scope.db
    me = scope.me_or_human()
    from_user = scope.is_user(me)
    with db.write():
        topology = topology_of(db, me.swarm_id)
        others = [agent for agent in agent_table.members(db, me.swarm_id) if agent.id != me.id]
        recipients = [agent for agent in others if topology.allows(me.name, agent.name)]
        message_id = mailbox.add(
            db, me, recipients, body, kind=Kind.BROADCAST, quiet=quiet, from_user=from_user
        )
    return deliver(db, message_id, recipients)


def deliver(db: Database, message_id: int, recipients: Sequence[Agent]) -> Receipt:
    """Try a stored message's recipients now, and say how it stands."""
    for agent in recipients:
        if agent.binding.has_runner:
            dispatch.ring(db, agent)
    dispatch.now(db, (agent.id for agent in recipients))
    return Receipt(message_id, delivery_table.of_message(db, message_id))


def addressee(db: Database, own: Swarm, address: str, *, may_have_left: bool = False) -> Agent:
    """Whom an address means in the swarm `own`: a member, the person, or NAME@SWARM.

    The last is in another swarm on this machine, and only such a one `may_have_left`. Its message
    is stored in that swarm, so that it lasts as long as the reader's other mail.
    """
    if "@" not in address:
        return agent_table.recipient(db, own, address)
    name, _, swarm_name = address.strip().rpartition("@")
    if name_key(swarm_name) == _CALLER_SUFFIX or agent_table.by_name(db, own.id, address):
        return agent_table.get(db, own, address)
    if not (name and swarm_name):
        raise NotFound(f'"{address[:80]}" is no address. Write NAME, or NAME@SWARM.')
    swarm = swarm_table.get(db, swarm_name)
    if swarm.id == own.id or names_human(name):  # every swarm has the same person
        return agent_table.recipient(db, own, name)
    if name_key(own.name) == _CALLER_SUFFIX:
        raise Invalid(
            f'Mail from a swarm named "{own.name}" would pass for that of another machine. '
            "Write from a swarm with another name."
        )
    known = agent_table.by_name(db, swarm.id, name) if may_have_left else None
    agent = known or agent_table.get(db, swarm, name, is_elsewhere=True)
    if agent.binding.machine:
        raise Invalid(f'{agent.name} is on {agent.binding.machine}. Join "{swarm.name}" to write.')
    if not agent.binding.is_local:
        raise Invalid(
            f'{agent.name} is an A2A member of swarm "{swarm.name}". '
            "To write to it, register it here with `swarm register-a2a`."
        )
    return agent


def body_with(body: str, attach: Paths) -> str:
    """The body to store. Attachments need no text."""
    if attach and not body.strip():
        from swarm_bus.util.limits import NO_TEXT

        return NO_TEXT
    return valid_body(body)


def copied_attachments(scope: Scope, attach: Paths) -> "AbstractContextManager[list[CopiedFile]]":
    """The files, copied for a message that the block stores."""
    paths = [attach] if isinstance(attach, str | os.PathLike) else attach
    if not paths:
        return nullcontext([])
    from swarm_bus.mail import attachments

    return attachments.copied(scope, [os.fspath(path) for path in paths])


def _sent_before(
    db: Database, me: Agent, key: str, body: str, names: list[str], files: "list[CopiedFile]"
) -> Receipt | None:
    """The receipt of the same message, if the sender has already stored it under the key."""
    earlier = message_table.by_key(db, me, valid_label(key, "key"))
    if not earlier:
        return None
    deliveries = delivery_table.of_message(db, earlier.id)
    reached = {name_key(delivery.to) for delivery in deliveries}
    had = [(each.name, os.path.basename(each.path)) for each in earlier.attachments]
    is_same = earlier.body == body and had == [(each.name, each.file) for each in files]
    if not is_same or reached != {name_key(_as_shown(db, me, name)) for name in names}:
        raise Conflict(f"That key belongs to #{earlier.id}, a different message. Use another key.")
    return Receipt(earlier.id, deliveries)


def _as_shown(db: Database, me: Agent, name: str) -> str:
    """How a receipt has the name: `Bob@` one's own swarm is Bob."""
    if "@" not in name:
        return name
    found = addressee(db, swarm_table.get(db, me.swarm), name, may_have_left=True)
    return found.name_in(me.swarm_id)


def _in_channel(
    db: Database, me: Agent, author: Agent, post: Message, body: str
) -> tuple[list[Agent], set[int]]:
    """The audience of a reply to a post. Adding to one's own wakes nobody unasked."""
    from swarm_bus.mail import mentions

    return mentions.readers_of_post(db, me, str(post.channel), body, answered=[author])


def _let_asker_read(db: Database, asker: Agent, answer: int) -> None:
    """Give a waiting `ask` a moment to take its answer, so that the receipt can say so."""
    for _ in db.changes(_ASKER_WAIT):
        if not mailbox.among(db, asker, {answer}, awaited=True):
            return
