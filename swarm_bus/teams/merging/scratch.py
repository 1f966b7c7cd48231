"""The worktree in which a check runs. It is on no branch, and lasts for that one check."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swarm_bus.errors import Conflict
from swarm_bus.system.paths import WORKTREES
from swarm_bus.teams.merging.project import Project
from swarm_bus.teams.worktrees import furnishing, git_records
from swarm_bus.teams.worktrees.furnishing import CheckoutFailed


class Scratch:
    """It lies as deep as a member's worktree, in a folder that no swarm can be named for."""

    def __init__(self, project: Project) -> None:
        self._repo = project.repo
        self._parent = Path(self._repo.root, WORKTREES, ".check").resolve()
        self._folder = self._parent / project.swarm.name
        self._claim = self._parent / f".{project.swarm.name}.scratch"
        """There from before the folder is made until it has gone: the proof that it is swarm's."""

    @contextmanager
    def holding(self, commit: str) -> Iterator[str]:
        """The folder, with the commit checked out and furnished, for the block."""
        try:
            self._make(commit)
            yield str(self._folder)
        finally:
            self.remove()

    def remove(self) -> None:
        """Remove whatever there is of it."""
        if not self._claim.exists():
            return
        with self._repo.locked():
            git_dir = git_records.by_folder(self._repo.git_dir).get(str(self._folder))
            if self._folder.exists():
                _make_writable(self._folder)
                shutil.rmtree(self._folder)
            if git_dir:
                shutil.rmtree(git_dir)
            self._claim.unlink()
            if os.listdir(self._parent) == [".gitignore"]:
                (self._parent / ".gitignore").unlink()
                self._parent.rmdir()

    def _make(self, commit: str) -> None:
        with self._repo.locked():
            if os.path.lexists(self._folder):
                raise Conflict(f"{self._folder} is in the way of the check. Move it away.")
            self._parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), open(self._parent / ".gitignore", "x") as ignore:
                ignore.write("*\n")
            self._claim.touch()
            done = self._repo.attempt("worktree", "add", "--detach", str(self._folder), commit)
        if done.returncode:
            raise CheckoutFailed("git could not check it out.", done.stderr)
        furnishing.furnish(self._repo, str(self._folder))


def _make_writable(top: Path) -> None:
    """Builds leave folders that cannot be emptied, as Go does. No link is followed."""
    for folder, inner, _ in os.walk(top):
        for name in inner:
            path = os.path.join(folder, name)
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, stat.S_IRWXU)
