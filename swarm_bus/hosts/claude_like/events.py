"""Hooks that get one flat JSON object, and reply inside `hookSpecificOutput`."""

import json
from abc import abstractmethod
from typing import Any

from swarm_bus.hosts.base.events import BaseEvents, HookEvent, Kind, Origin, Request

_ORIGINS: dict[str, Origin] = {
    "startup": "launch",
    "clear": "clear",
    "resume": "resume",
    "compact": "compaction",
}


class ClaudeLikeEvents(BaseEvents):
    question_tools: tuple[str, ...] = ()
    """Tools whose dialogs come as permission requests, but want an answer or a choice."""

    @abstractmethod
    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        """The files that a call to one of its edit tools would change."""

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        data = json.loads(payload)
        event = HookEvent(
            kind,
            session=data["session_id"],
            trigger=data.get("hook_event_name", ""),
            from_subagent=bool(data.get("agent_id")),
            permissions=data.get("permission_mode"),
            origin=_ORIGINS.get(data.get("source", "")),
            prompt=data.get("prompt", ""),
            is_mcp_call=data.get("tool_name", "").startswith("mcp__"),
            cwd=data.get("cwd", ""),
            was_continued=bool(data.get("stop_hook_active")),
        )
        if kind == "shell":
            return event._replace(command=str(data.get("tool_input", {}).get("command", "")))
        if kind == "edit":
            return event._replace(files=self.edited_files(data["tool_input"]))
        if kind == "approval" and data["tool_name"] not in self.question_tools:
            given = data["tool_input"]
            arguments = given if isinstance(given, dict) else {"input": given}
            return event._replace(request=Request(data["tool_name"], arguments))
        return event

    def add_context(self, event: HookEvent, words: str) -> str:
        return _reply(event.trigger, additionalContext=words)

    def prepare_context(self, words: str) -> str:
        return _reply("UserPromptSubmit", additionalContext=words)

    def deny(self, event: HookEvent, reason: str) -> str:
        return _reply(event.trigger, permissionDecision="deny", permissionDecisionReason=reason)

    def grant(self, event: HookEvent) -> str:
        return _reply(event.trigger, decision={"behavior": "allow"})

    def refuse(self, event: HookEvent, reason: str) -> str:
        return _reply(event.trigger, decision={"behavior": "deny", "message": reason})


def _reply(trigger: str, **fields: object) -> str:
    return json.dumps({"hookSpecificOutput": {"hookEventName": trigger, **fields}})
