"""The Cmux app for macOS, through its socket.

Its command line is no use here, because `cmux send` turns a backslash and an n into Enter. On the
socket, a request whose target is missing acts on the focused tab, so every reply is checked
against the tab that was meant.
"""

import json
import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from swarm_bus.model.members import Workspace
from swarm_bus.system import processes
from swarm_bus.system.processes import Process
from swarm_bus.terminals import wire
from swarm_bus.terminals.base import (
    ArrangesTabs,
    ArrangesWorkspaces,
    Focuses,
    Notifies,
    Opened,
    OpensTabs,
    ReadsAndTypes,
    Refused,
    Tab,
)
from swarm_bus.util.screen import Screen

_PEER = "Cmux"
_FOLDERS = ("~/.local/state/cmux", "~/Library/Application Support/cmux")  # the second is older
_PATIENCE = 2.0
_KEY_BURST = 0.3  # Codex takes an Enter that follows typed keys sooner than this for a newline
_OURS = "Opened by swarm"  # a workspace's description, and the proof that swarm may close it


class _Declined(Refused):
    """The app turned down this one request. Its messages are localized, and its codes are not."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"Cmux: {code}: {message}")
        self.code = code


class _Busy(Refused):
    """The app did not look at the request, and says when to ask again."""

    def __init__(self, milliseconds: int) -> None:
        super().__init__("Cmux is too busy to answer. Try again.")
        self.wait = milliseconds / 1000


class _Surface(NamedTuple):
    """A tab, as the app's tree lists it."""

    title: str
    tty: str | None
    """What its shell last reported. After a restore, that may be another tab's."""
    workspace: str
    in_disposable_workspace: bool
    """Swarm made the workspace, and the app is willing to close it."""


