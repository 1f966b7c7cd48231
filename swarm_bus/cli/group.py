"""The list of commands. A command's module loads when it is used."""

from importlib import import_module
from typing import Any

import click

from swarm_bus import __version__
from swarm_bus.cli.options import scope_options
from swarm_bus.errors import suggest

# Section of the help -> module -> commands.
SECTIONS = {
    "Talk": {
        "messages": "send broadcast ask reply inbox show attachment",
        "history": "log prune",
    },
    "Channels": {"channels": "post subscribe unsubscribe channels"},
    "Work": {"tasks": "task", "leases": "lease release leases"},
    "Agreeing": {"notes": "note vote"},
    "Alerts": {"alerts": "alerts approve deny"},
    "Members": {"members": "join leave whoami members status profile read"},
    "Tabs": {
        "tabs": "spawn reap rename move workspaces rename-workspace focus interrupt restart stop"
    },
    "Teams": {"teams": "init up down watch diff merge", "runs": "run runs report"},
    "Swarms": {"swarms": "create swarms delete reset restore import"},
    "Machines": {"cluster": "hub link unlink links"},
    "A2A": {"a2a": "discover register-a2a unregister-a2a serve"},
    "Set-up": {"install": "install uninstall doctor mcp demo completion help"},
}
MODULES = {
    command: module
    for section in SECTIONS.values()
    for module, commands in section.items()
    for command in commands.split()
}
# Agents take a suggestion as an order, so none of these is ever offered for a mistyped command.
_DELETING = {
    *("delete", "reset", "restore", "prune", "reap", "down", "stop", "restart"),
    *("leave", "release", "unsubscribe", "unregister-a2a", "uninstall", "unlink"),
}


class Commands(click.Group):
    """Loads commands lazily, and lists them by section."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        module = import_module(f"{__package__}.{MODULES[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in MODULES and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}.{suggest(args[0], MODULES, never=_DELETING)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            names = " ".join(section.values()).split()
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            rows = [(str(command.name), command.get_short_help_str(70)) for command in commands]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    "swarm",
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="swarm %(version)s")
@scope_options
@click.pass_context
def cli(ctx: click.Context) -> None:
    """A message bus for coding agents."""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())
