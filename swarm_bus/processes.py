"""Who a process is, and whether it has its terminal's keyboard.

psutil cannot tell which process group is in the foreground, and on Linux its start times move
with the wall clock. So Linux is read from /proc, and macOS through psutil and `ps`.
"""

import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "pwsh", "ash"}


class Process(NamedTuple):
    pid: int
    started: str
    age: float
    parent: int
    group: int
    tty: int
    """The device number of its controlling terminal, or 0."""
    stopped: bool
    argv: list[str]

    @property
    def key(self) -> str:
        """A name that no later process will have, though one may get the pid."""
        return f"{self.pid}@{self.started}/{_namespace()}"

    @property
    def is_prompt(self) -> bool:
        """Whether this is a shell that would run a line typed to it."""
        if not self.argv or os.path.basename(self.argv[0]).lstrip("-") not in SHELLS:
            return False
        words = self.argv[1:]
        valued = {"--rcfile", "--init-file", "-o", "-O"}
        before = ["", *words]
        script = any(w[:1] not in "-+" and b not in valued for b, w in zip(before, words))  # noqa: B905
        return not script or "-s" in words


def look(pid: int) -> Process | None:
    """The process with this id, or None if it has ended. Raises OSError if that cannot be told."""
    return _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)


def find(key: str) -> Process | None:
    """The process with this key, or None if it has ended. Raises OSError if that cannot be told."""
    if key.partition("/")[2] != _namespace():
        raise PermissionError("that process is outside this sandbox or container")
    process = look(pid_of(key))
    return process if process and process.key == key else None


def may_be_alive(key: str) -> bool:
    try:
        return find(key) is not None
    except OSError:
        return True


def pid_of(key: str) -> int:
    return int(key.partition("@")[0])


def lineage(pid: int) -> Iterator[Process]:
    """A process and then its ancestors, for as far as they can be seen."""
    try:
        while pid > 0 and (process := look(pid)):
            yield process
            pid = process.parent
    except OSError:
        return


def foreground_group(pid: int) -> int:
    """The process group that receives what is typed on this process's terminal."""
    return int(_stat(pid)[5]) if sys.platform == "linux" else _foreground_from_ps(pid)


def tty_path(pid: int) -> str | None:
    import psutil

    try:
        return psutil.Process(pid).terminal()
    except psutil.Error:
        return None


def _namespace() -> str:
    return str(os.stat("/proc/self/ns/pid").st_ino) if sys.platform == "linux" else ""


def _stat(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def _from_proc(pid: int) -> Process | None:
    try:
        fields = _stat(pid)
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            argv = os.fsdecode(file.read()).rstrip("\0").split("\0")
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, ticks = fields[0], int(fields[19])
    if state in b"ZX":
        return None
    with open("/proc/uptime", "rb") as file:
        age = float(file.read().split()[0]) - ticks / os.sysconf("SC_CLK_TCK")
    parent, group, tty = int(fields[1]), int(fields[2]), int(fields[4])
    return Process(pid, str(ticks), age, parent, group, tty, state == b"T", argv)


def _from_psutil(pid: int) -> Process | None:
    import psutil

    try:
        process = psutil.Process(pid)
        facts = process.as_dict(["create_time", "ppid", "terminal", "status", "cmdline"])
        group = os.getpgid(pid)
    except (psutil.NoSuchProcess, ProcessLookupError):
        return None
    if facts["status"] == psutil.STATUS_ZOMBIE:
        return None
    if (born := facts["create_time"]) is None:
        raise PermissionError(f"process {pid} cannot be inspected")
    tty = os.stat(facts["terminal"]).st_rdev if facts["terminal"] else 0
    stopped = facts["status"] == psutil.STATUS_STOPPED
    argv = facts["cmdline"] or []
    return Process(pid, f"{born:.2f}", time.time() - born, facts["ppid"], group, tty, stopped, argv)


def _foreground_from_ps(pid: int) -> int:
    from swarm_bus.programs import run

    return int(run(["ps", "-o", "tpgid=", "-p", str(pid)]).stdout.strip() or -1)
