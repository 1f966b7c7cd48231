"""A git worktree and branch for each member who wants one, and merging them for review.

Git is the only record. Worktrees sit inside the repository, so they share its folder trust, and
deleting swarm's state cannot touch them.
"""

import os
from collections.abc import Iterator
from subprocess import CompletedProcess

from swarm_bus import programs
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError
from swarm_bus.model import Clash, Merged
from swarm_bus.swarms import WORKTREES

_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "swarm"), ("EMAIL", "swarm@localhost"))
}


class Repository:
    """The user's checkout around a folder, even if that is in a member's worktree."""

    def __init__(self, folder: str, swarm: str) -> None:
        self.root = os.path.realpath(folder).partition(f"/{WORKTREES}/")[0]
        if (found := self._try("rev-parse", "--show-toplevel")).returncode:
            raise NotFound(f"{folder} is not in a git repository, which worktrees need.")
        self.root = found.stdout.removesuffix("\n")
        if self._try("rev-parse", "--verify", "HEAD").returncode:
            raise Invalid(f"{self.root} has no commit to branch from. Make one first.")
        self._folder = os.path.join(self.root, WORKTREES, swarm)
        self._prefix, self.target = f"swarm/{_ref(swarm)}/", f"swarm-merged/{_ref(swarm)}"

    def worktree_for(self, name: str, cwd: str) -> str:
        """Make the member's worktree unless it has one, and return the place in it like `cwd`."""
        name = next((had for had in self._branches() if had.lower() == name.lower()), name)
        path, branch = os.path.join(self._folder, name), self._prefix + _ref(name)
        if not os.path.exists(os.path.join(path, ".git")):
            os.makedirs(self._folder, exist_ok=True)
            with open(os.path.join(self.root, WORKTREES, ".gitignore"), "w") as ignore:
                ignore.write("*\n")
            start = [path, branch] if name in self._branches() else ["-b", branch, path]
            self._try("worktree", "remove", path)  # forgets one whose folder was deleted
            self._git("worktree", "add", *start)
        inner = self._git("-C", cwd, "rev-parse", "--show-prefix").removesuffix("\n")
        place = os.path.normpath(os.path.join(path, inner))
        return place if os.path.isdir(place) else path

    def merge(self) -> Merged:
        """Gather the branches on the target. No checkout is touched: git merges in memory."""
        if not (branches := self._branches()):
            raise NotFound(f"No member has a branch in {self.root}. Spawn one with --worktree.")
        ref = f"refs/heads/{self.target}"
        if f"branch {ref}" in self._git("worktree", "list", "--porcelain").split("\n"):
            raise Conflict(f"{self.target} is checked out. Switch away from it, then merge.")
        before = self._try("rev-parse", "--verify", "--quiet", ref).stdout.strip()
        tip = before if before and not self._contains("HEAD", before) else self._commit("HEAD")
        merged, conflicts = [], {}
        for name, branch in branches.items():
            tree, files = self._combine(tip, branch)
            if files:
                conflicts[name] = files
                continue
            if not self._contains(tip, branch):
                parents = ["-p", tip, "-p", branch, "-m", f"Merge {name}'s work"]
                tip = self._git("commit-tree", tree, *parents).strip()
            merged.append(name)
        self._git("update-ref", "-m", "swarm merge", ref, tip, before)
        clashes = (
            Clash(name, branches[name], tuple(self._authors(merged, name, files)), files)
            for name, files in conflicts.items()
        )
        return Merged(
            self.target, tuple(merged), tuple(clashes), tuple(filter(self._is_dirty, branches))
        )

    def clean(self, in_use: list[str]) -> tuple[list[str], list[str]]:
        """Remove worktrees and branches that hold nothing unique. Returns those gone and kept."""
        branches = self._branches()
        removed = [
            n for n, branch in branches.items() if n not in in_use and self._remove(n, branch)
        ]
        return removed, [name for name in branches if name not in removed]

    def _remove(self, name: str, branch: str) -> bool:
        path, tips = os.path.join(self._folder, name), [branch]
        if os.path.exists(os.path.join(path, ".git")):
            tips.append(self._git("-C", path, "rev-parse", "HEAD").strip())  # it may be detached
        merged = all(
            self._contains("HEAD", tip) or self._contains(self.target, tip) for tip in tips
        )
        if not merged or self._is_dirty(name):
            return False
        self._try("worktree", "remove", path)
        return not self._try("branch", "-D", branch).returncode  # refused if still checked out

    def _branches(self) -> dict[str, str]:
        refs = self._git(
            "for-each-ref", "--format=%(refname:strip=2)", f"refs/heads/{self._prefix}"
        )
        return {ref.removeprefix(self._prefix).replace("+", "."): ref for ref in refs.split()}

    def _combine(self, tip: str, branch: str) -> tuple[str, tuple[str, ...]]:
        """The merged tree, and the files in conflict."""
        done = self._try(
            "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", tip, branch
        )
        if not done.stdout:
            raise SwarmError(f"git cannot merge {branch}: {done.stderr[:200]} (it needs git 2.38).")
        tree, *files = done.stdout.rstrip("\0").split("\0")
        return tree, tuple(files or ["(a folder was renamed)"] * bool(done.returncode))

    def _authors(self, merged: list[str], name: str, files: tuple[str, ...]) -> Iterator[str]:
        """Those of the merged members who changed these files too."""
        branches = self._branches()
        for other in merged:
            changed = self._git(
                "diff", "--name-only", "--no-renames", "-z", f"{branches[name]}...{branches[other]}"
            )
            if set(changed.split("\0")) & set(files):
                yield other

    def _is_dirty(self, name: str) -> bool:
        path = os.path.join(self._folder, name)
        status = [
            "-C",
            path,
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=normal",
        ]
        return os.path.exists(os.path.join(path, ".git")) and bool(self._git(*status))

    def _commit(self, revision: str) -> str:
        return self._git("rev-parse", revision).strip()

    def _contains(self, tip: str, revision: str) -> bool:
        return not self._try("merge-base", "--is-ancestor", revision, tip).returncode

    def _git(self, *args: str) -> str:
        if (done := self._try(*args)).returncode:
            raise SwarmError(f"git failed in {self.root}: {done.stderr}")
        return done.stdout

    def _try(self, *args: str) -> CompletedProcess[str]:
        return programs.run(["git", "-C", self.root, *args], env=_AUTHOR | os.environ, timeout=600)


def _ref(name: str) -> str:
    return name.replace(".", "+")  # git forbids some uses of the dot, and no name has a plus
