"""Claude Code's hooks."""

import json
from collections.abc import Mapping
from typing import Any

from swarm_bus.hosts.base.events import ClaudeLikeEvents, HookEvent, Kind
from swarm_bus.hosts.claude import FINAL_ERRORS

_USUAL_CONTINUATIONS = 8


class Events(ClaudeLikeEvents):
    question_tools = ("AskUserQuestion", "ExitPlanMode")

    def decode(self, kind: Kind, payload: bytes) -> HookEvent:
        event = super().decode(kind, payload)
        if kind != "fail":
            return event
        data = json.loads(payload)
        cause = data.get("error", "")
        words = data.get("last_assistant_message") or cause
        return event._replace(error=words, is_final=cause in FINAL_ERRORS)

    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        return [tool_input[key] for key in ("file_path", "notebook_path") if key in tool_input]

    def continue_turn(self, event: HookEvent, words: str) -> str:
        # Blocking would work too, but shows the model its reason twice.
        return self.add_context(event, words)

    def end_turn(self, event: HookEvent, reason: str) -> str | None:
        if event.trigger == "PostToolUseFailure":  # after which it goes on regardless
            return None
        return json.dumps({"continue": False, "stopReason": reason})

    def holds_dialog_back(self, event: HookEvent, env: Mapping[str, str]) -> bool:
        is_one_turn = env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
        return event.from_subagent or is_one_turn

    def most_continuations(self, env: Mapping[str, str]) -> float:
        chosen = env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
        return int(chosen) if chosen.isdecimal() else _USUAL_CONTINUATIONS
