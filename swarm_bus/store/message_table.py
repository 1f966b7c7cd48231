"""The `messages` table: what was said, once, however many recipients it has."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm_bus.model import Attachment, Kind, Message, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import UNCONFIRMED, UNREAD, Database
from swarm_bus.system.paths import ATTACHMENTS

SWARM_ITSELF = "(swarm)"
COLUMNS = """m.id, uuid, sender, m.body, kind, reply_to, remote, created_at, from_user, channel,
    (SELECT nullif(json_group_array(json_array(position, name, size, file)), '[]')
     FROM attachments WHERE attachments.message_id = m.id)"""
"""For `from_row`."""
_IS_THERE = "IN (SELECT id FROM agents WHERE left_at IS NULL OR key = 'human')"
# Whether the message `question` can still be answered, and its asker is there to hear it.
_AWAITED = f"""
    question.kind = 'question' AND question.sender_id {_IS_THERE}
    AND EXISTS (SELECT 1 FROM deliveries WHERE message_id = question.id AND agent_id {_IS_THERE})
    AND NOT EXISTS (
        SELECT 1 FROM messages answer
        WHERE answer.thread = coalesce(question.thread, question.id)
          AND answer.reply_to = question.id
          AND (answer.sender_id IS NULL OR answer.sender_id IN (
              SELECT agent_id FROM deliveries WHERE message_id = question.id)))"""
# Whether the message `old` may be pruned. ?1 is the cutoff, and ?2 the swarm's id or NULL for all.
# A link still needs the messages of the events that it has yet to read.
_SPENT = f"""
    created_at < ?1 AND swarm_id = coalesce(?2, swarm_id)
    AND id NOT IN (
        SELECT json_extract(data, '$.message') FROM links CROSS JOIN events e
        WHERE e.swarm_id = links.id AND e.id > exported AND type IN ('message', 'delivery'))
    AND NOT EXISTS (
        SELECT 1 FROM deliveries WHERE message_id = old.id AND {UNREAD} AND NOT {UNCONFIRMED})
    AND NOT EXISTS (SELECT 1 FROM messages question WHERE question.id = old.id AND {_AWAITED})
    AND NOT EXISTS (
        SELECT 1 FROM calls WHERE message_id = old.id AND (following OR EXISTS (
            SELECT 1 FROM messages question WHERE question.id = answer_id AND {_AWAITED})))
    AND NOT EXISTS (
        SELECT 1 FROM requests WHERE message_id = old.id AND NOT cancelled
        AND (answer_id IS NULL OR EXISTS (
            SELECT 1 FROM deliveries WHERE message_id = answer_id AND {UNREAD})))"""
_SPACELESS_SCRIPTS = "\u0e00"  # from Thai onwards
_FEW = 2000  # messages, whose ids are quicker to list than a common word's matches are to read


def add(
    db: Database,
    swarm_id: int,
    sender: Agent | None,
    body: str,
    *,
    kind: Kind,
    reply_to: int | None,
    key: str | None,
    remote: bool,
    from_user: bool,
    channel: str | None,
) -> int:
    """Store a message, and return its id. With no sender it is swarm's own."""
    return db.insert(
        "messages",
        uuid=_new_uuid(),
        swarm_id=swarm_id,
        sender=sender.name_in(swarm_id) if sender else SWARM_ITSELF,
        from_swarm=sender.swarm_id if sender and sender.swarm_id != swarm_id else None,
        sender_id=sender.id if sender else None,
        kind=kind,
        reply_to=reply_to,
        thread=reply_to and thread_of(db, reply_to),
        remote=remote,
        from_user=from_user,
        channel=channel,
        key=key,
        created_at=time.time(),
        body=body,
    )


class PassingMail(NamedTuple):
    """A message between members of other machines."""

    uuid: str
    machine: str
    sender: Agent
    readers: dict[int, tuple[bool, str]]
    """By each one's id, whether it is quiet for them, and what it waits for."""
    body: str
    kind: Kind
    remote: bool
    at: float


def add_passing(db: Database, mail: Sequence[PassingMail]) -> list[int]:
    columns = "uuid, machine, swarm_id, sender, sender_id, body, kind, remote, created_at"
    rows = [
        (uuid, machine, sender.swarm_id, sender.name, sender.id, *rest)
        for uuid, machine, sender, _, *rest in mail
    ]
    return db.insert_many("messages", columns, rows)


