"""Codex's hooks."""

import json
import re
from typing import Any

from swarm_bus.hosts.base.events import HookEvent
from swarm_bus.hosts.claude_like.events import ClaudeLikeEvents

_FILE_IN_PATCH = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"


class Events(ClaudeLikeEvents):
    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        return re.findall(_FILE_IN_PATCH, tool_input["command"])

    def continue_turn(self, event: HookEvent, words: str) -> str:
        return json.dumps({"decision": "block", "reason": words})
