"""Running git: on the user's repository, in a member's worktree, and in any checkout at all.

The last is `head_here`, which runs no program that the repository names. `checkouts` answers the
simplest questions without starting git.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError, TransportError, suggest
from swarm_bus.system import locks, programs
from swarm_bus.system.paths import WORKTREES
from swarm_bus.util.text import one_line

PATIENCE = 600
_PATIENCE_FOR_HEAD = 20
MAKING = ("commit:", "commit (amend)", "commit (initial)", "cherry-pick", "revert", "am:")
"""How a reflog's entries begin for the commits that were made there."""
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
# The settings that decide what counts as a change. None of them names a program.
_BORROWED = (
    r"^core\.(autocrlf|eol|excludesfile|attributesfile|filemode|symlinks|ignorecase"
    r"|precomposeunicode|trustctime|checkstat)$"
)
_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {}\n"
_SUBMODULE = "160000 "
# In `status --porcelain=v2`: a plain file that differs from the index in nothing but its content.
_ONLY_CONTENT = r"(?s)1 \.M N\.\.\. (100\d+) \1 \1 \w+ (?P<blob>\w+) (?P<path>.*)"
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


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

    def adds_to(self, commit: str, other: str) -> bool:
        """Whether `other` has changes that were not merged, picked or squashed into a commit."""
        tree = self.attempt("merge-tree", "--write-tree", commit, other).stdout.strip()
        return tree != self.resolve(f"{commit}^{{tree}}")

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

    def head_moves(self, folder: str) -> list[tuple[str, str]]:
        """Each commit that a checkout has been on and how it got there, newest first."""
        form = "--walk-reflogs", "--no-show-signature", "--format=%H %gs"
        lines = self.attempt(*looking_into(folder), "log", *form, "HEAD", "--").stdout.split("\n")
        return [line.partition(" ")[::2] for line in lines if line]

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


class Head(NamedTuple):
    commit: str
    branch: str | None
    uncommitted: bool | None
    """None if git could not tell."""


def head_here(private_folder: str) -> Head | None:
    """The checkout around the current folder, if there is one and it has a commit.

    `git status` runs the filters, hooks and file monitors of a repository's configuration, which an
    agent may have written, and an allow-listed command runs outside that agent's sandbox. So status
    is taken through an empty repository of swarm's own, which borrows the index and the objects.
    That is made in `private_folder`, which no sandboxed agent may be able to write.

    Whether there are changes then stays unknown if git is too slow, if the index is split, or if
    the only files that may have changed use a filter other than Git LFS.
    """
    try:
        commit = _isolated_git("rev-parse", "--verify", "HEAD")
        ref = _isolated_git("rev-parse", "--symbolic-full-name", "HEAD")
    except TransportError:
        return None
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    try:
        top = _isolated_git("rev-parse", "--show-toplevel")
        return Head(commit, branch, _has_changes(top, private_folder))
    except (TransportError, OSError):
        return Head(commit, branch, None)


def committed_at(folder: str) -> float:
    """When the commit that a folder has checked out was made, or 0 if it has none."""
    try:
        return float(
            _isolated_git("-C", folder, "rev-list", "-1", "--timestamp", "HEAD").split()[0]
        )
    except (TransportError, IndexError):
        return 0


def _has_changes(top: str, private_folder: str) -> bool | None:
    """Each submodule is looked at in the same way, as it has a configuration of its own."""
    with TemporaryDirectory(prefix="git-", dir=private_folder) as git_dir:
        _make_empty_repository(Path(git_dir), top)
        git = _git_through(git_dir, top)
        changed = {_status(git, top)}
        index = git("ls-files", "--stage", "-z").split("\0")
    for entry in index:
        if entry.startswith(_SUBMODULE) and True not in changed:
            folder = os.path.join(top, entry.partition("\t")[2])
            # A link could lead back to a folder above.
            if os.path.realpath(folder) == folder and os.path.exists(f"{folder}/.git"):
                changed.add(_has_changes(folder, private_folder))
    return True if True in changed else None if None in changed else False


def _make_empty_repository(git_dir: Path, top: str) -> None:
    """Make the least that git takes for a repository, at the checkout's commit."""
    ask = partial(_isolated_git, "-C", top, "rev-parse")
    (git_dir / "refs").mkdir()
    (git_dir / "info").mkdir()
    (git_dir / "HEAD").write_text(ask("--verify", "HEAD"))
    (git_dir / "config").write_text(_CONFIG.format(ask("--show-object-format")))
    for part in ("objects", "index", "info/exclude"):
        (git_dir / part).symlink_to(ask("--path-format=absolute", "--git-path", part))


def _git_through(git_dir: str, top: str) -> Callable[..., str]:
    """Git for the checkout, with the empty repository in place of its own."""
    settings = []
    for entry in _isolated_git("-C", top, "config", "--null", "--get-regexp", _BORROWED).split(
        "\0"
    )[:-1]:
        settings += ["-c", entry.replace("\n", "=", 1)]
    return partial(
        _isolated_git,
        *("-C", top, *settings, "--no-optional-locks"),
        GIT_DIR=git_dir,
        GIT_WORK_TREE=top,
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
    )


def _status(git: Callable[..., str], top: str) -> bool | None:
    """With no filters, git takes a filtered file for changed as soon as its time is."""
    listed = git("status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=dirty")
    blobs = {}
    for entry in listed.split("\0")[:-1]:
        rewritten = re.fullmatch(_ONLY_CONTENT, entry)
        if not rewritten:
            return True
        blobs[rewritten["path"]] = rewritten["blob"]
    filters = git("check-attr", "--stdin", "-z", "filter", stdin="\0".join(blobs)).split("\0")[2::3]
    changed: bool | None = False
    for (path, blob), name in zip(blobs.items(), filters, strict=True):
        if name in ("unspecified", "unset"):
            return True
        if name != "lfs":
            changed = None
        elif not _is_in_lfs_as(Path(top, path), blob):
            return True
    return changed


def _is_in_lfs_as(path: Path, blob: str) -> bool:
    """Whether the pointer that Git LFS would make of a file is the blob with this id."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    pointer = _LFS_POINTER.format(digest, path.stat().st_size)
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(algorithm, f"blob {len(pointer)}\0{pointer}".encode()).hexdigest() == blob


def _isolated_git(*args: str, stdin: str = "", **variables: str) -> str:
    """Run git with no variable of its own but these. Status 1 only says that it found nothing."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # A partial clone fetches what it lacks, with a program that its configuration may name.
    env["GIT_ALLOW_PROTOCOL"] = "none"
    done = programs.run(
        ["git", *args], stdin=stdin, env=env | variables, timeout=_PATIENCE_FOR_HEAD
    )
    if done.returncode not in (0, 1):
        raise TransportError(f"git failed: {done.stderr}")
    return done.stdout.removesuffix("\n")
