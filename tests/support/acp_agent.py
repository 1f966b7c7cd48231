"""A scripted agent that speaks ACP, with no SDK, and is strict about what it is sent.

It acts on each `@verb(argument)` in a prompt, which `on_verb` methods define. Its arguments are
`key=value`: `name`, `start` (how the handshake goes wrong), `modes`, `load` and `tokens`. All
that it gets is added to ~/acp.jsonl.
"""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path

HOME = Path(os.environ["HOME"])
GIVEN = dict(word.lstrip("-").partition("=")[::2] for word in sys.argv[1:])
OPTIONS = [
    {"optionId": "a", "kind": "allow_always", "name": "Always"},
    {"optionId": "b", "kind": "allow_once", "name": "Once"},
    {"optionId": "c", "kind": "allow_once", "name": "Once, and ask no more"},
    {"optionId": "d", "kind": "reject_once", "name": "No"},
]


class Error(Exception):
    pass


class Stop(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit()
    message = json.loads(line)
    assert message["jsonrpc"] == "2.0"
    with (HOME / "acp.jsonl").open("a") as log:
        log.write(json.dumps(message | {"pid": os.getpid(), "argv": sys.argv[1:]}) + "\n")
    return message


def is_first_time(label):
    mark = HOME / f"acp-{label}"
    is_first = not mark.exists()
    mark.touch()
    return is_first


class Agent:
    def __init__(self):
        self.session = None
        self.is_greeted = False
        self.text = self.kept = ""
        self.modes = GIVEN.get("modes", "auto,default,yolo").split(",")
        self.mode = self.modes[0]

    def serve(self):
        while True:
            message = receive()
            if message.get("method") == "session/cancel":
                continue
            method = message["method"].removeprefix("session/")
            assert self.is_greeted or method == "initialize"
            try:
                send(id=message["id"], result=getattr(self, method)(**message["params"]))
            except Error as error:
                send(id=message["id"], error=error.args[0])

    def initialize(self, protocolVersion, clientCapabilities):
        assert protocolVersion == 1
        assert not any(clientCapabilities.values())
        self.is_greeted = True
        if "banner" in GIVEN:
            print("Welcome!", flush=True)
        start = GIVEN.get("start")
        if start in ("hang", "die", "garbage"):
            getattr(self, f"on_{start}")("")
        return {
            "protocolVersion": 9 if start == "version" else 1,
            "agentInfo": {"name": GIVEN.get("name", "scripted"), "version": "1"},
            "agentCapabilities": {"loadSession": GIVEN.get("load") != "no"},
        }

    def new(self, cwd, mcpServers):
        if GIVEN.get("start") == "login":
            raise Error({"code": -32000, "message": "Authentication required"})
        self.session = GIVEN.get("session") or str(uuid.uuid4())
        return {"sessionId": self.session, **self._opened(cwd)}

    def load(self, sessionId, cwd, mcpServers):
        assert GIVEN.get("load") != "no"
        if GIVEN.get("load") == "fails":
            raise Error({"code": -32002, "message": "Resource not found"})
        self.session = sessionId
        self.on_say("an old answer")
        return self._opened(cwd)

    def _opened(self, cwd):
        assert os.path.isabs(cwd)
        assert os.path.samefile(cwd, ".")
        listed = [{"id": mode, "name": mode} for mode in self.modes]
        return {"modes": {"currentModeId": self.mode, "availableModes": listed}}

    def set_mode(self, sessionId, modeId):
        assert sessionId == self.session
        assert modeId in self.modes
        self.mode = modeId
        return {}

    def prompt(self, sessionId, prompt):
        assert sessionId == self.session
        [block] = prompt
        self.text, self.kept = f"{self.kept} {block['text']}", ""
        reason = "end_turn"
        try:
            for verb, argument in re.findall(r"@([a-z]+)\((.*?)\)(?=\s|$)", self.text):
                getattr(self, f"on_{verb}")(argument)
        except Stop as stop:
            reason = stop.args[0]
        usage = {"inputTokens": 100, "outputTokens": 7, "totalTokens": 107}
        return {"stopReason": reason} | ({} if GIVEN.get("tokens") == "no" else {"usage": usage})

    def update(self, what, /, **fields):
        update = {"sessionUpdate": what, **fields}
        send(method="session/update", params={"sessionId": self.session, "update": update})

    def on_say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def on_run(self, line):
        self._call(line, kind="execute", title="Something harmless", rawInput={"command": line})

    def on_edit(self, path):
        self._call(f"echo new > {path}", kind="edit", title="Edit", locations=[{"path": path}])

    def _call(self, line, **call):
        key = str(uuid.uuid4())
        self.update("tool_call", toolCallId=key, title="Shell", rawInput={})
        if self.mode not in ("auto", "yolo"):
            asked = {"toolCall": {"toolCallId": key, **call}, "options": OPTIONS}
            send(id=key, method="session/request_permission", params=asked)
            reply = receive()
            while reply.get("id") != key:
                reply = receive()
            outcome = reply["result"]["outcome"]
            assert outcome.get("optionId") in ("b", "d", None)
            if outcome.get("optionId") != "b":
                raise Stop("cancelled")
        done = subprocess.run(line, shell=True, capture_output=True, text=True, input="")
        output = {"type": "content", "content": {"type": "text", "text": done.stdout + done.stderr}}
        call |= {"status": "completed", "content": [output]}
        self.update("tool_call_update", toolCallId=key, **call)

    def on_wait(self, _):
        """Until it is cancelled."""
        self.update("tool_call", toolCallId="wait", title="Wait", status="in_progress")
        assert receive()["method"] == "session/cancel"
        raise Stop("cancelled")

    def on_queue(self, _):
        """The first time, it is cancelled before its model has got the prompt."""
        if is_first_time("queued"):
            assert receive()["method"] == "session/cancel"
            raise Stop("cancelled")

    def on_hang(self, label):
        """With a label, only the first time."""
        if not label or is_first_time(label):
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            (HOME / "acp-hangs").touch()
            time.sleep(600)

    def on_die(self, label):
        if not label or is_first_time(label):
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            print("Error: out of luck", file=sys.stderr, flush=True)
            os._exit(3)

    def on_garbage(self, _):
        while True:
            print("<html>", flush=True)

    def on_limit(self, how):
        """The first time."""
        if not is_first_time("limit"):
            return
        if how == "error":
            raise Error({"code": -32603, "message": "Oh", "data": {"errorKind": "rate_limit"}})
        self.kept = self.text  # as the real agents do that fail so
        if how == "marked":
            self.update("session_info_update", _meta={"threadStatus": {"type": "systemError"}})
        self.on_say("Error: 429 Slow down")
        raise Stop("end_turn")

    def on_stop(self, reason):
        raise Stop(reason)


if __name__ == "__main__":
    Agent().serve()
