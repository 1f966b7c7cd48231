"""A git worktree and branch for each member who wants one.

Git is the only record. Worktrees sit inside the repository, so they share its folder trust, and
deleting swarm's state cannot touch them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Self

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.model import Swarm
from swarm_bus.system.git import Repository
from swarm_bus.system.paths import WORKTREES
from swarm_bus.util.limits import name_key
from swarm_bus.worktrees import git_records
from swarm_bus.worktrees.worktree import RENEWAL, Worktree

# What the names of branches begin with.
_MEMBERS = "swarm/"
_MERGED = "swarm-merged/"
_RUNS = "swarm-run/"
_EARLIER = "swarm-earlier/"
_SWARMS = _MEMBERS, _MERGED, _RUNS, _EARLIER
USERS_BRANCHES = *(f"--exclude={prefix}*" for prefix in _SWARMS), "--branches"
"""For `git rev-list`."""


class Worktrees:
    """One swarm's worktrees in one repository."""

    def __init__(self, folder: str, swarm: str, base: str | None = None) -> None:
        """`base` is the team file's, for those who ask whether work has landed."""
        self.repo = Repository(folder)
        self._base = base
        self._place = f"{WORKTREES}/{swarm}"
        self._folder = os.path.realpath(os.path.join(self.repo.root, self._place))
        self.prefix = f"{_MEMBERS}{_ref(swarm)}/"
        """What its members' branches begin with."""
        self.target = _MERGED + _ref(swarm)
        """The branch on which `merge` gathers the work."""
        self.runs_prefix = f"{_RUNS}{_ref(swarm)}/"
        """What its runs' branches begin with."""
        self.earlier_prefix = f"{_EARLIER}{_ref(swarm)}/"
        """What the branches begin with that keep the work of earlier jobs."""

    @classmethod
    def nearest(cls, swarm: Swarm, base: str | None = None) -> Self:
        """Those around the current folder or, if it has none, around the swarm's root."""
        with suppress(NotFound, Invalid):
            here = cls(os.getcwd(), swarm.name, base)
            if here.every():
                return here
        return cls(swarm.root or os.getcwd(), swarm.name, base)

    @cached_property
    def base_branch(self) -> str | None:
        """The base, if work can land on it: it is a branch of the user's, or of a remote's."""
        if not self._base:
            return None
        query = "rev-parse", "--verify", "--quiet", "--symbolic-full-name", self._base
        ref = self.repo.attempt(*query).stdout.strip()
        is_branch = ref.startswith(("refs/heads/", "refs/remotes/")) and self._base != "HEAD"
        is_swarms = ref.removeprefix("refs/heads/").startswith(_SWARMS)
        return self._base if is_branch and not is_swarms else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Have them to oneself, and joined to this repository even if it was copied or moved."""
        with self.repo.locked():
            for recorded, git_dir in git_records.by_folder(self.repo.git_dir).items():
                parent, name = os.path.split(recorded)
                if parent != self._folder and parent.endswith(f"/{self._place}"):
                    folder = os.path.join(self._folder, name)
                    sole = self._is_sole_checkout()
                    git_records.relink(git_dir, recorded, folder, sole_checkout=sole)
            yield

    def of(self, name: str) -> Worktree:
        """A member's, in whichever letter case it has had one. It need not exist."""
        namesakes = [tree for tree in self.every() if name_key(tree.name) == name_key(name)]
        namesakes.sort(key=lambda tree: (not tree.exists, tree.name != name))
        return namesakes[0] if namesakes else self._named(name)

    def provide(self, name: str, cwd: str, base: str | None = None) -> str:
        """Make the member's worktree unless it has one, and return the place in it like `cwd`.

        If it has no branch either, that starts from `base`, or else from HEAD.
        """
        with self.locked():
            tree = self.of(name)
            tree.provide(base)
            subfolder = self.repo.git("-C", cwd, "rev-parse", "--show-prefix")
            place = os.path.join(tree.folder, subfolder)
            os.makedirs(place, exist_ok=True)  # git may not know of it yet
        return os.path.normpath(place)

    def every(self) -> list[Worktree]:
        """One for each branch or worktree that is named like a member's, whoever made it."""
        refs = (branch.removeprefix(self.prefix) for branch in self.repo.branches(self.prefix))
        names = {_name(ref) for ref in refs if _could_be_made(ref)}
        for folder in git_records.by_folder(self.repo.git_dir):
            if os.path.dirname(folder) == self._folder:
                names.add(os.path.basename(folder))
        return [self._named(name) for name in sorted(names)]

    def user_has(self, commit: str) -> bool:
        """Whether the user is on a branch of their own that contains the commit.

        A detached HEAD or one of swarm's branches is only being looked at, and will be left.
        """
        ref = self.repo.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip()
        if not ref or ref.removeprefix("refs/heads/").startswith(_SWARMS):
            return False
        return self.repo.contains(ref, commit)

    def is_unused(self, branch: str) -> bool:
        """Whether a branch is where it began, and a branch or tag of the user's has its commit."""
        moves = [how for _, how in self.repo.moves(branch)]
        if len(moves) != 1 and moves[:1] != [RENEWAL]:
            return False
        holders = *USERS_BRANCHES, "--remotes", "--tags"
        return not self.repo.git("rev-list", "-1", f"refs/heads/{branch}", "--not", *holders, "--")

    def other_swarms(self) -> list[str]:
        """The swarms, apart from this one, that have members' branches in the repository."""
        names = set()
        for branch in self.repo.branches(_MEMBERS):
            swarm, _, member = branch.removeprefix(_MEMBERS).partition("/")
            if member and not branch.startswith(self.prefix):
                names.add(_name(swarm))
        return sorted(names)

    def _is_sole_checkout(self) -> bool:
        """Whether the repository has no other checkout of the user's, to hold worktrees too."""
        return all(
            folder == self.repo.root or f"/{WORKTREES}/" in folder
            for folder in self.repo.checkouts()
        )

    def _named(self, name: str) -> Worktree:
        return Worktree(self.repo, name, self._folder, self.prefix + _ref(name))


def _ref(name: str) -> str:
    """A name as part of a branch's. Git forbids some uses of the dot, and no name has a plus."""
    return name.replace(".", "+")


def _name(ref: str) -> str:
    """The name that `_ref` made this from."""
    return ref.replace("+", ".")


def _could_be_made(ref: str) -> bool:
    """Whether `_ref` gives this for some name."""
    return not ref.startswith("+") and "." not in ref and "/" not in ref
