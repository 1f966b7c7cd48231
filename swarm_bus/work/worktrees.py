"""A git worktree and branch for each member who wants one.

Git is the only record. Worktrees sit inside the repository, so they share its folder trust, and
deleting swarm's state cannot touch them.
"""

import os
from contextlib import suppress
from typing import Self

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.model import Kept, Swarm
from swarm_bus.paths import WORKTREES
from swarm_bus.work.git import Repository


class Worktrees:
    """One swarm's worktrees in one repository."""

    def __init__(self, folder: str, swarm: str) -> None:
        self.repo = Repository(folder)
        self._folder = os.path.join(self.repo.root, WORKTREES, swarm)
        self._prefix, self.target = f"swarm/{_ref(swarm)}/", f"swarm-merged/{_ref(swarm)}"

    @classmethod
    def nearest(cls, swarm: Swarm) -> Self:
        """Those around the current folder or, if it has none, around the swarm's root."""
        with suppress(NotFound, Invalid):
            if (here := cls(os.getcwd(), swarm.name)).branches():
                return here
        return cls(swarm.root or os.getcwd(), swarm.name)

    def provide(self, name: str, cwd: str) -> str:
        """Make the member's worktree unless it has one, and return the place in it like `cwd`."""
        branches = self.branches()
        name = next((had for had in branches if had.lower() == name.lower()), name)
        path, branch = self._path(name), self._prefix + _ref(name)
        if not self._exists(name):
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self.repo.root, WORKTREES, ".gitignore"), "w") as ignore:
                ignore.write("*\n")
            start = [path, branch] if name in branches else ["-b", branch, path]
            self.repo.attempt("worktree", "remove", path)  # forgets one whose folder was deleted
            self.repo.git("worktree", "add", *start)
        place = os.path.join(path, self.repo.git("-C", cwd, "rev-parse", "--show-prefix"))
        os.makedirs(place, exist_ok=True)  # git may not know of it yet
        return os.path.normpath(place)

    def branches(self) -> dict[str, str]:
        refs = self.repo.git(
            "for-each-ref", "--format=%(refname:strip=2)", f"refs/heads/{self._prefix}"
        )
        return {ref.removeprefix(self._prefix).replace("+", "."): ref for ref in refs.split()}

    def head(self, name: str) -> str:
        """What the member has checked out, which need not be the branch that it was given."""
        if self._exists(name):
            return self.repo.git("-C", self._path(name), "rev-parse", "HEAD")
        return self._prefix + _ref(name)

    def is_dirty(self, name: str) -> bool:
        status = "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"
        return self._exists(name) and bool(self.repo.git("-C", self._path(name), *status))

    def clean(self, in_use: list[str]) -> tuple[list[str], list[Kept]]:
        """Remove the worktrees that hold nothing unique. Returns those gone and those kept.

        A branch goes only once the user's own has it, since each merge makes the target afresh.
        """
        removed, kept = [], []
        for name, branch in self.branches().items():
            if self._exists(name):
                if why := "it is in use" if name in in_use else self._remove(name, branch):
                    kept.append(Kept(name, why))
                    continue
                removed.append(name)
            if self.repo.contains("HEAD", branch):
                self.repo.attempt("worktree", "remove", self._path(name))
                self.repo.attempt("branch", "-D", branch)
        return removed, kept

    def _remove(self, name: str, branch: str) -> str | None:
        """Remove a worktree, or say why not."""
        contains, head = self.repo.contains, self.head(name)
        if self.is_dirty(name):
            return "it has uncommitted changes"
        if not (contains("HEAD", head) or contains(branch, head)):
            return f"it has commits that are neither on {branch} nor on your branch"
        if not (contains("HEAD", branch) or contains(self.target, branch)):
            return "it has commits that are not merged"
        done = self.repo.attempt("worktree", "remove", self._path(name))
        return done.stderr.strip() if done.returncode else None

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _exists(self, name: str) -> bool:
        return os.path.exists(os.path.join(self._path(name), ".git"))


def _ref(name: str) -> str:
    return name.replace(".", "+")  # git forbids some uses of the dot, and no name has a plus
