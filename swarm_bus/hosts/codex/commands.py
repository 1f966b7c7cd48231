"""Codex's command lines."""

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.codex import sandbox


class Commands(BaseCommands):
    can_allow_tools = False  # its rules are files, which every session in a folder reads

    def interactive(self, options: Options) -> CommandLine:
        flags = ["--no-daemon"]  # only then does it keep to its pane
        if options.autonomous:
            flags.append("--yolo")
        flags += sandbox.arguments_granting(options) or options.extra_arguments
        prompt = [] if options.prompt is None else [options.prompt]
        if options.resume:
            return CommandLine(["resume", *flags, "--", options.resume, *prompt])
        return CommandLine([*flags, "--", *prompt])
