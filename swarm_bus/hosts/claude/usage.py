"""Claude Code's transcripts have a line for each block of a reply, each with the reply's tokens."""

import json
import os
from datetime import datetime

from swarm_bus.core.agent import Binding
from swarm_bus.hosts.base.usage import BaseUsage, Reply

_KINDS_OF_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Usage(BaseUsage):
    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"usage"' not in line:
            return None
        entry = json.loads(line)
        # /branch copies the lines so far, and the subagents' files as they are.
        is_copy = "forkedFrom" in entry or entry["sessionId"] != binding.session
        if entry["type"] != "assistant" or is_copy:
            return None
        tokens = entry["message"]["usage"]
        return Reply(
            id=entry["message"]["id"],
            at=datetime.fromisoformat(entry["timestamp"]).timestamp(),
            input=sum(int(tokens.get(kind) or 0) for kind in _KINDS_OF_INPUT),
            output=int(tokens["output_tokens"]),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        subagents = os.path.join(transcript.removesuffix(".jsonl"), "subagents")
        return [
            os.path.join(folder, name)
            for folder, _, names in os.walk(subagents)
            for name in names
            if name.endswith(".jsonl")
        ]
