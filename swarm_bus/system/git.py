"""The one door to git."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from subprocess import CompletedProcess

from swarm_bus.core.text import one_line
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError, suggest
from swarm_bus.system import locks, programs
from swarm_bus.system.paths import WORKTREES

PATIENCE = 600
NOT_INTO_SUBMODULES = "--ignore-submodules=dirty"
"""Git would obey the settings of a repository inside a worktree, which its member may write."""
NO_HOOKS = "-c", f"core.hooksPath={os.devnull}"
_EMAIL = "swarm@localhost"
_CREATION = "branch: Created from (HEAD|[0-9a-f]{40,})"
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "swarm"), ("EMAIL", _EMAIL))
}
# Git sets these for its hooks. They would turn a command meant for one checkout on another.
_REDIRECTS = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Repository:
    """The user's checkout around a folder, even if that is in a member's worktree."""

    def __init__(self, folder: str) -> None:
        self._lock: int | None = None
        self.root = os.path.realpath(folder).partition(f"/{WORKTREES}/")[0]
        found = self.attempt("rev-parse", "--show-toplevel", env={"LC_ALL": "C"})
        if "not a git repository (or any" in found.stderr or not os.path.isdir(self.root):
            raise NotFound(f"{folder} is not in a git repository, which worktrees need.")
        if found.returncode:
            raise self._failure(found)
        self.root = found.stdout.removesuffix("\n")
        if not self.resolve("HEAD"):
            raise Invalid(f"{self.root} has no commit to branch from. Make one first.")
        shared = self.git("rev-parse", "--git-common-dir")
        self.git_dir = os.path.realpath(os.path.join(self.root, shared))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other swarm commands from changing the repository during the block."""
        try:
            self._lock = locks.acquire(os.path.join(self.git_dir, "swarm.flock"), PATIENCE)
            if self._lock is None:
                raise Conflict(f"Another swarm command is still changing {self.root}. Try again.")
            yield
        except OSError as error:
            raise SwarmError(f"{error.filename or self.root}: {error.strerror}.") from error
        finally:
            if self._lock is not None:
                os.close(self._lock)
                self._lock = None

    def resolve(self, revision: str) -> str:
        """An object's id, or nothing."""
        return self.ask("rev-parse", "--verify", "--quiet", revision) or ""

    def commit_of(self, name: str) -> str:
        """The commit that a team's `base` names, be that a branch, a tag or an id."""
        commit = "" if name.startswith(("-", "^")) else self.resolve(f"{name}^{{commit}}")
        if commit:
            return commit
        known = self.git("for-each-ref", "--format=%(refname:short)").split()
        hint = suggest(name, known)
        raise NotFound(f'{self.root} has no "{name[:80]}", which is the team file\'s base.{hint}')

    def tip(self, branch: str) -> str:
        """A branch's commit, or nothing. A tag of the same name does not count."""
        return self.resolve(f"refs/heads/{branch}")

    def contains(self, tip: str, revision: str) -> bool:
        """Whether the revision is the tip, or one of its ancestors."""
        if not (tip and revision):
            return False
        return self.ask("merge-base", "--is-ancestor", revision, tip) is not None

    def is_on_a_ref(self, commit: str) -> bool:
        """Whether some branch, tag or other ref keeps the commit from being collected."""
        return bool(self.git("for-each-ref", "--count=1", "--contains", commit))

    def branches(self, folder: str) -> list[str]:
        """The branches that have this name, or start with it and a slash."""
        listed = self.git("for-each-ref", "--format=%(refname:strip=2)", f"refs/heads/{folder}")
        return [branch for branch in listed.split("\n") if branch]

    def checkouts(self) -> dict[str, str | None]:
        """The folder of each checkout that git has on record, with its branch if it is on one."""
        found = {}
        for entry in self.git("worktree", "list", "--porcelain").split("\n\n"):
            lines = (line.partition(" ") for line in entry.split("\n"))
            fields = {key: value for key, _, value in lines}
            if "worktree" in fields and "bare" not in fields:
                branch = fields.get("branch", "").removeprefix("refs/heads/")
                found[fields["worktree"]] = branch or None
        return found

    def checkout_of(self, branch: str) -> str | None:
        """The folder in which a branch is checked out."""
        for folder, checked_out in self.checkouts().items():
            if checked_out == branch:
                return folder
        return None

    def moves(self, branch: str) -> list[tuple[str, str]]:
        """Who moved a branch and how, newest first, for as far back as its reflog goes."""
        form = "--walk-reflogs", "--no-show-signature", "--format=%ge %gs"
        lines = self.git("log", *form, f"refs/heads/{branch}", "--").splitlines()
        return [(who, how) for who, _, how in (line.partition(" ") for line in lines)]

    def create_branch(self, branch: str, commit: str) -> None:
        """Start a branch at a commit, with swarm's signature in its reflog."""
        self.require_room(branch)
        self.git("branch", "--create-reflog", branch, commit, env=_AUTHOR)

    def made_by_swarm(self, branch: str) -> bool:
        """Whether the reflog proves that swarm started the branch, and under this name."""
        moves = self.moves(branch)
        renamed = any(how.startswith(("Branch: renamed", "Branch: copied")) for _, how in moves)
        who, how = moves[-1] if moves else ("", "")
        return who == _EMAIL and re.fullmatch(_CREATION, how) is not None and not renamed

    def require_room(self, branch: str) -> None:
        """Git keeps branches like files, so it cannot have both `a` and `a/b`."""
        for other in self.branches(branch.partition("/")[0]):
            if branch.startswith(f"{other}/") or other.startswith(f"{branch}/"):
                raise Conflict(
                    f'Git cannot make the branch "{branch}" while {self.root} has one called '
                    f'"{other}". Rename that: git branch -m {other} NEW-NAME'
                )

    def signs(self) -> bool:
        """Whether the user signs commits."""
        return self.git("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"

    def combine(self, one: str, other: str) -> tuple[str, tuple[str, ...]]:
        """Merge two commits in memory. Returns the tree, and the files in conflict."""
        options = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories"
        done = self.attempt("merge-tree", *options, "-z", one, other)
        if "usage: git merge-tree" in done.stderr:
            raise SwarmError("Merging needs git 2.38 or later. Upgrade it, and try again.")
        if not done.stdout:
            raise self._failure(done)
        tree, *files = done.stdout.rstrip("\0").split("\0")
        if done.returncode and not files:
            return tree, ("(a folder was renamed)",)
        return tree, tuple(files)

    def git(self, *args: str, env: Mapping[str, str] | None = None, input: str = "") -> str:
        """Run git, and return its output. A failure is an error."""
        done = self.attempt(*args, env=env, input=input)
        if done.returncode:
            raise self._failure(done)
        return done.stdout.removesuffix("\n")

    def ask(self, *args: str) -> str | None:
        """Run a git command whose status 1 means "no", which gives None."""
        done = self.attempt(*args)
        if done.returncode not in (0, 1):
            raise self._failure(done)
        return None if done.returncode else done.stdout.removesuffix("\n")

    def attempt(
        self, *args: str, env: Mapping[str, str] | None = None, input: str = ""
    ) -> CompletedProcess[str]:
        """Run git. The caller judges its status."""
        return programs.run(
            ["git", "-C", self.root, *args],
            # A git that outlives a killed swarm keeps the lock. Its hooks do not inherit stdin.
            stdin=input if input or self._lock is None else self._lock,
            env={**_AUTHOR, **undirected(os.environ), **(env or {})},
            timeout=PATIENCE,
        )

    def _failure(self, done: CompletedProcess[str]) -> SwarmError:
        return SwarmError(f"git failed in {self.root}: {one_line(done.stderr)}")


def looking_into(folder: str) -> list[str]:
    """Git's options for a command that only inspects a member's worktree.

    A relative path to hooks, a file monitor or a filter would name a program that the member wrote.
    """
    filters = _filters_run_in(folder.partition(f"/{WORKTREES}/")[0])
    return ["-C", folder, "--no-optional-locks", *NO_HOOKS, "-c", "core.fsmonitor=", *filters]


def _filters_run_in(checkout: str) -> Iterator[str]:
    """The options that move each filter to a checkout. Its content still comes through its input.

    Git LFS stays where it is, since it reads the size of the file that it is told of.
    """
    query = "config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$"
    env = undirected(os.environ)
    listed = programs.run(["git", "-C", checkout, *query], env=env, timeout=PATIENCE).stdout
    entries = (entry.partition("\n") for entry in listed.split("\0"))
    for key, line in {key: line for key, _, line in entries}.items():
        if line and not line.startswith("git-lfs "):
            place = checkout if key.endswith(".process") else checkout.replace("%", "%%")
            yield from ("-c", f"{key}=cd {shlex.quote(place)} || exit; {line}")


def undirected(env: Mapping[str, str]) -> dict[str, str]:
    """An environment in which git works on the checkout that it is run in."""
    return {name: value for name, value in env.items() if name not in _REDIRECTS}
