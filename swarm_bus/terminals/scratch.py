"""A terminal server to throw away, which nobody sees and no settings affect. The demo uses it."""

import os
from shutil import which

from swarm_bus.errors import SwarmError
from swarm_bus.system import programs

PROGRAM = "tmux"


def is_installed() -> bool:
    return which(PROGRAM) is not None


class Server:
    """Starts with its first pane. Its socket is in the folder, which is also the panes' home."""

    def __init__(self, folder: str) -> None:
        self._client = [PROGRAM, "-u", "-S", os.path.join(folder, "tmux"), "-f", os.devnull]
        self._env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": folder, "PYTHONUTF8": "1"}

    def start(self, argv: list[str]) -> None:
        """Run a program in a new pane."""
        done = programs.run([*self._client, "new-session", "-d", "-x", "100", *argv], env=self._env)
        if done.returncode:
            raise SwarmError(f"{PROGRAM} could not start the demo: {done.stderr}")

    def close(self) -> None:
        programs.run([*self._client, "kill-server"])
