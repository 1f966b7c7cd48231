"""What `hooks.js` tells the script, and the replies that it acts on."""

import json
import re
from collections.abc import Mapping
from typing import Any

from swarm_bus.hosts.base.events import BaseEvents, HookEvent, Kind, Request

_FILE_IN_PATCH = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$"


class Events(BaseEvents):
    hangs_up_on_answer = True

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        data = json.loads(payload)
        arguments = data.get("args") or {}
        event = HookEvent(
            kind,
            session=data["session"],
            from_subagent=bool(data.get("subagent")),
            origin=data.get("origin"),
            prompt=data.get("prompt", ""),
            cwd=data["cwd"],
        )
        if kind == "shell":
            command = str(arguments.get("command", ""))
            return event._replace(command=command, is_mcp_call=data["tool"] != "bash")
        if kind == "edit":
            return event._replace(files=_edited_files(arguments))
        if kind == "approval":
            asked = {"permission": f"{data['permission']} for {', '.join(data['patterns'])}"}
            tool = data.get("tool", data["permission"])
            return event._replace(request=Request(tool, asked | arguments))
        if kind == "fail":
            from swarm_bus.hosts.opencode import failures

            failure = failures.of_error(data["error"], 0)
            return event._replace(error=failure.text, is_final=failure.is_final)
        return event

    def add_context(self, event: HookEvent, words: str) -> str:
        return self.prepare_context(words)

    def prepare_context(self, words: str) -> str:
        return json.dumps({"context": words})

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return self.prepare_context(words)

    def deny(self, event: HookEvent, reason: str) -> str:
        return json.dumps({"deny": reason})

    def end_turn(self, event: HookEvent, reason: str) -> str | None:
        return json.dumps({"abort": reason})

    def grant(self, event: HookEvent) -> str:
        return json.dumps({"reply": "once"})

    def refuse(self, event: HookEvent, reason: str) -> str:
        return json.dumps({"reply": "reject", "message": reason})

    def holds_dialog_back(self, event: HookEvent, env: Mapping[str, str]) -> bool:
        return False


def _edited_files(arguments: Mapping[str, Any]) -> list[str]:
    if "filePath" in arguments:
        return [arguments["filePath"]]
    return [name.strip() for name in re.findall(_FILE_IN_PATCH, arguments.get("patchText", ""))]
