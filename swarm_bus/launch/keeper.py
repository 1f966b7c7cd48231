"""The first process in a spawned tab. It does for the agent what a shell would, and no more.

On Ctrl-Z an agent gives up the keyboard and waits for `fg`. There is no shell here in which to type
that, so the agent has its own process group, and is continued as soon as it stops.

Its one argument is a start file. If that is there again after the agent has ended, the next agent
starts in this tab. It stays for as long as the tab, and so imports little.
"""

import json
import os
import signal
import subprocess
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swarm_bus.system import programs, tty

_BECOME_AGENT = "swarm_bus.launch.launcher"
_AFTER_AGENT = "swarm_bus.launch.tabs"


def main() -> None:
    path = sys.argv[1]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C closes a tab whose agent has ended
    _start_guard(path)
    while True:
        # Terminals open a new split in this folder. If it cannot be entered, the child says why.
        with suppress(OSError), open(path, "rb") as file:
            os.chdir(json.load(file)["cwd"])
        with _lending_terminal():
            status = _run(programs.own(_BECOME_AGENT, path), path)
        if not sys.stdin.isatty():
            return  # the tab has been closed, which is no crash
        subprocess.run(programs.own(_AFTER_AGENT, path, str(status)))
        if not os.path.exists(path):
            return
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed meanwhile is for nobody
        print(tty.MAIN_SCREEN + tty.BLANK_SCREEN, end="", flush=True)


def _start_guard(path: str) -> None:
    """Start a guard, which ends whatever the agents started once this process has gone."""
    watched, _held_open = os.pipe()
    sweep = programs.own("swarm_bus.system.children", path)
    argv = ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *sweep]
    nothing = subprocess.DEVNULL
    subprocess.Popen(
        argv, stdin=watched, stdout=nothing, stderr=nothing, cwd="/", start_new_session=True
    )
    os.close(watched)


def _run(argv: list[str], path: str) -> int:
    """Run the agent in the foreground, and return its status or its negated signal."""
    env = os.environ | {programs.MARK: path}
    agent = subprocess.Popen(argv, env=env, process_group=0, preexec_fn=_take_keyboard)
    while True:
        _, status = os.waitpid(agent.pid, os.WUNTRACED)
        if not os.WIFSTOPPED(status):
            break
        if os.WSTOPSIG(status) == signal.SIGTSTP:
            os.killpg(agent.pid, signal.SIGCONT)
    agent.returncode = os.waitstatus_to_exitcode(status)
    # If only a wrapper script has died, the program behind it still holds the conversation.
    with suppress(OSError):
        os.killpg(agent.pid, signal.SIGKILL if agent.returncode else signal.SIGTERM)
    return agent.returncode


@contextmanager
def _lending_terminal() -> Iterator[None]:
    """After the block, take the keyboard back and restore the terminal's modes."""
    modes = termios.tcgetattr(sys.stdin)
    yield
    _take_keyboard()
    with suppress(OSError, termios.error):  # the tab may have been closed
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)
        os.write(sys.stdout.fileno(), tty.PLAIN_INPUT.encode())


def _take_keyboard() -> None:
    """Put this process's group in the terminal's foreground."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or asking from the background would stop it
    with suppress(OSError):  # the tab may have been closed
        os.tcsetpgrp(sys.stdin.fileno(), os.getpgrp())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)


if __name__ == "__main__":
    main()
