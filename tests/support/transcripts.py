"""Writing replies to a transcript, in Claude Code's shape."""

import json
import time

from swarm_bus.model import moment, to_json


def line(session, reply, input=100, output=7, age=0, **extra):
    tokens = {"input_tokens": input, "output_tokens": output, **extra.pop("cache", {})}
    message = {"id": reply, "usage": tokens, **extra.pop("message", {})}
    entry = {"type": "assistant", "sessionId": session, "message": message}
    return json.dumps({**entry, "timestamp": to_json(moment(time.time() - age)), **extra}) + "\n"


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(lines)
