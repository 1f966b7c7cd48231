"""Real A2A servers on loopback: the SDKs' echo agents, and `swarm serve`."""

import json
import shutil
import socket
import subprocess
import sys

from tests.support import CACHE, SUPPORT, need, wait_for
from tests.support.ports import free_port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def node_script(world, name):
    """The command for a script that can import the cached npm packages."""
    if not (modules := world.root / "node_modules").exists():
        modules.symlink_to(CACHE / "node_modules")
    return [need("node"), shutil.copy(SUPPORT / name, world.root)]


class Server:
    def __init__(self, world):
        self.world, self.port = world, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        self.process = self.world.start(*self.argv, env=self.env, stderr=subprocess.DEVNULL)
        wait_for(lambda: listening(self.port))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Echo(Server):
    env = None

    def __init__(self, world, sdk):
        super().__init__(world)
        self.log = world.root / f"echo-{self.port}"
        self.log.touch()
        python = [sys.executable, SUPPORT / "echo_py1.py"]
        program = python if sdk == "python" else node_script(world, "echo_js03.mjs")
        self.argv = [*program, self.port, self.log]

    def received(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


class Served(Server):
    def __init__(self, world, *args, env=None):
        super().__init__(world)
        self.argv, self.env = ["swarm", "serve", "--port", self.port, *args], env
