"""`swarm report`."""

import click

from swarm_bus.cli import output
from swarm_bus.cli.options import command, long_duration, number, open_bus
from swarm_bus.cli.page import as_text
from swarm_bus.runs import run_wording
from swarm_bus.runs.markdown import as_markdown
from swarm_bus.runs.wording import page_of

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    help="By default, text.",
)


def choose_format(form: str | None) -> None:
    """--format json is --json."""
    if output.wants_json() and form not in (None, "json"):
        raise click.UsageError(f"Give --json or --format {form}, not both.")
    if form == "json":
        click.get_current_context().meta["json"] = True


@command()
@click.option(
    "--since", type=long_duration, metavar="DURATION", help="Leave out what was over by then."
)
@click.option("--run", "run_id", type=number, metavar="ID", help="Report on this run instead.")
@format_option
@click.option(
    "--pr", type=number, metavar="NUMBER", help="Post it on this GitHub pull request, through gh."
)
def report(since: float | None, run_id: int | None, form: str | None, pr: int | None) -> None:
    """Say what needs you, what is stuck and what was finished."""
    choose_format(form)
    if since is not None and run_id is not None:
        raise click.UsageError("Give --since or --run, not both.")
    bus = open_bus()
    render = as_markdown if form == "markdown" else as_text
    if pr is not None:
        posted = bus.post_report(pr, since=since) if run_id is None else bus.runs.post(run_id, pr)
        output.report(posted, f"{'Updated' if posted.updated else 'Posted'} {posted.url}")
    elif run_id is None:
        found = bus.report(since=since)
        output.report(found, render(page_of(found)))
    else:
        run = bus.runs.get(run_id)
        output.report(run, render(run_wording.page_of(run)))
