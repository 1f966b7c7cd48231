"""Commands about channels."""

import click

from swarm_bus.cli.output import clock, report, table
from swarm_bus.cli.parser import (
    TextCommand,
    attach_option,
    body_from,
    command,
    open_bus,
    text_options,
)
from swarm_bus.cli.quick_send import receipt_text
from swarm_bus.model import Channel


@command(cls=TextCommand)
@click.argument("channel")
@text_options
@attach_option
def post(channel: str, text: tuple[str, ...], file: str | None, attach: tuple[str, ...]) -> None:
    """Post to a channel. Only @Name, or @all, wakes anyone.

    Subscribers get it at their next turn. Leave the channel's # out, or quote it.
    """
    body = body_from(text, file)
    receipt = open_bus().channels.post(channel, body, attach=attach)
    unheard = f"#{receipt.id} Stored, but nobody else subscribes. `swarm channels` lists who does."
    report(receipt, receipt_text(receipt) if receipt.deliveries else unheard)


@command()
@click.argument("channel")
def subscribe(channel: str) -> None:
    """Get a channel's posts from now on."""
    found = open_bus().channels.subscribe(channel)
    earlier = f" Earlier posts: `swarm log --channel {found.name}`." if found.last_post else ""
    report(found, f"Subscribed to #{found.name}.{earlier}")


@command()
@click.argument("channel")
def unsubscribe(channel: str) -> None:
    """Get only those of a channel's posts that mention you."""
    found = open_bus().channels.unsubscribe(channel)
    report(found, f"You are not subscribed to #{found.name} now.")


@command()
def channels() -> None:
    """List the channels and their subscribers."""
    found = open_bus().channels.list()
    none = "No channels. `swarm subscribe NAME` or `swarm post NAME TEXT` makes one."
    report(found, table([_row(channel) for channel in found]) or none)


def _row(channel: Channel) -> list[str]:
    last = f"last post {clock(channel.last_post)}" if channel.last_post else "no posts"
    return [f"#{channel.name}", last, ", ".join(channel.subscribers) or "no subscribers"]
