"""The `votes` and `ballots` tables."""

import json
from collections.abc import Sequence
from typing import Any

from swarm_bus.core.agent import Agent
from swarm_bus.model import Vote, VoteState, moment
from swarm_bus.store import Database


def find(db: Database, swarm_id: int, vote_id: int) -> Vote | None:
    found = _select(db, swarm_id, f"id = {int(vote_id)}")  # as text, an id can be of any size
    return found[0] if found else None


def in_swarm(db: Database, swarm_id: int, *, closed: bool) -> list[Vote]:
    """The open votes, and the closed ones if they are wanted, oldest first."""
    return _select(db, swarm_id, "1" if closed else "state = 'open'")


def add(
    db: Database,
    opener: Agent,
    question: str,
    options: Sequence[str],
    *,
    voters: Sequence[Agent],
    quorum: int | None,
    deadline: float,
) -> int:
    """Store an open vote, and return its id."""
    vote_id = db.insert(
        "votes",
        swarm_id=opener.swarm_id,
        opener_id=opener.id,
        question=question,
        options=json.dumps(list(options)),
        quorum=quorum,
        deadline=deadline,
    )
    for voter in voters:
        db.run("INSERT INTO ballots VALUES (?, ?, NULL)", vote_id, voter.id)
    return vote_id


def cast(db: Database, vote_id: int, voter: Agent, choice: str) -> bool:
    """Store a ballot and return True, unless the voter has cast one."""
    sql = """INSERT INTO ballots VALUES (?1, ?2, ?3)
             ON CONFLICT (vote_id, agent_id) DO UPDATE SET choice = ?3 WHERE choice IS NULL"""
    return bool(db.run(sql, vote_id, voter.id, choice))


def excuse(db: Database, vote_id: int, voter: Agent) -> None:
    """Await a member's ballot no longer."""
    sql = "DELETE FROM ballots WHERE vote_id = ? AND agent_id = ? AND choice IS NULL"
    db.run(sql, vote_id, voter.id)


def close(db: Database, vote: Vote) -> None:
    db.update("votes", vote.id, state=vote.state, winner=vote.winner, quorum=vote.quorum)


def _select(db: Database, swarm_id: int, where: str) -> list[Vote]:
    sql = f"""SELECT id, question, options, quorum, deadline, state, winner,
                  (SELECT name FROM agents WHERE id = opener_id),
                  (SELECT json_group_object(name, choice)
                   FROM ballots JOIN agents ON agents.id = agent_id
                   WHERE vote_id = votes.id AND (choice IS NOT NULL OR left_at IS NULL))
              FROM votes WHERE swarm_id = ? AND {where} ORDER BY id"""
    return [_vote(row) for row in db.rows(sql, swarm_id)]


def _vote(row: Any) -> Vote:
    id, question, options, quorum, deadline, state, winner, opener, choices = row
    voters = json.loads(choices)
    chosen = list(voters.values())
    awaited = tuple(name for name, choice in voters.items() if choice is None)
    return Vote(
        id=id,
        question=question,
        state=VoteState(state),
        tally={option: chosen.count(option) for option in json.loads(options)},
        winner=winner,
        opener=opener,
        quorum=quorum or len(voters) // 2 + 1,
        deadline=moment(deadline),
        ballots={name: choice for name, choice in voters.items() if choice is not None},
        waiting=awaited if state == VoteState.OPEN else (),
    )
