"""Warp. It can open a tab that runs a command, and nothing more: its agents are woken natively."""

import json
import os
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from swarm_bus.agent import Pane
from swarm_bus.model import Workspace
from swarm_bus.screen import Screen
from swarm_bus.transports.base import Opened, Refused, Tab, Terminal

_PREFIX = "swarm-"
_STALE_AFTER = 600


class Warp(Terminal):
    """The "server" is the URL scheme, which tells Warp from Warp Preview."""

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        if env["TERM_PROGRAM"] != "WarpTerminal":
            return None
        preview = env.get("WARP_FOCUS_URL", "").startswith("warppreview:")
        return Pane("warp", "warppreview" if preview else "warp", "")

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        return "warp" if os.path.isdir(_data_folder("warp", env)) else None

    def confirm(self, pane: Pane, tty: int) -> Pane | None:
        return pane._replace(id=str(tty))

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        return dict.fromkeys(panes, Screen("", hold="Warp cannot be typed into"))

    def history(self, pane: Pane, lines: int) -> str:
        _cannot("read a pane")

    def paste(self, pane: Pane, line: str) -> None:
        _cannot("type into a pane")

    def enter(self, pane: Pane) -> None:
        _cannot("type into a pane")

    def rename(self, pane: Pane, title: str) -> None:
        _cannot("rename a tab")

    def close(self, pane: Pane) -> None:
        _cannot("close a tab")

    def move(self, pane: Pane, workspace: str) -> None:
        _cannot("move a tab")

    def workspaces(self) -> list[Workspace]:
        _cannot("list its windows")

    def rename_workspace(self, workspace: str, title: str) -> None:
        _cannot("rename a window")

    def open(self, tab: Tab) -> Opened:
        from swarm_bus import programs

        stem = _PREFIX + os.urandom(6).hex()
        # Builds with no tab configs are told by their lack of a session id.
        old = tab.env.get("TERM_PROGRAM") == "WarpTerminal" and (
            "WARP_TERMINAL_SESSION_UUID" not in tab.env
        )
        kind, route, suffix, write = _LAUNCH_CONFIGURATION if old else _TAB_CONFIG
        folder = os.path.join(_data_folder(self.server, tab.env), kind)
        _sweep(folder)
        path = os.path.join(folder, stem + suffix)
        # Warp fills in {{x}}. Quotes between the braces hide them, and the shell drops those.
        command = " ".join(shlex.quote(word).replace("{", "{''") for word in tab.argv)
        with open(path, "w", encoding="utf-8") as file:
            file.write(write(stem, tab.title, command))
        opener = "open" if sys.platform == "darwin" else "xdg-open"
        try:
            done = programs.run(
                [opener, f"{self.server}://{route}/{stem}"], env=tab.env, timeout=20
            )
            if done.returncode:
                raise Refused(f"Warp did not open: {done.stderr or 'is it installed?'}")
        except BaseException:
            os.unlink(path)
            raise
        return Opened("Warp", litter=path)


def _tab_config(stem: str, title: str, command: str) -> str:
    pane = f'[[panes]]\nid = "main"\ntype = "terminal"\ncommands = [{_string(command)}]\n'
    return f'name = "{stem}"\ntitle = {_string(title)}\n\n{pane}'


def _launch_configuration(stem: str, title: str, command: str) -> str:
    tab = {"title": title, "layout": {"cwd": "/", "commands": [{"exec": command}]}}
    return _string({"name": stem, "windows": [{"tabs": [tab]}]})  # JSON is YAML too


_TAB_CONFIG = ("tab_configs", "tab_config", ".toml", _tab_config)
_LAUNCH_CONFIGURATION = ("launch_configurations", "launch", ".yaml", _launch_configuration)


def _string(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _data_folder(scheme: str, env: Mapping[str, str]) -> str:
    channel = "-preview" if scheme == "warppreview" else ""
    if sys.platform == "darwin":
        return os.path.expanduser(f"~/.warp{channel}")
    data = env.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, f"warp-terminal{channel}")


def _sweep(folder: str) -> None:
    """Remove what an interrupted spawn left: every file here shows in Warp's menu."""
    from glob import glob

    os.makedirs(folder, exist_ok=True)
    for name in glob(_PREFIX + "[0-9a-f]" * 12 + ".*", root_dir=folder):
        with suppress(OSError):
            if time.time() - os.stat(path := os.path.join(folder, name)).st_mtime > _STALE_AFTER:
                os.unlink(path)


def _cannot(what: str) -> NoReturn:
    raise Refused(f"Warp gives other programs no way to {what}. Run tmux inside Warp for that.")
