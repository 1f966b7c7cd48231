"""A throw-away home with a clean environment, in which every test runs."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from swarm_bus import Bus
from swarm_bus.store import Database, agent_table
from swarm_bus.system.paths import Home
from tests.support import wait_for, warm

VENV_BIN = Path(sys.executable).parent
LANG = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
QUICK = {"SWARM_TEST_PACE": "0.5"}
OUTER_ENV = dict(os.environ)
# Runs a command once it has lost its ancestors, and writes its exit status to a file.
_ORPHAN = """
import os, subprocess, sys, time
parent = os.getpid()
if os.fork():
    os._exit(0)
while os.getppid() == parent:
    time.sleep(0.001)
with open(sys.argv[1], "w") as file:
    file.write(str(subprocess.call(sys.argv[2:], start_new_session=True)))
"""


def _system_path():
    """Folders with the tools that tests use, without the rest of the developer's PATH."""
    tools = filter(
        None,
        map(shutil.which, ["tmux", "git", "git-lfs", "gh", "make", "node", "zsh", "kitty", "Xvfb"]),
    )
    return [*dict.fromkeys([*(str(Path(tool).parent) for tool in tools), "/usr/bin", "/bin"])]


SYSTEM_PATH = _system_path()


class World:
    def __init__(self, *, quick=False):
        """A `quick` one runs commands in a warm fork, and swarm looks again twice as often."""
        self.is_quick = quick
        # Short, for sockets. Not under /tmp, where Codex's sandbox may write and so hide faults.
        self.root = Path(tempfile.mkdtemp(prefix="sw", dir="/var/tmp")).resolve()
        self.home, self.project, self.bin = (self.root / n for n in ("home", "project", "bin"))
        self.state = self.home / "swarm state"
        for folder in (self.home, self.project, self.bin):
            folder.mkdir()
        self.env = {
            "PATH": os.pathsep.join([str(self.bin), str(VENV_BIN), *SYSTEM_PATH]),
            "HOME": str(self.home),
            "SWARM_HOME": str(self.state),
            "TMUX_TMPDIR": str(self.root),
            "XDG_RUNTIME_DIR": str(self.root),
            "TERM": "xterm-256color",
            "LANG": LANG,
            "SHELL": "/bin/bash",
            "TEST_WORLD": str(self.root),
        }
        if quick:
            self.env |= QUICK
        # Codex runs commands in a login shell, whose system profile resets PATH.
        (self.home / ".bash_profile").write_text(f"export PATH={shlex.quote(self.env['PATH'])}\n")
        self.desktop = self.root / "desktop"
        """What would have been shown on the desktop: an argument a line."""
        self.desktop.touch()
        for notifier in ("notify-send", "osascript"):
            self.script(notifier, f'printf "%s\\n" "$@" >> {self.desktop}')
        self.cleanup = ExitStack()
        self.expects_faults = False

    def run(self, *argv, env=None, input="", timeout=90, **options):
        options = {"cwd": self.project, "capture_output": True, "encoding": "utf-8", **options}
        argv = [str(word) for word in argv]
        return subprocess.run(
            argv, env=self.env | (env or {}), input=input, timeout=timeout, **options
        )

    def start(self, *argv, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {"cwd": self.project, "encoding": "utf-8", **pipes, **options}
        argv = [str(word) for word in argv]
        process = self.cleanup.enter_context(
            subprocess.Popen(argv, env=self.env | (env or {}), **options)
        )
        self.cleanup.callback(process.kill)
        return process

    def swarm(self, *args, code=0, run=None, **options):
        """Run the command, check its exit status, and return stdout, or stderr if it failed."""
        done = (run or self._run_warm)("swarm", *args, **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        if code in (1, 3):
            assert len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr if code else done.stdout

    def person(self, *args, code=0, **options):
        """Like `swarm`, from outside every agent, even one that runs these tests."""
        return self.swarm(*args, code=code, orphaned=True, **options)

    def _run_warm(self, *argv, orphaned=False, **options):
        """In a fork, unless the test has changed how the program starts."""
        env = self.env | (options.get("env") or {})
        is_usual = (
            self.is_quick
            and shutil.which("swarm", path=env["PATH"]) == str(VENV_BIN / "swarm")
            and not any(name.startswith(("PYTHON", "LC_")) for name in env)
            and env["LANG"] == LANG
            and options.keys() <= {"env", "cwd", "input", "timeout"}
        )
        if not is_usual:
            return (self._run_orphaned if orphaned else self.run)(*argv, **options)
        options = {"cwd": self.project, "input": "", "timeout": 90, **options, "env": env}
        return warm.run([str(word) for word in argv], orphaned=orphaned, **options)

    def _run_orphaned(self, *argv, **options):
        with tempfile.NamedTemporaryFile("r", dir=self.root) as status:
            done = self.run(sys.executable, "-S", "-c", _ORPHAN, status.name, *argv, **options)
            done.returncode = int(status.read())
        return done

    def orphan(self):
        """The id of a process that is outside every agent."""
        return int(self.run("sh", "-c", "sleep 3600 >/dev/null 2>&1 & echo $!").stdout)

    def person_bus(self, name="Human", swarm=None):
        """The API, for a process outside every agent."""
        pid = self.orphan()
        return self.cleanup.enter_context(Bus(name=name, swarm=swarm, env=self.env, pid=pid))

    def json(self, *args, **options):
        return json.loads(self.swarm("--json", *args, **options))

    def bus(self, name=None, swarm=None):
        return self.cleanup.enter_context(Bus(name=name, swarm=swarm, env=self.env))

    def member(self, name, swarm=None):
        """A headless member, driven through the API."""
        bus = self.bus(name, swarm)
        bus.join(headless=True)
        return bus

    def state_files_with(self, text):
        """Another process reads them: closing swarm.db here would drop SQLite's locks on it."""
        found = self.run("grep", "-rlF", "-D", "skip", "-e", text, self.state)
        assert found.returncode < 2 or "No such file" in found.stderr, found.stderr
        return [Path(line) for line in found.stdout.splitlines()]

    def database(self):
        return self.cleanup.enter_context(Database(Home(str(self.state))))

    def pane_of(self, name):
        [agent] = [each for each in agent_table.everyone(self.database()) if each.name == name]
        return agent.binding.pane

    def configure(self, text):
        self.state.mkdir(exist_ok=True)
        (self.state / "config.toml").write_text(text)

    def script(self, name, text):
        """Put a shell script on the PATH."""
        path = self.bin / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def git(self, *args, cwd=None):
        done = self.run("git", *args, cwd=cwd or self.project)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files, cwd=None):
        """Commit files, in a new repository if need be."""
        cwd = cwd or self.project
        if not (cwd / ".git").exists():
            (self.home / ".gitconfig").write_text(
                "[user]\nname = test\nemail = t@example.invalid\n"
            )
            self.git("init", "--initial-branch=main", cwd=cwd)
        for name, text in files.items():
            (cwd / name).write_text(text)
        self.git("add", ".", cwd=cwd)
        self.git("commit", "-m", "change", cwd=cwd)

    def log(self):
        path = self.state / "swarm.log"
        return path.read_text() if path.exists() else ""

    def processes(self, containing=""):
        """The processes that were started in this world, however far they have detached.

        While a program starts another, it has a copy with the same command line. Whoever asks for
        a program by `containing` does not get that.
        """
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                ours = env.get("TEST_WORLD") == str(self.root) or env.get("HOME") == str(self.home)
                if ours and process.pid != os.getpid():
                    found[process.pid] = process, process.cmdline(), process.ppid()
        return [
            process
            for process, words, parent in found.values()
            if containing in " ".join(words)
            and not (containing and parent in found and found[parent][1] == words)
        ]

    def process(self, containing):
        """The only such process. One that has just been started has no command line yet."""
        [process] = wait_for(lambda: self.processes(containing))
        return process

    def close(self):
        try:
            self.cleanup.close()
        finally:
            while left := self.processes():
                for process in left:
                    with suppress(psutil.Error):
                        process.kill()
            shutil.rmtree(self.root, ignore_errors=True)
