"""Private terminal servers, and the user's side of a pane: typing in it and looking at it."""

import json
import shlex
import subprocess
from importlib.resources import files

from tests.support import CACHE, need, wait_for

# Each server has `outside`: variables that lead to it from no pane of its own.

SHELL = ["env", "PS1=$ ", "bash", "--norc"]
NO_MULTIPLEXER = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "-u", "TERM_PROGRAM", *SHELL]


class UserPane:
    def __init__(self, terminal, id):
        self.terminal, self.id = terminal, id

    def type(self, text):
        self.terminal.type(self.id, text)

    def screen(self):
        return self.terminal.screen(self.id)

    def shows(self, text, timeout=30):
        return wait_for(lambda: text in self.screen(), timeout, self.screen)

    def run(self, *argv):
        self.type(shlex.join(map(str, argv)) + "\r")

    def title(self):
        return self.terminal.title(self.id)

    def kill(self):
        self.terminal.kill(self.id)


class TmuxServer:
    tag = "tmux"

    def __init__(self, world, name="tmux", program="tmux", config="/dev/null"):
        need("tmux")
        self.program, self.config = program, config
        self.world, self.socket = world, str(world.root / name)
        self.outside = {"TMUX": f"{self.socket},0,0", "TMUX_PANE": "%999"}
        world.cleanup.callback(self.stop)

    def tmux(self, *args, input=""):
        done = self.world.run(
            self.program, "-u", "-S", self.socket, "-f", self.config, *args, input=input
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def open(self, *argv, size=(100, 30)):
        """A pane in a workspace of its own. By default it runs an interactive shell."""
        shape = ["-x", size[0], "-y", size[1], "-c", self.world.project]
        made = self.tmux("new-session", "-dP", "-F", "#{pane_id}", *shape, *(argv or SHELL))
        return UserPane(self, made.strip())

    def show(self, pane, format):
        return self.tmux("display-message", "-p", "-t", pane, format).rstrip("\n")

    def type(self, pane, text):
        """Only a paste's separator reaches the pane unescaped in every version."""
        octal = "".join(f"\\{byte:03o}" for byte in text.encode())
        paste = f'paste-buffer -d -s "{octal}" -b user{pane} -t {pane}'
        self.tmux("source-file", "-", input=f'set-buffer -b user{pane} "\\n" ; {paste}\n')

    def screen(self, pane):
        return self.tmux("capture-pane", "-p", "-t", pane)

    def title(self, pane):
        return self.show(pane, "#{window_name}")

    def workspace_of(self, pane):
        return self.show(pane, "#{session_id}")

    def kill(self, pane):
        self.tmux("kill-pane", "-t", pane)

    def panes(self):
        listed = self.tmux("list-panes", "-a", "-F", "#{pane_id}").split()
        return [UserPane(self, pane) for pane in listed]

    def focused(self):
        return self.tmux("list-sessions", "-F", "#{pane_id}").split()

    def watch_notifications(self):
        """Sit down at the terminal, and return a function that tells what it has shown since."""
        return self.sit_down().screen

    def sit_down(self):
        """Open a window on the terminal."""
        attach = ["env", "-u", "TMUX", "tmux", "-u", "-S", self.socket, "attach"]
        window = TmuxServer(self.world, "desk").open(*attach, size=(250, 30))
        wait_for(lambda: self.tmux("list-clients"))
        return window

    def stop(self):
        def alive():
            return self.world.run("tmux", "-S", self.socket, "kill-server").returncode == 0

        wait_for(lambda: not alive())


class NewTmuxServer(TmuxServer):
    """The newest tmux that scripts/setup could get, where the system's may be years old."""

    def __init__(self, world):
        (world.bin / "tmux").symlink_to(need("tmux", str(CACHE / "tmux/bin")))
        super().__init__(world)


class CmuxTuiServer:
    tag = "cmux"

    def __init__(self, world):
        self.world, self.socket = world, str(world.root / "tui")
        self.outside = {"CMUX_TUI_SOCKET": self.socket}
        self.program = files("cmux_tui") / "bin" / "cmux-tui"
        config = world.root / "tui.json"
        config.write_text("{}")
        where = ["--socket", self.socket, "--state", world.root / "tui-state"]
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        env = {"CMUX_TUI_CONFIG": str(config)}
        self.server = world.start(
            self.program, "server", "start", "--headless", *where, env=env, **quiet
        )
        wait_for(lambda: self._cli("workspace", "list").returncode == 0)

    def _cli(self, *args, input=""):
        return self.world.run(self.program, "--json", "--socket", self.socket, *args, input=input)

    def cmux(self, *args, input=""):
        done = self._cli(*args, input=input)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def open(self, *argv, size=None):
        workspace = self.cmux("workspace", "create", "--empty")["value"]["workspace_id"]
        run = ["run", "--cwd", self.world.project, "--", *(argv or SHELL)]
        return UserPane(self, self.cmux("workspace", workspace, *run)["value"]["terminal_id"])

    def type(self, pane, text):
        self.cmux("terminal", pane, "write", input=text)

    def screen(self, pane):
        return self.cmux("terminal", pane, "screen", "read")["text"]

    def title(self, pane):
        return self.cmux("tab", self.cmux("terminal", pane, "show")["tab_id"], "show")["name"]

    def workspace_of(self, pane):
        found = self.cmux("terminal", pane, "show")["tab_id"]
        for kind, parent in (("tab", "pane"), ("pane", "screen"), ("screen", "workspace")):
            found = self.cmux(kind, found, "show")[f"{parent}_id"]
        return found

    def kill(self, pane):
        self.cmux("terminal", pane, "close")

    def panes(self):
        return [UserPane(self, t["id"]) for t in self.cmux("terminal", "list") if t["running"]]

    def focused(self):
        state = self.cmux("session", "current", "snapshot")
        return [item["id"] for item in state["workspaces"] + state["tabs"] if item["focused"]]

    def sit_down(self):
        TmuxServer(self.world, "desk").open(self.program, "attach", "--socket", self.socket)
        wait_for(lambda: any(client["sizes"] for client in self.cmux("client", "list")))

    def watch_notifications(self):
        return lambda: "\n".join(
            f"{each['title']}: {each['body']}" for each in self.cmux("notification", "list")
        )

    def stop(self):
        self.server.kill()
        self.server.wait()
