"""The files that stand in for an installation, for one runner: a hook script and `swarm`."""

import os
import re
import shlex
import shutil
import stat
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread
from typing import IO

from swarm_bus.hosts import IS_AGENT, assets
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.events import RUNNERS_HOOK, Kind
from swarm_bus.hosts.base.install import hook_command
from swarm_bus.launch.launcher import home_of
from swarm_bus.operations import UNASKED
from swarm_bus.system import programs

SWARM = programs.own("swarm_bus")
"""The command line of this very swarm, whichever is on the PATH."""
_CLIENT = """\
call=$(mktemp {folder}/XXXXXXXX) || exit 1
trap 'rm -f "$call" "$call".*' EXIT
mkfifo "$call.in" "$call.out" "$call.err" "$call.status" || exit 1
printf '%s\\0' "${{{session_variable}-}}" "$PWD" "$@" >"$call"
exec 3<&0
cat <&3 >"$call.in" 2>/dev/null &
feeder=$!
cat "$call.err" >&2 &
echo "${{call##*/}}" >{folder}/bell
cat "$call.out"
wait $!
read -r status <"$call.status"
kill $feeder 2>/dev/null
exit "${{status:-1}}"
"""
_MAX_BYTES = 4 << 20
_REFUSAL = f"From inside this sandbox, start with one of these commands: {' '.join(UNASKED)}.\n"


class RunnerFiles:
    """A folder beside a start file, whose random name it shares."""

    def __init__(self, start_file: str) -> None:
        self._start_file = start_file
        self._home = home_of(start_file)
        self.folder = Path(start_file).with_suffix(".kit")
        self.bin = self.folder / "bin"
        self._script = self.folder / "hook.sh"
        self.interruption = self.folder / "interrupt"
        """While this is there, the runner is to end its turn. It then removes the file."""

    def add_command(self, body: str | None = None) -> None:
        """Make `swarm` a script with this body, or by default the real thing."""
        # A host may strip a command's variables, as Gemini CLI does in GitHub Actions.
        home = f'[ -n "$SWARM_HOME" ] || export SWARM_HOME={shlex.quote(self._home.root)}'
        body = body or f'{home}\nexec {shlex.join(SWARM)} "$@"\n'
        _write_program(self.bin / "swarm", f"#!/bin/sh\n{body}")

    def add_hook_script(self, host: Host) -> None:
        plan = host.install.plan(str(self._script), [])
        _write_program(self._script, assets.script(self._home, plan.script))

    def hook_for(self, host: Host, agent_id: int, kind: Kind) -> str:
        return f"env {RUNNERS_HOOK}={agent_id} {hook_command(str(self._script), host.name, kind)}"

    def on_path(self, path: str) -> str:
        return os.pathsep.join([str(self.bin), path])

    def interrupt(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.interruption.touch()

    def end_programs(self) -> None:
        """End all that its runner has started."""
        from swarm_bus.system import children  # which would delay every start

        children.end_marked([self._start_file])

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _write_program(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(0o700)


# Running the swarm commands of an agent whose sandbox keeps it from the bus.
#
# Opening the state folder to it would let it choose programs for swarm to run. So it gets one empty
# folder, where its `swarm` leaves the arguments and waits at named pipes. The runner runs just
# those commands that `swarm install` would allow. Whatever is in the folder is the agent's, and is
# neither followed nor trusted.


class Relay:
    """`env_for` gives the variables for a command that comes from a session."""

    def __init__(self, folder: Path, env_for: Callable[[str], Mapping[str, str]]) -> None:
        self.folder = folder
        self._env_for = env_for

    def client(self, session_variable: str) -> str:
        """The body of the agent's `swarm` script."""
        folder = shlex.quote(str(self.folder))
        return _CLIENT.format(folder=folder, session_variable=session_variable)

    def open(self) -> None:
        """Serve for as long as this process lives."""
        self.folder.mkdir(parents=True)
        os.mkfifo(self.folder / "bell")
        bell = os.open(self.folder / "bell", os.O_RDWR)  # as a writer too, or it would see an end
        Thread(target=self._listen, args=[bell], daemon=True).start()

    def _listen(self, bell: int) -> None:
        with open(bell, errors="replace") as names:
            for name in names:
                if re.fullmatch(r"[A-Za-z0-9]+\n", name):
                    Thread(
                        target=self._serve, args=[self.folder / name.strip()], daemon=True
                    ).start()

    def _serve(self, call: Path) -> None:
        with suppress(OSError, ValueError):  # its caller has gone, or has made up the call
            with _opened(call, "rb", stat.S_ISREG) as file:
                session, cwd, *words, _ = os.fsdecode(file.read(_MAX_BYTES)).split("\0")
            status = self._run(call, words, cwd, {**self._env_for(session), IS_AGENT: "1"})
            with _opened(call.with_suffix(".status"), "wb", stat.S_ISFIFO) as pipe:
                pipe.write(b"%d\n" % status)

    def _run(self, call: Path, words: list[str], cwd: str, env: Mapping[str, str]) -> int:
        with ExitStack() as stack:
            stdin, stdout, stderr = (
                stack.enter_context(_opened(call.with_suffix(suffix), mode, stat.S_ISFIFO))
                for suffix, mode in ((".in", "rb"), (".out", "wb"), (".err", "wb"))
            )
            if not _is_allowed(words):
                stderr.write(_REFUSAL.encode())
                return 1
            folder = cwd if os.path.isdir(cwd) else None
            argv = [*SWARM, *words]
            return subprocess.call(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, cwd=folder, env=env
            )


def _is_allowed(words: list[str]) -> bool:
    command = next((word for word in words if word != "--json"), "help")
    return command in (*UNASKED, "--help", "--version")


def _opened(path: Path, mode: str, is_right: Callable[[int], bool]) -> IO[bytes]:
    """A file of the expected kind, and never one that a link leads to."""
    flags = os.O_RDONLY if mode == "rb" else os.O_WRONLY
    descriptor = os.open(path, flags | os.O_NOFOLLOW)
    if not is_right(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ValueError(f"{path} is another kind of file")
    return open(descriptor, mode)
