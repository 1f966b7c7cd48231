"""The `votes` and `ballots` tables. A vote's id, outside this module, is its `number`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from swarm_bus.model import Vote, VoteState, moment
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, mark_table

_ROW = "(SELECT id FROM votes WHERE swarm_id = ?1 AND number = ?2)"


class VoteRow(NamedTuple):
    """What a `Vote` does not show."""

    deadline: float
    ballots: dict[str, str | None]


def find(db: Database, swarm_id: int, vote_id: int) -> Vote | None:
    found = _select(db, swarm_id, f"number = {int(vote_id)}")  # as text, it can be of any size
    return found[0] if found else None


def in_swarm(
    db: Database, swarm_id: int, *, closed: bool, limit: int | None = None, skip: int = 0
) -> list[Vote]:
    """The open votes, and the closed ones if they are wanted, oldest first."""
    return _select(db, swarm_id, "1" if closed else "state = 'open'", limit, skip)


def as_stored(db: Database, swarm_id: int, vote_id: int) -> VoteRow:
    sql = (
        f"""SELECT name, choice FROM ballots JOIN agents ON id = agent_id WHERE vote_id = {_ROW}"""
    )
    ballots = dict(db.rows(sql, swarm_id, vote_id))
    deadline = db.value(f"SELECT deadline FROM votes WHERE id = {_ROW}", swarm_id, vote_id)
    return VoteRow(deadline, ballots)


def add(
    db: Database,
    opener: Agent,
    question: str,
    options: Sequence[str],
    *,
    voters: Sequence[Agent],
    quorum: int,
    deadline: float,
    vote_id: int | None = None,
) -> int:
    """Store an open vote, and return its id."""
    vote_id = vote_id or _next_number(db, opener.swarm_id)
    db.insert(
        "votes",
        swarm_id=opener.swarm_id,
        number=vote_id,
        opener_id=opener.id,
        question=question,
        options=json.dumps(list(options)),
        quorum=quorum,
        deadline=deadline,
    )
    set_ballots(db, opener.swarm_id, vote_id, dict.fromkeys(voter.id for voter in voters))
    return vote_id


def set_ballots(
    db: Database, swarm_id: int, vote_id: int, ballots: Mapping[int, str | None]
) -> None:
    """Replace them all. They are by the voter's id, and None is one that is awaited."""
    db.run(f"DELETE FROM ballots WHERE vote_id = {_ROW}", swarm_id, vote_id)
    for voter_id, choice in ballots.items():
        db.run(f"INSERT INTO ballots VALUES ({_ROW}, ?3, ?4)", swarm_id, vote_id, voter_id, choice)


def delete(db: Database, swarm_id: int, vote_id: int) -> None:
    db.run("DELETE FROM votes WHERE swarm_id = ? AND number = ?", swarm_id, vote_id)


def cast(db: Database, vote_id: int, voter: Agent, choice: str) -> bool:
    """Store a ballot and return True, unless the voter has cast one."""
    sql = f"""INSERT INTO ballots VALUES ({_ROW}, ?3, ?4)
              ON CONFLICT (vote_id, agent_id) DO UPDATE SET choice = ?4 WHERE choice IS NULL"""
    return bool(db.run(sql, voter.swarm_id, vote_id, voter.id, choice))


def excuse(db: Database, vote_id: int, voter: Agent) -> None:
    """Await a member's ballot no longer."""
    sql = f"DELETE FROM ballots WHERE vote_id = {_ROW} AND agent_id = ?3 AND choice IS NULL"
    db.run(sql, voter.swarm_id, vote_id, voter.id)


def set_outcome(
    db: Database,
    swarm_id: int,
    vote_id: int,
    state: VoteState,
    winner: str | None,
) -> None:
    sql = f"UPDATE votes SET state = ?3, winner = ?4 WHERE id = {_ROW}"
    db.run(sql, swarm_id, vote_id, state, winner)


def _next_number(db: Database, swarm_id: int) -> int:
    return int(db.value("SELECT max(number) FROM votes WHERE swarm_id = ?", swarm_id) or 0) + 1


def _select(
    db: Database, swarm_id: int, where: str, limit: int | None = None, skip: int = 0
) -> list[Vote]:
    sql = f"""SELECT number, question, options, quorum, deadline, state, winner,
                  (SELECT name FROM agents WHERE id = opener_id),
                  (SELECT json_group_object(name, choice)
                   FROM ballots JOIN agents ON agents.id = agent_id
                   WHERE vote_id = votes.id AND (choice IS NOT NULL OR left_at IS NULL)),
                  {mark_table.shown("vote", "votes")}
              FROM votes WHERE swarm_id = ? AND {where} ORDER BY number
              LIMIT coalesce(?, -1) OFFSET ?"""
    return [_vote(row) for row in db.rows(sql, swarm_id, limit, skip)]


def _vote(row: Any) -> Vote:
    id, question, options, quorum, deadline, state, winner, opener, choices, remote = row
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
        quorum=quorum,
        deadline=moment(deadline),
        ballots={name: choice for name, choice in voters.items() if choice is not None},
        waiting=awaited if state == VoteState.OPEN else (),
        remote=bool(remote),
    )
