"""Warp. It can open a tab and show one, and nothing more: its agents are woken natively."""

import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from swarm_bus.model.agent import Pane
from swarm_bus.system.processes import Process
from swarm_bus.terminals.base import Focuses, Opened, OpensTabs, Refused, Tab

_PREFIX = "swarm-"
_STALE_AFTER = 600
# For the URL scheme of each build, its folder on macOS and on Linux.
_BUILDS = {
    "warp": (".warp", "warp-terminal"),
    "warppreview": (".warp-preview", "warp-terminal-preview"),
    "warposs": (".warp-oss", "warp-oss"),
    "warpdev": (".warp-dev", "warp-terminal-dev"),
}


class Warp(OpensTabs, Focuses):
    """The "server" is the URL scheme, which tells one build of Warp from another."""

    title = "Warp"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        if env["TERM_PROGRAM"] != "WarpTerminal":
            return None
        scheme = env.get("WARP_FOCUS_URL", "").partition(":")[0]
        session = env.get("WARP_TERMINAL_SESSION_UUID", "")
        return Pane("warp", scheme if scheme in _BUILDS else "warp", "", instance=session)

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        installed = (scheme for scheme in _BUILDS if os.path.isdir(_data_folder(scheme, env)))
        return next(installed, None)

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        return pane._replace(id=str(process.tty))

    def open(self, tab: Tab) -> Opened:
        config = _LAUNCH_CONFIGURATION if _lacks_tab_configs(tab.env) else _TAB_CONFIG
        folder = os.path.join(_data_folder(self.server, tab.env), config.folder)
        os.makedirs(folder, exist_ok=True)
        _sweep(folder, config.suffix)
        # Warp fills in {{x}}. Quotes between the braces hide them, and the shell drops those.
        command = " ".join(shlex.quote(word).replace("{", "{''") for word in tab.argv)
        stem = _stem_for(config.text("", tab.title, command))
        path = os.path.join(folder, stem + config.suffix)
        with open(path, "x", encoding="utf-8") as file:
            file.write(config.text(stem, tab.title, command))
        try:
            _open_url(f"{self.server}://{config.route}/{stem}", tab.env)
        except BaseException:
            os.unlink(path)
            raise
        return Opened("Warp", temporary_file=path)

    def focus(self, pane: Pane) -> None:
        if not pane.instance.isalnum():
            raise Refused("This version of Warp cannot be asked for a tab. Look for it there.")
        _open_url(f"{self.server}://session/{pane.instance}", os.environ)


class _ConfigKind(NamedTuple):
    """A kind of file that describes a tab to Warp."""

    folder: str
    route: str
    """The part of a URL that opens one."""
    suffix: str
    text: Callable[[str, str, str], str]
    """Makes the file's text from its stem, the tab's title and the command."""


def _lacks_tab_configs(env: Mapping[str, str]) -> bool:
    """Such old builds are told by their lack of a session id."""
    return env.get("TERM_PROGRAM") == "WarpTerminal" and "WARP_TERMINAL_SESSION_UUID" not in env


def _open_url(url: str, env: Mapping[str, str]) -> None:
    from swarm_bus.system import programs

    opener = "open" if sys.platform == "darwin" else "xdg-open"
    done = programs.run([opener, url], env=env, timeout=20)
    if done.returncode:
        raise Refused(f"Warp did not open: {done.stderr or 'is it installed?'}")


def _tab_config(stem: str, title: str, command: str) -> str:
    pane = f'[[panes]]\nid = "main"\ntype = "terminal"\ncommands = [{_json(command)}]\n'
    return f'name = "{stem}"\ntitle = {_json(title)}\n\n{pane}'


def _launch_configuration(stem: str, title: str, command: str) -> str:
    tab = {"title": title, "layout": {"cwd": "/", "commands": [{"exec": command}]}}
    return _json({"name": stem, "windows": [{"tabs": [tab]}]})  # JSON is YAML too


_TAB_CONFIG = _ConfigKind("tab_configs", "tab_config", ".toml", _tab_config)
_LAUNCH_CONFIGURATION = _ConfigKind(
    "launch_configurations", "launch", ".yaml", _launch_configuration
)


def _json(value: object) -> str:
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
        stem = name.removesuffix(suffix)
        path = os.path.join(folder, name)
        with suppress(OSError, UnicodeError):
            with open(path, encoding="utf-8") as file:
                is_ours = _stem_for(file.read().replace(stem, "")) == stem
            if is_ours and time.time() - os.stat(path).st_mtime > _STALE_AFTER:
                os.unlink(path)
