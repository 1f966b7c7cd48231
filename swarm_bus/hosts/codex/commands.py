"""Codex's command lines."""

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options


class Commands(BaseCommands):
    def interactive(self, options: Options) -> CommandLine:
        flags = ["--no-daemon"]  # only then does it keep to its pane
        if options.autonomous:
            flags.append("--yolo")
        return CommandLine([*flags, *options.extra_arguments, "--", options.prompt])
