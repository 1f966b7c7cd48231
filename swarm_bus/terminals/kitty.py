"""kitty, through the socket of its remote control, which only the user switches on.

The protocol is JSON inside an escape code. `kitty @` speaks it too, but starts a Python of its own
for each command. A pane's instance is the process that kitty started in it.
"""

import json
import re
import socket
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from swarm_bus.model.upkeep import Check, Health
from swarm_bus.system import processes, tty
from swarm_bus.system.processes import Process
from swarm_bus.terminals import wire
from swarm_bus.terminals.base import (
    ArrangesTabs,
    Focuses,
    Opened,
    OpensTabs,
    ReadsAndTypes,
    Refused,
    Tab,
    numbered_pane,
)
from swarm_bus.util.screen import Screen

OLDEST_VERSION = "0.26.5"
_PEER = "kitty"
_START, _END = b"\x1bP@kitty-cmd", b"\x1b\\"
_PROTOCOL = (0, 26, 0)  # kitty refuses a client that is newer than itself
_SWITCH_ON = (
    "Add `allow_remote_control socket-only` and `listen_on unix:${HOME}/.kitty-socket` to "
    "kitty.conf, and restart kitty. Any program of yours can then control it."
)


class _Window(NamedTuple):
    """What kitty calls a window, and swarm a pane."""

    pid: int
    title: str
    rows: int
    tab_title: str
    """The title that its tab has been given, or "" if the tab shows a window's."""
    is_shown: bool


class Kitty(ReadsAndTypes, OpensTabs, ArrangesTabs, Focuses):
    """The "server" is the path of the socket, or `@` and its abstract name."""

    title = "kitty"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        return numbered_pane("kitty", cls.available(env), env["KITTY_WINDOW_ID"])

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        kind, _, address = env.get("KITTY_LISTEN_ON", "").partition(":")
        return address if kind == "unix" and address else None

    @classmethod
    def check_version(cls, env: Mapping[str, str]) -> Check | None:
        from swarm_bus.system import versions

        return versions.check_if_installed(
            ["kitty", "--version"], OLDEST_VERSION, env, in_use="KITTY_WINDOW_ID" in env
        )

    @classmethod
    def check_access(cls, env: Mapping[str, str]) -> Check | None:
        if not env.get("KITTY_WINDOW_ID") or cls.available(env):
            return None
        detail = "kitty's remote control is not on a Unix socket, so swarm cannot use its tabs."
        return Check("terminal", Health.WARN, detail, _SWITCH_ON)

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        window = _list_windows(self.server).get(pane.id)
        root = processes.look(window.pid) if window else None
        return pane._replace(instance=root.key) if root and root.tty == process.tty else None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        try:
            windows = _list_windows(self.server)
        except Refused:
            if any(not pane.instance or processes.may_be_alive(pane.instance) for pane in panes):
                raise
            return {}  # kitty has quit, and its programs with it
        screens = {}
        for pane in panes:
            window = windows.get(pane.id)
            if window and window.pid == _pid(pane):
                screens[pane] = self._screen(pane, window)
        return screens

    def history(self, pane: Pane, lines: int) -> str:
        return str(self._on(pane, "get-text", extent="all"))

    def paste(self, pane: Pane, line: str) -> None:
        # kitty does not tell whether a program has asked for pastes to be marked as such. One that
        # leaves line editing to the system certainly has not, and nearly all others have.
        takes_keys = False
        with suppress(OSError):
            takes_keys = tty.is_raw(processes.tty_path(_pid(pane)) or "")
        self._write(pane, f"\x1b[200~{line}\x1b[201~" if takes_keys else line)

    def enter(self, pane: Pane) -> None:
        self._write(pane, "\r")

    def escape(self, pane: Pane) -> None:
        self._write(pane, "\x1b")

    def erase(self, pane: Pane, count: int) -> None:
        self._write(pane, "\x7f" * count)

    def rename(self, pane: Pane, title: str) -> None:
        self._window(pane)
        _ask(self.server, "set-tab-title", match=f"window_id:{pane.id}", title=title)

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        if not self._window(pane).tab_title:  # there is nowhere to keep one that the user gave it
            self.rename(pane, label)

    def unlabel(self, pane: Pane, label: str) -> None:
        if self._window(pane).tab_title == label:
            self.rename(pane, "")

    def open(self, tab: Tab) -> Opened:
        where = {}
        if tab.beside and tab.beside.id in _list_windows(self.server):
            where = {"match": f"window_id:{tab.beside.id}"}
        how = {"type": "tab", "tab_title": tab.title, "keep_focus": True, "cwd": "/"}
        _ask(self.server, "launch", args=tab.argv, **how, **where)
        return Opened("a kitty tab")

    def close(self, pane: Pane) -> None:
        self._on(pane, "close-window")

    def focus(self, pane: Pane) -> None:
        self._on(pane, "focus-window")

    def is_watched(self, pane: Pane) -> bool:
        return self._window(pane).is_shown

    def _screen(self, pane: Pane, window: _Window) -> Screen:
        # The extent "screen" is what the user sees, which is old if they have scrolled back.
        try:
            text = self._on(pane, "get-text", extent="all", ansi=True, wrap_markers=True)
        except Refused as error:  # most likely it has just closed, as the next look will find
            return Screen("", hold=str(error))
        rows = re.split("\r\n?", text.removesuffix("\r"))
        return Screen("\n".join(rows[-window.rows :]), styled=True, title=window.title)

    def _window(self, pane: Pane) -> _Window:
        window = _list_windows(self.server).get(pane.id)
        if not window or window.pid != _pid(pane):
            raise Refused(f"kitty window {pane.id} is gone.")
        return window

    def _write(self, pane: Pane, text: str) -> None:
        self._window(pane)  # not every version complains of text for a window that is gone
        self._on(pane, "send-text", data=f"base64:{b64encode(text.encode()).decode()}")

    def _on(self, pane: Pane, command: str, **payload: object) -> Any:
        """Run a command on a window, unless its id has passed to another kitty's window."""
        return _ask(self.server, command, match=f"id:{pane.id} and pid:{_pid(pane)}", **payload)


