"""tmux, through its command line. Users' text travels on stdin wherever tmux allows that."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import Lock

from swarm_bus import model
from swarm_bus.errors import TransportError
from swarm_bus.model.agent import Pane
from swarm_bus.system import programs
from swarm_bus.system.processes import Process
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

OLDEST_VERSION = "3.2"
_INSTANCE = "#{pid}.#{start_time}"
# From 3.7a on, a name may have a dot or a colon, and is then no use as a target.
_SESSION = "#{?#{m:*[.:]*,#{session_name}},#{session_id},#{session_name}}"
_NOTICE_MS = "5000"  # not longer, since tmux holds the panes still while a message shows
_POOLS: dict[str, _Pool] = {}


class _NoServer(Refused):
    """Nothing listens on the socket, so all of its panes are gone."""


class _DuplicateSession(Refused):
    """A session already has that name."""


class Tmux(ReadsAndTypes, OpensTabs, ArrangesTabs, ArrangesWorkspaces, Focuses, Notifies):
    title = "tmux"

    @classmethod
    def here(cls, env: Mapping[str, str]) -> Pane | None:
        server = env.get("TMUX", "").rsplit(",", 2)[0]
        pane = env["TMUX_PANE"]
        return Pane("tmux", server, pane) if server and pane.removeprefix("%").isdigit() else None

    @classmethod
    def available(cls, env: Mapping[str, str]) -> str | None:
        from shutil import which

        if not which("tmux", path=env.get("PATH")):
            return None
        return os.path.join(env.get("TMUX_TMPDIR") or "/tmp", f"tmux-{os.getuid()}", "default")

    @classmethod
    def check_version(cls, env: Mapping[str, str]) -> model.Check | None:
        from swarm_bus.system import versions

        return versions.check_if_installed(
            ["tmux", "-V"], OLDEST_VERSION, env, in_use="TMUX" in env
        )

    def confirm(self, pane: Pane, process: Process) -> Pane | None:
        listed = self._run("list-panes", "-a", "-F", f"#{{pane_id}} {_INSTANCE} #{{pane_tty}}")
        for line in listed.splitlines():
            pane_id, instance, path = line.split(" ", 2)
            if pane_id == pane.id and os.path.exists(path) and os.stat(path).st_rdev == process.tty:
                return pane._replace(instance=instance)
        return None

    def look(self, panes: Sequence[Pane]) -> dict[Pane, Screen]:
        mark = os.urandom(8).hex()
        captures = [_capture(pane, f"{mark}{number}") for number, pane in enumerate(panes)]
        try:
            said = self._script("".join(captures))
        except _NoServer:
            return {}
        screens = {}
        for part in said.split(mark)[1:]:
            head, _, text = part.partition("\n")
            number, modes, input_off, title = head.split(" ", 3)
            hold = None
            if input_off == "1":
                hold = "its pane takes no input"
            elif modes != "0":
                hold = "its pane is scrolled back"
            screens[panes[int(number)]] = Screen(text, styled=True, title=title, hold=hold)
        return screens

    def history(self, pane: Pane, lines: int) -> str:
        return self._on(pane, "capture-pane", "-p", "-J", "-S", f"-{lines}", "-t", pane.id)

    def paste(self, pane: Pane, line: str) -> None:
        # In copy mode a paste loses its brackets, and leaving it would lose the reader's place.
        self._write(pane, line, "-p", unless="#{||:#{pane_input_off},#{pane_in_mode}}")

    def enter(self, pane: Pane) -> None:
        self._press(pane, "\r")

    def escape(self, pane: Pane) -> None:
        self._press(pane, "\x1b")

    def erase(self, pane: Pane, count: int) -> None:
        self._press(pane, "\x7f", count)

    def rename(self, pane: Pane, title: str) -> None:
        self._on(pane, "rename-window", "-t", pane.id, "--", _as_name(title))

    def label(self, pane: Pane, label: str, until_exit: bool) -> None:
        self._script(_only_if(_is_live(pane), pane, _label_script(pane.id, label, until_exit)))

    def unlabel(self, pane: Pane, label: str) -> None:
        self._script(_only_if(_is_live(pane), pane, _unlabel_script(pane.id, label)))

    def open(self, tab: Tab) -> Opened:
        window = ["-d", "-P", "-F", _SESSION, "-n", _as_name(tab.title)]
        command = ["--", *map(_literal, tab.argv)]
        if tab.beside:
            session = self._ask(tab.beside, "#{session_id}")
            return self._new_window(session, [*window, *command], attached=True)
        title = re.sub("[.:]", "_", tab.workspace)  # as tmux itself would
        existing = self.workspace_titled(title)
        if not existing:
            os.makedirs(os.path.dirname(self.server), mode=0o700, exist_ok=True)
            with suppress(_DuplicateSession):  # another spawn was quicker
                size = ["-x", "160", "-y", "48"]
                self._run("new-session", "-s", title, *size, *window, *command, env=tab.env)
                return self._opened(title, attached=False)
        return self._new_window(existing or f"={title}", [*window, *command], attached=False)

    def close(self, pane: Pane) -> None:
        self._on(pane, "kill-pane", "-t", pane.id)

    def move(self, pane: Pane, workspace: str) -> None:
        facts = self._ask(pane, "#{session_id} #{window_panes} #{pane_current_command}")
        session, panes, *program = facts.split()
        if session == workspace:
            return
        way = ["-d", "-s", pane.id, "-t", f"{workspace}:"]
        if panes == "1":
            self._run("move-window", *way)
        else:  # with no name, the server of 3.7 crashes; with one, renaming is turned off
            name = re.sub(r"[^\w-]", "_", " ".join(program)) or "_"
            renaming = ["set-option", "-wu", "-t", pane.id, "automatic-rename"]
            self._run("break-pane", *way, "-n", name, ";", *renaming)

    def workspaces(self) -> list[model.Workspace]:
        try:
            listed = self._run("list-sessions", "-F", "#{session_id} #{session_name}")
        except _NoServer:
            return []
        return [model.Workspace(*line.split(" ", 1)) for line in listed.split("\n") if line]

    def rename_workspace(self, workspace: str, title: str) -> None:
        self._run("rename-session", "-t", workspace, "--", _as_name(title))

    def focus(self, pane: Pane) -> str | None:
        self._on(pane, "select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id)
        listed = self._run("list-clients", "-F", "#{client_activity} #{client_name}")
        if not listed:
            return self._attach_command(self._ask(pane, _SESSION))
        _, last_used = max(listed.splitlines()).split(" ", 1)
        self._run("switch-client", "-c", last_used, "-t", pane.id)
        return None

    def is_watched(self, pane: Pane) -> bool:
        state = self._ask(pane, "#{window_active_clients} #{window_zoomed_flag} #{pane_active}")
        clients, zoomed, active = map(int, state.split())
        return bool(clients and (active or not zoomed))

    def notify(self, title: str, text: str) -> None:
        try:
            listed = self._run("list-clients", "-F", "#{version} #{client_name}").splitlines()
        except _NoServer:
            return
        line = _literal(f"{title}: {text}".replace("#", "##").replace("%", "%%"))
        for version, client in (row.split(" ", 1) for row in listed):
            # 3.2 rejects -c, and shows the line on the client that was used last.
            target = [] if version in ("3.2", "3.2a") else ["-c", client]
            self._run("display-message", *target, "-d", _NOTICE_MS, "--", line)

    def _new_window(self, session: str, arguments: list[str], attached: bool) -> Opened:
        session_name = self._run("new-window", "-t", f"{session}:", *arguments).rstrip("\n")
        return self._opened(session_name, attached)

    def _opened(self, session: str, attached: bool) -> Opened:
        attach = None if attached else self._attach_command(session)
        return Opened(f'tmux session "{session}"', attach)

    def _attach_command(self, session: str) -> str:
        return shlex.join(["tmux", "-S", self.server, "attach", "-t", session])

    def _ask(self, pane: Pane, format: str) -> str:
        """The value of a format for the pane."""
        return self._on(pane, "display-message", "-p", "-t", pane.id, format).strip()

    def _press(self, pane: Pane, key: str, times: int = 1) -> None:
        """Paste empty lines with the key as their separator.

        `send-keys` would reach every synchronized pane, and from 3.7 on a buffer's own control
        characters are escaped.
        """
        self._write(pane, "\n" * times, f"-s {_quoted(key)}", unless="#{pane_input_off}")

    def _write(self, pane: Pane, text: str, flags: str, unless: str) -> None:
        """Check and paste in one server step: a paste into a dead pane crashes tmux 3.3."""
        buffer = f"swarm-{os.urandom(8).hex()}"
        paste = f"set-buffer -b {buffer} -- {_quoted(text)} ; "
        paste += f"paste-buffer {flags} -d -b {buffer} -t {pane.id} ; display-message -p pasted"
        if not self._script(_only_if(f"#{{?{unless},0,{_is_live(pane)}}}", pane, paste)):
            raise Refused(f"tmux pane {pane.id} is gone or takes no input now.")

    def _on(self, pane: Pane, *command: str) -> str:
        """Run a command on a pane, unless its id has passed to another server's pane."""
        if pane not in self.look([pane]):
            raise Refused(f"tmux pane {pane.id} is gone.")
        return self._run(*command)

    def _script(self, lines: str) -> str:
        """Run lines of tmux's own language. The threads of a broadcast share one client."""
        return _POOLS.setdefault(self.server, _Pool(self._scripts)).ask(lines)

    def _scripts(self, scripts: list[str]) -> list[str]:
        """Run several scripts through one client, and return what each printed."""
        end = os.urandom(8).hex()
        whole = "".join(f"{script}display-message -p {end}\n" for script in scripts)
        *answers, _ = self._run("source-file", "-", stdin=whole).split(f"{end}\n")
        if len(answers) != len(scripts):
            raise TransportError("tmux stopped in the middle of its answer.")
        return answers

    def _run(self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        done = programs.run(["tmux", "-u", "-S", self.server, *args], stdin=stdin, env=env)
        if done.returncode == 0:
            return done.stdout
        if done.stderr.startswith("no server running") or "No such file" in done.stderr:
            raise _NoServer(f"No tmux server is running at {self.server}.")
        if done.stderr.startswith("duplicate session"):
            raise _DuplicateSession(f"tmux: {done.stderr}")
        if done.stderr.startswith("error connecting"):
            raise Refused(f"tmux: {done.stderr}")
        raise TransportError(f"tmux: {done.stderr}")


def _capture(pane: Pane, mark: str) -> str:
    """A script that prints a live pane's state, after the mark, and then its screen."""
    head = f"{mark} #{{pane_in_mode}} #{{pane_input_off}} #{{pane_title}}"
    show = f"display-message -p -t {pane.id} '{head}' ; capture-pane -p -e -t {pane.id}"
    return _only_if(_is_live(pane), pane, show)


def _only_if(condition: str, pane: Pane, commands: str) -> str:
    # With braces, a script that was cut short by a crash does not parse.
    return f"if-shell -F -t {pane.id} '{condition}' {{ {commands} }}\n"


def _is_live(pane: Pane) -> str:
    """A format that is true if the pane's program runs, in the same run of the server."""
    return f"#{{==:{_INSTANCE} #{{pane_id}} #{{pane_dead}},{pane.instance} {pane.id} 0}}"


def _literal(argument: str) -> str:
    """Keep a last `;` from ending the command."""
    return f"{argument[:-1]}\\;" if argument.endswith(";") else argument


def _as_name(title: str) -> str:
    """The same, for the name of a window or session, in which tmux expands `#` formats."""
    doubled = re.sub(r"#(?!#*\[)", "##", title)  # it leaves those before a [ alone
    return _literal(_name_format(doubled))


def _quoted(text: str) -> str:
    """Any text as one word of a script."""
    octal = "".join(f"\\{byte:03o}" for byte in text.encode())
    return f'"{octal}"'


class _Request:
    def __init__(self, text: str) -> None:
        self.text = text
        self.outcome: str | TransportError | None = None


class _Pool:
    """Lets threads share calls to tmux, which is costly to start.

    Requests that come while a call is under way go together in the next one. So no request is
    delayed to fill a batch, and no answer is older than its request.
    """

    def __init__(self, call: Callable[[list[str]], list[str]]) -> None:
        self._call = call
        self._lock = Lock()
        self._waiting: list[_Request] = []

    def ask(self, text: str) -> str:
        request = _Request(text)
        self._waiting.append(request)
        with self._lock:
            if request.outcome is None:
                self._serve()
        if request.outcome is None:
            raise TransportError("A shared call was interrupted.")
        if isinstance(request.outcome, TransportError):
            raise request.outcome
        return request.outcome

    def _serve(self) -> None:
        """Make one call for all who wait. Other threads may be adding to the list meanwhile."""
        batch = [self._waiting.pop(0) for _ in range(len(self._waiting))]
        if not batch:
            return
        try:
            answers = self._call([request.text for request in batch])
        except TransportError as error:
            for request in batch:
                request.outcome = error
        else:
            for request, answer in zip(batch, answers, strict=True):
                request.outcome = answer


# The rest of this file makes labels: window names that give way to the old name by themselves.
#
# tmux has no hook for a program that exits back to its shell, but automatic renaming notices. So
# the window is renamed automatically, by a format that yields the label for as long as the pane
# runs the same program. Any other name, the old one or one that the user sets, ends the label for
# good, and a hook then puts the window's options back. All state is in options of the window, named
# `@swarm-*`.


_PANE = "#{pane_id}"
_PROGRAM = "#{pane_id} #{pane_dead} #{pane_current_command}"
_IS_SHOWN = "#{==:#{window_name},#{@swarm-label}}"
_IS_WATCHED = "#{||:#{==:#{@swarm-watch}," + _PANE + "},#{==:#{@swarm-watch}," + _PROGRAM + "}}"
_IS_DUE = "#{&&:" + _IS_SHOWN + ",#{P:#{?" + _IS_WATCHED + ",1,}}}"
_IS_LABELLED = "#{!=:#{@swarm-label},}"
_HAS_ENDED = "#{?" + _IS_SHOWN + ",0," + _IS_LABELLED + "}"
_HAS_OUR_FORMAT = "#{m:*@swarm-label*,#{automatic-rename-format}}"
_NAME_AS_TYPED = r"#{s/\\([\\$])/\1/:window_name}"  # renaming escapes these anew
_OLD_NAME = "#{?@swarm-automatic,#{E:@swarm-format},#{@swarm-name}}"
_FORMAT = "#{?" + _IS_DUE + ",#{@swarm-label}," + _OLD_NAME + "}"
# A hook on the window would hide the user's global ones. A global one has its own slot among them.
_HOOK = "window-renamed[7927]"
_STATE = ("label", "watch", "name", "automatic", "format")


def _name_format(name: str) -> str:
    """A format for the name. It has `_` for each dot and colon in 3.7, which alone refuses them."""
    return re.sub("[.:]", r"#{?#{==:#{version},3.7},_,\g<0>}", name)


def _label_script(pane: str, label: str, until_exit: bool) -> str:
    """Commands that label the pane's window. A label holds no quote, and nothing of a format."""
    on = f"-t {pane}"
    watch = _PROGRAM if until_exit else _PANE
    return f"""
        {_tidy(on)}
        if-shell -F {on} '{_IS_LABELLED}' '' {{
            set-option -wF {on} @swarm-name '{_NAME_AS_TYPED}'
            set-option -wF {on} @swarm-automatic '#{{automatic-rename}}'
            set-option -wF {on} @swarm-format '#{{automatic-rename-format}}'
        }}
        set-hook -gw '{_HOOK}' {{ {_tidy("")} }}
        set-option -wF {on} @swarm-label '{_name_format(label)}'
        set-option -wF {on} @swarm-watch '{watch}'
        set-option -w {on} automatic-rename-format '{_FORMAT}'
        {_rename(on, "#{@swarm-label}")}
    """


def _unlabel_script(pane: str, label: str) -> str:
    """Commands that bring back the window's old name, if it still shows this label."""
    on = f"-t {pane}"
    shows_this_one = "#{&&:" + _IS_SHOWN + ",#{==:#{@swarm-label}," + _name_format(label) + "}}"
    return f"""
        if-shell -F {on} '{shows_this_one}' {{
            {_rename(on, _OLD_NAME)}
            {_put_back(on)}
        }}
    """


def _rename(on: str, name: str) -> str:
    """`rename-window` turns automatic renaming off, which is the sign of a user's own name."""
    return f"rename-window {on} '{name}' ; set-option -w {on} automatic-rename on"


def _tidy(on: str) -> str:
    """Put the options back if the window no longer shows its label."""
    return f"if-shell -F {on} '{_HAS_ENDED}' {{ {_put_back(on)} }}"


def _put_back(on: str) -> str:
    """Restore the two options, except for one that the user has changed in the meantime."""
    forget = " ; ".join(f"set-option -wu {on} @swarm-{name}" for name in _STATE)
    return f"""
        if-shell -F {on} '{_HAS_OUR_FORMAT}' {{
            {_restore(on, "automatic-rename-format", "@swarm-format")}
        }}
        if-shell -F {on} '#{{automatic-rename}}' {{
            {_restore(on, "automatic-rename", "@swarm-automatic")}
        }}
        {forget}
    """


def _restore(on: str, option: str, saved: str) -> str:
    """Have the window inherit the option, unless it had a different value of its own."""
    differs = f"#{{!=:#{{{option}}},#{{{saved}}}}}"
    own_value = f"set-option -wF {on} {option} '#{{{saved}}}'"
    return f"set-option -wu {on} {option} ; if-shell -F {on} '{differs}' {{ {own_value} }}"
