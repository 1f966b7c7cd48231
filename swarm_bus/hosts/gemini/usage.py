"""Gemini CLI writes a reply's line again whenever one of its tool calls moves on."""

import json
from contextlib import suppress

from swarm_bus.core.agent import Binding
from swarm_bus.hosts.base.sessions import time_of
from swarm_bus.hosts.base.usage import BaseUsage, Reply
from swarm_bus.hosts.gemini.transcript import of_subagents


class Usage(BaseUsage):
    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"tokens":{' not in line:
            return None
        entry = json.loads(line)
        tokens = entry["tokens"]
        return Reply(
            id=entry["id"],
            at=time_of(entry),
            input=int(tokens["input"]) + int(tokens.get("tool") or 0),
            output=int(tokens["output"]) + int(tokens.get("thoughts") or 0),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        with suppress(OSError, ValueError, LookupError), open(transcript, "rb") as file:
            return of_subagents(transcript, json.loads(file.readline())["sessionId"])
        return []
