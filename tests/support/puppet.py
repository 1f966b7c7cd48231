"""The test's side of a scripted agent, for cases that need exact control of the screen."""

import json
import socket
import sys
import uuid
from contextlib import suppress

import psutil

from tests.support import SUPPORT, wait_for

LOOKS = {
    "idle": "? for shortcuts",
    "drafting": "? for shortcuts",
    "busy": "esc to interrupt",
    "dialog": "esc to cancel",
    "strange": "something new",
}


class Puppet:
    def __init__(self, world, pane, host="claude"):
        """As "codex" it is that host to commands and hooks, but still draws the same screen."""
        self.world, self.pane, self.session = world, pane, str(uuid.uuid4())
        self.host = host
        folder = world.root / self.session[:8]
        folder.mkdir()
        self.control, self.record = folder / "control", folder / "record"
        self.record.touch()
        launcher = folder / host  # swarm knows a host by its command line
        launcher.write_text(f'{sys.executable} -S {SUPPORT / "puppet_main.py"} "$@"\nexit\n')
        pane.run("sh", launcher, self.control, self.record)
        wait_for(self.control.exists, explain=pane.screen)

    def _order(self, **order):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.control))
            with connection.makefile("rw") as line:
                line.write(json.dumps(order) + "\n")
                line.flush()
                return json.loads(line.readline())

    def state(self):
        return self._order()

    def set(self, **state):
        self._order(set=state)
        if "mode" in state:  # unless a prompt has already moved it on
            look, mode = LOOKS[state["mode"]], state["mode"]
            wait_for(lambda: look in self.pane.screen() or self.state()["mode"] != mode)
        for shown in filter(None, (state.get("draft"), state.get("ghost"))):
            self.pane.shows(shown)

    def run(self, *argv, input="", env=None, code=0):
        """Run a command as the agent's shell tool would."""
        argv = [str(word) for word in argv]
        if self.host == "codex":
            env = {"CODEX_THREAD_ID": self.session, **(env or {})}
        done = self._order(run=argv, input=input, session=self.session, env=env or {})
        assert done["code"] == code, done
        return done["err" if code else "out"]

    def join(self, name, *args):
        self.run("swarm", "join", name, *args)
        return self

    def quit(self):
        for process in self.world.processes(str(self.control)):
            with suppress(psutil.Error):
                if "puppet_main" in " ".join(process.cmdline()):
                    process.kill()
        wait_for(lambda: not self.world.processes(str(self.control)))

    def notes(self):
        return [json.loads(line) for line in self.record.read_text().split("\n")[:-1]]

    def prompts(self):
        return [text for kind, text in self.notes() if kind == "prompt"]

    def keystrokes(self):
        return "".join(text for kind, text in self.notes() if kind.startswith("keys"))

    def hears(self, text):
        wait_for(lambda: text in "\n".join(self.prompts()), explain=self.pane.screen)
