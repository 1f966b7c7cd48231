"""OpenCode's command lines. Most of what swarm wants has no flag, and goes in variables."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from swarm_bus.hosts.base.commands import (
    SERVER,
    TOOLS,
    BaseCommands,
    BaseOneTurn,
    CommandLine,
    Options,
    OutputLine,
    describe_call,
    tool_server,
)
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.opencode import events, install
from swarm_bus.operations import UNASKED

# As patterns, these come after the user's rules for the same tools, and so outweigh them.
_NO_CHANGES = {"edit*": "deny", "bash*": "deny"}
_KINDS: tuple[Kind, ...] = ("start", "prompt", "tool", "edit", "shell")


class Commands(BaseCommands):
    own_models = ".+/"
    loosening_flags = ("--auto", "--yolo", "--dangerously", "--pure", "--attach")

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        return not read_only

    def interactive(self, options: Options) -> CommandLine:
        if options.resume:  # with --session it ignores --prompt, so the plugin gives that
            line = _for_any_session(options, {"resume": options.resume, "prompt": options.prompt})
            return line._replace(arguments=[*line.arguments, f"--session={options.resume}"])
        line = _for_any_session(options, {})
        prompt = [] if options.prompt is None else [f"--prompt={options.prompt}"]
        return line._replace(arguments=[*line.arguments, *prompt])


class OneTurn(BaseOneTurn):
    """Runs `opencode run`."""

    project_code = ("opencode.json", "opencode.jsonc", ".opencode")

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        line = _for_any_session(options, {"hooks": {kind: hook_for(kind) for kind in _KINDS}})
        # Given a title, it spends no tokens on finding one.
        flags = ["--format=json", "--title=swarm run"]
        return line._replace(arguments=["run", *flags, *line.arguments])

    def cause_in(self, complaint: str, arguments: Sequence[str]) -> str | None:
        is_its_help = "[boolean]" in complaint  # which is all that it prints
        return f"opencode run does not take: {shlex.join(arguments)}" if is_its_help else None

    def resuming(self, session: str) -> list[str]:
        return [f"--session={session}"]

    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        match event:
            case {"type": "step_start", "sessionID": str(session)}:
                return OutputLine(session=session)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                outcome = " (failed or refused)" if state.get("status") == "error" else ""
                return OutputLine(
                    action=describe_call(tool, state.get("input"), "filePath") + outcome
                )
            case {"type": "text", "part": {"text": str(answer)}}:
                return OutputLine(answer=answer)
            case {"type": "error", "sessionID": str(session), "error": dict(error)}:
                failure = events.failure_of(error, 0)
                return OutputLine(session=session, error=failure.text, is_final=failure.is_final)
        return OutputLine()


def _for_any_session(options: Options, plugin_options: Mapping[str, object]) -> CommandLine:
    """All but the prompt and the conversation. Only a run has `hooks` among these options."""
    flags = ["--auto"] if options.autonomous else []
    if options.model:
        flags.append(f"--model={options.model}")
    added = []
    settings: dict[str, Mapping[str, object]] = {}
    if "hooks" in plugin_options:
        added.append(install.HOOKS)
        settings["experimental"] = {"continue_loop_on_deny": True}  # or a refusal ends the turn
    if options.read_only:
        settings["permission"] = _NO_CHANGES
    if settings:
        added.append(install.PERMISSIONS)
        plugin_options = {**plugin_options, "allowed": UNASKED, "readOnly": options.read_only}
    if options.with_tools:
        server = tool_server()
        command = [server["command"], *server["args"]]
        settings["mcp"] = {SERVER: {"type": "local", "command": command}}
        plugin_options = {**plugin_options, "tools": [f"{SERVER}_{name}" for name in TOOLS]}
    env = install.variables(options.env, plugin_options, added, settings) if plugin_options else {}
    return CommandLine([*flags, *options.extra_arguments], overrides=env)
