"""The command that prints an attachment. It writes nowhere else, so agents may run it unasked."""

import os
import sys

import click

from swarm_bus import hosts
from swarm_bus.cli.options import command, number, open_bus
from swarm_bus.cli.output import report, wants_json
from swarm_bus.core.text import inert
from swarm_bus.errors import Invalid


@command()
@click.argument("message_id", metavar="ID", type=number)
@click.argument("name", required=False)
def attachment(message_id: int, name: str | None) -> None:
    """Print a message's attachment. A script's pipe or file gets the exact bytes.

    If there are several, NAME is one's name, or its number from 1.
    """
    content = open_bus().attachment(message_id, name)
    is_for_agent = hosts.claimed_by(os.environ) or os.environ.get(hosts.IS_AGENT)
    if not (wants_json() or is_for_agent or sys.stdout is None or sys.stdout.isatty()):
        click.echo(content, nl=False)
        return
    try:
        text = content.decode()
    except UnicodeDecodeError:
        raise Invalid(
            f"That file is not text. `swarm show {message_id}` gives the path of its copy."
        ) from None
    report({"text": text}, inert(text).removesuffix("\n"))
