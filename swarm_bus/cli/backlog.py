"""The command that takes labelled issues."""

import os
from contextlib import suppress

import click

from swarm_bus.cli import output
from swarm_bus.cli.parser import command, interrupt_on_termination, open_bus
from swarm_bus.cli.runs import refuse_beside, show_progress
from swarm_bus.cli.teams import team_options
from swarm_bus.errors import SwarmError
from swarm_bus.model import Backlog, IssueState
from swarm_bus.util.text import plural

_AMISS = IssueState.FAILED, IssueState.NOT_STARTED, IssueState.UNPUBLISHED


@command()
@click.argument("file", required=False)
@team_options
@click.option("--label", metavar="LABEL", help="Take the open issues that have this label.")
@click.option(
    "--parallel",
    type=click.IntRange(1),
    default=2,
    show_default=True,
    metavar="N",
    help="How many runs go on at a time.",
)
@click.option("--max-runs", type=click.IntRange(1), metavar="N", help="Start at most N runs.")
@click.option("--follow", is_flag=True, help="Return, and go on taking issues in the background.")
@click.option("--dry-run", is_flag=True, help="Only say what it would take, and why not the rest.")
@click.option("--list", "listing", is_flag=True, help="List the labels that are followed.")
@click.option("--off", is_flag=True, help="Stop following --label, or every label.")
def backlog(
    file: str | None,
    template: str | None,
    values: dict[str, str],
    label: str | None,
    parallel: int,
    max_runs: int | None,
    follow: bool,
    dry_run: bool,
    listing: bool,
    off: bool,
) -> None:
    """Turn each labelled issue into a run and a pull request.

    The team is in FILE, by default swarm.toml. The oldest issue is taken first, and only if someone
    with write access has labelled it. Progress goes to stderr.
    """
    refuse_beside("listing")
    refuse_beside("off", "label")
    if listing or off:
        backlogs = open_bus().backlogs
        followed = backlogs.stop(label) if off else backlogs.list()
        rows = [_row(each, "stopped" if off else "followed") for each in followed]
        output.report(followed, output.table(rows) or "No label is followed.")
        return
    if label is None:
        raise click.UsageError("Give --label, or --list to see what is followed.")
    interrupt_on_termination()
    try:
        issues = open_bus().backlogs.take(
            file,
            label=label,
            template=template,
            values=values,
            parallel=parallel,
            max_runs=max_runs,
            follow=follow,
            dry_run=dry_run,
            progress=show_progress,
        )
    except KeyboardInterrupt:
        show_progress("Any runs that have started go on. See: swarm runs")
        raise
    rows = [(f"#{each.number}", each.state.replace("_", " "), each.reason) for each in issues]
    has_been_shown = issues and not (follow or dry_run) and _is_progress_in_output()
    if output.wants_json() or not has_been_shown:
        output.report(issues, output.table(rows) or "No open issue has that label.")
    if follow and not dry_run:
        show_progress("To see what is followed: swarm backlog --list. To stop: swarm backlog --off")
    amiss = [f"#{each.number}" for each in issues if each.state in _AMISS]
    if amiss:
        raise SwarmError(f"No pull request has come of {', '.join(amiss)}. The list says why.")


def _is_progress_in_output() -> bool:
    """As in a terminal. Progress has each issue's result."""
    with suppress(OSError):
        return os.path.sameopenfile(1, 2)
    return False


def _row(each: Backlog, state: str) -> tuple[str, ...]:
    return each.label, state, each.repository, plural(each.taken, "run"), each.error or ""