class Cmux(ReadsAndTypes, OpensTabs, ArrangesTabs, ArrangesWorkspaces, Focuses, Notifies):
    title = "Cmux"
    notifies_desktop = True

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = env.get("CMUX_SOCKET_PATH")
        return Pane("cmux", server, env["CMUX_SURFACE_ID"].upper()) if server else None

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        return _find_socket(env)

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        try:
            owner = self._owner_of(process)
            if owner:
                return pane._replace(id=owner)
            surface = self._surfaces().get(pane.id)
        except TransportError:  # the app turns away some of its own panes' processes
            return pane if _has_a_tabs_tty(process) else None
        if surface and (_has_a_tabs_tty(process) or _device(surface.tty) == process.tty):
            return pane
        return None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        listed = self._surfaces()
        return {pane: self._screen(pane) for pane in panes if pane.id in listed}

    def history(self, pane: Pane, lines: int) -> str:
        return self._text(pane, lines=lines, scrollback=True)

    def paste(self, pane: Pane, line: str) -> None:
        try:
            self._on(pane, "terminal.paste", text=line, submit_key="none")
        except _Declined as declined:
            if declined.code != "method_not_found":
                raise
            self._on(pane, "surface.send_text", text=line)
            time.sleep(_KEY_BURST)

    def enter(self, pane: Pane) -> None:
        self._on(pane, "surface.send_key", key="enter")

    def escape(self, pane: Pane) -> None:
        self._on(pane, "surface.send_key", key="escape")

    def erase(self, pane: Pane, count: int) -> None:
        self._on(pane, "surface.send_text", text="\x7f" * count)  # the app presses a key for each

    def rename(self, pane: Pane, title: str) -> None:
        self._on(pane, "tab.action", action="rename", title=title)

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        """Leave the user's own title. The app does not mark it, but clearing changes no other."""
        title = self._surface(pane).title
        if title == label:
            return
        self._on(pane, "tab.action", action="clear_name")
        try:
            if _words(self._surface(pane).title) == _words(title):
                title = label
        finally:
            self.rename(pane, title)

    def unlabel(self, pane: Pane, label: str) -> None:
        if self._surface(pane).title == label:
            self._on(pane, "tab.action", action="clear_name")

    def open(self, tab: Tab) -> Opened:
        # The command takes the place of the tab's shell, whose profile may hold the agent's keys.
        shell = [tab.env.get("SHELL", "/bin/sh"), "-lic", f"exec {shlex.join(tab.argv)}"]
        start = {"initial_command": shlex.join(shell), "focus": False}
        if tab.beside:
            workspace: str | None = self._surface(tab.beside).workspace
        else:
            workspace = self.workspace_titled(tab.workspace)
        if workspace:
            place = {"workspace_id": workspace, "type": "terminal", "working_directory": "/"}
            made = self._call("surface.create", **place, **start)
        else:
            place = {"title": tab.workspace, "description": _OURS, "cwd": "/"}
            made = self._call("workspace.create", **place, **start)
        with suppress(TransportError):
            self.rename(Pane("cmux", self.server, made["surface_id"].upper()), tab.title)
        return Opened("this Cmux workspace" if tab.beside else f'Cmux workspace "{tab.workspace}"')

    def close(self, pane: Pane) -> None:
        try:
            self._on(pane, "surface.close", force=True)  # or 0.65 spares a running program
        except _Declined as declined:
            if declined.code != "invalid_state":
                raise
            self._close_last(pane)

    def move(self, pane: Pane, workspace: str) -> None:
        self._on(pane, "surface.move", workspace_id=workspace, focus=False)

    def workspaces(self) -> list[Workspace]:
        with wire.parsing(_PEER):
            listed = [workspace for window in self._windows() for workspace in window]
            return [Workspace(found["id"], found.get("title") or "") for found in listed]

    def rename_workspace(self, workspace: str, title: str) -> None:
        self._call("workspace.rename", workspace_id=workspace, title=title)

    def focus(self, pane: Pane) -> None:
        self._on(pane, "surface.focus")

    def is_watched(self, pane: Pane) -> bool:
        with wire.parsing(_PEER):
            windows = self._call("system.tree", all_windows=True)["windows"]
            return any(pane.id in _shown_in(window) for window in windows if window["key"])

    def notify(self, title: str, text: str) -> None:
        self._call("notification.create", title=title, body=text)

    def _close_last(self, pane: Pane) -> None:
        """No workspace may be empty. Swarm's own goes with the tab, and any other gets a shell."""
        surface = self._surface(pane)
        if surface.in_disposable_workspace:
            self._call("workspace.close", workspace_id=surface.workspace, force=True)
        else:
            shell = {"workspace_id": surface.workspace, "type": "terminal", "focus": False}
            self._call("surface.create", **shell)
            self._on(pane, "surface.close", force=True)

    def _owner_of(self, process: Process) -> str | None:
        """The tab that has the process's tty, in builds that can tell this from the kernel."""
        by_tty = "controlling_tty"
        try:
            found = self._call(
                "agent.resolve_delivery_target", pid=process.pid, pid_resolution=by_tty
            )
        except _Declined:
            return None
        # A build that does not repeat the request has gone by the variables, which may be a leak.
        return str(found["surface_id"]).upper() if found.get("pid_resolution") == by_tty else None

    def _screen(self, pane: Pane) -> Screen:
        try:
            text = self._text(pane)
            state = self._input_state(pane)
        except _Declined as declined:
            if declined.code == "internal_error":
                return Screen("")  # a tab that has never been shown exists, yet cannot be read
            return Screen("", hold=str(declined))
        empty = {"empty": True, "draft": False}.get(state)
        return Screen(text, box_empty=empty, dialog=state == "dialog")

    def _text(self, pane: Pane, **extent: object) -> str:
        with wire.parsing(_PEER):
            return str(self._on(pane, "surface.read_text", **extent)["text"])

    def _input_state(self, pane: Pane) -> str:
        try:
            return str(self._on(pane, "surface.input_state").get("state"))
        except _Declined as declined:
            if declined.code != "method_not_found":
                raise
            return "unknown"

    def _surface(self, pane: Pane) -> _Surface:
        surface = self._surfaces().get(pane.id)
        if not surface:
            raise Refused("That Cmux tab has been closed.")
        return surface

    def _surfaces(self) -> dict[str, _Surface]:
        surfaces: dict[str, _Surface] = {}
        with wire.parsing(_PEER):
            for window in self._windows():
                for workspace in window:
                    surfaces |= _surfaces_in(workspace, is_alone=len(window) == 1)
        return surfaces

    def _windows(self) -> list[list[dict[str, Any]]]:
        """The workspaces of each window. `workspace.list` would show just one window's."""
        tree = self._call("system.tree", all_windows=True)
        return [window["workspaces"] for window in tree["windows"]]

    def _on(self, pane: Pane, method: str, **params: object) -> Any:
        """Make a request about one tab, and check that the answer is about that one."""
        result = self._call(method, surface_id=pane.id, **params)
        with wire.parsing(_PEER):
            if result.get("surface_id", pane.id).upper() != pane.id:
                raise TransportError("Cmux answered for another tab than the one asked for.")
        return result

    def _call(self, method: str, **params: object) -> Any:
        """Make a request, again if the app is busy, and return its result.

        Each has a connection of its own, as with the app's command line: reads on a shared one
        would be rationed to ten a second.
        """
        request = json.dumps({"id": "1", "method": method, "params": params})
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                with wire.connect(self.server, _PEER) as connection:
                    _log_in(connection)
                    return _result(_ask(connection, request))
            except _Busy as busy:
                if time.monotonic() + busy.wait > deadline:
                    raise
                time.sleep(busy.wait)


