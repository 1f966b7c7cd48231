"""The `conversations` table: the sessions that members have had. `replies` has their tokens."""

import json
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from swarm_bus.model import Usage
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, slots


class Bookmark(NamedTuple):
    """How far one transcript has been read."""

    path: str
    offset: int = 0
    model: str = ""
    """The one that it last named."""


class StoredReply(NamedTuple):
    """One answer of a model's. Its fields are as in the hosts' `Reply`."""

    id: str
    at: float
    input: int
    output: int
    model: str
    cached: int | None
    written: int
    written_for_an_hour: int


class Spent(NamedTuple):
    """What counts against a team's limits."""

    tokens: int = 0
    cost: float = 0
    """Of the replies that have been given a price."""

    def reaches(self, max_tokens: int | None, max_cost: float | None) -> bool:
        pairs = (self.tokens, max_tokens), (self.cost, max_cost)
        return any(limit is not None and used >= limit for used, limit in pairs)


class Conversation(NamedTuple):
    id: int
    binding: Binding
    since: float
    until: float | None
    bookmarks: Mapping[str, Bookmark]
    """By the name of the transcript's file, as a host may move that to another folder."""


_REPLIES = "replies r JOIN conversations c USING (swarm_id, host, session)"
_COLUMNS = ", ".join(StoredReply._fields)
_COUNTS = "at >= counted_from"


def follow(db: Database, agent: Agent) -> None:
    """Note which conversation a member is in now, if any. Its others have ended."""
    end(db, agent)
    binding = agent.binding
    if agent.left_at or not (binding.host and binding.session):
        return
    db.rows(
        """INSERT INTO conversations (swarm_id, agent_id, host, session, details, since)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (swarm_id, host, session)
           DO UPDATE SET agent_id = ?2, details = ?5, until = NULL, settled = 0""",
        agent.swarm_id,
        agent.id,
        binding.host,
        binding.session,
        json.dumps(binding.details),
        agent.joined_at,
    )


def end(db: Database, agent: Agent) -> None:
    """What the member's conversation uses from now on is not the member's."""
    sql = "UPDATE conversations SET until = ? WHERE agent_id = ? AND until IS NULL"
    db.rows(sql, time.time(), agent.id)


def count_anew(db: Database, swarm_id: int) -> None:
    """What has been used so far no longer counts against the team's limits."""
    db.run("UPDATE conversations SET counted_from = ? WHERE swarm_id = ?", time.time(), swarm_id)
    sql = (
        "UPDATE spent_elsewhere SET earlier_tokens = tokens, earlier_cost = cost WHERE swarm_id = ?"
    )
    db.run(sql, swarm_id)


def delete_ended(db: Database, swarm_id: int, before: float) -> None:
    """Those that were over by a time, with their replies. The hosts' transcripts stay."""
    db.run("DELETE FROM conversations WHERE swarm_id = ? AND until < ?", swarm_id, before)


def ended(db: Database, swarm_id: int, before: float) -> list[Conversation]:
    """Those that `delete_ended` would delete."""
    return _select(db, "swarm_id = ? AND until < ?", swarm_id, before)


def every_of(db: Database, agent: Agent) -> list[Conversation]:
    """Those that have been had under a member's name."""
    return _select(db, "agent_id = ? AND swarm_id = ?", agent.id, agent.swarm_id)


def unsettled_of(db: Database, agent_ids: Collection[int]) -> list[Conversation]:
    """Those of these members' conversations in which there may be more to count."""
    return _select(db, f"NOT settled AND agent_id IN ({slots(agent_ids)})", *agent_ids)


def unsettled_in(db: Database, swarm_id: int) -> list[Conversation]:
    return _select(db, "NOT settled AND swarm_id = ?", swarm_id)


def save(
    db: Database, conversation: Conversation, replies: Iterable[StoredReply], *, settled: bool
) -> None:
    """Store its bookmarks, and the replies before them. Of two readers either may write last.

    Several lines may describe one reply, and some only a part of its tokens. The fullest counts.
    """
    this = conversation.id, conversation.binding.session
    with db.write():
        for reply in replies:
            db.rows(
                f"""INSERT INTO replies (swarm_id, host, session, {_COLUMNS})
                    SELECT swarm_id, host, session, {slots(reply)} FROM conversations
                    WHERE rowid = ? AND session = ?
                    ON CONFLICT (swarm_id, host, session, id) DO UPDATE SET
                        input = max(input, excluded.input), output = max(output, excluded.output),
                        cached = max(cached, excluded.cached), priced = 0,
                        written = max(written, excluded.written),
                        written_for_an_hour = max(written_for_an_hour, excluded.written_for_an_hour)
                    WHERE excluded.input > input OR excluded.output > output""",
                *reply,
                *this,
            )
        db.rows(
            """UPDATE conversations SET bookmarks = ?, settled = ? AND until IS ?
               WHERE rowid = ? AND session = ?""",
            json.dumps(conversation.bookmarks),
            settled,
            conversation.until,
            *this,
        )


