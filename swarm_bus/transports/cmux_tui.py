"""The cmux TUI, through its socket. It shares only its name with the macOS app."""

import json
import os
from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from swarm_bus import processes
from swarm_bus.agent import Pane
from swarm_bus.screen import Screen
from swarm_bus.transports import wire
from swarm_bus.transports.base import Refused, Terminal

_PEER = "the cmux TUI"


class CmuxTui(Terminal):
    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = env.get("CMUX_TUI_SOCKET")
        return Pane("cmux_tui", server, env["CMUX_TUI_TERMINAL_ID"]) if server else None

    def confirm(self, pane: Pane, tty: int) -> Pane | None:
        root = processes.look(self._get("terminal.process.get", terminal=pane.id)["pid"])
        return pane if root and root.tty == tty else None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        with wire.connect(self.server, _PEER) as line:
            running = {t["id"]: t for t in _call(line, "terminal.list", {}) if t["running"]}
            return {pane: _screen(line, running[pane.id]) for pane in panes if pane.id in running}

    def history(self, pane: Pane, lines: int) -> str:
        return str(self._get("terminal.copy", terminal=pane.id, mode="scrollback")["text"])

    def paste(self, pane: Pane, line: str) -> None:
        # The TUI has no paste of its own, so the brackets are ours to add.
        text = f"\x1b[200~{line}\x1b[201~" if self._wants_brackets(pane) else line
        self._change("terminal.input.write", terminal=pane.id, text=text)

    def enter(self, pane: Pane) -> None:
        self._change("terminal.input.keys", terminal=pane.id, keys=["enter"])

    def rename(self, pane: Pane, title: str) -> None:
        self._change("tab.rename", tab=self._tab(pane), name=title)

    def _wants_brackets(self, pane: Pane) -> bool:
        state = self._get("terminal.state.read", terminal=pane.id)
        return b"\x1b[?2004h" in b64decode(state["state_base64"])

    def _tab(self, pane: Pane) -> str:
        if not (tab := self._get("terminal.get", terminal=pane.id)["tab_id"]):
            raise Refused("That terminal's tab has been closed.")
        return str(tab)

    def _get(self, operation: str, **params: object) -> Any:
        with wire.connect(self.server, _PEER) as line:
            return _call(line, operation, params)

    def _change(self, operation: str, **params: object) -> Any:
        with wire.connect(self.server, _PEER) as line:
            return _call(line, operation, params, idempotency_key=os.urandom(16).hex())["value"]


def _screen(line: wire.Line, terminal: dict[str, Any]) -> Screen:
    # The state is a replay of the terminal. Unlike `terminal.screen.read`, it keeps the styles.
    state = _call(line, "terminal.state.read", {"terminal": terminal["id"]})
    replay = b64decode(state["state_base64"]).decode(errors="replace")
    visible = "\n".join(replay.split("\n")[-state["rows"] :])
    return Screen(visible, styled=True, title=terminal.get("title") or "")


def _call(line: wire.Line, operation: str, params: dict[str, object], **extra: str) -> Any:
    request = {
        "protocol": "cmux.protocol/2",
        "type": "request",
        "id": "1",
        "operation": operation,
        "params": {"machine": "current", "session": "current", **params},
        **extra,
    }
    reply = json.loads(line.ask(json.dumps(request)))
    if not reply["ok"]:
        raise Refused(f"cmux: {reply['error']['message']}")
    return reply["result"]
