"""Write the command reference from the commands' help: .venv/bin/python -m scripts.reference

It also copies the allow list into Gemini CLI's policy for read-only members.
"""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import click

from swarm_bus.cli.parser import cli
from swarm_bus.hosts.gemini.commands import READ_ONLY
from swarm_bus.operations import SECTIONS, UNASKED

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
MARK = "<!-- Everything below is written by scripts/reference.py. -->"
SHORT_HELP = 50  # characters: quicker to read again than to look up


def is_own_flag(param):
    return isinstance(param, click.Option) and param.expose_value and not param.hidden


def list_options(ctx, first_users):
    """A long help text is given only under the first command that has it."""
    repeated = defaultdict(list)
    for param in filter(is_own_flag, ctx.command.params):
        flags, text = param.get_help_record(ctx)
        first = first_users.setdefault((flags, text), ctx)
        if first is ctx or len(text) <= SHORT_HELP:
            yield f"- `{flags}`: {' '.join(text.split())}\n"
        else:
            repeated[first.command_path.removeprefix("swarm ")].append(
                f"`{max(param.opts, key=len)}`"
            )
    for name, flags in repeated.items():
        yield f"- {', '.join(flags)}: As for [{name}](#{name.split()[0]}).\n"


def describe(command, parent, first_users):
    ctx = click.Context(command, parent=parent, info_name=command.name)
    subcommands = getattr(command, "commands", {})
    arguments = [piece for piece in command.collect_usage_pieces(ctx) if piece != "[OPTIONS]"]
    has_heading = parent.parent is None
    if has_heading:
        yield f"### {command.name}\n"
    if not has_heading or (arguments and not subcommands):
        yield f"**`{' '.join([ctx.command_path, *arguments])}`**\n"
    yield f"{inspect.cleandoc(command.help)}\n"
    if options := "".join(list_options(ctx, first_users)):
        yield options
    for subcommand in subcommands.values():
        yield from describe(subcommand, ctx, first_users)


def page():
    root = click.Context(cli, info_name="swarm")
    parts = [PAGE.read_text().partition(MARK)[0] + MARK + "\n"]
    first_users = {}
    for title, section in SECTIONS.items():
        parts.append(f"## {title}\n")
        for operation in section:
            parts += describe(cli.get_command(root, operation.name), root, first_users)
    return "\n".join(parts)


def gemini_policy():
    """It ships in the package, where no member can change it, so it cannot be made on demand."""
    return re.sub(r"swarm \(.*?\)", f"swarm ({'|'.join(UNASKED)})", READ_ONLY.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
    READ_ONLY.write_text(gemini_policy())
