"""When a vote is over, and what has come of it."""

import time
from collections.abc import Collection, Sequence

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import liveness, mailbox
from swarm_bus.model import Kind, Vote, VoteState
from swarm_bus.sharing import board
from swarm_bus.store import Database, agent_table, event_table, vote_table
from swarm_bus.work.votes import wording


def is_over(vote: Vote, dead: Collection[str], now: float) -> bool:
    """Whether an open vote's time is up, or it awaits nobody but the dead."""
    return now >= vote.deadline.timestamp() or all(name in dead for name in vote.waiting)


@board.retried
def settle(db: Database, swarm_id: int, vote_id: int, dead: Sequence[Agent]) -> list[int]:
    """Close a vote if it is over, and return who was told. `dead` is from a moment ago."""
    with board.changing(db, swarm_id):
        members = agent_table.members(db, swarm_id)
        still_dead = [agent for agent in members if liveness.is_among(agent, dead)]
        vote = vote_table.find(db, swarm_id, vote_id)
        names = {agent.name for agent in still_dead}
        if not vote or vote.state is not VoteState.OPEN or not is_over(vote, names, time.time()):
            return []
        for agent in still_dead:
            vote_table.excuse(db, vote_id, agent)
        return close(db, swarm_id, vote_id)


@board.retried
def close(db: Database, swarm_id: int, vote_id: int) -> list[int]:
    """Count the ballots of a vote that is still open, and return who was told."""
    with board.changing(db, swarm_id):
        vote = vote_table.find(db, swarm_id, vote_id)
        if not vote or vote.state is not VoteState.OPEN:
            return []
        vote = _counted(vote)
        vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
        record_event(db, swarm_id, vote, "swarm", "closed")
        opener = agent_table.by_name(db, swarm_id, vote.opener)
        if not opener:
            return []
        mailbox.post(db, None, [opener], wording.result(vote), kind=Kind.NOTICE)
        return [opener.id]


def record_event(db: Database, swarm_id: int, vote: Vote, by: str, action: str) -> None:
    outcome = {"state": vote.state, "winner": vote.winner}
    event_table.record(db, swarm_id, "vote", vote=vote.id, name=by, action=action, **outcome)


def _counted(vote: Vote) -> Vote:
    most = max(vote.tally.values())
    leaders = [option for option, count in vote.tally.items() if count == most]
    if len(leaders) > 1 or len(vote.ballots) < vote.quorum:
        return vote._replace(state=VoteState.UNDECIDED)
    return vote._replace(state=VoteState.DECIDED, winner=leaders[0])
