"""Commands that set agent hosts up."""

import click

from swarm_bus import bus
from swarm_bus.cli.options import command, needing_extra
from swarm_bus.cli.output import plural, report, table
from swarm_bus.errors import SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Health, SetUp

dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would change.")


@command()
@click.option("--host", type=click.Choice(HOSTS, case_sensitive=False), help="Only this host.")
@dry_run_option
def install(host: str | None, dry_run: bool) -> None:
    """Set up skills, hooks and allow rules for Claude Code and Codex."""
    _report(bus.install(host=host, dry_run=dry_run), dry_run)


@command()
@dry_run_option
def uninstall(dry_run: bool) -> None:
    """Undo what install did. Swarms and mail are kept."""
    _report(bus.uninstall(dry_run=dry_run), dry_run)


@command()
@click.pass_context
def doctor(ctx: click.Context) -> None:
    """Check the set-up, and give the fix for each failure."""
    checks = bus.doctor(swarm=ctx.meta.get("swarm"), name=ctx.meta.get("acting"))
    rows: list[tuple[str, str, str]] = []
    for check in checks:
        rows.append((check.health, check.name, check.detail))
        rows += [("", "", f"Fix: {check.fix}")] if check.fix else []
    report(checks, table(rows))
    if failed := [check.name for check in checks if check.health is Health.FAIL]:
        raise SwarmError(f"{plural(len(failed), 'check')} failed: {', '.join(failed)}.")


@command()
@click.pass_context
def mcp(ctx: click.Context) -> None:
    """Serve messaging, tasks and leases to an MCP client over stdio."""
    with needing_extra("mcp"):
        from swarm_bus.mcp import server
    server(ctx.meta.get("swarm"), ctx.meta.get("acting")).run()


def _report(results: list[SetUp], dry_run: bool) -> None:
    lines = []
    for result in results:
        summary = "would make these changes" if dry_run else "made these changes"
        summary = "failed" if result.error else summary if result.changes else "nothing to change"
        lines.append(f"{HOSTS[result.host].title}: {summary}")
        lines += [f"  {line}" for line in (*result.changes, *result.notes)]
    nothing = "Found neither Claude Code nor Codex. Install one, then run `swarm install`."
    report(results, "\n".join(lines) or nothing)
    if errors := [result.error for result in results if result.error]:
        raise SwarmError(" ".join(errors))
