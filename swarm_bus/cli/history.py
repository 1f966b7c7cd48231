"""Commands about past messages."""

import sys
import time

import click

from swarm_bus.cli import output
from swarm_bus.cli.output import clock, report, wants_json
from swarm_bus.cli.parser import command, complete_member, long_duration, number, open_bus
from swarm_bus.delivery.message_texts import attached
from swarm_bus.model import Kind, Message, moment
from swarm_bus.util.text import inert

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
@click.option("--channel", metavar="CHANNEL", help="Only this channel's posts.")
@click.option("--search", metavar="WORDS", help="Only with all of these words.")
@click.option("--since", type=long_duration, metavar="DURATION", help="Only from this long ago.")
@click.option(
    "--limit", type=int, help="At most this many, the newest.  [default: 50; with --json, all]"
)
def log(
    party: str | None,
    thread: int | None,
    channel: str | None,
    search: str | None,
    since: float | None,
    limit: int | None,
) -> None:
    """Show or search the swarm's history. Nothing is marked read."""
    if limit is None:
        limit = sys.maxsize if wants_json() else _SCREENFUL
    found = open_bus().log(
        party=party, thread=thread, channel=channel, search=search, since=since, limit=limit
    )
    lines = [] if wants_json() else [_entry(message) for message in found]
    if len(lines) == limit:
        lines.insert(0, f"(The newest {limit}. --limit shows more.)")
    report(found, "\n".join(lines) or "No messages.")


def _age(text: str) -> float:
    """Elsewhere a bare number is seconds, but whoever writes one here most likely means days."""
    seconds = long_duration(text)
    if seconds and not text.strip()[-1].isalpha():
        number = text.strip()
        raise click.BadParameter(f"Give a unit: {number}d for days, or {number}s for seconds.")
    return seconds


@command()
@click.option(
    "--older-than",
    type=_age,
    metavar="DURATION",
    required=True,
    help="The age from which history goes, with its unit, such as 30d.",
)
@click.option("--all", "every_swarm", is_flag=True, help="Prune every swarm.")
@output.yes_option
def prune(older_than: float, every_swarm: bool, yes: bool) -> None:
    """Delete old history, for good.

    That is messages, finished tasks, notes' earlier versions, alerts, events and runs. A run's
    branch and worktrees go with it if their work has landed. Unread mail, questions that await an
    answer, and unfinished work are kept.
    """
    bus = open_bus()

    def preview() -> str:
        counts = bus.cleanup.prune(older_than, every_swarm=every_swarm, dry_run=True)
        if not any(counts.values()):
            return ""
        where = "every swarm" if every_swarm else f'swarm "{bus.swarm().name}"'
        cutoff = clock(moment(time.time() - older_than))
        with_runs = "A run's branch and worktrees go with it if their work has landed."
        text = f"This deletes for good, in {where}, from before {cutoff}: {output.amounts(counts)}"
        return f"{text}\n{with_runs}" if "runs" in counts else text

    output.ask(preview, yes=yes)
    counts = bus.cleanup.prune(older_than, every_swarm=every_swarm)
    report(counts, f"Deleted {output.amounts(counts)}.")


def _entry(message: Message) -> str:
    names = ", ".join(delivery.to for delivery in message.deliveries)
    to = "everyone" if message.kind is Kind.BROADCAST else names
    if message.channel:
        to = f"#{message.channel}"
    head = f"#{message.id} {clock(message.created_at)} {message.sender} → {to}"
    if message.reply_to:
        head += f" (reply to #{message.reply_to})"
    if message.from_user:
        head += " (from the user)"
    if message.remote:
        head += " (remote)"
    text = "\n".join([inert(message.body), *map(attached, message.attachments)])
    return f"{head}\n    " + text.replace("\n", "\n    ")
