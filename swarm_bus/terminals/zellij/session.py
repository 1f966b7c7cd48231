"""What swarm does in every version of Zellij: it opens tabs, and brings panes to the front.

The commands of 0.43 reach whichever pane has the focus at that instant, and no other. So swarm does
not type, read, rename or close with them: any of those could hit a pane of the user's.
"""

import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from swarm_bus.core.agent import Pane
from swarm_bus.errors import TransportError
from swarm_bus.model import Check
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
)
from swarm_bus.terminals.zellij import layouts

OLDEST_VERSION = "0.43.1"
TRIES = 3  # now and then Zellij overlooks a session that is there, and does nothing
_START_UP = 5.0  # a server makes its socket within this many seconds


class Session(OpensTabs, Focuses):
    """The "server" is the folder of Zellij's sockets, joined with the name of a session."""

    title = "Zellij"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = cls.available(env)
        pane = env["ZELLIJ_PANE_ID"]
        return Pane("zellij", server, pane) if server and pane.isdigit() else None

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
        layout = layouts.tab_running(tab.argv, tab.title, before)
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
        for number in range(1, layouts.tab_count(before) + 1):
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
        number = layouts.focused_tab(dump)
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
        for _ in range(TRIES):
            done = programs.run(argv, stdin=stdin, env=env)
            if "not found" in done.stderr or "no active session" in done.stderr:
                continue
            if done.returncode:
                raise TransportError(f"zellij: {' '.join(done.stderr.split())}")
            return done.stdout
        raise Refused(f'No Zellij session is called "{self._session}" now.')


def _socket_folder(env: Mapping[str, str]) -> str:
    """Where Zellij keeps its sockets, for a program that has these variables."""
    if env.get("ZELLIJ_SOCKET_DIR"):
        return os.path.normpath(env["ZELLIJ_SOCKET_DIR"])
    if sys.platform == "linux" and env.get("XDG_RUNTIME_DIR"):
        return os.path.join(env["XDG_RUNTIME_DIR"], "zellij")
    return os.path.join(env.get("TMPDIR") or "/tmp", f"zellij-{os.getuid()}")
