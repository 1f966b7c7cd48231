"""`copilot` with its prompt on a pipe."""

from collections.abc import Callable, Mapping
from typing import Any

from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.headless import BaseHeadless, Heard
from swarm_bus.hosts.copilot.commands import for_any_session

_HOOKS: tuple[Kind, ...] = ("start", "enter", "prompt", "edit", "tool")


class Headless(BaseHeadless):
    project_code = (
        *(f".github/{name}" for name in ("hooks", "extensions", "agents", "copilot")),
        *(".github/mcp.json", ".github/lsp.json", ".mcp.json", ".claude/settings*.json"),
    )

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        line = for_any_session(options, {kind: hook_for(kind) for kind in _HOOKS})
        return line._replace(arguments=[*line.arguments, "--output-format=json", "--no-ask-user"])

    def resuming(self, session: str) -> list[str]:
        return [f"--resume={session}"]

    def decode(self, event: Mapping[str, Any]) -> Heard:
        match event:
            case {"type": "result", "sessionId": str(session)}:
                return Heard(session=session)
            case {"type": "tool.execution_start", "data": {"toolName": str(tool)} as call}:
                match call.get("arguments"):
                    case {"command": str(what)} | {"path": str(what)} | {"pattern": str(what)}:
                        return Heard(deed=f"{tool} {what}")
                return Heard(deed=tool)
            case {"type": "tool.execution_complete", "data": {"error": {"code": "denied"}}}:
                return Heard(deed="was refused that call")
            case {"agentId": str()}:  # a subagent's answer or error is not the turn's
                return Heard()
            case {"type": "assistant.message", "data": {"content": str(answer)}}:
                return Heard(answer=answer)
            case {"type": "session.error", "data": {"message": str(error)}}:
                return Heard(error=error)
        return Heard()
