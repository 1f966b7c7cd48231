"""`opencode run`."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.headless import BaseHeadless, Heard
from swarm_bus.hosts.opencode import failures
from swarm_bus.hosts.opencode.commands import for_any_session

_KINDS: tuple[Kind, ...] = ("start", "prompt", "tool", "edit", "shell")


class Headless(BaseHeadless):
    project_code = ("opencode.json", "opencode.jsonc", ".opencode")

    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        line = for_any_session(options, {"hooks": {kind: hook_for(kind) for kind in _KINDS}})
        # Given a title, it spends no tokens on finding one.
        flags = ["--format=json", "--title=swarm run"]
        return line._replace(arguments=["run", *flags, *line.arguments])

    def cause_in(self, complaint: str, arguments: Sequence[str]) -> str | None:
        is_its_help = "[boolean]" in complaint  # which is all that it prints
        return f"opencode run does not take: {shlex.join(arguments)}" if is_its_help else None

    def resuming(self, session: str) -> list[str]:
        return [f"--session={session}"]

    def decode(self, event: Mapping[str, Any]) -> Heard:
        match event:
            case {"type": "step_start", "sessionID": str(session)}:
                return Heard(session=session)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                outcome = " (failed or refused)" if state.get("status") == "error" else ""
                return Heard(deed=f"{tool} {_subject(state.get('input'))}{outcome}")
            case {"type": "text", "part": {"text": str(answer)}}:
                return Heard(answer=answer)
            case {"type": "error", "sessionID": str(session), "error": dict(error)}:
                failure = failures.of_error(error, 0)
                return Heard(session=session, error=failure.text, is_final=failure.is_final)
        return Heard()


def _subject(arguments: object) -> str:
    match arguments:
        case {"command": str(subject)} | {"filePath": str(subject)} | {"pattern": str(subject)}:
            return subject
    return ""
