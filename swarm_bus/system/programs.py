"""Running other programs. Whatever is waited for has a timeout."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, NoReturn

from swarm_bus.errors import TransportError

MARK = "SWARM_STARTED_FOR"
"""The variable by which `children.end_marked` finds all that a program has started."""


def run(
    argv: Sequence[str],
    *,
    stdin: str | int = "",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    timeout: float = 5,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, on some text or a descriptor. The caller judges its status."""
    text = os.fsencode(stdin) if isinstance(stdin, str) else None
    descriptor = None if isinstance(stdin, str) else stdin
    try:
        done = subprocess.run(
            argv,
            input=text,
            stdin=descriptor,
            capture_output=True,
            env=env,
            cwd=cwd,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise TransportError(f"{argv[0]} did not answer within {timeout:g} s.") from None
    except OSError as error:
        raise TransportError(f"Cannot run {argv[0]}: {error.strerror}.") from error
    out = os.fsdecode(done.stdout)
    err = os.fsdecode(done.stderr)
    return subprocess.CompletedProcess(argv, done.returncode, out, err.strip())


@contextmanager
def converse(
    argv: Sequence[str], questions: str, *, env: Mapping[str, str], timeout: float
) -> Iterator[IO[bytes]]:
    """Yield a program's output as it comes, and then end it. Its input stays open until then."""
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    try:
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=nothing, env=env) as server:
            assert server.stdin
            assert server.stdout
            alarm = threading.Timer(timeout, server.terminate)
            alarm.start()
            try:
                server.stdin.write(questions.encode())
                server.stdin.flush()
                yield server.stdout
            finally:
                alarm.cancel()
                server.terminate()
    except OSError as error:
        raise TransportError(f"Cannot run {argv[0]}: {error.strerror}.") from error


@contextmanager
def tied(pid: int) -> Iterator[None]:
    """End that process if this one is killed within the block, which closes a guard's input."""
    argv = ["/bin/sh", "-c", 'read -r _; kill "$1"', "sh", str(pid)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


def own(module: str, *args: str) -> list[str]:
    """The command that runs one of swarm's modules, whatever lies in the current folder."""
    return [sys.executable, "-P", "-m", module, *args]


def detach(argv: Sequence[str], *, keep: Sequence[int] = ()) -> None:
    """Start a program that outlives this one, and holds none of its pipes."""
    env = {name: value for name, value in os.environ.items() if name != MARK}
    nothing = subprocess.DEVNULL
    try:
        child = subprocess.Popen(
            argv,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            cwd="/",
            env=env,
            pass_fds=keep,
            start_new_session=True,
        )
    except OSError as error:
        raise TransportError(f"Cannot run {argv[0]}: {error.strerror}.") from error
    threading.Thread(target=child.wait, daemon=True).start()  # a long-lived caller gets no zombies


def become_orphan(argv: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Go on as a program that has this one's locks, but none of its ancestors or variables."""
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        time.sleep(0.005)
    os.execve(argv[0], list(argv), env)
