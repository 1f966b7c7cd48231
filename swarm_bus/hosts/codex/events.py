"""Codex's hooks."""

import json
import os
import re
from contextlib import suppress
from typing import Any

from swarm_bus.hosts.base.events import ClaudeLikeEvents, HookEvent, Kind, Question
from swarm_bus.hosts.codex import QUESTION_TOOL

_FILE_IN_PATCH = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"


class Events(ClaudeLikeEvents):
    """No request has a `command`: Codex asks only to leave its sandbox, which is more than that."""

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        event = super().decode(kind, payload)
        if kind == "tool" and QUESTION_TOOL.encode() in payload:
            return event._replace(questions=_questions_in(json.loads(payload)))
        if not event.request or event.request.tool != "Bash":
            return event
        arguments = event.request.arguments
        folder = _folder_of(arguments.get("command"), json.loads(payload))
        request = event.request._replace(arguments={**arguments, "folder": folder})
        return event._replace(request=request)

    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        return re.findall(_FILE_IN_PATCH, tool_input["command"])

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return json.dumps({"decision": "block", "reason": words})


def _questions_in(data: dict[str, Any]) -> list[Question]:
    if data.get("tool_name") != QUESTION_TOOL:
        return []
    asked = data["tool_input"]["questions"]
    return [Question(each["title"], each.get("options") or ()) for each in asked]


def _folder_of(command: object, data: dict[str, Any]) -> str:
    """Where a command would run. Its hook is not told, but the transcript has the call."""
    from swarm_bus.hosts.base.sessions import newest_first, transcript_tail

    tail = transcript_tail(data.get("transcript_path") or "") or b""
    folders: list[str] = []
    for entry in newest_first(tail, b'"type":"function_call"', b'"type":"token_count"'):
        with suppress(ValueError, LookupError, TypeError):
            if entry["payload"]["type"] == "token_count" and folders:
                break  # one reply may make the same call in several folders
            call = json.loads(entry["payload"]["arguments"])
            if call["cmd"] == command:
                folders.append(os.path.join(data["cwd"], call.get("workdir") or ""))
    return " or ".join(dict.fromkeys(map(os.path.normpath, folders))) or "unknown"
