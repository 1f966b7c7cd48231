"""Where state lives. Paths are strings, because `pathlib` is too slow to import in a hook."""

import os
import stat
import sys
from collections.abc import Mapping

WORKTREES = ".swarm/worktrees"  # in a repository; then come the swarm and the member
ATTACHMENTS = "attachments"  # in the state folder
VARIABLES = "environments"  # there too
_USUAL = (
    "~/Library/Application Support/swarm" if sys.platform == "darwin" else "~/.local/share/swarm"
)


class Home:
    """One state folder."""

    def __init__(self, root: str) -> None:
        self.root = os.path.abspath(os.path.expanduser(root))
        self.database = self.file("swarm.db")

    @classmethod
    def find(cls, env: Mapping[str, str]) -> "Home":
        """The folder that SWARM_HOME names, or else the platform's usual one."""
        chosen = env.get("SWARM_HOME")
        if chosen:
            return cls(chosen)
        # Importing platformdirs takes a quarter of a `send`, only to name this folder again.
        usual = cls(_USUAL)
        if not env.get("XDG_DATA_HOME") and os.path.exists(usual.database):
            return usual
        from platformdirs import user_data_dir

        return cls(user_data_dir("swarm"))

    def file(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def folder(self, *parts: str) -> str:
        """A private folder inside the home, made on first use."""
        path = self.file(*parts)
        os.makedirs(path, mode=0o700, exist_ok=True)
        return path

    def lock(self, name: str) -> str:
        """The path of a lock's file."""
        return os.path.join(self.folder("locks"), name)


def is_within(path: str, folder: str) -> bool:
    """Whether the path, with its links followed, is the folder or lies in it."""
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))


def sync_folder(folder: str) -> None:
    """Make a new name in the folder outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_blank(path: str) -> bool:
    """Whether there is nothing to lose at the path: no file, or a plain and empty one."""
    try:
        file = os.lstat(path)
    except FileNotFoundError:
        return True
    return stat.S_ISREG(file.st_mode) and not file.st_size
