"""Votes. Whoever first sees that one is over closes it: a command, the supervisor or a run."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox, probes
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Vote, VoteState, changes
from swarm_bus.model.agent import Agent, names_person
from swarm_bus.model.changes import Change, Verdict
from swarm_bus.store import Database, agent_table, event_table, vote_table
from swarm_bus.util.limits import check_part, from_now, name_key
from swarm_bus.util.text import options_line, plural
from swarm_bus.work.team import Team

TIMEOUT = 600.0


class Votes:
    """`Bus.votes`. Methods return the vote as it now stands."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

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
        if not timeout > 0:
            raise Invalid("Make the timeout above 0, or leave it out.")
        several = () if isinstance(options, str) else tuple(options)
        what = changes.OpenVote(question, several, quorum, from_now(timeout))
        changes.check(what)
        db = self._db
        me = self._scope.me_or_human()
        by_user = self._scope.is_user(me)
        dead = probes.dead_among(db, [each for each in self._members() if each.id != me.id])

        def make() -> Change:
            voters = [each.name for each in self._members() if not probes.is_among(each, dead)]
            return Change(me.name, time.time(), what._replace(voters=tuple(voters)), by_user)

        verdict = plugins.decider(db, me.swarm_id).decide(make)
        vote = self._get(verdict.number)
        dispatch.now(db, verdict.told)
        dispatch.revive_supervisors_and_links(db)  # which keeps the deadline
        return vote

    def cast(self, vote_id: int, option: str) -> Vote:
        """Cast your one ballot, for good."""
        db = self._db
        me = self._scope.me_or_human()
        what = changes.Cast(vote_id, option.encode(errors="replace").decode())
        verdict = plugins.decider(db, me.swarm_id).decide(
            lambda: Change(me.name, time.time(), what)
        )
        vote = self.show(vote_id)
        if not verdict.number:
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
                decider = plugins.decider(self._db, self._scope.swarm().id)
                verdict = decider.decide(lambda: closing(self._db, vote_id, dead))
                dispatch.now(self._db, verdict.told)
        return self._get(vote_id)

    def list(
        self, *, closed: bool = True, limit: int | None = None, skip: int = 0
    ) -> Sequence[Vote]:
        """The swarm's votes, oldest first: up to `limit`, after the first `skip`."""
        check_part(limit, skip)
        swarm_id = self._scope.swarm().id
        return vote_table.in_swarm(self._db, swarm_id, closed=closed, limit=limit, skip=skip)

    def _get(self, vote_id: int) -> Vote:
        return _get(self._db, self._scope.swarm().id, vote_id)

    def _members(self) -> Sequence[Agent]:
        """Those who can vote."""
        members = agent_table.members(self._db, self._scope.swarm().id)
        return [agent for agent in members if not agent.binding.is_endpoint]


def _get(db: Database, swarm_id: int, vote_id: int) -> Vote:
    vote = vote_table.find(db, swarm_id, vote_id)
    if not vote:
        raise NotFound(f"There is no vote {vote_id} in this swarm. `swarm vote list` has them.")
    return vote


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


def closing(db: Database, vote_id: int, dead: Sequence[Agent]) -> Change:
    """The change that closes a vote if it is over. `dead` is from a moment ago."""
    members = agent_table.with_ids(db, [each.id for each in dead])
    still_dead = tuple(each.name for each in members if probes.is_among(each, dead))
    return Change(None, time.time(), changes.CloseVote(vote_id, still_dead))


def close(db: Database, swarm_id: int, vote_id: int) -> None:
    """Count the ballots of a vote that is still open."""
    change = Change(None, time.time(), changes.CloseVote(vote_id, at_once=True))
    with db.write():
        plugins.decider(db, swarm_id).propose(change)


# The part of `rule` for votes


def add(team: Team, me: str, change: Change, what: changes.OpenVote) -> Verdict:
    db = team.db
    voters = [team.row(each.name) for each in team.workers(what.voters)]
    if not voters:
        raise Conflict("Nobody is there to vote. `swarm members` shows who is gone.")
    quorum = what.quorum or len(voters) // 2 + 1
    if quorum > len(voters) + 1:  # the person may vote too
        raise Invalid(f"That quorum is out of reach, with {plural(len(voters), 'voter')}.")
    opener = team.row(me)
    vote_id = vote_table.add(
        db,
        opener,
        what.question,
        what.options,
        voters=voters,
        quorum=quorum,
        deadline=what.deadline,
    )
    vote = _get(db, team.swarm_id, vote_id)
    record_event(db, team.swarm_id, vote, me, "opened")
    asked = [each for each in voters if each.id != opener.id and team.makes_notices]
    if asked:
        text = _request_text(vote)
        mailbox.add(db, opener, asked, text, kind=Kind.NOTICE, from_user=change.by_user)
    return Verdict(vote_id, tuple(each.id for each in asked))


def add_ballot(team: Team, me: str, at: float, cast: changes.Cast) -> Verdict:
    """The verdict has no number if the ballot is too late."""
    if not names_person(me) and not team.worker(me):
        raise Invalid(f"{me} is an A2A member, and cannot vote.")
    vote = _get(team.db, team.swarm_id, cast.vote)
    if vote.state is not VoteState.OPEN or at >= vote.deadline.timestamp():
        return Verdict()
    if not vote_table.cast(team.db, vote.id, team.row(me), _chosen(vote, cast.option)):
        raise Conflict(f"You have cast your ballot in vote {vote.id}, and it stands.")
    record_event(team.db, team.swarm_id, vote, me, "cast")
    return Verdict(vote.id)


def count(team: Team, at: float, what: changes.CloseVote) -> Verdict:
    db, swarm_id = team.db, team.swarm_id
    vote = vote_table.find(db, swarm_id, what.vote)
    if not vote or vote.state is not VoteState.OPEN:
        return Verdict()
    ballots = vote_table.as_stored(db, swarm_id, vote.id).ballots
    awaited = (team.worker(name) for name, choice in ballots.items() if choice is None)
    vote = vote._replace(waiting=tuple(each.name for each in awaited if each))
    dead = [each.name for each in team.workers(what.dead)]
    if not (what.at_once or is_over(vote, dead, at)):
        return Verdict()
    for name in dead:
        vote_table.excuse(db, vote.id, team.row(name))
    vote = _counted(vote)
    vote_table.set_outcome(db, swarm_id, vote.id, vote.state, vote.winner)
    record_event(db, swarm_id, vote, "swarm", "closed")
    if not team.makes_notices:
        return Verdict(vote.id)
    opener, remote = team.row(vote.opener), team.has_untrusted_text()
    mailbox.add(db, None, [opener], _result_text(vote), kind=Kind.NOTICE, remote=remote)
    return Verdict(vote.id, (opener.id,))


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
    return f"Vote {vote.id}: {vote.question}\n{options_line(vote.tally)} {how_to_cast(vote)}"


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
