"""Warp. It can open a tab that runs a command, and nothing more: its agents are woken natively."""

import json
import os
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from swarm_bus.core.agent import Pane
from swarm_bus.system.processes import Process
from swarm_bus.terminals.base import Opened, OpensTabs, Refused, Tab

_PREFIX = "swarm-"
_STALE_AFTER = 600
# For the URL scheme of each build, its folder on macOS and on Linux.
_BUILDS = {
    "warp": (".warp", "warp-terminal"),
    "warppreview": (".warp-preview", "warp-terminal-preview"),
    "warposs": (".warp-oss", "warp-oss"),
    "warpdev": (".warp-dev", "warp-terminal-dev"),
}


class Warp(OpensTabs):
    """The "server" is the URL scheme, which tells one build of Warp from another."""

    title = "Warp"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        if env["TERM_PROGRAM"] != "WarpTerminal":
            return None
        scheme = env.get("WARP_FOCUS_URL", "").partition(":")[0]
        return Pane("warp", scheme if scheme in _BUILDS else "warp", "")

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        installed = (scheme for scheme in _BUILDS if os.path.isdir(_data_folder(scheme, env)))
        return next(installed, None)

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        return pane._replace(id=str(process.tty))

    def open(self, tab: Tab) -> Opened:
        from swarm_bus.system import programs

        # Builds with no tab configs are told by their lack of a session id.
        old = tab.env.get("TERM_PROGRAM") == "WarpTerminal" and (
            "WARP_TERMINAL_SESSION_UUID" not in tab.env
        )
        kind, route, suffix, write = _LAUNCH_CONFIGURATION if old else _TAB_CONFIG
        folder = os.path.join(_data_folder(self.server, tab.env), kind)
        os.makedirs(folder, exist_ok=True)
        _sweep(folder, suffix)
        # Warp fills in {{x}}. Quotes between the braces hide them, and the shell drops those.
        command = " ".join(shlex.quote(word).replace("{", "{''") for word in tab.argv)
        stem = _stem_for(write("", tab.title, command))
        path = os.path.join(folder, stem + suffix)
        with open(path, "x", encoding="utf-8") as file:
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
        return Opened("Warp", temporary_file=path)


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
    on_macos, on_linux = _BUILDS[scheme]
    if sys.platform == "darwin":
        return os.path.expanduser(f"~/{on_macos}")
    data = env.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, on_linux)


def _stem_for(nameless: str) -> str:
    """A config is named after its text, which proves that swarm wrote it and nobody changed it."""
    from hashlib import sha256

    return _PREFIX + sha256(nameless.encode()).hexdigest()[:12]


def _sweep(folder: str, suffix: str) -> None:
    """Remove what an interrupted spawn left: every file here shows in Warp's menu."""
    from glob import glob

    for name in glob(f"{_PREFIX}*{suffix}", root_dir=folder):
        stem, path = name.removesuffix(suffix), os.path.join(folder, name)
        with suppress(OSError, UnicodeError):
            with open(path, encoding="utf-8") as file:
                is_ours = _stem_for(file.read().replace(stem, "")) == stem
            if is_ours and time.time() - os.stat(path).st_mtime > _STALE_AFTER:
                os.unlink(path)