def find(db: Database, swarm_id: int, message_id: int) -> Message | None:
    """One message, without its deliveries. It may be one that went to another swarm."""
    sql = f"SELECT {COLUMNS} FROM messages m WHERE id = ? AND ? IN (swarm_id, from_swarm)"
    row = db.row(sql, message_id, swarm_id)
    return from_row(db, row) if row else None


def by_key(db: Database, sender: Agent, key: str) -> Message | None:
    """The message that a sender stored under a key of its own."""
    sql = f"SELECT {COLUMNS} FROM messages m WHERE sender_id = ? AND key = ?"
    row = db.row(sql, sender.id, key)
    return from_row(db, row) if row else None


def shared_id(db: Database, swarm_id: int, uuid: str) -> int | None:
    """The id that a message has here, if it has come from another machine or gone to one."""
    sql = """SELECT id FROM messages INDEXED BY messages_shared
             WHERE uuid = ? AND machine IS NOT NULL AND swarm_id = ?"""
    message_id: int | None = db.value(sql, uuid, swarm_id)
    return message_id


def has_had(db: Database, swarm_id: int, uuid: str) -> bool:
    """Whether a shared message is here, or has been pruned."""
    sql = "SELECT 1 FROM pruned_mail WHERE swarm_id = ? AND uuid = ?"
    return bool(shared_id(db, swarm_id, uuid) or db.value(sql, swarm_id, uuid))


def shared_uuid(db: Database, message_id: int | None) -> str | None:
    """What other machines know a message by, if they do."""
    sql = "SELECT uuid FROM messages WHERE id = ? AND machine IS NOT NULL"
    uuid: str | None = db.value(sql, message_id)
    return uuid


def mark_shared(
    db: Database, message_id: int, machine: str, uuid: str, created_at: float | None = None
) -> None:
    sql = """UPDATE messages SET machine = ?, uuid = ?, created_at = coalesce(?, created_at)
             WHERE id = ?"""
    db.run(sql, machine, uuid, created_at, message_id)


def owe(db: Database, message_id: int, *, is_unsent: bool) -> None:
    """A link ends, and its log lacks this message, or else a receipt for it."""
    sql = "UPDATE messages SET is_owed = 1, machine = iif(?, NULL, machine) WHERE id = ?"
    db.run(sql, is_unsent, message_id)


def owe_unread(db: Database, swarm_id: int) -> None:
    """A link ends, so the receipts for the shared mail that is unread will not be sent."""
    sql = f"""UPDATE messages SET is_owed = 1 WHERE swarm_id = ? AND machine IS NOT NULL
              AND id IN (SELECT message_id FROM deliveries WHERE {UNREAD})"""
    db.run(sql, swarm_id)


def take_owed(db: Database, swarm_id: int) -> tuple[list[int], list[tuple[str, str]]]:
    """What was owed until now: messages' ids, oldest first, and pruned ones' uuids and readers."""
    sql = "SELECT uuid, value FROM pruned_mail, json_each(owed_readers) WHERE swarm_id = ?"
    pruned = db.rows(sql, swarm_id)
    sql = "UPDATE pruned_mail SET owed_readers = NULL WHERE swarm_id = ? AND owed_readers NOT NULL"
    db.run(sql, swarm_id)
    sql = "UPDATE messages SET is_owed = 0 WHERE swarm_id = ? AND is_owed RETURNING id"
    return sorted(id for (id,) in db.rows(sql, swarm_id)), pruned


def keyed_notices(db: Database, swarm_id: int) -> dict[str, float]:
    """When swarm itself stored each of the notices that it gave a key."""
    sql = """SELECT key, created_at FROM messages INDEXED BY messages_by_key
             WHERE sender_id IS NULL AND key IS NOT NULL AND swarm_id = ?"""
    return dict(db.rows(sql, swarm_id))


def forget_keys(db: Database, swarm_id: int, prefix: str) -> None:
    """Let swarm send those of its notices again whose keys begin in this way."""
    sql = """UPDATE messages INDEXED BY messages_by_key SET key = NULL
             WHERE sender_id IS NULL AND key IS NOT NULL AND swarm_id = ? AND instr(key, ?) = 1"""
    db.run(sql, swarm_id, prefix)


def sender_id_of(db: Database, message_id: int) -> int | None:
    """None for swarm's own notices, and for a message that is not there."""
    sender_id: int | None = db.value("SELECT sender_id FROM messages WHERE id = ?", message_id)
    return sender_id


def swarm_id_of(db: Database, message_id: int) -> int | None:
    swarm_id: int | None = db.value("SELECT swarm_id FROM messages WHERE id = ?", message_id)
    return swarm_id


