"""Copilot CLI's command lines: for a tab, and for one turn with no terminal."""

import json
import os
from collections.abc import Callable, Mapping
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
from swarm_bus.hosts.copilot import PLUGIN_VARIABLES, PROMPT_FLAG, permit

_PLUGIN = os.path.join(os.path.dirname(__file__), "plugin")
_HOOKS: tuple[Kind, ...] = ("start", "enter", "prompt", "edit", "tool")
# A call does not tell whether a subagent makes it, which must not take its parent's mail or name.
_TOOLS = [name for name in TOOLS if name not in ("inbox", "join", "leave")]


class Commands(BaseCommands):
    can_allow_tools = True
    own_models = "claude-|gpt-|gemini-"
    loosening_flags = ("--yolo", "--allow-all", "--allow-tool", "--assisted-approval")

    def can_have_tools(self, *, read_only: bool, in_tab: bool) -> bool:
        return not read_only

    def interactive(self, options: Options) -> CommandLine:
        line = _for_any_session(options)
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else [f"{PROMPT_FLAG}={options.prompt}"]
        return line._replace(arguments=[*resume, *line.arguments, *prompt])


class OneTurn(BaseOneTurn):
    """Runs `copilot` with its prompt on a pipe."""

    project_code = (
        *(f".github/{name}" for name in ("hooks", "extensions", "agents", "copilot")),
        *(".github/mcp.json", ".github/lsp.json", ".mcp.json", ".claude/settings*.json"),
    )

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        line = _for_any_session(options, {kind: hook_for(kind) for kind in _HOOKS})
        return line._replace(arguments=[*line.arguments, "--output-format=json", "--no-ask-user"])

    def decode(self, event: Mapping[str, Any]) -> OutputLine:
        match event:
            case {"type": "result", "sessionId": str(session)}:
                return OutputLine(session=session)
            case {"type": "tool.execution_start", "data": {"toolName": str(tool)} as call}:
                return OutputLine(action=describe_call(tool, call.get("arguments"), "path"))
            case {"type": "tool.execution_complete", "data": {"error": {"code": "denied"}}}:
                return OutputLine(action="was refused that call")
            case {"agentId": str()}:  # a subagent's answer or error is not the turn's
                return OutputLine()
            case {"type": "assistant.message", "data": {"content": str(answer)}}:
                return OutputLine(answer=answer)
            case {"type": "session.error", "data": {"message": str(error)}}:
                return OutputLine(error=error)
        return OutputLine()


def _for_any_session(options: Options, hooks: Mapping[str, str] = {}) -> CommandLine:
    """All but the prompt and the conversation. `hooks` has commands for the plugin, by event."""
    flags = ["--allow-all"] if options.autonomous else []
    if options.with_tools:
        servers = {"mcpServers": {SERVER: tool_server() | {"tools": _TOOLS}}}
        flags += [f"--additional-mcp-config={json.dumps(servers)}", f"--allow-tool={SERVER}"]
    flags += [f"--allow-tool={tool}" for tool in options.allowed_tools]
    if options.model:
        flags.append(f"--model={options.model}")
    flags += options.extra_arguments
    if options.read_only:
        # These beat every allow rule. Only the hook lets a command by, so without it none runs.
        flags += ["--deny-tool=write", permit.DENY_SHELL]
    if not (hooks or options.read_only or options.check):
        return CommandLine(flags)
    commands = {**hooks, "permit": permit.hook_command(options.check, read_only=options.read_only)}
    env = {f"{PLUGIN_VARIABLES}{event.upper()}": command for event, command in commands.items()}
    return CommandLine([*flags, f"--plugin-dir={_PLUGIN}"], overrides=env)
