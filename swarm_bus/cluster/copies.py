"""From this machine's rows to records."""

from base64 import b64encode
from pathlib import Path

from swarm_bus.cluster import outbox_table, records
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.outbox_table import Items
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.model import Attachment
from swarm_bus.model.agent import HUMAN, Agent, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    event_table,
    message_table,
    note_table,
    task_table,
    vote_table,
)


def queue(db: Database, swarm_id: int, record: records.Record, event_id: int | None = None) -> int:
    """Put a record in the outbox, in an event's place or else in that of the next to come."""
    encoded = records.encode(record)
    if len(encoded) > records.MAX_BYTES:
        raise Invalid("That is over 96 MiB, and too much to share. `swarm prune` frees old tasks.")
    place = event_table.latest_id(db) + 1 if event_id is None else event_id
    return outbox_table.add(db, swarm_id, place, encoded)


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
    return records.Mail(
        uuid=message.uuid,
        sender=message.sender if mailbox.sender_of(db, message_id) else None,
        readers=readers,
        body=message.body,
        kind=message.kind,
        at=message.created_at.timestamp(),
        reply_to=message_table.shared_uuid(db, message.reply_to),
        channel=message.channel,
        is_outside_text=message.remote,
        from_user=message.from_user,
        files=[_of_file(each) for each in message.attachments if Path(each.path).exists()],
    )


def of_board(db: Database, link: LinkRow, items: Items) -> records.Board:
    """The next version of the board, with these items as they stand."""
    return records.Board(
        version=link.version + 1,
        tasks=[_of_task(db, link, task_id) for task_id in items.tasks],
        notes=[_of_note(db, link, key) for key in items.notes],
        votes=[_of_vote(db, link, vote_id) for vote_id in items.votes],
        notices=[],
    )


def _of_file(attachment: Attachment) -> records.File:
    return records.File(attachment.name, b64encode(Path(attachment.path).read_bytes()).decode())


def _of_task(db: Database, link: LinkRow, task_id: int) -> records.Task:
    task = task_table.find(db, link.swarm_id, task_id)
    assert task
    stored = task_table.as_stored(db, task_table.row_of(db, link.swarm_id, task_id))
    return records.Task(
        id=task.id,
        title=task.title,
        body=stored.body,
        state=task.state,
        owner=task.owner and _author(link, task.owner),
        creator=_author(link, task.creator),
        priority=task.priority,
        deadline=stored.deadline,
        skill=task.skill,
        commit=task.commit,
        branch=task.branch,
        uncommitted=task.uncommitted,
        after=stored.after,
        steps=[
            records.TaskStep(at, _author(link, by), action, note)
            for at, by, action, note in stored.steps
        ],
    )


def _of_note(db: Database, link: LinkRow, key: str) -> records.Note:
    note = note_table.as_stored(db, link.swarm_id, key)
    by = _author(link, note.by)
    return records.Note(note.key, note.text, note.version, by, note.at.timestamp())


def _of_vote(db: Database, link: LinkRow, vote_id: int) -> records.Vote:
    vote = vote_table.find(db, link.swarm_id, vote_id)
    assert vote
    stored = vote_table.as_stored(db, link.swarm_id, vote_id)
    return records.Vote(
        id=vote.id,
        opener=_author(link, vote.opener),
        question=vote.question,
        options=list(vote.tally),
        quorum=vote.quorum,
        deadline=stored.deadline,
        state=vote.state,
        winner=vote.winner,
        ballots={_author(link, name): choice for name, choice in stored.ballots.items()},
    )


def _author(link: LinkRow, name: str) -> str:
    return f"{HUMAN}@{link.machine}" if names_human(name) else name
