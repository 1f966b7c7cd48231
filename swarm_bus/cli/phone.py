"""The command that pairs a phone."""

import io
from urllib.parse import urlsplit

import click

from swarm_bus.cli.output import report, wants_json
from swarm_bus.cli.parser import command, open_bus
from swarm_bus.model import PairedPhone
from swarm_bus.util.network import is_loopback


@command()
@click.option("--server", metavar="URL", help="An ntfy server of your own, in place of ntfy.sh.")
@click.option("--token-env", metavar="VAR", help="The variable that holds its access token.")
@click.option("--off", is_flag=True, help="Send nothing more, and forget the topic.")
def phone(server: str | None, token_env: str | None, off: bool) -> None:
    """Get alerts on your phone, and answer them there."""
    if off and (server is not None or token_env is not None):
        raise click.UsageError("--off takes no other option.")
    if off:
        was_paired = open_bus().phone.unpair()
        done = "The phone is unpaired, and its buttons do nothing now."
        report({"server": None, "topic": None}, done if was_paired else "No phone is paired.")
        return
    paired = open_bus().phone.pair(server, token_env=token_env)
    report(paired, "" if wants_json() else _instructions(paired))


def _instructions(paired: PairedPhone) -> str:
    address = urlsplit(paired.server)
    link = f"ntfy://{address.netloc}/{paired.topic}"
    lines = [
        f"{paired.server} will see each alert, with the commands and questions in it, how each",
        "run ends, this machine's name, and the buttons that you press. Known secrets are masked.",
        "",
        "Install the ntfy app. On Android, scan this code. On iOS, subscribe to the topic by hand.",
        "",
        _qr_code(link if address.scheme == "https" else f"{link}?secure=false"),
        f"  Server: {paired.server}",
        f"  Topic:  {paired.topic}",
        "",
        "Whoever knows the topic can read your alerts and answer them, so keep it to yourself.",
        "A test has been sent, which the app shows once you have subscribed.",
    ]
    if not paired.is_new:
        lines.append(
            "This is the same topic as before. For a new one, run `swarm phone --off` first."
        )
    if is_loopback(address.hostname or ""):
        lines.append("A phone cannot reach this address unless you forward the port to it.")
    return "\n".join(lines)


def _qr_code(link: str) -> str:
    import segno

    drawn = io.StringIO()
    segno.make(link, error="l", micro=False).terminal(drawn, compact=True, border=2)
    return drawn.getvalue()
