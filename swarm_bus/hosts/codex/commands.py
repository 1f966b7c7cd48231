"""Codex's command lines."""

from collections.abc import Mapping

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.codex import sandbox, server


class Commands(BaseCommands):
    can_allow_tools = False  # its rules are files, which every session in a folder reads
    loosening_flags = (
        *sandbox.OTHER_SANDBOXES,
        "--add-dir",
        "--ask-for-approval",
        "-a",
        "--profile",
        "-p",
    )
    overruled_flags = ("--sandbox", "-s")

    def renew_login(self, env: Mapping[str, str]) -> None:
        server.renew_login(env)

    def interactive(self, options: Options) -> CommandLine:
        self.renew_login(options.env)
        flags = ["--no-daemon", *for_any_session(options)]  # only then does it keep to its pane
        prompt = [] if options.prompt is None else [options.prompt]
        if options.resume:
            return CommandLine(["resume", *flags, "--", options.resume, *prompt])
        return CommandLine([*flags, "--", *prompt])


def for_any_session(options: Options) -> list[str]:
    """All but the prompt and the conversation."""
    flags = ["--yolo"] if options.autonomous else []
    if options.model:
        flags.append(f"--model={options.model}")
    if options.read_only:
        return [*flags, *sandbox.arguments_for_reading(options)]
    return [*flags, *(sandbox.arguments_granting(options) or options.extra_arguments)]
