"""`claude --print`."""

from collections.abc import Callable, Mapping
from typing import Any

from swarm_bus.hosts import assets
from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.headless import BaseHeadless, Heard
from swarm_bus.hosts.claude import trust
from swarm_bus.hosts.claude.commands import for_any_session
from swarm_bus.hosts.claude.install import TOOL_HOOKS, rules_allowing
from swarm_bus.hosts.claude_like.install import HEADLESS_HOOKS, grouped

# The Cmux app's wrapper would add a hook that holds each refusal for two minutes.
_NO_CMUX_HOOKS = {"CMUX_CLAUDE_HOOKS_DISABLED": "1"}


class Headless(BaseHeadless):
    def command_line(self, options: Options, hook_for: Callable[[Kind], str]) -> CommandLine:
        allowed = [*options.allowed_tools, *rules_allowing(assets.HARMLESS.split())]
        hooks = grouped([*HEADLESS_HOOKS, *TOOL_HOOKS], hook_for)
        is_trusted = options.read_only or trust.is_given(options)  # the first loads even less
        options = options._replace(allowed_tools=allowed)
        line = for_any_session(options, hooks, is_trusted=is_trusted)
        printing = ["--print", "--output-format=stream-json", "--verbose"]
        return line._replace(arguments=[*line.arguments, *printing], overrides=_NO_CMUX_HOOKS)

    def resuming(self, session: str) -> list[str]:
        return [f"--resume={session}"]

    def decode(self, event: Mapping[str, Any]) -> Heard:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                return Heard(session=session)
            case {"type": "system", "subtype": "permission_denied", "tool_name": str(tool)}:
                return Heard(deed=f"was refused {tool}, which needs a permission")
            case {"message": {"content": [*_, {"type": "tool_use", "name": tool} as call]}}:
                return Heard(deed=f"{tool} {_subject(call.get('input'))}")
            case {"type": "result", "is_error": True}:
                errors = " ".join(map(str, event.get("errors") or []))
                return Heard(error=str(event.get("result") or errors or event.get("subtype")))
            case {"type": "result", "result": str(answer)}:
                return Heard(answer=answer)
        return Heard()


def _subject(arguments: object) -> str:
    match arguments:
        case {"command": str(subject)} | {"file_path": str(subject)} | {"pattern": str(subject)}:
            return subject
    return ""
