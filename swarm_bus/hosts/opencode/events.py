"""What `hooks.js` tells the script, and the replies that it acts on."""

import json
import re
from collections.abc import Mapping
from typing import Any

from swarm_bus.hosts.base.events import BaseEvents, HookEvent, Kind, ToolCall
from swarm_bus.model.agent import Failure

_FILE_IN_PATCH = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$"
_FINAL_STATUSES = (400, 401, 402, 403, 404)
_FINAL_NAMES = ("ProviderAuthError", "ContextOverflowError", "ContentFilterError")
_RESET_HEADER = "anthropic-ratelimit-unified-reset"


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
            is_plain = data["permission"] == "bash" and arguments.get("workdir") in (
                None,
                event.cwd,
            )
            command = str(arguments.get("command", "")) if is_plain else ""
            return event._replace(request=ToolCall(tool, asked | arguments), command=command)
        if kind == "fail":
            failure = failure_of(data["error"], 0)
            return event._replace(error=failure.text, is_final=failure.is_final)
        return event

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


def failure_of(error: Mapping[str, Any], at: float) -> Failure:
    """The error that ended a turn. Its events, output and database all describe one alike."""
    data = error.get("data") or {}
    status = data.get("statusCode")
    words = str(data.get("message") or error.get("name"))
    is_final = status in _FINAL_STATUSES or error.get("name") in _FINAL_NAMES
    reset = (data.get("responseHeaders") or {}).get(_RESET_HEADER, "")
    return Failure(
        at,
        text=f"{status} {words}" if status else words,
        is_final=is_final or words.startswith("Model not found"),
        resets_at=float(reset) if status == 429 and reset.isdecimal() else None,
    )
