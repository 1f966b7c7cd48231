"""Commands for what a team agrees on: notes and votes."""

import click

from swarm_bus.cli.output import clock, report, table, wants_json
from swarm_bus.cli.parser import (
    TextCommand,
    body_from,
    command,
    duration,
    joined,
    number,
    open_bus,
    text_options,
)
from swarm_bus.model import Note, Vote, VoteState
from swarm_bus.util.text import inert, one_line
from swarm_bus.work import votes

_SCREENFUL = 10
if_version_option = click.option(
    "--if-version",
    type=click.IntRange(0),
    metavar="N",
    help="Only if the note is at this version. 0 means that there is none.",
)
vote_id = click.argument("vote_id", metavar="ID", type=number)


# Commands for the team's notes.


@command("set", cls=TextCommand)
@click.argument("key")
@text_options
@if_version_option
def set_(key: str, text: tuple[str, ...], file: str | None, if_version: int | None) -> None:
    """Write a note, in place of any with that key."""
    body = body_from(text, file, "note")
    written = open_bus().notes.set(key, body, if_version=if_version)
    report(written, _listing([written]))


@command()
@click.argument("key")
def get(key: str) -> None:
    """Print a note, with its version."""
    found = open_bus().notes.get(key)
    report(found, _in_full(found))


@command()
@click.argument("key")
@click.option(
    "--limit", type=int, help="At most this many, the newest.  [default: 10; with --json, all]"
)
def history(key: str, limit: int | None) -> None:
    """Print a note's versions, the newest first, even if it has been deleted."""
    if limit is None and not wants_json():
        limit = _SCREENFUL
    found = open_bus().notes.history(key, limit=limit)
    more = [f"(The newest {limit}. --limit shows more.)"] if len(found) == limit else []
    report(found, "\n\n".join([*map(_in_full, found), *more]))


@command("list")
def list_() -> None:
    """List the notes' keys."""
    found = open_bus().notes.list()
    report(found, _listing(found) or "No notes. `swarm note set KEY TEXT` writes one.")


@command()
@click.argument("key")
@if_version_option
def delete(key: str, if_version: int | None) -> None:
    """Delete a note. Its texts stay in its history."""
    deleted = open_bus().notes.delete(key, if_version=if_version)
    report(deleted, f'Deleted note "{deleted.key}", which was at version {deleted.version}.')


@command(cls=click.Group, commands=[set_, get, history, list_, delete])
def note() -> None:
    """Keep what the team has agreed on, by key."""


def _in_full(version: Note) -> str:
    text = "(deleted)" if version.text is None else inert(version.text).rstrip()
    return f"{_listing([version])}\n\n{text}"


def _listing(notes: list[Note]) -> str:
    return table(
        [(each.key, f"version {each.version}", f"by {each.by}", clock(each.at)) for each in notes]
    )


# Commands for votes.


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
    report(opened, _vote_in_full(opened) + own)


@command(cls=TextCommand, context_settings={"ignore_unknown_options": True})  # a ballot may be -1
@vote_id
@click.argument("option", nargs=-1, required=True)
def cast(vote_id: int, option: tuple[str, ...]) -> None:
    """Cast your one ballot."""
    found = open_bus().votes.cast(vote_id, joined(option))
    report(found, inert(f"Your ballot is cast. Vote {found.id} is {votes.standing_text(found)}."))


@command()
@vote_id
def show(vote_id: int) -> None:
    """Show a vote, with its ballots."""
    found = open_bus().votes.show(vote_id)
    report(found, _vote_in_full(found))


@command("list")
def list_votes() -> None:
    """List the votes."""
    found = open_bus().votes.list()
    rows = [(f"Vote {each.id}", each.state, each.winner or "", each.question) for each in found]
    report(found, table(rows) or "No votes.")


@command(cls=click.Group, commands=[open_, cast, show, list_votes])
def vote() -> None:
    """Put a question to the team."""


def _vote_in_full(vote: Vote) -> str:
    state = f"It is {votes.standing_text(vote)}."
    if vote.state is VoteState.OPEN:
        state += f" Quorum: {vote.quorum}. It closes by {clock(vote.deadline)}."
    rows = [
        (option, str(count), ", ".join(n for n, choice in vote.ballots.items() if choice == option))
        for option, count in vote.tally.items()
    ]
    title = f"Vote {vote.id}, by {vote.opener}: {one_line(vote.question)}"
    return inert("\n".join([title, table(rows), state]))