def thread_of(db: Database, message_id: int) -> int:
    """The id of the first message in this one's thread."""
    return int(db.value("SELECT thread FROM messages WHERE id = ?", message_id) or message_id)


def spent_ids(db: Database, swarm_id: int | None, before: float) -> list[int]:
    """The old messages that nobody still waits for, in one swarm or in all."""
    sql = f"SELECT id FROM messages AS old WHERE {_SPENT} ORDER BY id"
    return [id for (id,) in db.rows(sql, before, swarm_id)]


def delete_spent(db: Database, swarm_id: int | None, before: float, ids: Sequence[int]) -> int:
    """Delete those of the messages that are still spent, and return how many that was."""
    chosen = f"FROM messages AS old WHERE id IN (SELECT value FROM json_each(?3)) AND {_SPENT}"
    params = before, swarm_id, json.dumps(ids)
    readers = """SELECT json_group_array(name) FROM deliveries JOIN agents a ON a.id = agent_id
                 WHERE message_id = old.id AND deliveries.state = 'read'"""
    shared = (
        f"SELECT swarm_id, uuid, iif(is_owed, ({readers}), NULL) {chosen} AND machine IS NOT NULL"
    )
    db.run(f"INSERT OR IGNORE INTO pruned_mail {shared}", *params)
    return db.run(f"DELETE {chosen}", *params)


def add_imported(
    db: Database, sender: Agent, body: str, *, kind: Kind, uuid: str, created_at: float
) -> int:
    """Store a message from another tool, and return its id. Its uuid is of version 5."""
    return db.insert(
        "messages",
        uuid=uuid,
        swarm_id=sender.swarm_id,
        sender=sender.name,
        sender_id=sender.id,
        kind=kind,
        created_at=created_at,
        body=body,
    )


def last_imported(db: Database, swarm_id: int | None) -> dict[int, str]:
    """The uuid of the newest imported message, by swarm: in one swarm or in all."""
    sql = """SELECT swarm_id, uuid, max(id) FROM messages
             WHERE swarm_id = coalesce(?, swarm_id) AND uuid LIKE '________-____-5%'
             GROUP BY swarm_id"""  # no other message has a uuid of version 5
    return {swarm: uuid for swarm, uuid, _ in db.rows(sql, swarm_id)}


def uuids(db: Database, swarm_id: int) -> set[str]:
    return {uuid for (uuid,) in db.rows("SELECT uuid FROM messages WHERE swarm_id = ?", swarm_id)}


def from_row(db: Database, row: Any) -> Message:
    id, uuid, sender, body, kind, reply_to, remote, created_at, from_user, channel, attached = row
    fields = id, uuid, sender, body, Kind(kind), reply_to, bool(remote), moment(created_at)
    attachments = tuple(
        Attachment(name, size, db.home.file(ATTACHMENTS, file))
        for _, name, size, file in sorted(json.loads(attached) if attached else [])
    )
    return Message(*fields, from_user=bool(from_user), channel=channel, attachments=attachments)


def _new_uuid() -> str:
    """Of version 4. Importing `uuid` would take longer than storing the message."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def last_from_user(db: Database, swarm_id: int, among_last: int) -> float:
    """When the person wrote the last of their messages among the swarm's newest, or 0."""
    sql = """SELECT max(created_at) FROM (
                 SELECT created_at, from_user FROM messages WHERE swarm_id = ?
                 ORDER BY id DESC LIMIT ?) WHERE from_user"""
    return float(db.value(sql, swarm_id, among_last) or 0)


# Finding messages. The table `search` is the full-text index of their bodies.


class _Source(NamedTuple):
    """Messages `m` that an index gives in the order of their ids."""

    tables: str
    id_column: str
    conditions: Sequence[tuple[str, object]] = ()


def _mail_of(agent_id: int) -> list[_Source]:
    """What a member has sent, has yet to read, and has had."""
    sent = _Source(
        "messages m INDEXED BY messages_by_sender", "m.id", [("sender_id = ?", agent_id)]
    )
    states = {"deliveries_unread": UNREAD, "deliveries_ended": UNREAD.replace("IN", "NOT IN")}
    received = [
        _Source(
            f"deliveries d INDEXED BY {index} CROSS JOIN messages m ON m.id = d.message_id",
            "d.message_id",
            [(f"agent_id = ? AND {state}", agent_id)],
        )
        for index, state in states.items()
    ]
    return [sent, *received]


