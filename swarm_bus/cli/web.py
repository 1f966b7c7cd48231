"""The command for the page."""

from contextlib import suppress

import click

from swarm_bus.cli.output import report
from swarm_bus.cli.parser import command, interrupt_on_termination, open_bus
from swarm_bus.util.text import plural


@command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="By default 8791, or the one in use. 0 picks a free one.",
)
@click.option("--public-url", metavar="URL", help="Its address behind a proxy, as https://NAME.")
@click.option("--detach", is_flag=True, help="Return at once, and keep it on in the background.")
@click.option("--off", is_flag=True, help="End the server, and unpair every browser and script.")
def web(port: int | None, public_url: str | None, detach: bool, off: bool) -> None:
    """Serve a page for all your swarms, and pair a browser.

    It listens on this machine only. Run it again for another link.
    """
    from swarm_bus.web_access import LINK_MINUTES

    if off and (detach or port is not None or public_url is not None):
        raise click.UsageError("--off goes with no other option.")
    page = open_bus().web
    if off:
        ended = page.off()
        report({"sessions": ended}, f"The page is off. Ended {plural(ended, 'session')}.")
        return
    interrupt_on_termination()
    pairing = page.start(port=port, public_url=public_url, detach=detach)
    stays = pairing.is_new and not detach
    text = (
        f"Open this link to pair a browser. It works once, within {LINK_MINUTES} minutes:\n\n"
        f"  {pairing.url}\n\n"
        f"The page is {'' if pairing.is_new else 'already '}served on port {pairing.port}. "
        + ("Ctrl-C ends it." if stays else "To end it: swarm web --off")
    )
    with suppress(KeyboardInterrupt):
        report(pairing, text)
        if stays:
            page.wait()
