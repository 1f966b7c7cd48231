"""The Cmux app for macOS, through its socket.

Its command line is no use here: `cmux send` turns the `\\n` of `C:\\new` into Enter. On the socket,
a request whose target is missing acts on the focused tab, so every reply is checked against the
surface that was meant.
"""

import json
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from swarm_bus.agent import Pane
from swarm_bus.errors import TransportError
from swarm_bus.model import Workspace
from swarm_bus.screen import Screen
from swarm_bus.transports import wire
from swarm_bus.transports.base import Opened, Refused, Tab, Terminal

_KEY_BURST = 0.3  # Codex takes an Enter that follows typed keys sooner than this for a newline


class Missing(Refused):
    """This build of the app does not have the method."""


class Cmux(Terminal):
    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = env.get("CMUX_SOCKET_PATH")
        return Pane("cmux", server, env["CMUX_SURFACE_ID"].upper()) if server else None

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        path = env.get("CMUX_SOCKET_PATH") or os.path.expanduser("~/.local/state/cmux/cmux.sock")
        return path if os.path.exists(path) else None

    def confirm(self, pane: Pane, tty: int) -> Pane | None:
        try:
            with self._connect() as line:
                surface = _surfaces(line).get(pane.id)
        except TransportError:
            return pane  # the app turns away some of its own panes' processes
        if not surface:
            return None
        path = os.path.join("/dev", surface.get("tty") or "unreported")
        return None if os.path.exists(path) and os.stat(path).st_rdev != tty else pane

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        with self._connect() as line:
            listed = _surfaces(line)
            return {pane: _screen(line, pane) for pane in panes if pane.id in listed}

    def history(self, pane: Pane, lines: int) -> str:
        return str(self._on(pane, "surface.read_text", lines=lines, scrollback=True)["text"])

    def paste(self, pane: Pane, line: str) -> None:
        try:
            self._on(pane, "terminal.paste", text=line, submit_key="none")
        except Missing:
            self._on(pane, "surface.send_text", text=line)
            time.sleep(_KEY_BURST)

    def enter(self, pane: Pane) -> None:
        self._on(pane, "surface.send_key", key="enter")

    def rename(self, pane: Pane, title: str) -> None:
        self._on(pane, "tab.action", action="rename", title=title)

    def open(self, tab: Tab) -> Opened:
        # The command takes the place of the tab's shell, whose profile may hold the agent's keys.
        shell = [tab.env.get("SHELL", "/bin/sh"), "-lic", f"exec {shlex.join(tab.argv)}"]
        start = {"initial_command": shlex.join(shell), "focus": False}
        workspace = None if tab.beside else self.workspace_titled(tab.workspace)
        with self._connect() as line:
            if tab.beside:
                workspace = _surfaces(line)[tab.beside.id]["workspace_id"]
            if workspace:
                place = {"workspace_id": workspace, "type": "terminal", "working_directory": "/"}
                made = _call(line, "surface.create", **place, **start)
            else:
                made = _call(line, "workspace.create", title=tab.workspace, cwd="/", **start)
        with suppress(TransportError):
            self.rename(Pane("cmux", self.server, made["surface_id"].upper()), tab.title)
        return Opened("this Cmux workspace" if tab.beside else f'Cmux workspace "{tab.workspace}"')

    def close(self, pane: Pane) -> None:
        self._on(pane, "surface.close")

    def move(self, pane: Pane, workspace: str) -> None:
        self._on(pane, "surface.move", workspace_id=workspace, focus=False)

    def workspaces(self) -> list[Workspace]:
        with self._connect() as line:
            return [Workspace(w["id"], w.get("title") or "") for w in _workspaces(line)]

    def rename_workspace(self, workspace: str, title: str) -> None:
        with self._connect() as line:
            _call(line, "workspace.rename", workspace_id=workspace, title=title)

    def _on(self, pane: Pane, method: str, **params: object) -> Any:
        with self._connect() as line:
            return _call_on(line, pane, method, **params)

    @contextmanager
    def _connect(self) -> Iterator[wire.Line]:
        with wire.connect(self.server, "Cmux") as line:
            if password := os.environ.get("CMUX_SOCKET_PASSWORD"):
                _ask(line, f"auth {password}")
            yield line


def _workspaces(line: wire.Line) -> list[dict[str, Any]]:
    windows = _call(line, "system.tree", all_windows=True)["windows"]  # a list shows just one
    return [workspace for window in windows for workspace in window["workspaces"]]


def _surfaces(line: wire.Line) -> dict[str, dict[str, Any]]:
    return {
        surface["id"].upper(): {**surface, "workspace_id": workspace["id"]}
        for workspace in _workspaces(line)
        for pane in workspace["panes"]
        for surface in pane["surfaces"]
    }


def _screen(line: wire.Line, pane: Pane) -> Screen:
    try:
        screen = Screen(_call_on(line, pane, "surface.read_text")["text"])
    except Refused:
        return Screen("")  # a tab that has never been shown exists, yet cannot be read
    with suppress(Missing):
        state = _call_on(line, pane, "surface.input_state").get("state")
        empty = {"empty": True, "draft": False}.get(state)
        screen = screen._replace(box_empty=empty, dialog=state == "dialog")
    return screen


def _call_on(line: wire.Line, pane: Pane, method: str, **params: object) -> Any:
    result = _call(line, method, surface_id=pane.id, **params)
    if result.get("surface_id", pane.id).upper() != pane.id:
        raise TransportError("Cmux answered for another tab than the one that was asked for.")
    return result


def _call(line: wire.Line, method: str, **params: object) -> Any:
    reply = json.loads(_ask(line, json.dumps({"id": "1", "method": method, "params": params})))
    if reply["ok"]:
        return reply["result"]
    code, message = reply["error"]["code"], reply["error"].get("message", "")
    raise (Missing if code == "method_not_found" else Refused)(f"Cmux: {code}: {message}")


def _ask(line: wire.Line, request: str) -> str:
    # The capability admits a process that is no longer the app's descendant, such as a courier.
    if capability := os.environ.get("CMUX_SOCKET_CAPABILITY"):
        request = f"_cmux_capability_v1 {capability} {request}"
    if (reply := line.ask(request)).startswith("ERROR:"):
        raise Refused(
            f"Cmux turned swarm away ({reply.removeprefix('ERROR:').strip()}). Run it in a Cmux "
            'tab, or set automation.socketControlMode to "automation".'
        )
    return reply
