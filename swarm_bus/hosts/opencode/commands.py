"""OpenCode's command lines. Most of what swarm wants has no flag, and goes in variables."""

from collections.abc import Mapping

from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.opencode import plugins

# As patterns, these come after the user's rules for the same tools, and so outweigh them.
_NO_CHANGES = {"edit*": "deny", "bash*": "deny"}


class Commands(BaseCommands):
    loosening_flags = ("--auto", "--yolo", "--dangerously", "--pure", "--attach")

    def interactive(self, options: Options) -> CommandLine:
        if options.resume:  # with --session it ignores --prompt, so the plugin gives that
            line = for_any_session(options, {"resume": options.resume, "prompt": options.prompt})
            return line._replace(arguments=[*line.arguments, f"--session={options.resume}"])
        line = for_any_session(options, {})
        prompt = [] if options.prompt is None else [f"--prompt={options.prompt}"]
        return line._replace(arguments=[*line.arguments, *prompt])


def for_any_session(options: Options, orders: Mapping[str, object]) -> CommandLine:
    """All but the prompt and the conversation. Only a run has `hooks` among its orders."""
    flags = ["--auto"] if options.autonomous else []
    if options.model:
        flags.append(f"--model={options.model}")
    added = []
    settings: dict[str, Mapping[str, object]] = {}
    if "hooks" in orders:
        added.append(plugins.HOOKS)
        settings["experimental"] = {"continue_loop_on_deny": True}  # or a refusal ends the turn
    if options.read_only:
        settings["permission"] = _NO_CHANGES
    if settings:
        added.append(plugins.PERMISSIONS)
        orders = {**orders, "allowed": assets.HARMLESS.split(), "readOnly": options.read_only}
    env = plugins.variables(options.env, orders, added, settings) if orders else {}
    return CommandLine([*flags, *options.extra_arguments], overrides=env)
