"""The first process in a spawned tab. It does for the agent what a shell would, and no more.

On Ctrl-Z an agent gives up the keyboard and waits for `fg`. There is no shell here in which to type
that, so the agent runs as a job of its own, and is continued as soon as it stops.

Its arguments are a ticket file and the module that redeems it. It stays for as long as the agent,
and so imports little.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from swarm_bus.system import programs

_LINGER = 5  # a tab whose agent fails stays for a moment, so that the reason can be read from it


def main() -> None:
    ticket, launcher = sys.argv[1:]
    # Terminals open a new split in this folder. If it cannot be entered, the launcher says why.
    with suppress(OSError), open(ticket, "rb") as file:
        os.chdir(json.load(file)["cwd"])
    argv = programs.own(launcher, ticket)
    agent = subprocess.Popen(argv, process_group=0, preexec_fn=_take_keyboard)
    while True:
        _, status = os.waitpid(agent.pid, os.WUNTRACED)
        if not os.WIFSTOPPED(status):
            break
        if os.WSTOPSIG(status) == signal.SIGTSTP:
            os.killpg(agent.pid, signal.SIGCONT)
    if status:
        time.sleep(_LINGER)


def _take_keyboard() -> None:
    """Make this process's group the terminal's foreground job."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or asking from the background would stop it
    with suppress(OSError):  # the tab may have no terminal
        os.tcsetpgrp(sys.stdin.fileno(), os.getpgrp())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)


if __name__ == "__main__":
    main()
