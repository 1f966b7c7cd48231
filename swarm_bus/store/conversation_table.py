"""The `conversations` table: the sessions that members have had, and the tokens used in each."""

import json
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from swarm_bus.model import Usage
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, slots


class Tally(NamedTuple):
    """How far one transcript has been read, and what it held up to there."""

    path: str
    offset: int = 0
    input: int = 0
    output: int = 0
    last_reply: str = ""
    """The id of the newest reply, which a later line may describe again."""
    last_input: int = 0
    last_output: int = 0


class Conversation(NamedTuple):
    id: int
    binding: Binding
    since: float
    until: float | None
    tallies: Mapping[str, Tally]
    """By the name of the transcript's file, as a host may move that to another folder."""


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


def forget_all(db: Database, swarm_id: int) -> None:
    db.run("DELETE FROM conversations WHERE swarm_id = ?", swarm_id)


def unsettled_of(db: Database, agent_ids: Collection[int]) -> list[Conversation]:
    """Those of these members' conversations in which there may be more to count."""
    return _unsettled(db, f"agent_id IN ({slots(agent_ids)})", *agent_ids)


def unsettled_in(db: Database, swarm_id: int) -> list[Conversation]:
    return _unsettled(db, "swarm_id = ?", swarm_id)


def save(db: Database, conversation: Conversation, *, settled: bool) -> None:
    """Store its tallies. Each is whole in itself, so of two readers either may write last."""
    tallies = conversation.tallies
    db.rows(
        """UPDATE conversations SET tallies = ?, input = ?, output = ?, settled = ? AND until IS ?
           WHERE rowid = ? AND session = ?""",
        json.dumps(tallies),
        sum(tally.input for tally in tallies.values()),
        sum(tally.output for tally in tallies.values()),
        settled,
        conversation.until,
        conversation.id,
        conversation.binding.session,
    )


def usage_by_member(db: Database, swarm_id: int) -> dict[str, Usage]:
    """What has been counted under each name, if anything has, in the order of first joining."""
    sql = """SELECT name, sum(input), sum(output)
             FROM conversations c JOIN agents a ON a.id = agent_id
             WHERE c.swarm_id = ? AND input + output > 0 GROUP BY a.id ORDER BY a.id"""
    return {name: Usage(input, output) for name, input, output in db.rows(sql, swarm_id)}


def _unsettled(db: Database, where: str, *params: object) -> list[Conversation]:
    sql = f"""SELECT rowid, host, session, details, since, until, tallies FROM conversations
              WHERE NOT settled AND {where}"""
    return [_conversation(row) for row in db.rows(sql, *params)]


def _conversation(row: Any) -> Conversation:
    id, host, session, details, since, until, tallies = row
    binding = Binding(Mode.AGENT, host, session, details=json.loads(details))
    decoded = {name: Tally(*fields) for name, fields in json.loads(tallies).items()}
    return Conversation(id, binding, since, until, decoded)
