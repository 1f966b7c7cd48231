"""The user's side of the stand-in for Zellij 0.44."""

import os
import shlex
import sys

import pytest

from tests.support import SUPPORT
from tests.support.terminals import SHELL, TmuxServer, UserPane


class NewZellijSession(TmuxServer):
    tag = "zellij"

    def __init__(self, world):
        if sys.platform != "linux":
            pytest.skip("the stand-in passes for a server by way of /proc")
        super().__init__(world, "new-zellij/tmux")
        self.folder = world.root / "new-zellij"
        (self.folder / "contract_version_1").mkdir(parents=True)
        (self.folder / "contract_version_1/my work").touch()
        main = [sys.executable, "-SI", str(SUPPORT / "new_zellij_main.py"), str(self.folder)]
        self.command = world.script("zellij", f'exec {shlex.join(main)} "$@"')
        world.env["ZELLIJ_SOCKET_DIR"] = os.environ["ZELLIJ_SOCKET_DIR"] = str(self.folder)
        self.outside = {"ZELLIJ_SESSION_NAME": "my work", "ZELLIJ_PANE_ID": "999"}
        super().open()  # without a first tab, the session would end

    def open(self, *argv, size=None):
        made = self.world.run(self.command, "--open", self.world.project, *(argv or SHELL))
        return UserPane(self, made.stdout.strip())

    def title(self, pane):
        tab = int(self.show(pane, "#{window_id}")[1:])
        file = self.folder / f"tab{tab}"
        return file.read_text() if file.exists() else f"Tab #{tab + 1}"

    def panes(self):
        return super().panes()[1:]

    def focused(self):
        """In Zellij, only a window has a focus."""
        return self.tmux("list-clients", "-F", "#{pane_id}").split()
