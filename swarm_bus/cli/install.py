"""Commands that set agent hosts up, and show how swarm is used."""

import os
from contextlib import suppress

import click
from click.shell_completion import get_completion_class

from swarm_bus import bus
from swarm_bus.cli.output import report, table
from swarm_bus.cli.parser import command
from swarm_bus.errors import SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Health, SetUp
from swarm_bus.util.text import plural

dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would change.")


@command()
@click.option(
    "--host",
    "hosts",
    type=click.Choice(HOSTS, case_sensitive=False),
    multiple=True,
    help="Only this host. May be repeated.",
)
@dry_run_option
@click.option("--hook-script", is_flag=True, hidden=True)  # for hooks/plugin.sh, of any release
def install(hosts: tuple[str, ...], dry_run: bool, hook_script: bool) -> None:
    """Set up skills, hooks and allow rules for your agent programs."""
    if hook_script:
        from swarm_bus.install import installation

        if len(hosts) != 1:
            raise click.UsageError("--hook-script needs one --host.")
        click.echo(os.fsencode(installation.hook_script(HOSTS[hosts[0]], os.environ)), nl=False)
        return
    results = []
    for host in hosts or [None]:
        results += bus.install(host=host, dry_run=dry_run)
    _report(results, dry_run)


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
        if check.fix:
            rows.append(("", "", f"Fix: {check.fix}"))
    report(checks, table(rows))
    failed = [check.name for check in checks if check.health is Health.FAIL]
    if failed:
        raise SwarmError(f"{plural(len(failed), 'check')} failed: {', '.join(failed)}.")


@command()
@click.option("--in-parent-group", is_flag=True, hidden=True)
@click.pass_context
def mcp(ctx: click.Context, in_parent_group: bool) -> None:
    """Serve the bus to an MCP client over stdio."""
    from swarm_bus.mcp import serve

    if in_parent_group:
        with suppress(OSError):  # it leads a session, and so must stay
            os.setpgid(0, os.getpgid(os.getppid()))
    serve(ctx.meta.get("swarm"), ctx.meta.get("acting"))


@click.command()
def demo() -> None:
    """Show a real exchange on throw-away state, with no agent or key."""
    from swarm_bus.cli.demo import run

    run(click.echo)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    In ~/.zshrc, for example: eval "$(swarm completion zsh)"
    """
    script = get_completion_class(shell)
    if script:
        click.echo(script(ctx.find_root().command, {}, "swarm", "_SWARM_COMPLETE").source())


@click.command("help")
@click.argument("names", metavar="[COMMAND]", nargs=-1)
@click.option("--all", "all_commands", is_flag=True, help="List every command.")
@click.pass_context
def help_(ctx: click.Context, names: tuple[str, ...], all_commands: bool) -> None:
    """Show the help for swarm, or for one command."""
    ctx.meta["all_commands"] = all_commands
    ctx = ctx.find_root()
    for name in names:
        if isinstance(ctx.command, click.Group):
            _, command, _ = ctx.command.resolve_command(ctx, [name])
            ctx = click.Context(command or ctx.command, parent=ctx, info_name=name)
    click.echo(ctx.get_help())


def _report(results: list[SetUp], dry_run: bool) -> None:
    lines = []
    for result in results:
        lines.append(f"{HOSTS[result.host].title}: {_summary(result, dry_run)}")
        lines += [f"  {line}" for line in (*result.changes, *result.notes)]
    titles = " nor ".join(host.title for host in HOSTS.values())
    nothing = f"Found neither {titles}. Install one, then run `swarm install`."
    report(results, "\n".join(lines) or nothing)
    errors = [result.error for result in results if result.error]
    if errors:
        raise SwarmError(" ".join(errors))


def _summary(result: SetUp, dry_run: bool) -> str:
    if result.error:
        return "failed"
    if not result.changes:
        return "nothing to change"
    return "would make these changes" if dry_run else "made these changes"
