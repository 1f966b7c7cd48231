"""Zellij, through its command line.

The "server" is the folder of Zellij's sockets, joined with the name of a session. A pane's instance
is the server's process.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from swarm_bus.model.upkeep import Check
from swarm_bus.system import processes, programs
from swarm_bus.system.processes import Process
from swarm_bus.terminals.base import (
    ArrangesTabs,
    Focuses,
    Opened,
    OpensTabs,
    ReadsAndTypes,
    Refused,
    Tab,
    Wanted,
    numbered_pane,
)
from swarm_bus.util.screen import Screen

OLDEST_VERSION = "0.43.1"
_TRIES = 3  # now and then Zellij overlooks a session that is there, and does nothing
_START_UP = 5.0  # a server makes its socket within this many seconds
_EMPTY_PANE = re.compile(r"(?m)^ *pane( focus=true)?$")
_USUAL_TAB = """\
pane size=1 borderless=true { plugin location="zellij:tab-bar"; }
pane
pane size=1 borderless=true { plugin location="zellij:status-bar"; }
"""
_RENAMED = Screen("", hold="its Zellij session has been renamed", cut_off=True)


class BasicZellij(OpensTabs, Focuses):
    """What swarm does in every version: it opens tabs, and brings panes to the front.

    The commands of 0.43 reach whichever pane has the focus at that instant, and no other. So swarm
    does not type, read, rename or close with them: any of those could hit a pane of the user's.
    """

    title = "Zellij"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        return numbered_pane("zellij", cls.available(env), env["ZELLIJ_PANE_ID"])

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        session = env.get("ZELLIJ_SESSION_NAME")
        return os.path.join(_socket_folder(env), session) if session else None

    @classmethod
    def check_version(cls, env: Mapping[str, str]) -> Check | None:
        from swarm_bus.system import versions

        return versions.check_if_installed(
            ["zellij", "--version"], OLDEST_VERSION, env, in_use="ZELLIJ_PANE_ID" in env
        )

    def require(self, ability: type[Wanted]) -> Wanted:
        if ability in (ReadsAndTypes, ArrangesTabs) and not isinstance(self, ability):
            raise Refused(
                f"Zellij gives swarm no way to {ability.purpose} before 0.44, or once the session "
                "is renamed. Run tmux inside Zellij for that."
            )
        return super().require(ability)

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        # Zellij tells neither a pane's tty nor its process, but its server is that one's parent.
        root = process
        for ancestor in processes.lineage(process.pid):
            if ancestor.tty == process.tty:
                root = ancestor
                continue
            match ancestor.argv:
                case [program, "--server", path, *_] if "zellij" in os.path.basename(program):
                    if processes.environment(root.pid).get("ZELLIJ_PANE_ID", pane.id) != pane.id:
                        return None
                    folder = os.path.dirname(os.path.dirname(path))  # each version has its own
                    server = os.path.join(folder, self._session)
                    return pane._replace(server=server, instance=ancestor.key)
            break
        return None

    def open(self, tab: Tab) -> Opened:
        before = self._act("dump-layout")
        layout = _tab_running(tab.argv, tab.title, before)
        self._act("new-tab", f"--name={tab.title}", "--layout=/dev/stdin", stdin=layout)
        place = f'Zellij session "{self._session}"'
        with suppress(TransportError):  # the tab is open, whatever else happens
            if not self._focused_panes():
                return Opened(place, self._attach_command())
            self._return_to(before)  # a new tab always takes the focus
        return Opened(place)

    def focus(self, pane: Pane) -> str | None:
        self._require_same_server(pane)
        shown = self._focused_panes()
        if not shown:
            return self._attach_command()
        if pane.id in shown:
            return None
        before = self._act("dump-layout")
        for number in range(1, len(_tabs(before)) + 1):
            self._act("go-to-tab", str(number))
            if self._step_to(pane):
                return None
        self._return_to(before)
        raise Refused(f"Zellij pane {pane.id} is hidden or gone. Look among the floating panes.")

    def is_watched(self, pane: Pane) -> bool | None:
        self._require_same_server(pane)
        shown = self._focused_panes()
        if not shown:
            return False
        return True if pane.id in shown else None  # it may be beside the one that has the focus

    @property
    def _session(self) -> str:
        return os.path.basename(self.server)

    def _step_to(self, pane: Pane) -> bool:
        """Go round the current tab until the pane has the focus, or all is as it was."""
        seen = []
        shown = self._focused_panes()
        while pane.id not in shown and shown not in seen:
            seen.append(shown)
            self._act("focus-next-pane")
            shown = self._focused_panes()
        return pane.id in shown

    def _return_to(self, dump: str) -> None:
        number = _focused_tab(dump)
        if number:
            self._act("go-to-tab", str(number))

    def _focused_panes(self) -> list[str]:
        """The pane that has the focus in each window that is attached."""
        rows = [row.split() for row in self._act("list-clients").splitlines()]
        return [row[1].removeprefix("terminal_") for row in rows if row[1:] and row[0].isdigit()]

    def _require_same_server(self, pane: Pane) -> None:
        """A later session of the same name numbers its panes afresh."""
        if not processes.may_be_alive(pane.instance):
            raise Refused(f'Zellij session "{self._session}" has ended.')
        if self._has_lost_its_name(pane.instance):
            raise Refused(f'Zellij session "{self._session}" has been renamed.')

    def _has_lost_its_name(self, instance: str) -> bool:
        """Whether the socket that is as old as this server has another name by now.

        Zellij tells no session's process. But a rename moves the socket, and keeps its time.
        """
        started = processes.started_at(instance)
        if not started:
            return False
        with suppress(OSError):
            names = [
                socket.name
                for socket in Path(self.server).parent.glob("*/*")
                if socket.is_socket() and abs(socket.stat().st_mtime - started) < _START_UP
            ]
            return bool(names) and self._session not in names
        return False

    def _attach_command(self) -> str:
        folder = os.path.dirname(self.server)
        is_usual = folder == _socket_folder(os.environ)
        where = [] if is_usual else ["env", f"ZELLIJ_SOCKET_DIR={folder}"]
        return shlex.join([*where, "zellij", "attach", self._session])

    def _act(self, *action: str, stdin: str = "") -> str:
        env = {**os.environ, "ZELLIJ_SOCKET_DIR": os.path.dirname(self.server)}
        argv = ["zellij", f"--session={self._session}", "action", *action]
        for _ in range(_TRIES):
            done = programs.run(argv, stdin=stdin, env=env)
            if "not found" in done.stderr or "no active session" in done.stderr:
                continue
            if done.returncode:
                raise TransportError(f"zellij: {' '.join(done.stderr.split())}")
            return done.stdout
        raise Refused(f'No Zellij session is called "{self._session}" now.')


class _Listed(NamedTuple):
    """Some of what `list-panes` tells of a pane."""

    title: str
    tab_id: int
    tab_name: str
    is_held: bool
    """Its command has ended or not begun, and Enter would run it."""


class Zellij(BasicZellij, ReadsAndTypes, ArrangesTabs):
    """Zellij from 0.44 on, whose commands can name a pane.

    A command for a pane that is gone succeeds and does nothing, so each looks the pane up first.
    """

    @classmethod
    def at(cls, server: str) -> BasicZellij:
        """Before 0.44, the sockets are in a folder that is named after the release."""
        folder, name = os.path.split(server)
        newer = glob("contract_version_*", root_dir=folder)
        names_panes = any(os.path.exists(os.path.join(folder, each, name)) for each in newer)
        return cls(server) if names_panes else BasicZellij(server)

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
        for _ in range(_TRIES):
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


def _socket_folder(env: Mapping[str, str]) -> str:
    """Where Zellij keeps its sockets, for a program that has these variables."""
    if env.get("ZELLIJ_SOCKET_DIR"):
        return os.path.normpath(env["ZELLIJ_SOCKET_DIR"])
    if sys.platform == "linux" and env.get("XDG_RUNTIME_DIR"):
        return os.path.join(env["XDG_RUNTIME_DIR"], "zellij")
    return os.path.join(env.get("TMPDIR") or "/tmp", f"zellij-{os.getuid()}")


def _focused_tab(dump: str) -> int | None:
    """The position, from 1, of the tab that a window shows."""
    numbered = enumerate(_tabs(dump), 1)
    return next((number for number, options in numbered if "focus=true" in options), None)


def _tab_running(argv: Sequence[str], title: str, dump: str) -> str:
    """A tab that closes when the command ends, with the bars that the session gives any new one."""
    found = re.search(r"(?ms)^    new_tab_template \{\n(.*?)^    \}", dump)
    template = found[1] if found and _EMPTY_PANE.search(found[1]) else _USUAL_TAB
    # Zellij would fill in variables in the name of the command, though not in its arguments.
    arguments = " ".join(map(_quoted, ["-c", 'exec "$@"', "sh", *argv]))
    pane = f'pane name={_quoted(title)} command="/bin/sh" cwd="/" close_on_exit=true focus=true'
    body = _EMPTY_PANE.sub(lambda _: f"{pane} {{ args {arguments}; }}", template, count=1)
    return f"layout {{\n{body}}}\n"


def _tabs(dump: str) -> list[str]:
    """What follows each tab's name, in the layout that a session dumps."""
    return re.findall(r'(?m)^    tab name="(?:[^"\\]|\\.)*"(.*)', dump)


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\u{{{ord(found[0]):x}}}", text)
    return f'"{escaped}"'
