"""The one door to git."""

import os
from subprocess import CompletedProcess

from swarm_bus import programs
from swarm_bus.errors import Invalid, NotFound, SwarmError
from swarm_bus.paths import WORKTREES

_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "swarm"), ("EMAIL", "swarm@localhost"))
}


class Repository:
    """The user's checkout around a folder, even if that is in a member's worktree."""

    def __init__(self, folder: str) -> None:
        self.root = os.path.realpath(folder).partition(f"/{WORKTREES}/")[0]
        if (found := self.attempt("rev-parse", "--show-toplevel")).returncode:
            raise NotFound(f"{folder} is not in a git repository, which worktrees need.")
        self.root = found.stdout.removesuffix("\n")
        if not self.resolve("HEAD"):
            raise Invalid(f"{self.root} has no commit to branch from. Make one first.")

    def resolve(self, revision: str) -> str:
        """An object's id, or nothing."""
        return self.attempt("rev-parse", "--verify", "--quiet", revision).stdout.strip()

    def contains(self, tip: str, revision: str) -> bool:
        return not self.attempt("merge-base", "--is-ancestor", revision, tip).returncode

    def git(self, *args: str) -> str:
        if (done := self.attempt(*args)).returncode:
            raise SwarmError(f"git failed in {self.root}: {done.stderr}")
        return done.stdout.removesuffix("\n")

    def attempt(self, *args: str) -> CompletedProcess[str]:
        return programs.run(["git", "-C", self.root, *args], env=_AUTHOR | os.environ, timeout=600)
