"""Votes. Whoever first sees that one is over closes it: a command, the supervisor or a run."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox, probes
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Vote, VoteState
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, vote_table
from swarm_bus.util.limits import from_now, name_key, valid_label
from swarm_bus.util.text import plural

TIMEOUT = 600.0
MAX_OPTIONS = 20


class Votes:
    """`Bus.votes`. Methods return the vote as it now stands."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    @plugins.retried
    def open(
        self,
        question: str,
        options: Sequence[str],
        *,
        quorum: int | None = None,
        timeout: float | None = None,
    ) -> Vote:
        """Ask every living member but the A2A ones. The result comes to you as mail.

        By default the quorum is more than half of them, and they have ten minutes.
        """
        timeout = TIMEOUT if timeout is None else timeout
        _check(question, options, quorum, timeout)
        deadline = from_now(timeout)
        db = self._db
        me = self._scope.me_or_human()
        from_user = self._scope.is_user(me)
        dead = probes.dead_among(db, [each for each in self._members() if each.id != me.id])
        with plugins.decider(db, me.swarm_id).change():
            voters = [each for each in self._members() if not probes.is_among(each, dead)]
            if not voters:
                raise Conflict("Nobody is there to vote. `swarm members` shows who is gone.")
            quorum = quorum or len(voters) // 2 + 1
            if quorum > len(voters) + 1:  # the person may vote too
                raise Invalid(f"That quorum is out of reach, with {plural(len(voters), 'voter')}.")
            vote_id = vote_table.add(
                db, me, question, options, voters=voters, quorum=quorum, deadline=deadline
            )
            vote = self._get(vote_id)
            record_event(db, me.swarm_id, vote, me.name, "opened")
            asked = [each for each in voters if each.id != me.id]
            if asked:
                text = _request_text(vote)
                mailbox.add(db, me, asked, text, kind=Kind.NOTICE, from_user=from_user)
        dispatch.now(db, [each.id for each in asked])
        dispatch.revive_supervisors_and_links(db)  # which keeps the deadline
        return vote

    @plugins.retried
    def cast(self, vote_id: int, option: str) -> Vote:
        """Cast your one ballot, for good."""
        db = self._db
        me = self._scope.me_or_human()
        if me.binding.is_endpoint:
            raise Invalid(f"{me.name} is an A2A member, and cannot vote.")
        with plugins.decider(db, me.swarm_id).change():
            vote = self._get(vote_id)
            is_in_time = vote.state is VoteState.OPEN and time.time() < vote.deadline.timestamp()
            if is_in_time:
                if not vote_table.cast(db, vote_id, me, _chosen(vote, option)):
                    raise Conflict(f"You have cast your ballot in vote {vote_id}, and it stands.")
                record_event(db, me.swarm_id, vote, me.name, "cast")
        vote = self.show(vote_id)
        if not is_in_time:
            raise Conflict(f"Vote {vote_id} has closed, and is {standing_text(vote)}.")
        return vote

    def show(self, vote_id: int) -> Vote:
        """One vote, which is closed first if it is over."""
        vote = self._get(vote_id)
        if vote.state is not VoteState.OPEN:
            return vote
        awaited = [each for each in self._members() if each.name in vote.waiting]
        dead = probes.dead_among(self._db, awaited)
        if is_over(vote, {each.name for each in dead}, time.time()):
            with suppress(TransportError):  # with the hub away, it is shown as it stands
                told = settle(self._db, self._scope.swarm().id, vote_id, dead)
                dispatch.now(self._db, told)
        return self._get(vote_id)

    def list(self, *, closed: bool = True) -> Sequence[Vote]:
        """The swarm's votes, oldest first."""
        return vote_table.in_swarm(self._db, self._scope.swarm().id, closed=closed)

    def _get(self, vote_id: int) -> Vote:
        vote = vote_table.find(self._db, self._scope.swarm().id, vote_id)
        if not vote:
            raise NotFound(f"There is no vote {vote_id} in this swarm. `swarm vote list` has them.")
        return vote

    def _members(self) -> Sequence[Agent]:
        """Those who can vote."""
        members = agent_table.members(self._db, self._scope.swarm().id)
        return [agent for agent in members if not agent.binding.is_endpoint]


