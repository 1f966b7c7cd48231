"""Every machine stores all mail, so that the history is whole and unread mail follows a name."""

import binascii
from base64 import b64decode
from collections.abc import Iterator

from swarm_bus.core import files
from swarm_bus.core.agent import HUMAN, Agent
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.machines.applying.origin import Origin
from swarm_bus.model import AlertKind, Stage
from swarm_bus.sharing import records
from swarm_bus.store import (
    agent_table,
    alert_table,
    attachment_files,
    channel_table,
    delivery_table,
    message_table,
)


def take(origin: Origin, mail: records.Mail) -> None:
    db = origin.db
    if message_table.shared_id(db, origin.swarm_id, mail.uuid):
        return
    sender = origin.row(origin.speaker(mail.sender)) if mail.sender else None
    channel = mail.channel and channel_table.ensure(db, origin.swarm_id, mail.channel)
    quiet = {origin.row(name).id: is_quiet for name, is_quiet in mail.readers.items()}
    if channel:  # no other machine knows what the person here subscribes to
        subscribers = channel_table.subscribers(db, origin.swarm_id, channel)
        quiet = {id: True for id, name in subscribers.items() if name == HUMAN} | quiet
    readers = [agent_table.reload(db, reader_id) for reader_id in quiet]
    if not (sender or readers):
        raise Invalid("its message has neither a sender nor a reader")
    is_believed = origin.is_here or origin.link.is_trusted
    with attachment_files.drafted(db.home, _files_of(mail)) as drafts:
        message_id = mailbox.post(
            db,
            sender,
            readers,
            mail.body,
            kind=mail.kind,
            reply_to=message_table.shared_id(db, origin.swarm_id, mail.reply_to or ""),
            remote=mail.is_outside_text or not is_believed,
            from_user=mail.from_user and origin.is_here,
            channel=channel,
            quiet_for={reader_id for reader_id, is_quiet in quiet.items() if is_quiet},
        )
        mailbox.attach(db, message_id, drafts)
    at = mail.at if origin.is_history else None
    message_table.mark_shared(db, message_id, origin.machine, mail.uuid, at)
    if origin.is_history:
        _spare_the_person(origin, message_id, readers)


def take_receipt(origin: Origin, receipt: records.Receipt) -> None:
    db = origin.db
    message_id = message_table.shared_id(db, origin.swarm_id, receipt.uuid)
    is_news = origin.is_history or not origin.is_here
    if message_id and is_news and origin.holds(receipt.reader):
        reader = origin.row(receipt.reader)
        delivery_table.advance(
            db, reader, [message_id], receipt.stage, receipt.reason, exposed=False
        )


def _spare_the_person(origin: Origin, message_id: int, readers: list[Agent]) -> None:
    """What was sent to them before this machine joined is in an inbox on another."""
    for reader in readers:
        if reader.is_human:
            delivery_table.advance(origin.db, reader, [message_id], Stage.READ, None, exposed=False)
            alert_table.clear(origin.db, origin.swarm_id, AlertKind.QUESTION, str(message_id))


def _files_of(mail: records.Mail) -> Iterator[files.File]:
    for file in mail.files:
        try:
            content = b64decode(file.base64.encode(), validate=True)
        except binascii.Error:
            raise Invalid("its attachment is malformed") from None
        if len(content) > files.MAX_BYTES:
            raise Invalid("its attachment is over 25 MiB")
        yield files.File(file.name, content)
