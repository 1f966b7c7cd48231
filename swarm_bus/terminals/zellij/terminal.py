"""Zellij from 0.44 on, whose commands can name a pane. A pane's instance is the server's process.

A command for a pane that is gone succeeds and does nothing, so each looks the pane up first.
"""

import json
import os
import re
from collections.abc import Sequence
from glob import glob
from typing import NamedTuple

from swarm_bus.core.agent import Pane
from swarm_bus.core.screen import Screen
from swarm_bus.errors import TransportError
from swarm_bus.system import processes
from swarm_bus.terminals.base import ArrangesTabs, ReadsAndTypes, Refused
from swarm_bus.terminals.zellij.session import TRIES, Session

_RENAMED = Screen("", hold="its Zellij session has been renamed", cut_off=True)


class _Listed(NamedTuple):
    """Some of what `list-panes` tells of a pane."""

    title: str
    tab_id: int
    tab_name: str
    is_held: bool
    """Its command has ended or not begun, and Enter would run it."""


class Zellij(Session, ReadsAndTypes, ArrangesTabs):
    @classmethod
    def at(cls, server: str) -> Session:
        """Before 0.44, the sockets are in a folder that is named after the release."""
        folder, name = os.path.split(server)
        newer = glob("contract_version_*", root_dir=folder)
        names_panes = any(os.path.exists(os.path.join(folder, each, name)) for each in newer)
        return cls(server) if names_panes else Session(server)

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        ours = [
            pane for pane in panes if not pane.instance or processes.may_be_alive(pane.instance)
        ]
        renamed = [pane for pane in ours if self._has_lost_its_name(pane.instance)]
        in_reach = [pane for pane in ours if pane not in renamed]
        listed = self._list() if in_reach else {}
        screens = {
            pane: self._screen(pane, listed[pane.id]) for pane in in_reach if pane.id in listed
        }
        return screens | dict.fromkeys(renamed, _RENAMED)

    def history(self, pane: Pane, lines: int) -> str:
        self._find(pane)
        return self._on(pane, "dump-screen", "--full")

    def paste(self, pane: Pane, line: str) -> None:
        self._require_running(pane)
        if not self._probe_view(pane):
            raise Refused("its screen is changing")
        self._on(pane, "paste", "--", line)

    def enter(self, pane: Pane) -> None:
        self._write(pane, b"\r")

    def escape(self, pane: Pane) -> None:
        self._require_running(pane)
        self._probe_view(pane)  # a turn's screen keeps changing
        self._on(pane, "write", "27")

    def erase(self, pane: Pane, count: int) -> None:
        self._write(pane, b"\x7f" * count)

    def rename(self, pane: Pane, title: str) -> None:
        self._rename_tab(self._find(pane), title)

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        found = self._find(pane)
        if re.fullmatch(r"Tab #\d+", found.tab_name):  # there is nowhere to keep the user's own
            self._rename_tab(found, label)

    def unlabel(self, pane: Pane, label: str) -> None:
        found = self._find(pane)
        if found.tab_name == label:
            self._rename_tab(found, f"Tab #{found.tab_id + 1}")

    def close(self, pane: Pane) -> None:
        self._find(pane)
        self._on(pane, "close-pane")

    def is_watched(self, pane: Pane) -> bool:
        listed = self._list_with(pane)
        tab = listed[pane.id].tab_id
        return any(listed[id].tab_id == tab for id in self._focused_panes() if id in listed)

    def _screen(self, pane: Pane, found: _Listed) -> Screen:
        text = self._on(pane, "dump-screen", "--ansi")
        hold = "the pane's command has ended" if found.is_held else None
        return Screen(text, styled=True, title=found.title, hold=hold)

    def _probe_view(self, pane: Pane) -> bool:
        """Refuse a pane that is scrolled back, and return whether any other has held still.

        A dump shows only the old view of such a pane, and no command tells that it is one. But it
        gains a row when it is scrolled down, which does nothing to a pane at its bottom.
        """
        before = self._on(pane, "dump-screen", "--full").splitlines()
        self._on(pane, "scroll-down")
        after = self._on(pane, "dump-screen", "--full").splitlines()
        if after and after[:-1] == before:
            self._on(pane, "scroll-up")  # to the reader's place
            raise Refused("its pane is scrolled back")
        return after == before

    def _write(self, pane: Pane, keys: bytes) -> None:
        self._require_running(pane)
        self._on(pane, "write", *map(str, keys))

    def _rename_tab(self, found: _Listed, title: str) -> None:
        self._act("rename-tab-by-id", "--", str(found.tab_id), title)

    def _require_running(self, pane: Pane) -> None:
        if self._find(pane).is_held:
            raise Refused(f"The command in Zellij pane {pane.id} has ended.")

    def _find(self, pane: Pane) -> _Listed:
        return self._list_with(pane)[pane.id]

    def _list_with(self, pane: Pane) -> dict[str, _Listed]:
        """The session's panes, of which this has to be one."""
        self._require_same_server(pane)
        listed = self._list()
        if pane.id not in listed:
            raise Refused(f"Zellij pane {pane.id} is gone.")
        return listed

    def _list(self) -> dict[str, _Listed]:
        """The session's panes by id, without the plugins, which have ids of their own."""
        for _ in range(TRIES):
            answer = self._act("list-panes", "--json")
            if answer.strip():  # now and then it prints nothing, and succeeds
                return {
                    str(pane["id"]): _Listed(*(pane[field] for field in _Listed._fields))
                    for pane in json.loads(answer)
                    if not pane["is_plugin"]
                }
        raise TransportError("Zellij does not list its panes.")

    def _on(self, pane: Pane, action: str, *arguments: str) -> str:
        return self._act(action, f"--pane-id=terminal_{pane.id}", *arguments)
