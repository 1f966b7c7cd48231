"""A git worktree and branch for each member who wants one.

Git is the only record. Worktrees sit inside the repository, so they share its folder trust, and
deleting swarm's state cannot touch them.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from swarm_bus.core.limits import name_key
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError
from swarm_bus.model import Swarm
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import WORKTREES
from swarm_bus.teams import gitdirs, leftovers

_MEMBERS, _MERGED = "swarm/", "swarm-merged/"


class Worktree:
    """A member's folder and branch, of which either may be missing."""

    def __init__(self, repo: Repository, name: str, parent: str, branch: str) -> None:
        self._repo, self.name, self.branch = repo, name, branch
        self.folder = os.path.join(parent, name)
        self._unfinished = Path(parent, f".{name}.unfinished")
        """There while git makes or removes the folder, and so after that was cut short."""

    @property
    def git_dir(self) -> str | None:
        return gitdirs.by_folder(self._repo.git_dir).get(self.folder)

    @property
    def exists(self) -> bool:
        """Whether anything is left of it, be that only git's record or half of the files."""
        return bool(self.git_dir) or (self._unfinished.exists() and os.path.isdir(self.folder))

    @property
    def is_whole(self) -> bool:
        """Whether git can work in it."""
        return self._was_checked_out() and gitdirs.named_by(self.folder) == self.git_dir

    def head(self) -> str:
        """What the member has checked out, which need not be the branch that it was given."""
        if not self._was_checked_out():
            return self._repo.tip(self.branch)
        found = self._repo.attempt(f"--git-dir={self.git_dir}", "rev-parse", "--verify", "HEAD")
        return found.stdout.strip() or self._repo.tip(self.branch)

    def is_dirty(self) -> bool:
        status = "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"
        return self.is_whole and bool(self._repo.git("-C", self.folder, *status))

    def provide(self) -> None:
        """Make it unless it is there, and mend whatever an interrupted command left."""
        if self.is_whole and not self._unfinished.exists():
            return
        reason = self.remove() if self.exists else None
        if not reason:
            self._make()
        elif self.is_whole:
            self._finish()
        else:
            raise Conflict(
                f"The worktree {self.folder} is incomplete, and is not made anew because {reason}. "
                "Save what you need, and remove it with `git worktree remove --force`."
            )

    def remove(self) -> str | None:
        """Remove it if nothing exists only there. Otherwise return the reason to keep it."""
        reason = self._only_there()
        if reason:
            return reason
        git_dir = self.git_dir
        if os.path.isdir(self.folder):
            self._unfinished.touch()
            shutil.rmtree(self.folder)
        if git_dir:
            shutil.rmtree(git_dir)
        self._unfinished.unlink(missing_ok=True)
        return None

    def _only_there(self) -> str | None:
        git_dir, reason = self.git_dir, None
        if git_dir and self._was_checked_out():
            reason = leftovers.in_git_dir(self._repo, git_dir)
        if not reason and os.path.isdir(self.folder):
            commit, cut_short = self.head() or "HEAD", not self._was_checked_out()
            reason = leftovers.in_folder(self._repo, self.folder, commit, cut_short=cut_short)
        return reason

    def _was_checked_out(self) -> bool:
        """Git writes the index after the last file."""
        git_dir = self.git_dir
        return git_dir is not None and os.path.exists(os.path.join(git_dir, "index"))

    def _make(self) -> None:
        self._require_free()
        if not self._repo.tip(self.branch):
            self._repo.create_branch(self.branch)
        self._unfinished.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), open(self._unfinished.parent / ".gitignore", "x") as ignore:
            ignore.write("*\n")
        self._unfinished.touch()
        done = self._repo.attempt("worktree", "add", self.folder, self.branch)
        if done.returncode >= 0:  # not ended by a signal
            self._unfinished.unlink()
        if done.returncode:
            raise SwarmError(f"git could not make {self.folder}: {done.stderr}")

    def _require_free(self) -> None:
        if os.path.lexists(self.folder) and os.listdir(self.folder):
            raise Conflict(
                f"{self.folder} is not a worktree of {self._repo.root}. Move it away first."
            )
        elsewhere = self._repo.checkout_of(self.branch)
        if elsewhere:
            raise Conflict(
                f"{self.branch} is checked out in {elsewhere}. Switch away from it, and try again."
            )

    def _finish(self) -> None:
        """Run the repository's hook for a new checkout, which is all that comes after the files."""
        head = self.head()
        hook = "hook", "run", "--ignore-missing", "post-checkout"
        self._repo.attempt("-C", self.folder, *hook, "--", "0" * len(head), head, "1")
        self._unfinished.unlink()


