"""Running `swarm` in a fork of a Python that has imported it already, in a fifth of the time.

The command still has a process, an environment and pipes of its own. A fork of the test's process
would not do: it has threads, and open databases whose locks SQLite would believe that it holds.
"""

import atexit
import gc
import json
import os
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from pkgutil import walk_packages

import swarm_bus
from swarm_bus.store import migrations

# These take long to import, and few commands need them.
COLD = {"__main__", "a2a", "cluster", "dashboard", "mcp"}
UPGRADE = migrations.upgrade


@cache
def _ready_database():
    sql = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    UPGRADE(sql)
    return sql


def copy_or_upgrade(sql, home=None):
    """In place of `migrations.upgrade`: a new state folder gets a copy of a ready database."""
    if home and not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
        _ready_database().backup(sql)
    else:
        UPGRADE(sql, home)


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    server = subprocess.Popen(
        [sys.executable, "-P", __file__, str(theirs.fileno())],
        pass_fds=[theirs.fileno()],
        env={name: os.environ[name] for name in ("LANG", "SWARM_TEST_PACE")} | {"HOME": os.devnull},
        cwd="/",
        **pipes,
    )
    theirs.close()
    atexit.register(server.communicate)  # which closes its input, and so ends it
    return ours


def run(argv, *, env, cwd, input, timeout, orphaned=False):
    """Like `subprocess.run`. An `orphaned` command has none of the test's ancestors."""
    ours, theirs = socket.socketpair()
    (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
    given = [theirs.detach(), stdin, stdout, stderr]
    socket.send_fds(_server(), [b"run"], given)
    for descriptor in given:
        os.close(descriptor)
    with ours, ours.makefile("rw") as line, ThreadPoolExecutor(3) as pool:
        print(
            json.dumps([argv, env, str(cwd), not orphaned and os.getpid()]), file=line, flush=True
        )
        pool.submit(_write, feed, input)
        printed = [pool.submit(_read, descriptor) for descriptor in (out, err)]
        pid = int(line.readline())
        ours.settimeout(timeout)
        try:
            code = int(line.readline())
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
        return subprocess.CompletedProcess(argv, code, *(each.result() for each in printed))


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w", encoding="utf-8") as pipe:
        pipe.write(text)


def _read(descriptor):
    with open(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def _await_a_call(calls):
    """Return, in a new process, the descriptors of one call."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while calls in select.select([calls, sys.stdin], [], [])[0]:
        _, descriptors, _, _ = socket.recv_fds(calls, 8, 4)
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            calls.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _become_the_command(connection, *streams):
    """Return in the command's process. Its parent stays, to report how it has ended."""
    with socket.socket(fileno=connection) as caller, caller.makefile("rw") as line:
        argv, env, cwd, parent = json.loads(line.readline())
        if not parent:
            first = os.getpid()
            if os.fork():
                os._exit(0)
            while os.getppid() == first:
                time.sleep(0.001)
        pid = os.fork()
        if pid:
            print(pid, file=line, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=line, flush=True)
            os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if parent:
        os.getppid = lambda: parent  # swarm acts for whoever ran it, and that is the test
    else:
        os.setsid()
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    sys.argv = argv


if __name__ == "__main__":
    for found in walk_packages(swarm_bus.__path__, "swarm_bus."):
        if not set(found.name.split(".")) & COLD:
            import_module(found.name)
    _ready_database()
    migrations.upgrade = copy_or_upgrade
    gc.freeze()
    _become_the_command(*_await_a_call(socket.socket(fileno=int(sys.argv[1]))))
    swarm_bus.cli.main()