def _surfaces_in(workspace: dict[str, Any], is_alone: bool) -> dict[str, _Surface]:
    # Asked to close a window's only workspace, the app agrees, and does nothing.
    closable = not is_alone and not workspace.get("pinned")
    disposable = closable and workspace.get("description") == _OURS
    return {
        tab["id"].upper(): _Surface(
            tab.get("title") or "", tab.get("tty"), workspace["id"], disposable
        )
        for pane in workspace["panes"]
        for tab in pane["surfaces"]
    }


def _words(title: str) -> list[str]:
    """A title without any spinner."""
    return re.findall(r"\w+", title)


def _shown_in(window: dict[str, Any]) -> list[str]:
    """The ids of the tabs that are in front in a window."""
    return [
        tab["id"].upper()
        for workspace in window["workspaces"]
        if workspace["id"] == window["selected_workspace_id"]
        for pane in workspace["panes"]
        for tab in pane["surfaces"]
        if tab["selected_in_pane"]
    ]


def _has_a_tabs_tty(process: Process) -> bool:
    """Whether the app itself opened the process's tty, and not some other terminal."""
    for ancestor in processes.lineage(process.parent):
        if ancestor.tty != process.tty:
            return bool(re.search(r"/Contents/MacOS/cmux[^/]*$", "".join(ancestor.argv[:1])))
    return False


def _device(tty: str | None) -> int | None:
    """The device number of a tty that is given by its name."""
    try:
        return os.stat(os.path.join("/dev", tty)).st_rdev if tty else None
    except OSError:
        return None


def _find_socket(env: Mapping[str, str]) -> str | None:
    """The socket on which the app listens. One that has quit may have left its file behind."""
    named = env.get("CMUX_SOCKET_PATH")
    if named:
        return named if os.path.exists(named) else None
    for folder in map(os.path.expanduser, _FOLDERS):
        usual = os.path.join(folder, "cmux.sock")
        latest = _saved(folder, "last-socket-path")
        per_user = os.path.join(folder, f"cmux-{os.getuid()}.sock")
        for path in filter(None, (usual, latest, per_user)):
            with suppress(Refused), wire.connect(path, _PEER):
                return path
    return None


def _log_in(connection: wire.LineConnection) -> None:
    password = _password()
    if not password:
        return
    reply = _ask(connection, f"auth {password}")
    wants_none = "Unknown command 'auth'" in reply
    if reply.startswith("ERROR:") and not wants_none:
        raise _refusal(reply)


def _password() -> str:
    given = os.environ.get("CMUX_SOCKET_PASSWORD")
    if given:
        return given
    saved = (_saved(os.path.expanduser(folder), "socket-control-password") for folder in _FOLDERS)
    return next(filter(None, saved), "")


def _saved(folder: str, name: str) -> str:
    """The line that the app keeps in one of its files, or nothing."""
    try:
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            return file.readline().strip()
    except (OSError, UnicodeError):
        return ""


def _ask(connection: wire.LineConnection, request: str) -> str:
    # The capability admits a process that is no longer the app's descendant, such as a courier.
    capability = os.environ.get("CMUX_SOCKET_CAPABILITY")
    return connection.ask(f"_cmux_capability_v1 {capability} {request}" if capability else request)


def _result(reply: str) -> Any:
    if reply.startswith("ERROR:"):
        raise _refusal(reply)
    answer = json.loads(reply)
    if answer["ok"]:
        return answer["result"]
    error = answer["error"]
    if error["code"] in ("rate_limited", "overloaded"):
        raise _Busy(error["data"]["retry_after_ms"])
    if error["code"] == "auth_required":
        raise _refusal("it wants its password")
    raise _Declined(error["code"], error.get("message", ""))


def _refusal(reply: str) -> Refused:
    """The error for a reply in plain text, which is how the app turns a connection away."""
    reason = reply.removeprefix("ERROR:").strip()
    busy = re.match(r"overloaded retry_after_ms=(\d+)", reason)
    if busy:
        return _Busy(int(busy[1]))
    if "password" in reason.lower():
        advice = "Set CMUX_SOCKET_PASSWORD to the password in its settings."
    else:
        advice = 'Run it in a Cmux tab, or set automation.socketControlMode to "automation".'
    return Refused(f"Cmux turned swarm away ({reason}). {advice}")
