"""The worktree in which a check runs. It is on no branch, and lasts for that one check."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm_bus.errors import Conflict
from swarm_bus.system.git import NO_HOOKS
from swarm_bus.system.paths import is_within
from swarm_bus.teams.merging.project import Project
from swarm_bus.teams.worktrees import git_records
from swarm_bus.teams.worktrees.furnishing import CheckoutFailed

_PREFIX = "swarm-check-"
_ALL_FILES = "-c", "core.sparseCheckout=false"


class Scratch:
    """It lies outside the user's checkout, because many tools also look in the folders above.

    Node would find the user's `node_modules` there, and others the user's settings.
    """

    def __init__(self, project: Project) -> None:
        self._repo = project.repo
        self._name = project.swarm.name
        self._claim = Path(project.own_file("scratch"))
        """Names the temporary folder until that has gone: the proof that it is swarm's."""

    @contextmanager
    def holding(self, commit: str) -> Iterator[str]:
        """The folder, with the commit checked out, for the block."""
        try:
            yield self._make(commit)
        finally:
            self.remove()

    def remove(self) -> None:
        """Remove whatever there is of it."""
        if not self._claim.is_symlink():
            return
        parent = self._claim.readlink()
        with self._repo.locked():
            git_dir = git_records.by_folder(self._repo.git_dir).get(str(parent / self._name))
            if parent.name.startswith(_PREFIX) and parent.exists():
                _make_writable(parent)
                shutil.rmtree(parent)
            if git_dir:
                shutil.rmtree(git_dir)
            self._claim.unlink()

    def _make(self, commit: str) -> str:
        with self._repo.locked():
            parent = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._temporary_folder()))
            self._claim.symlink_to(parent)
            folder = str(parent / self._name)
            add = "worktree", "add", "--detach", folder, commit
            done = self._repo.attempt(*_ALL_FILES, *NO_HOOKS, *add)
        if done.returncode:
            raise CheckoutFailed("git could not check it out.", done.stderr)
        return folder

    def _temporary_folder(self) -> Path:
        folder = Path(tempfile.gettempdir()).resolve()
        advice = "Set TMPDIR to another folder, and try again."
        if is_within(str(folder), self._repo.root):
            raise Conflict(f"The check cannot run in {folder}, inside your checkout. {advice}")
        if Path(self._repo.root, "package.json").exists():
            for above in (folder, *folder.parents):
                if (above / "node_modules").is_dir():
                    raise Conflict(f"The check would use {above / 'node_modules'}. {advice}")
        return folder


def _make_writable(top: Path) -> None:
    """Builds leave folders that cannot be emptied, as Go does. No link is followed."""
    for folder, inner, _ in os.walk(top):
        for name in inner:
            path = os.path.join(folder, name)
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, stat.S_IRWXU)
