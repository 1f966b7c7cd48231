"""A strict stand-in for the Cmux app for macOS: its socket protocol, over hidden tmux panes.

It keeps the app's traps. A request with no `surface_id` acts on the focused tab, typed newlines
press Enter, `terminal.paste` submits unless told not to, reads have no styles, old builds lack
methods, and the `cmux` command rewrites backslashes. A parameter that the app would silently
ignore is recorded in `complaints`, which fails the test.
"""

import json
import re
import shlex
import socketserver
import sys
import threading
import uuid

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
    "workspace.create": {"title", "cwd", "focus", "initial_command"},
    "surface.move": {"surface_id", "workspace_id", "focus"},
    "surface.close": {"surface_id"},
    "workspace.rename": {"workspace_id", "title"},
}
NEWER = {"terminal.paste", "surface.input_state"}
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


class CmuxApp:
    tag = "cmux"

    def __init__(self, world, old=False):
        self.world, self.old, self.socket = world, old, str(world.root / "cmux.sock")
        self.engine = TmuxServer(world, "cmux-engine")
        self.outside = {"CMUX_SOCKET_PATH": self.socket}
        self.surfaces, self.workspaces, self.focus = {}, {}, None
        self.denying, self.capability, self.password = False, None, None
        self.requests, self.complaints = [], []
        self.input_state = lambda surface: "unknown"
        world.script("cmux", f'exec {sys.executable} -c {shlex.quote(COMMAND)} "$@"')
        app = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                app.serve(self.rfile, self.wfile)

        self.server = socketserver.ThreadingUnixStreamServer(self.socket, Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        world.cleanup.callback(self.finish)

    # The user's side

    def open(self, *argv, size=(100, 30), workspace=None, cwd=None, focus=True):
        surface = new_id()
        if workspace is None:
            self.workspaces[workspace := new_id()] = "Workspace"
        env = {"CMUX_SURFACE_ID": surface, "CMUX_WORKSPACE_ID": workspace}
        env |= {"CMUX_SOCKET_PATH": self.socket, "TERM_PROGRAM": "ghostty"}
        if self.capability:
            env["CMUX_SOCKET_CAPABILITY"] = self.capability
        enter = ["sh", "-c", 'cd "$0" && exec "$@"', cwd or self.world.project]
        hide = ["env", "-u", "TMUX", "-u", "TMUX_PANE", *(f"{k}={v}" for k, v in env.items())]
        pane = self.engine.open(*enter, *hide, *(argv or SHELL), size=size)
        self.surfaces[surface] = {"pane": pane, "workspace": workspace, "title": "Terminal"}
        self.focus = surface if focus else self.focus
        return UserPane(self, surface)

    def type(self, surface, text):
        self.surfaces[surface]["pane"].type(text)

    def screen(self, surface):
        return self.surfaces[surface]["pane"].screen()

    def title(self, surface):
        return self.surfaces[surface]["title"]

    def workspace_of(self, surface):
        return self.surfaces[surface]["workspace"]

    def kill(self, surface):
        self.surfaces.pop(surface)["pane"].kill()

    def panes(self):
        return [UserPane(self, surface) for surface in self._living()]

    def focused(self):
        return [self.focus]

    def stop(self):
        self.server.shutdown()
        self.server.server_close()

    def finish(self):
        self.stop()
        assert not self.complaints

    # The socket

    def serve(self, incoming, outgoing):
        authorized = self.password is None
        for raw in incoming:
            line, capable = raw.decode().rstrip("\n"), False
            if line.startswith("_cmux_capability_v1 "):
                _, token, line = line.split(" ", 2)
                capable = token == self.capability
            if self.denying and not capable:
                reply = DENIED
            elif line.startswith("auth "):
                authorized = line[5:] == self.password
                reply = "OK" if authorized else "ERROR: Invalid password"
            elif not authorized:
                reply = "ERROR: Authentication required"
            else:
                reply = json.dumps(self._answer(json.loads(line)))
            outgoing.write(f"{reply}\n".encode())

    def _answer(self, request):
        method, params = request["method"], request["params"]
        self.requests.append(method)
        try:
            if method not in PARAMETERS or (self.old and method in NEWER):
                raise Failure("method_not_found", "Unknown method")
            if unknown := set(params) - PARAMETERS[method]:
                self.complaints.append((method, unknown))
            target = {}
            if "surface_id" in PARAMETERS[method]:
                if not params.get("surface_id"):
                    self.complaints.append((method, "acted on the focused surface"))
                target = {"surface_id": params.get("surface_id") or self.focus}
                if target["surface_id"] not in self._living():
                    raise Failure("not_found", "Workspace not found")
            result = getattr(self, method.replace(".", "_"))(**(params | target))
            return {"id": request.get("id"), "ok": True, "result": target | (result or {})}
        except Failure as failure:
            error = dict(zip(("code", "message"), failure.args, strict=True))
            return {"id": request.get("id"), "ok": False, "error": error}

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

    def system_tree(self, all_windows=False):
        living = self._living()

        def window(workspace, title):
            surfaces = [
                {"id": id, "type": "terminal", "title": surface["title"], "tty": surface["tty"]}
                for id, surface in living.items()
                if surface["workspace"] == workspace
            ]
            panes = [{"id": new_id(), "surfaces": surfaces}]
            return {"workspaces": [{"id": workspace, "title": title, "panes": panes}]}

        windows = [window(*item) for item in list(self.workspaces.items())]
        return {"windows": windows if all_windows else windows[:1]}

    def surface_read_text(self, surface_id, lines=None, scrollback=False):
        back = ["-S", "-"] if scrollback or lines else []
        text = self.engine.tmux("capture-pane", "-p", *back, "-t", self._pane(surface_id)).rstrip()
        return {"text": "\n".join(text.split("\n")[-(lines or 0) :])}

    def surface_send_text(self, surface_id, text):
        self.type(surface_id, text.replace("\n", "\r"))

    def surface_send_key(self, surface_id, key):
        if key != "enter":
            raise Failure("invalid_params", "Unknown key")
        self.type(surface_id, "\r")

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

    def tab_action(self, surface_id, action, title):
        assert action == "rename"
        self.surfaces[surface_id]["title"] = title

    def surface_create(self, workspace_id, working_directory, initial_command, focus=True, type=""):
        where = {"workspace": self._workspace(workspace_id), "cwd": working_directory}
        pane = self.open("sh", "-c", f"exec {initial_command}", focus=focus, **where)
        return {"surface_id": pane.id, "workspace_id": workspace_id}

    def workspace_create(self, title, cwd, initial_command, focus=True):
        self.workspaces[workspace := new_id()] = title
        return self.surface_create(workspace, cwd, initial_command, focus)

    def surface_move(self, surface_id, workspace_id, focus=True):
        self.surfaces[surface_id]["workspace"] = self._workspace(workspace_id)
        self.focus = surface_id if focus else self.focus

    def surface_close(self, surface_id):
        self.kill(surface_id)

    def workspace_rename(self, workspace_id, title):
        self.workspaces[self._workspace(workspace_id)] = title

    def _pane(self, surface):
        return self.surfaces[surface]["pane"].id
