"""Codex's transcripts give the newest reply's tokens, and a running total, from time to time."""

import json
from datetime import datetime

from swarm_bus.core.agent import Binding
from swarm_bus.hosts.base.usage import BaseUsage, Reply


class Usage(BaseUsage):
    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"type":"token_count"' not in line:
            return None
        entry = json.loads(line)
        counts = entry["payload"]["info"]
        if not counts:  # the line is only about rate limits
            return None
        # A fork's total starts from its origin's, so it only serves to tell replies apart.
        return Reply(
            id=str(counts["total_token_usage"]["total_tokens"]),
            at=datetime.fromisoformat(entry["timestamp"]).timestamp(),
            input=int(counts["last_token_usage"]["input_tokens"]),
            output=int(counts["last_token_usage"]["output_tokens"]),
        )

    def subagent_in(self, line: bytes) -> str | None:
        if b'"type":"SubAgentActivity"' not in line:
            return None
        return str(json.loads(line)["payload"]["item"]["agent_thread_id"])
