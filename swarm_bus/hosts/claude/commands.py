"""Claude Code's command lines."""

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.claude import BYPASS_FLAG


class Commands(BaseCommands):
    can_allow_tools = True

    def interactive(self, options: Options) -> CommandLine:
        flags = [BYPASS_FLAG] if options.autonomous else []
        flags += [f"--allowedTools={tool}" for tool in options.allowed_tools]
        if options.resume:
            flags.append(f"--resume={options.resume}")
        prompt = [] if options.prompt is None else ["--", options.prompt]
        return CommandLine([*flags, *options.extra_arguments, *prompt])
