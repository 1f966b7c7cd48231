"""`swarm report`."""

import click

from swarm_bus.cli import output
from swarm_bus.cli.options import command, long_duration, number, open_bus
from swarm_bus.cli.page import as_text
from swarm_bus.runs.markdown import as_markdown
from swarm_bus.runs.wording import page_of


@command()
@click.option(
    "--since", type=long_duration, metavar="DURATION", help="Leave out what was over by then."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    help="By default, text.",
)
@click.option(
    "--pr", type=number, metavar="NUMBER", help="Post it on this GitHub pull request, through gh."
)
@click.pass_context
def report(ctx: click.Context, since: float | None, form: str | None, pr: int | None) -> None:
    """Say what needs you, what is stuck and what was finished."""
    if output.wants_json() and form not in (None, "json"):
        raise click.UsageError(f"Give --json or --format {form}, not both.")
    if form == "json":
        ctx.meta["json"] = True
    if pr is not None:
        posted = open_bus().post_report(pr, since=since)
        output.report(posted, f"{'Updated' if posted.updated else 'Posted'} {posted.url}")
        return
    found = open_bus().report(since=since)
    render = as_markdown if form == "markdown" else as_text
    output.report(found, render(page_of(found)))
