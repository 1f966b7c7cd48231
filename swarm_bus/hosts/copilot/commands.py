"""Copilot CLI's command lines."""

import os
from collections.abc import Mapping

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.copilot import PLUGIN_VARIABLES, PROMPT_FLAG, permit

_PLUGIN = os.path.join(os.path.dirname(__file__), "plugin")


class Commands(BaseCommands):
    can_allow_tools = True
    loosening_flags = ("--yolo", "--allow-all", "--allow-tool", "--assisted-approval")

    def interactive(self, options: Options) -> CommandLine:
        line = for_any_session(options)
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else [f"{PROMPT_FLAG}={options.prompt}"]
        return line._replace(arguments=[*resume, *line.arguments, *prompt])


def for_any_session(options: Options, hooks: Mapping[str, str] = {}) -> CommandLine:
    """All but the prompt and the conversation. `hooks` has commands for the plugin, by event."""
    flags = ["--allow-all"] if options.autonomous else []
    flags += [f"--allow-tool={tool}" for tool in options.allowed_tools]
    if options.model:
        flags.append(f"--model={options.model}")
    flags += options.extra_arguments
    if options.read_only:
        # These beat every allow rule. Only the hook lets a command by, so without it none runs.
        flags += ["--deny-tool=write", permit.DENY_SHELL]
    if not (hooks or options.read_only):
        return CommandLine(flags)
    commands = {**hooks, "permit": permit.hook_command(read_only=options.read_only)}
    env = {f"{PLUGIN_VARIABLES}{event.upper()}": command for event, command in commands.items()}
    return CommandLine([*flags, f"--plugin-dir={_PLUGIN}"], overrides=env)
