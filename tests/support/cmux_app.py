"""A strict stand-in for the Cmux app for macOS: its socket protocol, over hidden tmux panes.

It keeps the app's traps. A request with no `surface_id` acts on the focused tab, typed newlines
press Enter, `terminal.paste` submits unless told not to, reads have no styles, old builds lack
methods, each connection's reads are rationed, a workspace's last tab and a window's last workspace
cannot be closed, new builds close a running program only by force, programs are told the colours,
and the `cmux` command rewrites backslashes. A parameter that no build knows is recorded in
`complaints`, which fails the test.
"""

import json
import re
import shlex
import shutil
import socketserver
import sys
import threading
import time
import uuid
from contextlib import suppress

import psutil

from tests.support.terminals import SHELL, TmuxServer, UserPane

PARAMETERS = {
    "system.tree": {"all_windows"},
    "surface.read_text": {"surface_id", "lines", "scrollback"},
    "surface.send_text": {"surface_id", "text"},
    "surface.send_key": {"surface_id", "key"},
    "surface.input_state": {"surface_id"},
    "terminal.paste": {"surface_id", "text", "submit_key"},
    "tab.action": {"surface_id", "action", "title"},
    "surface.create": {"workspace_id", "type", "working_directory", "focus", "initial_command"},
    "workspace.create": {"title", "description", "cwd", "focus", "initial_command"},
    "surface.move": {"surface_id", "workspace_id", "focus"},
    "surface.focus": {"surface_id"},
    "surface.close": {"surface_id", "force"},
    "workspace.rename": {"workspace_id", "title"},
    "workspace.close": {"workspace_id", "force"},
    "notification.create": {"title", "subtitle", "body"},
    "agent.resolve_delivery_target": {"pid", "pid_resolution"},
}
NEWER = {"terminal.paste", "surface.input_state", "agent.resolve_delivery_target"}
RATIONED = {"system.tree", "surface.read_text"}
KEYS = {"enter": "\r", "escape": "\x1b"}
REFILL = 0.1
DENIED = "ERROR: Access denied - only processes started inside cmux can connect"

COMMAND = r"""
import json, os, socket, sys
words = sys.argv[2:]
params = {"surface_id": words[words.index("--surface") + 1]} if "--surface" in words else {}
params["text"] = words[-1].replace("\\n", "\r").replace("\\r", "\r").replace("\\t", "\t")
line = socket.socket(socket.AF_UNIX)
line.connect(os.environ["CMUX_SOCKET_PATH"])
line.sendall(json.dumps({"method": "surface.send_text", "params": params}).encode() + b"\n")
line.recv(1)
"""


class Failure(Exception):
    pass


def new_id():
    return str(uuid.uuid4()).upper()


class Ration:
    """One connection's reads: a burst, and then one for each `REFILL`."""

    def __init__(self, burst):
        self.burst, self.left, self.counted = burst, burst, time.monotonic()

    def spend(self):
        now = time.monotonic()
        self.left = min(self.burst, self.left + (now - self.counted) / REFILL)
        self.counted = now
        if self.left < 1:
            raise too_busy("rate_limited")
        self.left -= 1


def too_busy(code):
    return Failure(code, "Try again later", {"retry_after_ms": int(REFILL * 1000)})


