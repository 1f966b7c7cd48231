"""What members are told of a vote."""

from swarm_bus.core.text import plural
from swarm_bus.model import Vote, VoteState


def request(vote: Vote) -> str:
    options = ", ".join(f'"{option}"' for option in vote.tally)
    return f"Vote {vote.id}: {vote.question}\nOptions: {options}. {how_to_cast(vote)}"


def how_to_cast(vote: Vote) -> str:
    return f"Cast your ballot with `swarm vote cast {vote.id} OPTION`."


def result(vote: Vote) -> str:
    tally = ", ".join(f'"{option}" {count}' for option, count in vote.tally.items())
    return f"Vote {vote.id} is {standing(vote)}. Tally: {tally}. The question: {vote.question}"


def standing(vote: Vote) -> str:
    """Completes "The vote is …"."""
    if vote.state is VoteState.OPEN:
        return f"open, and awaits {', '.join(vote.waiting) or 'nobody'}"
    if vote.winner:
        return f'decided: "{vote.winner}"'
    if len(vote.ballots) < vote.quorum:
        return f"undecided: {plural(len(vote.ballots), 'ballot')}, for a quorum of {vote.quorum}"
    return "undecided: a tie"