def _pid(pane: Pane) -> int:
    """The process that kitty started in the pane, or 0 if the pane has not been confirmed."""
    return processes.pid_of(pane.instance) if pane.instance else 0


def _list_windows(server: str) -> dict[str, _Window]:
    """All of a kitty's windows, by id."""
    with wire.parsing(_PEER):
        tabs = [tab for frame in json.loads(_ask(server, "ls")) for tab in frame["tabs"]]
        return {str(each["id"]): _window_from(each, tab) for tab in tabs for each in tab["windows"]}


def _window_from(window: dict[str, Any], tab: dict[str, Any]) -> _Window:
    is_automatic = any(each["title"] == tab["title"] for each in tab["windows"])
    is_covered = tab["layout"] == "stack" and not _is_active(window, "window")
    return _Window(
        pid=window["pid"],
        title=window["title"],
        rows=window["lines"],
        tab_title="" if is_automatic else tab["title"],
        is_shown=_is_active(tab, "tab") and not is_covered,
    )


def _is_active(item: dict[str, Any], kind: str) -> bool:
    """Versions differ in what they call this."""
    return bool(item.get("is_active") or item.get(f"is_active_{kind}"))


def _ask(server: str, command: str, **payload: object) -> Any:
    """Have kitty carry out a command, and return what it says, if anything."""
    request = json.dumps({"cmd": command, "version": _PROTOCOL, "payload": payload})
    address = f"\0{server[1:]}" if server.startswith("@") else server
    with wire.socket_to(address, _PEER) as connection:
        connection.sendall(_START + request.encode() + _END)
        # Text that was sent gets no answer. kitty hangs up when it has dealt with all it was given.
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as stream:
            said = stream.read()
        if not said and command == "send-text":
            return None
        if not said:
            raise TransportError("kitty hung up without an answer.")
        reply = json.loads(said.removeprefix(_START).removesuffix(_END))
        if not reply["ok"]:
            raise Refused(f"kitty: {reply['error']}")
        return reply.get("data")
