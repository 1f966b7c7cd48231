"""Copilot CLI's hooks, in its own camelCase format."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from swarm_bus.hosts.base.events import RUNNERS_HOOK, BaseEvents, HookEvent, Kind, Origin
from swarm_bus.hosts.copilot import PROMPT_FLAG, arguments_around

_PERMISSION = "permissionRequest"
_PATCHED = r"(?m)^\*\*\* (?:\w+ File|Move to): (.*\S)"


class Events(BaseEvents):
    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        data = json.loads(payload)
        event = HookEvent(
            kind,
            session=data["sessionId"],
            trigger=data.get("hookName", ""),
            from_subagent="agentId" in data,
            prompt=data.get("prompt") or data.get("initialPrompt", ""),
            cwd=data.get("cwd", ""),
            was_continued=bool(data.get("stop_hook_active")),
        )
        if kind == "start":
            origin = _origin(data)
            # The prompt's hook briefs it. Of a compaction it tells only beforehand.
            return event._replace(origin=origin, takes_context=origin == "resume")
        if kind == "edit" and event.trigger == _PERMISSION:
            return event._replace(files=_files_in(data["toolInput"]), takes_context=False)
        if kind == "edit":
            return event._replace(files=_files_in(data["toolArgs"]))
        return event

    def prepare_context(self, words: str) -> str:
        return json.dumps({"additionalContext": words})

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return json.dumps({"decision": "block", "reason": words})

    def deny(self, event: HookEvent, reason: str) -> str:
        if event.trigger == _PERMISSION:
            return json.dumps({"behavior": "deny", "message": reason})
        return json.dumps({"permissionDecision": "deny", "permissionDecisionReason": reason})

    def most_continuations(self, env: Mapping[str, str]) -> float:
        return 8


def _origin(data: Mapping[str, Any]) -> Origin:
    """Of new sessions, only a process's first has the prompt that swarm launched it with."""
    if "prompt" not in data:
        return "resume" if "source" in data else "compaction"
    if os.environ.get(RUNNERS_HOOK):
        return "launch"
    launched_with = f"{PROMPT_FLAG}={data['prompt']}".split()
    is_first = any(word.split() == launched_with for word in arguments_around())
    return "launch" if is_first else "clear"


def _files_in(arguments: object) -> list[str]:
    """The files that a call of an edit tool, or its request for a permission, would change."""
    match arguments:
        case {"command": "view"}:  # of str_replace_editor
            return []
        case {"path": str(path)} | {"file_path": str(path)}:
            return [path]
        case str(patch) | {"input": str(patch)}:
            return re.findall(_PATCHED, patch)
    return []
