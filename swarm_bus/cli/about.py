"""Commands that show how swarm is used."""

import click
from click.shell_completion import get_completion_class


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
@click.pass_context
def help_(ctx: click.Context, names: tuple[str, ...]) -> None:
    """Show the help for swarm, or for one command."""
    ctx = ctx.find_root()
    for name in names:
        if isinstance(ctx.command, click.Group):
            _, command, _ = ctx.command.resolve_command(ctx, [name])
            ctx = click.Context(command or ctx.command, parent=ctx, info_name=name)
    click.echo(ctx.get_help())
