"""What a caller can do with votes."""

import time
from collections.abc import Sequence
from contextlib import suppress

from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import from_now, name_key, valid_label
from swarm_bus.core.text import plural
from swarm_bus.delivery import dispatch, liveness, mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Vote, VoteState
from swarm_bus.sharing import board
from swarm_bus.store import agent_table, vote_table
from swarm_bus.work.votes import closing, wording

TIMEOUT = 600.0
MAX_OPTIONS = 20


class Votes:
    """`Bus.votes`. Methods return the vote as it now stands."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    @board.retried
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
        me = self._scope.speaker()
        from_user = self._scope.is_user(me)
        dead = liveness.dead_among(db, [each for each in self._members() if each.id != me.id])
        with board.changing(db, me.swarm_id):
            voters = [each for each in self._members() if not liveness.is_among(each, dead)]
            if not voters:
                raise Conflict("Nobody is there to vote. `swarm members` shows who is gone.")
            quorum = quorum or len(voters) // 2 + 1
            if quorum > len(voters) + 1:  # the person may vote too
                raise Invalid(f"That quorum is out of reach, with {plural(len(voters), 'voter')}.")
            vote_id = vote_table.add(
                db, me, question, options, voters=voters, quorum=quorum, deadline=deadline
            )
            vote = self._get(vote_id)
            closing.record_event(db, me.swarm_id, vote, me.name, "opened")
            asked = [each for each in voters if each.id != me.id]
            if asked:
                text = wording.request(vote)
                mailbox.post(db, me, asked, text, kind=Kind.NOTICE, from_user=from_user)
        dispatch.now(db, [each.id for each in asked])
        dispatch.revive_watchers(db)  # which keeps the deadline
        return vote

    @board.retried
    def cast(self, vote_id: int, option: str) -> Vote:
        """Cast your one ballot, for good."""
        db = self._db
        me = self._scope.speaker()
        if me.binding.is_endpoint:
            raise Invalid(f"{me.name} is an A2A member, and cannot vote.")
        with board.changing(db, me.swarm_id):
            vote = self._get(vote_id)
            is_in_time = vote.state is VoteState.OPEN and time.time() < vote.deadline.timestamp()
            if is_in_time:
                if not vote_table.cast(db, vote_id, me, _chosen(vote, option)):
                    raise Conflict(f"You have cast your ballot in vote {vote_id}, and it stands.")
                closing.record_event(db, me.swarm_id, vote, me.name, "cast")
        vote = self.show(vote_id)
        if not is_in_time:
            raise Conflict(f"Vote {vote_id} has closed, and is {wording.standing(vote)}.")
        return vote

    def show(self, vote_id: int) -> Vote:
        """One vote, which is closed first if it is over."""
        vote = self._get(vote_id)
        if vote.state is not VoteState.OPEN:
            return vote
        awaited = [each for each in self._members() if each.name in vote.waiting]
        dead = liveness.dead_among(self._db, awaited)
        if closing.is_over(vote, {each.name for each in dead}, time.time()):
            with suppress(TransportError):  # with the hub away, it is shown as it stands
                told = closing.settle(self._db, self._scope.swarm().id, vote_id, dead)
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
