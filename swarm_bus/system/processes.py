"""Who a process is, and whether it has its terminal's keyboard.

psutil cannot tell which process group is in the foreground, and on Linux its start times move
with the wall clock. So Linux is read from /proc, and macOS through psutil and `ps`. Where psutil's
public answer is wrong, its inner one is used: that is why its major version is pinned.
"""

import os
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "pwsh", "ash"}
_FLAGS_WITH_A_VALUE = {"--rcfile", "--init-file", "-o", "-O"}
# Places in /proc/PID/stat, counted from after the program's name.
_STATE, _PARENT, _GROUP, _TTY, _FOREGROUND, _STARTED = 0, 1, 2, 4, 5, 19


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
        return "-s" in self.argv[1:] or not _names_a_script(self.argv[1:])


def look(pid: int) -> Process | None:
    """The process with this id, or None if it has ended. Raises OSError if that cannot be told."""
    if pid <= 0:
        return None
    return _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)


def find(key: str) -> Process | None:
    """The process with this key, or None if it has ended. Raises OSError if that cannot be told."""
    if key.partition("/")[2] != _namespace():
        raise PermissionError("that process is outside this sandbox or container")
    process = look(pid_of(key))
    return process if process and process.key == key else None


def is_running(key: str | None) -> bool | None:
    """Whether there is a process with this key. None where that cannot be told from here."""
    try:
        return key is not None and find(key) is not None
    except OSError:
        return None


def may_be_alive(key: str) -> bool:
    """False only if the process has certainly ended."""
    return is_running(key) is not False


def started_at(key: str | None) -> float:
    """When a process began, or 0 if that cannot be told."""
    try:
        process = find(key) if key else None
    except OSError:
        return 0
    return time.time() - process.age if process else 0


def is_free(key: str) -> bool:
    """Whether no process has this one's pid. It misses some endings, but costs next to nothing."""
    try:
        os.kill(pid_of(key), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def pid_of(key: str) -> int:
    return int(key.partition("@")[0])


def lineage(pid: int) -> Iterator[Process]:
    """A process and then its ancestors, for as far as they can be seen."""
    try:
        process = look(pid)
        while process:
            yield process
            process = look(process.parent)
    except OSError:
        return


def everyone() -> Iterator[Process]:
    """Every process that can be seen."""
    import psutil

    for pid in psutil.pids():
        try:
            process = look(pid)
        except OSError:
            continue
        if process:
            yield process


def foreground_group(pid: int) -> int:
    """The process group that receives what is typed on this process's terminal."""
    if sys.platform == "linux":
        return int(_stat(pid)[_FOREGROUND])
    return _foreground_from_ps(pid)


def tty_path(pid: int) -> str | None:
    """The device file of the process's controlling terminal, if it has one that can be seen."""
    import psutil

    try:
        return _tty_path(psutil.Process(pid))
    except psutil.Error:
        return None


def environment(pid: int) -> dict[str, str]:
    """The variables that a process was started with, or none if they cannot be read."""
    import psutil

    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, OSError, SystemError):  # the last is psutil's issue 2854
        return {}


def cwd(pid: int) -> str:
    """The folder that a process is in. The root, which is nobody's own, if that cannot be told."""
    import psutil

    try:
        return psutil.Process(pid).cwd() or "/"
    except (psutil.Error, OSError):
        return "/"


def _names_a_script(arguments: list[str]) -> bool:
    """Whether any of a shell's arguments is neither a flag nor a flag's value."""
    return any(
        word[:1] not in "-+" and before not in _FLAGS_WITH_A_VALUE
        for before, word in pairwise(["", *arguments])
    )


def _namespace() -> str:
    """What tells this sandbox's or container's process ids from another's."""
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
    state = fields[_STATE]
    ticks = int(fields[_STARTED])
    if state in b"ZX":
        return None
    with open("/proc/uptime", "rb") as file:
        age = float(file.read().split()[0]) - ticks / os.sysconf("SC_CLK_TCK")
    return Process(
        pid=pid,
        started=str(ticks),
        age=age,
        parent=int(fields[_PARENT]),
        group=int(fields[_GROUP]),
        tty=int(fields[_TTY]),
        stopped=state == b"T",
        argv=argv,
    )


def _from_psutil(pid: int) -> Process | None:
    import psutil

    try:
        process: Any = psutil.Process(pid)
        with process.oneshot():
            # The kernel's record never changes. `create_time()` adds clock corrections to it.
            born = process._proc.create_time(monotonic=True)
            parent = process.ppid()
            status = process.status()
            path = _tty_path(process)
            argv = _argv(process)
        group = os.getpgid(pid)
    except (psutil.NoSuchProcess, ProcessLookupError):
        return None
    except psutil.AccessDenied as error:
        raise PermissionError(f"process {pid} cannot be inspected") from error
    if status == psutil.STATUS_ZOMBIE:
        return None
    age = abs(time.time() - born)
    tty = os.stat(path).st_rdev if path else 0
    stopped = status == psutil.STATUS_STOPPED
    return Process(pid, f"{born:.2f}", age, parent, group, tty, stopped, argv)


def _tty_path(process: Any) -> str | None:
    """psutil lists the ttys once (its issue 2830), but tabs open and close all the time."""
    from psutil import _psposix

    path: str | None = process.terminal()
    if not path or not os.path.exists(path):
        _psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
        path = process.terminal()
    return path


def _argv(process: Any) -> list[str]:
    """The command line or, where macOS withholds it, the bare name: a shell still shows as one.

    psutil reports that refusal in many ways, some of which claim that the process has ended.
    """
    import psutil

    try:
        return list(process.cmdline())
    except (psutil.Error, OSError, SystemError):
        return [process._proc.name()]  # `name()` would ask for the command line again


def _foreground_from_ps(pid: int) -> int:
    from swarm_bus.system.programs import run

    said = run(["ps", "-o", "tpgid=", "-p", str(pid)]).stdout
    return int(said.strip() or -1)
