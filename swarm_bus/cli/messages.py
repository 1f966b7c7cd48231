"""Commands that send and read mail."""

import os
import sys

import click

from swarm_bus import hosts
from swarm_bus.bus import ASK_TIMEOUT, BATCH_BYTES
from swarm_bus.cli.output import clock, report, report_whole, wants_json, writes_to_file
from swarm_bus.cli.parser import (
    TextCommand,
    attach_option,
    body_from,
    command,
    complete_member,
    duration,
    number,
    open_bus,
    text_options,
)
from swarm_bus.cli.quick_send import delivery_text, receipt_text
from swarm_bus.delivery.message_texts import in_full
from swarm_bus.errors import Invalid, WaitTimeout
from swarm_bus.model import Receipt
from swarm_bus.util.text import inert

quiet_option = click.option(
    "--quiet", is_flag=True, help="Wake nobody: the message waits for the recipient's next turn."
)


@command(cls=TextCommand)
@click.argument("to", metavar="AGENT[,AGENT]", shell_complete=complete_member)
@text_options
@attach_option
@quiet_option
@click.option("--key", metavar="KEY", help="A send that is retried with this key is stored once.")
def send(
    to: str,
    text: tuple[str, ...],
    file: str | None,
    attach: tuple[str, ...],
    quiet: bool,
    key: str | None,
) -> None:
    """Send a message to one member or several. NAME@SWARM is in another swarm."""
    body = body_from(text, file)
    _report_receipt(open_bus().send(to, body, quiet=quiet, key=key, attach=attach))


@command(cls=TextCommand)
@text_options
@quiet_option
def broadcast(text: tuple[str, ...], file: str | None, quiet: bool) -> None:
    """Send a message to every other member."""
    body = body_from(text, file)
    _report_receipt(open_bus().broadcast(body, quiet=quiet))


@command(cls=TextCommand)
@click.argument("to", metavar="AGENT", shell_complete=complete_member)
@text_options
@click.option("--timeout", type=duration, help="How long to wait; then exit 3.  [default: 100s]")
@click.option("--option", "options", metavar="TEXT", multiple=True, help="An answer to offer.")
def ask(
    to: str,
    text: tuple[str, ...],
    file: str | None,
    timeout: float | None,
    options: tuple[str, ...],
) -> None:
    """Send a question, wait for the reply, and print it."""
    body = body_from(text, file)
    wait = ASK_TIMEOUT if timeout is None else timeout
    with open_bus().asking(to, body, timeout=wait, options=options) as answer:
        report(answer, in_full(answer))


@command(cls=TextCommand)
@click.argument("message_id", metavar="ID", type=number)
@text_options
@attach_option
@quiet_option
def reply(
    message_id: int, text: tuple[str, ...], file: str | None, attach: tuple[str, ...], quiet: bool
) -> None:
    """Answer a message."""
    body = body_from(text, file)
    _report_receipt(open_bus().reply(message_id, body, quiet=quiet, attach=attach))


@command()
@click.option("--peek", is_flag=True, help="Leave the messages unread.")
@click.option("--wait", type=duration, help="Wait this long for mail; exit 3 if none comes.")
@click.option("--all", "everything", is_flag=True, help="Print all of them, however many.")
def inbox(peek: bool, wait: float | None, everything: bool) -> None:
    """Print your unread messages, about 20 kB at a time. A script's --json or file gets all."""
    bus = open_bus()
    for_script = (wants_json() or writes_to_file()) and not hosts.claimed_by(os.environ)
    max_bytes = None if everything or for_script else BATCH_BYTES
    try:
        with bus.reading(peek=peek, wait=wait, max_bytes=max_bytes) as messages:
            text = "" if wants_json() else "\n".join(map(in_full, messages))
            rest = bus.unread() - len(messages) if messages and max_bytes else 0
            if rest > 0:  # first, where it outlasts any cut
                more = f"[SWARM] {rest} more unread follow these. Run `swarm inbox` again."
                click.echo(more, err=wants_json())
            show_all = report_whole if messages and not peek else report
            show_all(messages, text or "No new messages.")
    except WaitTimeout:
        report([], "No new messages.")
        raise


@command()
@click.argument("message_id", metavar="ID", type=number)
def show(message_id: int) -> None:
    """Print one message in full, and where it stands."""
    with open_bus().showing(message_id) as message:
        lines = [in_full(message), "", f"Written {clock(message.created_at)}"]
        for delivery in message.deliveries:
            when = delivery.read_at or delivery.sent_at
            lines.append(delivery_text(delivery) + (f" at {clock(when)}" if when else ""))
        report(message, "\n".join(lines))


# Agents may run this unasked, so it must write nowhere but to stdout.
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


def _report_receipt(receipt: Receipt) -> None:
    report(receipt, receipt_text(receipt))
