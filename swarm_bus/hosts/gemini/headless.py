"""`gemini` with its prompt on stdin."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.headless import BaseHeadless, Heard
from swarm_bus.hosts.claude_like.install import grouped
from swarm_bus.hosts.gemini import HOST, home
from swarm_bus.hosts.gemini.commands import for_any_session
from swarm_bus.hosts.gemini.install import IN_TURN_HOOKS, hook

_HOOKS = (hook("SessionStart", "start", "startup"), *IN_TURN_HOOKS)


class Headless(BaseHeadless):
    # It exits with the low byte of the API's status, or with its own for a login or its settings.
    final_statuses = (*(status % 256 for status in (400, 401, 403, 404)), 41, 52)
    project_code = (".gemini/settings.json", ".gemini/.env", ".gemini/agents", ".env")

    def __init__(self) -> None:
        self._answer = ""
        """It comes in pieces."""

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        arguments = ["--output-format=stream-json", *for_any_session(options)]
        folder = Path(options.scratch, "home")
        home.make(folder, options.env, grouped(_HOOKS, hook_for))
        return CommandLine(arguments, overrides={HOST.folder_variable: str(folder)})

    def resuming(self, session: str) -> list[str]:
        return [f"--resume={session}"]

    def decode(self, event: Mapping[str, Any]) -> Heard:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self._answer = ""
                return Heard(session=session)
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self._answer += piece
                return Heard(answer=self._answer)
            case {"type": "tool_use", "tool_name": str(tool)}:
                self._answer = ""
                return Heard(deed=f"{tool} {_subject(event.get('parameters'))}")
            case {"type": "tool_result", "error": {"type": "policy_violation"}}:
                return Heard(deed="was refused that, which needs a permission")
            case {"type": "result", "status": "error", "error": {"message": str(error)}}:
                return Heard(error=error)
        return Heard()


def _subject(arguments: object) -> str:
    match arguments:
        case {"command": str(subject)} | {"file_path": str(subject)} | {"pattern": str(subject)}:
            return subject
    return ""
