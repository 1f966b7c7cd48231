"""The one door to other programs. Whatever is waited for has a timeout."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from swarm_bus.errors import TransportError


def run(
    argv: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float = 5,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. The exit status is the caller's to judge."""
    try:
        done = subprocess.run(
            argv, input=stdin.encode(), capture_output=True, env=env, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise TransportError(f"{argv[0]} did not answer within {timeout:g} s.") from None
    except OSError as error:
        raise TransportError(f"Cannot run {argv[0]}: {error.strerror}.") from error
    out, err = (os.fsdecode(stream) for stream in (done.stdout, done.stderr))
    return subprocess.CompletedProcess(argv, done.returncode, out, err.strip())


def own(module: str, *args: str) -> list[str]:
    """The command that runs one of swarm's modules, whatever lies in the current folder."""
    return [sys.executable, "-P", "-m", module, *args]


def detach(argv: Sequence[str], *, keep: Sequence[int] = ()) -> None:
    """Start a program that outlives this one, and holds none of its pipes."""
    nothing = subprocess.DEVNULL
    try:
        child = subprocess.Popen(
            argv,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            cwd="/",
            pass_fds=keep,
            start_new_session=True,
        )
    except OSError as error:
        raise TransportError(f"Cannot run {argv[0]}: {error.strerror}.") from error
    threading.Thread(target=child.wait, daemon=True).start()  # a long-lived caller gets no zombies
