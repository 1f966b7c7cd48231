"""Commands for votes."""

import click

from swarm_bus.cli.output import clock, report, table
from swarm_bus.cli.parser import (
    TextCommand,
    command,
    duration,
    joined,
    number,
    open_bus,
)
from swarm_bus.model import Vote, VoteState
from swarm_bus.util.text import inert, marked, one_line
from swarm_bus.work import votes

vote_id = click.argument("vote_id", metavar="ID", type=number)


@command("open", cls=TextCommand)
@click.argument("question", nargs=-1, required=True)
@click.option("--option", "options", metavar="TEXT", multiple=True, help="Give two or more.")
@click.option("--quorum", type=int, metavar="N", help="The fewest ballots. By default, over half.")
@click.option("--timeout", type=duration, metavar="DURATION", help="By default, 10m.")
def open_(
    question: tuple[str, ...], options: tuple[str, ...], quorum: int | None, timeout: float | None
) -> None:
    """Ask every member. The result comes to you as mail."""
    opened = open_bus().votes.open(joined(question), options, quorum=quorum, timeout=timeout)
    own = f"\n{votes.how_to_cast(opened)}" if opened.opener in opened.waiting else ""
    report(opened, _in_full(opened) + own)


@command(cls=TextCommand, context_settings={"ignore_unknown_options": True})  # a ballot may be -1
@vote_id
@click.argument("option", nargs=-1, required=True)
def cast(vote_id: int, option: tuple[str, ...]) -> None:
    """Cast your one ballot."""
    found = open_bus().votes.cast(vote_id, joined(option))
    standing = marked(f"Vote {found.id} is {votes.standing_text(found)}.", found.remote)
    report(found, inert(f"Your ballot is cast. {standing}"))


@command()
@vote_id
def show(vote_id: int) -> None:
    """Show a vote, with its ballots."""
    found = open_bus().votes.show(vote_id)
    report(found, _in_full(found))


@command("list")
def list_() -> None:
    """List the votes."""
    found = open_bus().votes.list()
    rows = [
        (f"Vote {each.id}", each.state, marked(each.winner or "", each.remote), each.question)
        for each in found
    ]
    report(found, table(rows) or "No votes.")


@command(cls=click.Group, commands=[open_, cast, show, list_])
def vote() -> None:
    """Put a question to the team."""


def _in_full(vote: Vote) -> str:
    state = f"It is {votes.standing_text(vote)}."
    if vote.state is VoteState.OPEN:
        state += f" Quorum: {vote.quorum}. It closes by {clock(vote.deadline)}."
    rows = [
        (option, str(count), ", ".join(n for n, choice in vote.ballots.items() if choice == option))
        for option, count in vote.tally.items()
    ]
    title = f"Vote {vote.id}, by {vote.opener}: {marked(one_line(vote.question), vote.remote)}"
    return inert("\n".join([title, table(rows), state]))