def _check(question: str, options: Sequence[str], quorum: int | None, timeout: float) -> None:
    if not valid_label(question, "question").strip():
        raise Invalid("The question is empty. Say what is to be decided.")
    if isinstance(options, str) or not 2 <= len(options) <= MAX_OPTIONS:
        raise Invalid(f"Give from 2 to {MAX_OPTIONS} options.")
    keys = {name_key(valid_label(option, "option")) for option in options}
    if "" in keys or len(keys) < len(options):
        raise Invalid("An option is empty, or is there twice. Make each one differ.")
    if quorum is not None and quorum < 1:
        raise Invalid("Make the quorum 1 or more, or leave it out.")
    if not timeout > 0:
        raise Invalid("Make the timeout above 0, or leave it out.")


def _chosen(vote: Vote, option: str) -> str:
    """The option as the opener spelt it."""
    for known in vote.tally:
        if name_key(known) == name_key(option):
            return known
    options = ", ".join(map(repr, vote.tally))
    raise Invalid(f"{option[:80]!r} is no option of vote {vote.id}. Choose one of {options}.")


# When a vote is over, and what has come of it.


def is_over(vote: Vote, dead: Collection[str], now: float) -> bool:
    """Whether an open vote's time is up, or it awaits nobody but the dead."""
    return now >= vote.deadline.timestamp() or all(name in dead for name in vote.waiting)


@plugins.retried
def settle(db: Database, swarm_id: int, vote_id: int, dead: Sequence[Agent]) -> list[int]:
    """Close a vote if it is over, and return who was told. `dead` is from a moment ago."""
    with plugins.decider(db, swarm_id).change():
        members = agent_table.members(db, swarm_id)
        still_dead = [agent for agent in members if probes.is_among(agent, dead)]
        vote = vote_table.find(db, swarm_id, vote_id)
        names = {agent.name for agent in still_dead}
        if not vote or vote.state is not VoteState.OPEN or not is_over(vote, names, time.time()):
            return []
        for agent in still_dead:
            vote_table.excuse(db, vote_id, agent)
        return close(db, swarm_id, vote_id)


@plugins.retried
def close(db: Database, swarm_id: int, vote_id: int) -> list[int]:
    """Count the ballots of a vote that is still open, and return who was told."""
    with plugins.decider(db, swarm_id).change():
        vote = vote_table.find(db, swarm_id, vote_id)
        if not vote or vote.state is not VoteState.OPEN:
            return []
        vote = _counted(vote)
        vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
        record_event(db, swarm_id, vote, "swarm", "closed")
        opener = agent_table.by_name(db, swarm_id, vote.opener)
        if not opener:
            return []
        mailbox.add(db, None, [opener], _result_text(vote), kind=Kind.NOTICE)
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


# What members are told of a vote.


def _request_text(vote: Vote) -> str:
    options = ", ".join(f'"{option}"' for option in vote.tally)
    return f"Vote {vote.id}: {vote.question}\nOptions: {options}. {how_to_cast(vote)}"


def how_to_cast(vote: Vote) -> str:
    return f"Cast your ballot with `swarm vote cast {vote.id} OPTION`."


def _result_text(vote: Vote) -> str:
    tally = ", ".join(f'"{option}" {count}' for option, count in vote.tally.items())
    return f"Vote {vote.id} is {standing_text(vote)}. Tally: {tally}. The question: {vote.question}"


def standing_text(vote: Vote) -> str:
    """Completes "The vote is …"."""
    if vote.state is VoteState.OPEN:
        return f"open, and awaits {', '.join(vote.waiting) or 'nobody'}"
    if vote.winner:
        return f'decided: "{vote.winner}"'
    if len(vote.ballots) < vote.quorum:
        return f"undecided: {plural(len(vote.ballots), 'ballot')}, for a quorum of {vote.quorum}"
    return "undecided: a tie"
