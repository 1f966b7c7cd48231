"""A private kitty, on a virtual display of its own."""

import json
import os
import socket
import subprocess
import sys
from base64 import b64encode

import pytest

from tests.support import need, wait_for
from tests.support.terminals import SHELL, UserPane

FIRST_WINDOW = "1"
"""kitty ends with its last window, so this one stays open. Tests do not see it."""


def start_display(world):
    """Start an X server on a display that is free, and return the variables that lead to it."""
    if sys.platform != "linux":
        pytest.skip("only on Linux can kitty run on a virtual display")
    options = ["-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x800x24"]
    server = world.start(need("Xvfb"), *options, stderr=subprocess.DEVNULL)
    world.cleanup.callback(server.wait)
    world.cleanup.callback(server.terminate)  # killed, it would leave its socket behind
    return {"DISPLAY": f":{int(server.stdout.readline())}", "LIBGL_ALWAYS_SOFTWARE": "1"}


def kitty_command(*options):
    settings = [
        "remember_window_size=no",
        "initial_window_width=100c",
        "initial_window_height=31c",
        "tab_bar_min_tabs=1",
        "font_size=6",
        "repaint_delay=200",  # it draws without a graphics card
        "cursor_blink_interval=0",
        "update_check_interval=0",
        *options,
    ]
    return [need("kitty"), "--config=NONE", *(f"--override={each}" for each in settings)]


class KittyApp:
    tag = "kitty"

    def __init__(self, world, launch=None):
        """`launch` runs kitty's command line, if that is to be done in another terminal."""
        self.world, self.socket = world, str(world.root / "kitty")
        self.outside = {"KITTY_LISTEN_ON": f"unix:{self.socket}", "KITTY_WINDOW_ID": "999"}
        display = [f"{name}={value}" for name, value in start_display(world).items()]
        command = kitty_command("allow_remote_control=socket-only")
        argv = ["env", *display, *command, f"--listen-on=unix:{self.socket}", "cat"]
        if launch:
            launch(*argv)
        else:
            self.process = world.start(*argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for(lambda: os.path.exists(self.socket))

    def kitty(self, command, **payload):
        request = json.dumps({"cmd": command, "version": [0, 26, 0], "payload": payload})
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            wait_for(lambda: connection.connect_ex(self.socket) == 0)
            connection.sendall(f"\x1bP@kitty-cmd{request}\x1b\\".encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                reply = json.loads(stream.read()[12:-2] or '{"ok": true}')
        assert reply["ok"], reply
        return reply.get("data")

    def open(self, *argv, size=None):
        args = [str(word) for word in argv or SHELL]
        made = self.kitty("launch", type="tab", args=args, cwd=str(self.world.project))
        return UserPane(self, str(made))

    def type(self, pane, text):
        data = b64encode(text.encode()).decode()
        self.kitty("send-text", match=f"id:{pane}", data=f"base64:{data}")

    def screen(self, pane):
        text = self.kitty("get-text", match=f"id:{pane}", extent="screen", wrap_markers=True)
        return "".join(f"{row.rstrip(' ')}\n" for row in text.splitlines())

    def title(self, pane):
        return self._tabs()[pane]["title"]

    def kill(self, pane):
        self.kitty("close-window", match=f"id:{pane}")
        wait_for(lambda: pane not in self._tabs())

    def panes(self):
        return [UserPane(self, pane) for pane in self._tabs() if pane != FIRST_WINDOW]

    def focused(self):
        tabs = self._tabs().items()
        return [pane for pane, tab in tabs if tab.get("is_active") or tab.get("is_active_tab")]

    def sit_down(self):
        """Its window is always open."""

    def _tabs(self):
        """The tab of each window."""
        tabs = [tab for frame in json.loads(self.kitty("ls")) for tab in frame["tabs"]]
        return {str(window["id"]): tab for tab in tabs for window in tab["windows"]}
