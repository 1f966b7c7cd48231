"""Commands for the team's notes."""

import click

from swarm_bus.cli.output import clock, report, table, wants_json
from swarm_bus.cli.parser import (
    TextCommand,
    body_from,
    command,
    open_bus,
    text_options,
)
from swarm_bus.model import Note
from swarm_bus.util.text import inert, marked

_SCREENFUL = 10
if_version_option = click.option(
    "--if-version",
    type=click.IntRange(0),
    metavar="N",
    help="Only if the note is at this version. 0 means that there is none.",
)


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
        [
            (
                marked(each.key, each.remote),
                f"version {each.version}",
                f"by {each.by}",
                clock(each.at),
            )
            for each in notes
        ]
    )
