"""Write the command reference from the commands' help: .venv/bin/python -m scripts.reference

It also copies the allow list into Gemini CLI's policy for read-only members.
"""

import inspect
import re
from pathlib import Path

import click

from swarm_bus.cli.parser import cli
from swarm_bus.hosts.gemini.commands import READ_ONLY
from swarm_bus.operations import SECTIONS, UNASKED

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
MARK = "<!-- Everything below is written by scripts/reference.py. -->"


def is_own_flag(param):
    return isinstance(param, click.Option) and param.expose_value and not param.hidden


def describe(command, parent):
    ctx = click.Context(command, parent=parent, info_name=command.name)
    usage = " ".join(piece for piece in command.collect_usage_pieces(ctx) if piece != "[OPTIONS]")
    yield f"### {ctx.command_path.removeprefix('swarm ')}\n"
    yield f"`{ctx.command_path} {usage}".rstrip() + "`\n"
    yield f"{inspect.cleandoc(command.help)}\n"
    own = (param.get_help_record(ctx) for param in command.params if is_own_flag(param))
    if options := [f"- `{flags}`: {' '.join(text.split())}" for flags, text in own]:
        yield "\n".join(options) + "\n"
    for subcommand in getattr(command, "commands", {}).values():
        yield from describe(subcommand, ctx)


def page():
    root = click.Context(cli, info_name="swarm")
    parts = [PAGE.read_text().partition(MARK)[0] + MARK + "\n"]
    for title, section in SECTIONS.items():
        parts.append(f"## {title}\n")
        for operation in section:
            parts += describe(cli.get_command(root, operation.name), root)
    return "\n".join(parts)


def gemini_policy():
    """It ships in the package, where no member can change it, so it cannot be made on demand."""
    return re.sub(r"swarm \(.*?\)", f"swarm ({'|'.join(UNASKED)})", READ_ONLY.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
    READ_ONLY.write_text(gemini_policy())
