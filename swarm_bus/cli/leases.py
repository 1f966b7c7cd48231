"""Commands for file leases."""

import click

from swarm_bus.cli.output import clock, report, table
from swarm_bus.cli.parser import WordsCommand, command, duration, open_bus
from swarm_bus.model import Lease
from swarm_bus.util.limits import LEASE_MINUTES
from swarm_bus.util.text import one_line, plural


@command(cls=WordsCommand)
@click.argument("paths", metavar="PATH_OR_GLOB...", nargs=-1, required=True)
@click.option(
    "--for",
    "seconds",
    type=duration,
    default=f"{LEASE_MINUTES}m",
    show_default=True,
    help="How long.",
)
@click.option("--reason", metavar="TEXT", default="", help="What others are told.")
def lease(paths: tuple[str, ...], seconds: float, reason: str) -> None:
    """Keep other members' edit tools off some files.

    Writes through a shell, such as sed -i, are not caught.
    """
    taken = open_bus().lease(paths, seconds=seconds, reason=reason)
    warnings = dict.fromkeys(f"Warning: {one_line(each.warning)}" for each in taken if each.warning)
    report(taken, "\n".join([_listing(taken), *warnings]))


@command()
@click.argument("paths", metavar="[PATH_OR_GLOB...]", nargs=-1)
def release(paths: tuple[str, ...]) -> None:
    """End some of your leases, or all."""
    ended = open_bus().release(paths)
    report(ended, f"Released {plural(len(ended), 'lease')}.")


@command()
def leases() -> None:
    """List the leases in force."""
    held = open_bus().leases()
    report(held, _listing(held) or "No leases.")


def _listing(held: list[Lease]) -> str:
    rows = [
        (each.pattern, each.holder, f"until {clock(each.expires_at)}", each.reason) for each in held
    ]
    return table(rows)
