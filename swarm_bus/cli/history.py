"""Commands about past messages."""

import sys

import click

from swarm_bus.cli.options import command, complete_member, duration, number, open_bus
from swarm_bus.cli.output import clock, plural, report, wants_json
from swarm_bus.delivery.text import inert
from swarm_bus.model import Kind, Message

_SCREENFUL = 50


@command()
@click.option(
    "--with",
    "party",
    metavar="AGENT",
    shell_complete=complete_member,
    help="Only from or to this member.",
)
@click.option("--thread", metavar="ID", type=number, help="Only this message's thread.")
@click.option("--search", metavar="WORDS", help="Only with all of these words.")
@click.option("--since", type=duration, help="Only from this long ago.")
@click.option(
    "--limit", type=int, help="At most this many, the newest.  [default: 50; with --json, all]"
)
def log(
    party: str | None,
    thread: int | None,
    search: str | None,
    since: float | None,
    limit: int | None,
) -> None:
    """Show or search the swarm's history. Nothing is marked read."""
    most = limit if limit is not None else sys.maxsize if wants_json() else _SCREENFUL
    found = open_bus().log(party=party, thread=thread, search=search, since=since, limit=most)
    lines = [] if wants_json() else [_entry(message) for message in found]
    if len(lines) == most:
        lines.insert(0, f"(The newest {most}. --limit shows more.)")
    report(found, "\n".join(lines) or "No messages.")


@command()
@click.option("--older-than", type=duration, required=True, help="The age from which history goes.")
@click.option("--all", "every_swarm", is_flag=True, help="Prune every swarm.")
def prune(older_than: float, every_swarm: bool) -> None:
    """Delete old history. Unread mail is always kept."""
    pruned = open_bus().prune(older_than, every_swarm=every_swarm)
    report({"messages": pruned}, f"Deleted {plural(pruned, 'message')}.")


def _entry(message: Message) -> str:
    names = ", ".join(delivery.to for delivery in message.deliveries)
    to = "everyone" if message.kind is Kind.BROADCAST else names
    notes = (
        f" (reply to #{message.reply_to})" * bool(message.reply_to) + " (remote)" * message.remote
    )
    head = f"#{message.id} {clock(message.created_at)} {message.sender} → {to}{notes}"
    return f"{head}\n    " + inert(message.body).replace("\n", "\n    ")
