"""Gemini CLI's hooks."""

import json
import os
from contextlib import suppress
from typing import Any

from swarm_bus.hosts.base.events import RUNNERS_HOOK, BaseEvents, HookEvent, Kind, Origin
from swarm_bus.hosts.gemini import transcript

_ORIGINS: dict[str, Origin] = {"startup": "launch", "clear": "clear", "resume": "resume"}
_ESCAPED = "[SWARM] Above, &lt; and &gt; stand for angle brackets. `swarm show ID` is exact."


class Events(BaseEvents):
    hears_of_resume = False

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        data = json.loads(payload)
        trigger = data.get("hook_event_name", "")
        arguments = data.get("tool_input", {})
        origin = "compaction" if trigger == "PreCompress" else _ORIGINS.get(data.get("source", ""))
        return HookEvent(
            "rest" if kind == "stop" and _has_failed(data) else kind,
            session=data["session_id"],
            trigger=trigger,
            from_subagent=_is_subagents(data),
            takes_context=_takes_context(trigger, origin),
            origin=origin,
            prompt=data.get("prompt", ""),
            command=str(arguments.get("command", "")),
            is_mcp_call="mcp_context" in data,
            files=[arguments["file_path"]] if "file_path" in arguments else [],
            cwd=data.get("cwd", ""),
            was_continued=bool(data.get("stop_hook_active")),
        )

    def prepare_context(self, words: str) -> str:
        if "<" in words or ">" in words:  # it escapes those, and nothing else
            words += f"\n{_ESCAPED}"
        return json.dumps({"hookSpecificOutput": {"additionalContext": words}})

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return json.dumps({"decision": "deny", "reason": words})

    def end_turn(self, event: HookEvent, reason: str) -> str | None:
        return json.dumps({"continue": False, "stopReason": reason})

    def deny(self, event: HookEvent, reason: str) -> str:
        if event.trigger == "AfterTool":  # a lease that was taken meanwhile: too late to refuse
            return self.add_context(event, reason)
        return json.dumps({"decision": "deny", "reason": reason})


def _takes_context(trigger: str, origin: Origin | None) -> bool:
    """With no terminal, a start's would lead the first prompt, and a resume would drop both."""
    if origin:
        return origin == "launch" and RUNNERS_HOOK not in os.environ
    return trigger != "BeforeTool"


def _has_failed(data: dict[str, Any]) -> bool:
    """The hook for a turn's end also runs after an error, which only the transcript shows."""
    return transcript.last_event(data.get("transcript_path", "")).get("type") == "error"


def _is_subagents(data: dict[str, Any]) -> bool:
    """A subagent's tool calls bear no mark. But while it works, only its transcript grows."""
    if data.get("tool_name") in (None, "invoke_agent"):
        return False
    path = data.get("transcript_path", "")
    with suppress(OSError):
        subagents = transcript.of_subagents(path, data["session_id"])
        return any(os.path.getmtime(each) > os.path.getmtime(path) for each in subagents)
    return False
