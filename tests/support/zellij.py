"""A private Zellij session. The user's side of it is a window, which is a pane of a hidden tmux."""

import json
import os
import re

from tests.support import CACHE, need, wait_for
from tests.support.terminals import NO_MULTIPLEXER, TmuxServer, UserPane

CONFIG = """
show_startup_tips false
show_release_notes false
session_serialization false
pane_frames false
default_mode "locked"
"""
SEARCH_PATH = os.pathsep.join([os.environ["PATH"], str(CACHE / "zellij/bin")])


class ZellijSession:
    """Zellij reaches only the pane that has the focus, so each is given a tab, and visited."""

    tag = "zellij"

    def __init__(self, world, window=None):
        """`window` is a shell in another terminal, if Zellij is to inherit that one's variables."""
        self.world, self.name = world, "my work"
        (world.bin / "zellij").symlink_to(need("zellij", SEARCH_PATH))
        config = world.home / ".config/zellij"
        config.mkdir(parents=True)
        (config / "config.kdl").write_text(CONFIG)
        private = {"TMPDIR": str(world.root), "ZELLIJ_CONFIG_DIR": str(config)}
        world.env |= private
        os.environ.update(private)
        self.outside = {"ZELLIJ_SESSION_NAME": self.name, "ZELLIJ_PANE_ID": "999"}
        self.window = window or TmuxServer(world, "zellij-desk").open(*NO_MULTIPLEXER)
        variables = [f"{name}={value}" for name, value in private.items()]
        self.window.run("env", *variables, "zellij", "--session", self.name)
        self.window.shows("Tab #1")
        wait_for(self.focused)

    def action(self, *args, input=""):
        for _ in range(5):  # now and then it overlooks the session
            done = self.world.run("zellij", "--session", self.name, "action", *args, input=input)
            if "no active session" not in done.stderr:
                break
        assert done.returncode == 0, done.stderr
        return done.stdout

    def open(self, *argv, size=None):
        program, *args = map(json.dumps, map(str, argv or ["env", "PS1=$ ", "bash", "--norc"]))
        pane = f"pane command={program} close_on_exit=true {{ args {' '.join(args)}; }}"
        before, name = self.focused(), f"tab {os.urandom(4).hex()}"
        where = ["--cwd", self.world.project, "--name", name]
        self.action("new-tab", "--layout=/dev/stdin", *where, input=f"layout {{\n{pane}\n}}")
        wait_for(lambda: self.focused() not in ([], before))
        return UserPane(self, name)

    def visit(self, pane):
        self.action("go-to-tab-name", pane)

    def type(self, pane, text):
        self.visit(pane)
        self.action("write", *text.encode())

    def screen(self, pane):
        self.visit(pane)
        dump = self.world.root / "zellij-screen"
        dump.unlink(missing_ok=True)
        self.action("dump-screen", dump)
        wait_for(dump.exists)
        return dump.read_text()

    def title(self, pane):
        return pane

    def kill(self, pane):
        self.visit(pane)
        self.action("close-tab")

    def panes(self):
        """The tabs, by name, but for the first, without which the session would end."""
        return [UserPane(self, name) for name in self.action("query-tab-names").splitlines()[1:]]

    def focused(self):
        return re.findall(r"terminal_(\d+)", self.action("list-clients"))

    def detach(self):
        self.window.kill()
        wait_for(lambda: not self.focused())
