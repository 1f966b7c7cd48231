"""Gemini CLI's command lines."""

import glob
from pathlib import Path

from swarm_bus.errors import Invalid
from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options

READ_ONLY = Path(__file__).with_name("read_only.toml")
SYSTEM_POLICIES = ("/etc/gemini-cli/policies", "/Library/Application Support/GeminiCli/policies")


class Commands(BaseCommands):
    can_allow_tools = True
    loosening_flags = ("--yolo", "-y", "--approval", "--admin", "--allowed-tools", "--allowedTools")

    def interactive(self, options: Options) -> CommandLine:
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else [f"--prompt-interactive={options.prompt}"]
        return CommandLine([*resume, *prompt, *for_any_session(options)])


def for_any_session(options: Options) -> list[str]:
    """All but the prompt and the conversation."""
    flags = ["--approval-mode=yolo"] if options.autonomous else _allowing(options)
    if options.model:
        flags.append(f"--model={options.model}")
    if options.read_only:
        _require_policy_to_hold()
        flags += ["--approval-mode=default", f"--admin-policy={READ_ONLY}"]
    return [*flags, *options.extra_arguments]


def _allowing(options: Options) -> list[str]:
    """Once it is allowed some shell commands by name, it refuses all others, swarm's included."""
    tools = list(options.allowed_tools)
    if any("(" in tool for tool in tools):
        tools += [f"run_shell_command(swarm {command})" for command in assets.HARMLESS.split()]
    return [f"--allowed-tools={tool}" for tool in tools]


def _require_policy_to_hold() -> None:
    """In these cases it would start without the policy."""
    for folder in SYSTEM_POLICIES:
        if glob.glob("*.toml", root_dir=folder):
            raise Invalid(
                f"Gemini CLI cannot be read-only here: {folder} overrides swarm's policy."
            )
    if "," in str(READ_ONLY):
        raise Invalid(f"Gemini CLI cannot load {READ_ONLY}. Install swarm at a path with no comma.")
