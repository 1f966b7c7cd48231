"""From this machine's rows to records."""

from base64 import b64encode
from pathlib import Path

from swarm_bus.cluster import machine_table, outbox_table, records
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.model import Attachment, Kind
from swarm_bus.model.agent import Agent
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    event_table,
    message_table,
)


def queue(db: Database, swarm_id: int, record: records.Record, event_id: int | None = None) -> int:
    """Put a record in the outbox, in an event's place or else in that of the next to come."""
    encoded = records.encode(record)
    if len(encoded) > records.MAX_BYTES:
        raise Invalid("That is over 96 MiB, and too much to share. `swarm prune` frees old tasks.")
    place = event_table.latest_id(db) + 1 if event_id is None else event_id
    return outbox_table.add(db, swarm_id, place, encoded, is_work=records.is_work(encoded))


def of_member(db: Database, agent: Agent) -> records.Member:
    skills, capacity, mode = agent_table.profile_of(db, agent)
    return records.Member(
        name=agent.name,
        description=agent.description if agent.binding.is_local else "",
        is_endpoint=agent.binding.is_endpoint,
        skills=list(skills),
        capacity=capacity,
        mode=mode,
        channels=agent_table.channels_of(db, agent),
    )


def of_message(db: Database, swarm_id: int, message_id: int) -> records.Mail | None:
    """None for one that has been pruned, and for mail with a caller or with another swarm."""
    message = message_table.find(db, swarm_id, message_id)
    readers = delivery_table.readers(db, message_id)
    if not message or any("@" in name for name in (message.sender, *readers)):
        return None
    sender = mailbox.sender_of(db, message_id)
    # Any other notice is marked only for quoting linked machines, which each judges for itself.
    keeps_mark = message.kind is not Kind.NOTICE or bool(sender and sender.binding.is_endpoint)
    return records.Mail(
        uuid=message.uuid,
        sender=message.sender if sender else None,
        readers=readers,
        body=message.body,
        kind=message.kind,
        at=message.created_at.timestamp(),
        reply_to=message_table.shared_uuid(db, message.reply_to),
        channel=message.channel,
        is_outside_text=message.remote and keeps_mark,
        from_user=message.from_user,
        files=[_of_file(each) for each in message.attachments if Path(each.path).exists()],
    )


def of_machines(db: Database, swarm_id: int) -> list[records.Machine]:
    return [
        records.Machine(
            peer.name,
            peer.key,
            peer.heard,
            bool(peer.has_left),
            [member_in(each) for each in machine_table.claims_of(db, swarm_id, peer.name)],
        )
        for peer in machine_table.every(db, swarm_id)
    ]


def member_in(claim: bytes) -> records.Member:
    member = records.decode(claim)
    assert isinstance(member, records.Member)
    return member


def _of_file(attachment: Attachment) -> records.File:
    return records.File(attachment.name, b64encode(Path(attachment.path).read_bytes()).decode())
