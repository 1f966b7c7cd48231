"""The real agents that speak ACP, on a scripted model, and a bare client to compare swarm with."""

import itertools
import json
import os
import shlex
import subprocess

from tests.support import CACHE, need
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.model import MockModel


class _QwenModel(MockModel):
    def in_own_terms(self, script):
        others = {key: value for key, value in script.items() if key not in ("RUN", "ASK")}
        command = script.get("RUN") or script.get("ASK")
        call = json.dumps({"command": command, "is_background": False})
        return {**others, "TOOL": f"run_shell_command {call}"} if command else others


class Qwen:
    """Qwen Code, which talks to the scripted model through Anthropic's API."""

    name = "qwen"

    def __init__(self, world):
        self.world = world
        self.model = _QwenModel()
        world.cleanup.callback(self.model.close)
        node = need("node", str(CACHE / "node/bin"))
        program = need("qwen", str(CACHE / "node_modules/.bin"))
        world.script("qwen", f'exec {shlex.join([node, program])} "$@"')
        self.folder = world.home / ".qwen"
        self.folder.mkdir()
        self.write_settings({})
        world.env["QWEN_TEST_KEY"] = "dummy"
        os.environ.update(world.env)

    def write_settings(self, settings):
        models = [
            {"id": name, "envKey": "QWEN_TEST_KEY", "baseUrl": self.model.url}
            for name in ("mock", "other")
        ]
        usual = {
            "security": {"auth": {"selectedType": "anthropic"}},
            "modelProviders": {"anthropic": models},
            "model": {"name": "mock"},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            # Each of these would ask the model more, after a turn.
            "ui": {"enableFollowupSuggestions": False},
            "memory": {"enableManagedAutoMemory": False},
        }
        (self.folder / "settings.json").write_text(json.dumps(usual | settings))


COMMANDS = {
    "qwen": ["qwen", "--acp"],
    "gemini": ["gemini", "--acp"],
    "opencode": ["opencode", "acp"],
    "copilot": ["copilot", "--acp"],
}


def set_up(world, kind):
    """Put the program on the world's PATH, and return its driver."""
    # Whatever else it might fetch goes to a closed port on this machine.
    world.env |= {"HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "127.0.0.1,localhost"}
    return (HOST_DRIVERS | {"qwen": Qwen})[kind](world)


def team_keys(kind):
    """How a team file asks for it. A host's own name would mean the host."""
    return {"agent": "acp", "command": COMMANDS[kind]} if kind in HOST_DRIVERS else {"agent": kind}


class BareClient:
    """The protocol, with no SDK and no swarm. It allows whatever it is asked."""

    def __init__(self, world, command):
        self.process = world.start(*command, stderr=subprocess.DEVNULL)
        self.numbers = itertools.count()
        self.received = []
        self.handshake = self.call("initialize", protocolVersion=1, clientCapabilities={})
        self.opened = self.call("session/new", cwd=str(world.project), mcpServers=[])
        self.session = self.opened["result"]["sessionId"]

    def prompt(self, text):
        words = [{"type": "text", "text": text}]
        return self.call("session/prompt", sessionId=self.session, prompt=words)

    def call(self, method, **params):
        self._send(id=next(self.numbers), method=method, params=params)
        for message in map(json.loads, self.process.stdout):
            self.received.append(message)
            if "method" not in message:
                return message
            if message["method"] == "session/request_permission":
                ids = {each["kind"]: each["optionId"] for each in message["params"]["options"]}
                outcome = {"outcome": "selected", "optionId": ids["allow_once"]}
                self._send(id=message["id"], result={"outcome": outcome})
            elif "id" in message:
                self._send(id=message["id"], error={"code": -32601, "message": "no such method"})
        raise AssertionError(f"it ended without an answer to {method}")

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)