class CmuxApp:
    tag = "cmux"

    def __init__(self, world, old=False, socket=None):
        self.world, self.old, self.socket = world, old, str(socket or world.root / "cmux.sock")
        program = world.root / "cmux.app/Contents/MacOS/cmux"  # the parent of every tab's shell
        program.parent.mkdir(parents=True)
        program.symlink_to(shutil.which("tmux"))
        colours = world.root / "cmux-colours"
        colours.write_text("set-option -g window-style 'bg=#101010,fg=#eeeeee'\n")
        self.engine = TmuxServer(world, "cmux-engine", program, colours)
        self.outside = {"CMUX_SOCKET_PATH": self.socket}
        self.surfaces, self.workspaces, self.window_of, self.focus = {}, {}, {}, None
        self.denying, self.capability, self.password = False, None, None
        self.requests, self.complaints = [], []
        self.notifications = []
        self.failures = {}
        """For a method, the failures that its next requests meet."""
        self.reported_ttys = {}
        """For a surface, what the tree shows in place of its true tty."""
        self.automatic_title = lambda: "Terminal"
        self.input_state = lambda surface: "unknown"
        world.script("cmux", f'exec {sys.executable} -c {shlex.quote(COMMAND)} "$@"')
        app = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(ConnectionError):  # a client may be killed at any moment
                    app.serve(self.rfile, self.wfile)

        self.server = socketserver.ThreadingUnixStreamServer(self.socket, Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        world.cleanup.callback(self.finish)

    # The user's side

    def open(self, *argv, size=(100, 30), workspace=None, cwd=None, focus=True):
        surface = new_id()
        if workspace is None:
            workspace = self._new_workspace("Workspace", window=new_id())
        env = {"CMUX_SURFACE_ID": surface, "CMUX_WORKSPACE_ID": workspace}
        env |= {"CMUX_SOCKET_PATH": self.socket, "TERM_PROGRAM": "ghostty"}
        if self.capability:
            env["CMUX_SOCKET_CAPABILITY"] = self.capability
        enter = ["sh", "-c", 'cd "$0" && exec "$@"', cwd or self.world.project]
        hide = ["env", "-u", "TMUX", "-u", "TMUX_PANE", *(f"{k}={v}" for k, v in env.items())]
        pane = self.engine.open(*enter, *hide, *(argv or SHELL), size=size)
        self.surfaces[surface] = {"pane": pane, "workspace": workspace, "title": None}
        self.focus = surface if focus else self.focus
        return UserPane(self, surface)

    def type(self, surface, text):
        self.surfaces[surface]["pane"].type(text)

    def screen(self, surface):
        return self.surfaces[surface]["pane"].screen()

    def title(self, surface):
        return self.surfaces[surface]["title"] or self.automatic_title()

    def workspace_of(self, surface):
        return self.surfaces[surface]["workspace"]

    def kill(self, surface):
        self.surfaces.pop(surface)["pane"].kill()

    def panes(self):
        return [UserPane(self, surface) for surface in self._living()]

    def focused(self):
        return [self.focus]

    def sit_down(self):
        """Its window is always there."""

    def watch_notifications(self):
        return lambda: "\n".join(self.notifications)

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def finish(self):
        self.stop()
        assert not self.complaints

    # The socket

    def serve(self, incoming, outgoing):
        authorized, ration = self.password is None, Ration(4 if self.old else 9)
        for raw in incoming:
            line, capable = raw.decode().rstrip("\n"), False
            if line.startswith("_cmux_capability_v1 "):
                _, token, line = line.split(" ", 2)
                capable = token == self.capability
            if self.denying and not capable:
                reply = DENIED
            elif line.startswith("auth ") and self.password is None:
                reply = "ERROR: Unknown command 'auth'"
            elif line.startswith("auth "):
                authorized = line[5:] == self.password
                reply = "OK: Authenticated" if authorized else "ERROR: Invalid password"
            else:
                reply = json.dumps(self._answer(json.loads(line), authorized, ration))
            outgoing.write(f"{reply}\n".encode())
            if '"code": "overloaded"' in reply:
                return

    def _answer(self, request, authorized, ration):
        method = request["method"]
        self.requests.append(method)
        try:
            if not authorized:
                raise Failure("auth_required", "Authentication required")
            if method in RATIONED:
                ration.spend()
            if self.failures.get(method):
                raise self.failures[method].pop(0)
            result = self._perform(method, request["params"])
            return {"id": request.get("id"), "ok": True, "result": result}
        except Failure as failure:
            error = dict(zip(("code", "message", "data"), failure.args, strict=False))
            return {"id": request.get("id"), "ok": False, "error": error}

    def _perform(self, method, params):
        if method not in PARAMETERS or (self.old and method in NEWER):
            raise Failure("method_not_found", "Unknown method")
        unknown = set(params) - PARAMETERS[method]
        if unknown:
            self.complaints.append((method, unknown))
        target = {}
        if "surface_id" in PARAMETERS[method]:
            if not params.get("surface_id"):
                self.complaints.append((method, "acted on the focused surface"))
            target = {"surface_id": params.get("surface_id") or self.focus}
            if target["surface_id"] not in self._living():
                raise Failure("not_found", "Workspace not found")
        return target | (getattr(self, method.replace(".", "_"))(**(params | target)) or {})

    def _living(self):
        format = "#{pane_id} #{pane_tty}"
        listed = self.world.run("tmux", "-S", self.engine.socket, "list-panes", "-a", "-F", format)
        ttys = dict(line.split() for line in listed.stdout.splitlines())
        return {
            id: surface | {"tty": ttys[surface["pane"].id].removeprefix("/dev/")}
            for id, surface in list(self.surfaces.items())
            if surface["pane"].id in ttys
        }

    def _workspace(self, workspace_id):
        if workspace_id not in self.workspaces:
            raise Failure("not_found", "Workspace not found")
        return workspace_id

    def _new_workspace(self, title, window, description=None):
        id = new_id()
        self.workspaces[id] = {"title": title, "description": description, "pinned": False}
        self.window_of[id] = window
        return id

    def _tabs_in(self, workspace, living=None):
        living = self._living() if living is None else living
        return {id: tab for id, tab in living.items() if tab["workspace"] == workspace}

    def system_tree(self, all_windows=False):
        living, windows = self._living(), {}
        for workspace, facts in list(self.workspaces.items()):
            surfaces = [
                {"id": id, "title": tab["title"] or self.automatic_title()}
                | {
                    "tty": self.reported_ttys.get(id, tab["tty"]),
                    "selected_in_pane": id == self.focus,
                }
                for id, tab in self._tabs_in(workspace, living).items()
            ]
            listed = {"id": workspace, **facts, "panes": [{"id": new_id(), "surfaces": surfaces}]}
            windows.setdefault(self.window_of[workspace], []).append(listed)
        front = living[self.focus]["workspace"] if self.focus in living else None
        shown = [
            {"key": window == self.window_of.get(front), "selected_workspace_id": front}
            | {"workspaces": workspaces}
            for window, workspaces in windows.items()
        ]
        return {"windows": shown if all_windows else shown[:1]}

    def agent_resolve_delivery_target(self, pid, pid_resolution):
        assert pid_resolution == "controlling_tty"
        psutil._psposix.get_terminal_map.cache_clear()
        tty = psutil.Process(pid).terminal()
        for id, tab in self._living().items():
            if tty == f"/dev/{tab['tty']}":
                return {"surface_id": id, "source": "pid", "pid_resolution": pid_resolution}
        raise Failure("not_found", "No live delivery target")

    def surface_read_text(self, surface_id, lines=None, scrollback=False):
        back = ["-S", "-"] if scrollback or lines else []
        text = self.engine.tmux("capture-pane", "-p", *back, "-t", self._pane(surface_id)).rstrip()
        return {"text": "\n".join(text.split("\n")[-(lines or 0) :])}

    def surface_send_text(self, surface_id, text):
        self.type(surface_id, text.replace("\n", "\r"))

    def surface_send_key(self, surface_id, key):
        if key not in KEYS:
            raise Failure("invalid_params", "Unknown key")
        self.type(surface_id, KEYS[key])

    def surface_focus(self, surface_id):
        self.focus = surface_id

    def surface_input_state(self, surface_id):
        state = self.input_state(surface_id)
        return {"state": state, "blocks_typing": state in ("draft", "dialog")}

    def terminal_paste(self, surface_id, text, submit_key="return"):
        if not text:
            raise Failure("invalid_params", "Missing text")
        paste = ["paste-buffer", "-dp", "-b", surface_id, "-t", self._pane(surface_id)]
        safe = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", " ", text)
        self.engine.tmux("load-buffer", "-b", surface_id, "-", ";", *paste, input=safe)
        if submit_key != "none":
            self.type(surface_id, "\r")

    def tab_action(self, surface_id, action, title=None):
        assert (action, bool(title)) in {("rename", True), ("clear_name", False)}
        self.surfaces[surface_id]["title"] = title

    def surface_create(
        self, workspace_id, working_directory=None, initial_command=None, focus=True, type=""
    ):
        where = {"workspace": self._workspace(workspace_id), "cwd": working_directory}
        command = ["sh", "-c", f"exec {initial_command}"] if initial_command else []
        pane = self.open(*command, focus=focus, **where)
        return {"surface_id": pane.id, "workspace_id": workspace_id}

    def workspace_create(self, title, cwd, initial_command, focus=True, description=None):
        current = next((self.window_of[workspace] for workspace in self.workspaces), new_id())
        workspace = self._new_workspace(title, current, description)
        return self.surface_create(workspace, cwd, initial_command, focus)

    def workspace_close(self, workspace_id, force=False):
        if self.workspaces[self._workspace(workspace_id)]["pinned"]:
            raise Failure("protected", "Pinned workspace")
        windows = [self.window_of[workspace] for workspace in self.workspaces]
        if windows.count(self.window_of[workspace_id]) > 1:
            tabs = self._tabs_in(workspace_id)
            self._confirm_closing(tabs, force)
            del self.workspaces[workspace_id]
            for surface in tabs:
                self.kill(surface)

    def surface_move(self, surface_id, workspace_id, focus=True):
        self.surfaces[surface_id]["workspace"] = self._workspace(workspace_id)
        self.focus = surface_id if focus else self.focus

    def surface_close(self, surface_id, force=False):
        if len(self._tabs_in(self.workspace_of(surface_id))) == 1:
            raise Failure("invalid_state", "Cannot close the last surface")
        self._confirm_closing([surface_id], force)
        self.kill(surface_id)

    def _confirm_closing(self, surfaces, force):
        programs = {self.engine.show(self._pane(id), "#{pane_current_command}") for id in surfaces}
        if programs - {"bash"} and force is not True and not self.old:
            raise Failure("confirmation_required", "It has a running process")

    def workspace_rename(self, workspace_id, title):
        self.workspaces[self._workspace(workspace_id)]["title"] = title

    def notification_create(self, title, body):
        self.notifications.append(f"{title}: {body}")

    def _pane(self, surface):
        return self.surfaces[surface]["pane"].id