def unpriced(db: Database, swarm_id: int) -> dict[int, StoredReply]:
    """The replies whose price has yet to be looked up, by their rows."""
    sql = f"SELECT rowid, {_COLUMNS} FROM replies WHERE swarm_id = ? AND NOT priced"
    return {row: StoredReply(*fields) for row, *fields in db.rows(sql, swarm_id)}


def set_cost(db: Database, row: int, reply: StoredReply, cost: float | None) -> None:
    """Nothing is stored if the reply has grown since it was read."""
    sql = """UPDATE replies SET cost = ?, priced = 1
             WHERE rowid = ? AND id = ? AND input = ? AND output = ?"""
    db.rows(sql, cost, row, reply.id, reply.input, reply.output)


def spent(db: Database, swarm_id: int) -> Spent:
    sql = f"""SELECT coalesce(sum(input + output), 0), total(cost) FROM {_REPLIES}
              WHERE swarm_id = ? AND {_COUNTS}"""
    return Spent(*db.row(sql, swarm_id))


def spent_elsewhere(db: Database, swarm_id: int) -> Spent:
    """By the other machines of a linked team, as they last said."""
    sql = """SELECT coalesce(sum(tokens - earlier_tokens), 0), total(cost - earlier_cost)
             FROM spent_elsewhere JOIN links ON links.id = swarm_id WHERE swarm_id = ?"""
    return Spent(*db.row(sql, swarm_id))


def note_spent(db: Database, swarm_id: int, machine: str, spent: Spent) -> None:
    """A machine whose count has fallen has begun to count anew."""
    sql = """INSERT INTO spent_elsewhere (swarm_id, machine, tokens, cost) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (swarm_id, machine) DO UPDATE SET tokens = ?3, cost = ?4,
                 earlier_tokens = iif(?3 < tokens, 0, earlier_tokens),
                 earlier_cost = iif(?3 < tokens, 0, min(?4, earlier_cost))"""
    db.run(sql, swarm_id, machine, *spent)


def models_without_price(db: Database, swarm_id: int) -> dict[str, str]:
    """By a member's name, a model that it has used and that has no known price."""
    sql = f"""SELECT a.name, max(model) FROM {_REPLIES} JOIN agents a ON a.id = agent_id
              WHERE r.swarm_id = ? AND {_COUNTS} AND priced AND cost IS NULL GROUP BY a.id"""
    return dict(db.rows(sql, swarm_id))


def usage_by_member(db: Database, swarm_id: int) -> dict[str, Usage]:
    """What counts under each name, if anything does, in the order of first joining."""
    return _usage(db, swarm_id, _COUNTS)


def usage_between(db: Database, swarm_id: int, start: float, end: float) -> dict[str, Usage]:
    return _usage(db, swarm_id, "at BETWEEN ? AND ?", start, end)


def _usage(db: Database, swarm_id: int, where: str, *params: object) -> dict[str, Usage]:
    sql = f"""SELECT a.name, sum(input), sum(output), sum(cached),
                     CASE WHEN count(cost) = count(*) THEN round(sum(cost), 6) END
              FROM {_REPLIES} JOIN agents a ON a.id = agent_id
              WHERE r.swarm_id = ? AND {where} GROUP BY a.id ORDER BY a.id"""
    return {name: Usage(*counts) for name, *counts in db.rows(sql, swarm_id, *params)}


def _select(db: Database, where: str, *params: object) -> list[Conversation]:
    sql = f"""SELECT rowid, host, session, details, since, until, bookmarks FROM conversations
              WHERE {where}"""
    return [_conversation(row) for row in db.rows(sql, *params)]


def _conversation(row: Any) -> Conversation:
    id, host, session, details, since, until, bookmarks = row
    binding = Binding(Mode.AGENT, host, session, details=json.loads(details))
    decoded = {name: Bookmark(*fields) for name, fields in json.loads(bookmarks).items()}
    return Conversation(id, binding, since, until, decoded)