class Worktrees:
    """One swarm's worktrees in one repository."""

    def __init__(self, folder: str, swarm: str) -> None:
        self.repo = Repository(folder)
        self._place = f"{WORKTREES}/{swarm}"
        self._folder = os.path.realpath(os.path.join(self.repo.root, self._place))
        self._prefix = f"{_MEMBERS}{_ref(swarm)}/"
        self.target = _MERGED + _ref(swarm)

    @classmethod
    def nearest(cls, swarm: Swarm) -> Self:
        """Those around the current folder or, if it has none, around the swarm's root."""
        with suppress(NotFound, Invalid):
            here = cls(os.getcwd(), swarm.name)
            if here.every():
                return here
        return cls(swarm.root or os.getcwd(), swarm.name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Have them to oneself, and joined to this repository even if it was copied or moved."""
        with self.repo.locked():
            for recorded, git_dir in gitdirs.by_folder(self.repo.git_dir).items():
                parent, name = os.path.split(recorded)
                if parent != self._folder and parent.endswith(f"/{self._place}"):
                    gitdirs.relink(git_dir, recorded, os.path.join(self._folder, name))
            yield

    def provide(self, name: str, cwd: str) -> str:
        """Make the member's worktree unless it has one, and return the place in it like `cwd`."""
        with self.locked():
            namesakes = [tree for tree in self.every() if name_key(tree.name) == name_key(name)]
            namesakes.sort(key=lambda tree: (not tree.exists, tree.name != name))
            tree = namesakes[0] if namesakes else self._named(name)
            tree.provide()
            place = os.path.join(
                tree.folder, self.repo.git("-C", cwd, "rev-parse", "--show-prefix")
            )
            os.makedirs(place, exist_ok=True)  # git may not know of it yet
        return os.path.normpath(place)

    def every(self) -> list[Worktree]:
        """One for each branch or worktree that is named like a member's, whoever made it."""
        refs = (branch.removeprefix(self._prefix) for branch in self.repo.branches(self._prefix))
        names = {ref.replace("+", ".") for ref in refs if _could_be_made(ref)}
        for folder in gitdirs.by_folder(self.repo.git_dir):
            if os.path.dirname(folder) == self._folder:
                names.add(os.path.basename(folder))
        return [self._named(name) for name in sorted(names)]

    def user_has(self, commit: str) -> bool:
        """Whether the user is on a branch of their own that contains the commit.

        A detached HEAD or one of swarm's branches is only being looked at, and will be left.
        """
        ref = self.repo.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip()
        if not ref or ref.removeprefix("refs/heads/").startswith((_MEMBERS, _MERGED)):
            return False
        return self.repo.contains(ref, commit)

    def _named(self, name: str) -> Worktree:
        return Worktree(self.repo, name, self._folder, self._prefix + _ref(name))


def _ref(name: str) -> str:
    return name.replace(".", "+")  # git forbids some uses of the dot, and no name has a plus


def _could_be_made(ref: str) -> bool:
    """Whether `_ref` gives this for some name."""
    return not ref.startswith("+") and "." not in ref and "/" not in ref
