"""OpenCode stores the tokens of each reply in its database, from which lines are made up."""

import json
from collections.abc import Iterator

from swarm_bus.core.agent import Binding
from swarm_bus.hosts.base.usage import BaseUsage, Reply
from swarm_bus.hosts.opencode.history import History


class Usage(BaseUsage):
    def lines(self, transcript: str, offset: int) -> Iterator[tuple[bytes, int]]:
        for step, at, tokens in History.at(transcript).steps_after(offset):
            yield json.dumps([step, at, tokens]).encode(), at

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        step, at, stored = json.loads(line)
        tokens = json.loads(stored)
        return Reply(
            id=step,
            at=at / 1000,
            input=int(tokens["input"] + tokens["cache"]["read"] + tokens["cache"]["write"]),
            output=int(tokens["output"] + tokens["reasoning"]),
        )

    def subagents_beside(self, transcript: str) -> list[str]:
        return [subagent.path for subagent in History.at(transcript).subagents()]