def search(
    db: Database,
    swarm_id: int,
    *,
    party_id: int | None,
    thread: int | None,
    channel: str | None,
    sent_since: float | None,
    words: Sequence[str],
    limit: int,
    outgoing: bool,
    before: int | None = None,
) -> list[Message]:
    """The newest messages that match all that is given, oldest first and without deliveries.

    `outgoing` looks among those that the swarm's present names have sent to other swarms.
    """
    sources = [_Source("messages m", "m.id")]
    bounds: list[tuple[str, object]] = [] if before is None else [("< ?", before)]
    # The + keeps SQLite from walking the swarm's index, as a thread's own is far shorter.
    in_swarm = "from_swarm = ?" if outgoing else "swarm_id = ?"
    conditions: list[tuple[str, object]] = [
        (in_swarm if thread is None else f"+{in_swarm}", swarm_id)
    ]
    if outgoing:
        conditions.append(("+sender_id IN (SELECT id FROM agents WHERE swarm_id = ?)", swarm_id))
    if party_id is not None:
        received = "SELECT agent_id FROM deliveries WHERE message_id = m.id"
        conditions.append((f"? IN (SELECT sender_id UNION ALL {received})", party_id))
    if thread is not None:
        conditions.append((f"(m.id = ? OR thread = {thread:d})", thread))
    if channel is not None:
        conditions.append(("channel = ?", channel))
    if sent_since is not None:
        # A message from another machine keeps its own time, so times need not rise with ids.
        first = "SELECT min(+id) FROM messages INDEXED BY messages_by_time WHERE created_at >= ?"
        first_id = db.value(first, sent_since)
        if first_id is None:
            return []
        bounds.append((">= ?", first_id))
        conditions.append(("+created_at >= ?", sent_since))
    if party_id is not None and thread is None and channel is None and not outgoing:
        sources = _mail_of(party_id)
    prefixes = " ".join(_quoted_prefix(word) for word in words if _is_indexed(word))
    if prefixes:
        few = None
        if outgoing or (party_id, thread, channel) != (None, None, None):
            ids = [id for (id,) in _newest(db, "m.id", sources, conditions, bounds, _FEW + 1)]
            few = ids if len(ids) <= _FEW else None
        sources = _matches(prefixes, few)
    conditions += [_containing(word) for word in words if not _is_indexed(word)]
    return [from_row(db, row) for row in _newest(db, COLUMNS, sources, conditions, bounds, limit)]


def _newest(
    db: Database,
    columns: str,
    sources: Sequence[_Source],
    conditions: Sequence[tuple[str, object]],
    bounds: Sequence[tuple[str, object]],
    limit: int,
) -> list[Any]:
    """The newest rows that the sources give, oldest first. The first column is the id."""
    rows = {}
    for tables, id_column, own in sources:
        in_range = [(f"{id_column} {bound}", value) for bound, value in bounds]
        where, params = zip(*conditions, *own, *in_range, strict=True)
        sql = f"""SELECT {columns} FROM {tables}
                  WHERE {" AND ".join(where)} ORDER BY {id_column} DESC LIMIT ?"""
        rows.update({row[0]: row for row in db.rows(sql, *params, limit)})
    return [rows[id] for id in sorted(rows)[-limit:]]


def _matches(prefixes: str, among: Sequence[int] | None) -> list[_Source]:
    """What the index finds. With `among`, a list of rising ids, no other message is read.

    The index is asked once, as it gathers all of a prefix's matches even to test one message.
    """
    conditions: list[tuple[str, object]] = [("search MATCH ?", prefixes)]
    if among is not None:
        if not among:
            return []
        conditions += [
            ("+search.rowid IN (SELECT value FROM json_each(?))", json.dumps(among)),
            ("search.rowid >= ?", among[0]),
            ("search.rowid <= ?", among[-1]),
        ]
    tables = "search CROSS JOIN messages m ON m.id = search.rowid"
    return [_Source(tables, "search.rowid", conditions)]


def _containing(word: str) -> tuple[str, object]:
    """SQLite's `lower` copies each body, and changes only ASCII letters."""
    has_case = any(each.isascii() and each.isalpha() for each in word)
    return "instr(lower(m.body), lower(?))" if has_case else "instr(m.body, ?)", word


def _is_indexed(word: str) -> bool:
    """The index knows neither punctuation nor where words begin in scripts without spaces."""
    return any(map(str.isalnum, word)) and max(word) < _SPACELESS_SCRIPTS


def _quoted_prefix(word: str) -> str:
    """The FTS5 term for whatever starts with the word, in which nothing counts as an operator."""
    escaped = word.replace('"', '""')
    return f'"{escaped}"*'
