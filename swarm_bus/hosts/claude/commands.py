"""Claude Code's command lines."""

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.claude import BYPASS_FLAG


class Commands(BaseCommands):
    def interactive(self, options: Options) -> CommandLine:
        flags = [BYPASS_FLAG] if options.autonomous else []
        return CommandLine([*flags, *options.extra_arguments, "--", options.prompt])
