"""The cmux TUI, through its socket. It shares only its name with the macOS app."""

import json
import os
import shlex
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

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

_PEER = "the cmux TUI"


class CmuxTui(ReadsAndTypes, OpensTabs, ArrangesTabs, ArrangesWorkspaces, Focuses, Notifies):
    title = "Cmux"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = env.get("CMUX_TUI_SOCKET")
        return Pane("cmux_tui", server, env["CMUX_TUI_TERMINAL_ID"]) if server else None

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        return env.get("CMUX_TUI_SOCKET")

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        root = processes.look(self._get("terminal.process.get", terminal=pane.id)["pid"])
        return pane if root and root.tty == process.tty else None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        with wire.connect(self.server, _PEER) as connection:
            listed = _call(connection, "terminal.list", {})
            running = {terminal["id"]: terminal for terminal in listed if terminal["running"]}
            alive = [pane for pane in panes if pane.id in running]
            return {pane: _screen(connection, running[pane.id]) for pane in alive}

    def history(self, pane: Pane, lines: int) -> str:
        return str(self._get("terminal.copy", terminal=pane.id, mode="scrollback")["text"])

    def paste(self, pane: Pane, line: str) -> None:
        # The TUI has no paste of its own, so the brackets are ours to add.
        text = f"\x1b[200~{line}\x1b[201~" if self._wants_brackets(pane) else line
        self._change("terminal.input.write", terminal=pane.id, text=text)

    def enter(self, pane: Pane) -> None:
        self._change("terminal.input.keys", terminal=pane.id, keys=["enter"])

    def escape(self, pane: Pane) -> None:
        self._change("terminal.input.keys", terminal=pane.id, keys=["escape"])

    def erase(self, pane: Pane, count: int) -> None:
        self._change("terminal.input.write", terminal=pane.id, text="\x7f" * count)

    def rename(self, pane: Pane, title: str) -> None:
        self._change("tab.rename", tab=self._tab(pane), name=title)

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        if not self._title(pane):  # there is nowhere to keep a name that the user gave it
            self.rename(pane, label)

    def unlabel(self, pane: Pane, label: str) -> None:
        if self._title(pane) == label:
            self._change("tab.rename", tab=self._tab(pane), name=None)

    def open(self, tab: Tab) -> Opened:
        before = self._get("session.snapshot")
        if tab.beside:
            workspace = _workspace_of(before, self._tab(tab.beside))
        else:
            workspace = self.workspace_titled(tab.workspace) or self._new_workspace(tab.workspace)
        self._change("workspace.run", workspace=workspace, argv=tab.argv, name=tab.title, cwd="/")
        self._refocus(before)
        title = next(found.title for found in self.workspaces() if found.id == workspace)
        return Opened(f'cmux workspace "{title}"', None if tab.beside else self._attach_command())

    def close(self, pane: Pane) -> None:
        self._change("terminal.close", terminal=pane.id)

    def move(self, pane: Pane, workspace: str) -> None:
        before = self._get("session.snapshot")
        tab = self._tab(pane)
        place = {"destination_screen": "current", "destination_pane": "current", "index": 999}
        self._change("tab.move", tab=tab, destination_workspace=workspace, **place)
        self._refocus(before, but=tab)

    def workspaces(self) -> list[Workspace]:
        listed = self._get("workspace.list")
        return [Workspace(found["id"], found["name"] or "") for found in listed]

    def rename_workspace(self, workspace: str, title: str) -> None:
        self._change("workspace.rename", workspace=workspace, name=title)

    def focus(self, pane: Pane) -> str | None:
        # A window that is already attached keeps a focus of its own. The next one opens here.
        self._change("tab.focus", tab=self._tab(pane))
        return None if self.is_watched(pane) else self._attach_command()

    def is_watched(self, pane: Pane) -> bool:
        shown = (size for client in self._get("client.list") for size in client["sizes"])
        return any(size["terminal_id"] == pane.id for size in shown)

    def notify(self, title: str, text: str) -> None:
        self._change("notification.create", title=title, body=text)

    def _attach_command(self) -> str:
        return shlex.join(["cmux", "attach", "--socket", self.server])

    def _new_workspace(self, title: str) -> str:
        made = self._change("workspace.create", name=title, initial_content="empty")
        return str(made["workspace_id"])

    def _refocus(self, before: dict[str, Any], but: str = "") -> None:
        """The TUI focuses whatever is new or moved, and cannot be asked not to."""
        shown = {pane["id"] for pane in before["panes"] if pane["focused"]}
        tabs = [tab for tab in before["tabs"] if tab["focused"] and tab["id"] != but]
        with suppress(Refused):
            for tab in sorted(tabs, key=lambda tab: tab["pane_id"] in shown):
                self._change("tab.focus", tab=tab["id"])
            for workspace in before["workspaces"]:
                if workspace["focused"]:
                    self._change("workspace.focus", workspace=workspace["id"])

    def _wants_brackets(self, pane: Pane) -> bool:
        """Whether the pane's program has asked for pastes to be marked as such."""
        state = self._get("terminal.state.read", terminal=pane.id)
        return b"\x1b[?2004h" in b64decode(state["state_base64"])

    def _title(self, pane: Pane) -> str:
        return str(self._get("tab.get", tab=self._tab(pane))["name"] or "")

    def _tab(self, pane: Pane) -> str:
        """The id of the tab that shows the pane."""
        tab = self._get("terminal.get", terminal=pane.id)["tab_id"]
        if not tab:
            raise Refused("That terminal's tab has been closed.")
        return str(tab)

    def _get(self, operation: str, **params: object) -> Any:
        with wire.connect(self.server, _PEER) as connection:
            return _call(connection, operation, params)

    def _change(self, operation: str, **params: object) -> Any:
        with wire.connect(self.server, _PEER) as connection:
            result = _call(connection, operation, params, idempotency_key=os.urandom(16).hex())
            return result["value"]


def _workspace_of(snapshot: dict[str, Any], tab: str) -> str:
    found = tab
    for kind, parent in (("tabs", "pane_id"), ("panes", "screen_id"), ("screens", "workspace_id")):
        found = next(item[parent] for item in snapshot[kind] if item["id"] == found)
    return found


def _screen(connection: wire.LineConnection, terminal: dict[str, Any]) -> Screen:
    # The state is a replay of the terminal. Unlike `terminal.screen.read`, it keeps the styles.
    state = _call(connection, "terminal.state.read", {"terminal": terminal["id"]})
    replay = b64decode(state["state_base64"]).decode(errors="replace")
    visible = "\n".join(replay.split("\n")[-state["rows"] :])
    return Screen(visible, styled=True, title=terminal.get("title") or "")


def _call(
    connection: wire.LineConnection, operation: str, params: dict[str, object], **extra: str
) -> Any:
    request = {
        "protocol": "cmux.protocol/2",
        "type": "request",
        "id": "1",
        "operation": operation,
        "params": {"machine": "current", "session": "current", **params},
        **extra,
    }
    reply = json.loads(connection.ask(json.dumps(request)))
    if not reply["ok"]:
        raise Refused(f"cmux: {reply['error']['message']}")
    return reply["result"]
