"""Looking for what exists only in a worktree, before it is removed.

`git status` is not enough. It says nothing of ignored files, nested repositories, a submodule's
folder, or files marked skip-worktree or assume-unchanged, and `git worktree remove` takes them all.
"""

import filecmp
import os
import re
from collections.abc import Iterator
from itertools import islice
from tempfile import TemporaryDirectory

from swarm_bus.system.git import Repository
from swarm_bus.system.paths import is_within

_FILES_NAMED = 3
_SIGNS = {
    "locked": "it is locked",
    "modules": "it has submodules, whose repositories would go with it",
    "rebase-merge": "a rebase is in progress",
    "rebase-apply": "a rebase or `git am` is in progress",
    "MERGE_HEAD": "a merge is in progress",
    "CHERRY_PICK_HEAD": "a cherry-pick is in progress",
    "REVERT_HEAD": "a revert is in progress",
    "sequencer": "a cherry-pick or revert is in progress",
    "BISECT_LOG": "a bisection is in progress",
}
_NO_SHORTCUTS = ("core.fsmonitor", "core.ignoreStat", "core.sparseCheckout", "core.splitIndex")


def in_git_dir(repo: Repository, git_dir: str) -> str | None:
    """What would be lost with git's record of a worktree, as a reason to keep it."""
    for sign, reason in _SIGNS.items():
        if os.path.exists(os.path.join(git_dir, sign)):
            return reason
    there = f"--git-dir={git_dir}"
    if repo.attempt(there, "diff-index", "--cached", "--quiet", "HEAD", "--").returncode:
        return "it has uncommitted changes"
    private = repo.git(there, "for-each-ref", "--format=%(refname)", "refs/worktree").split()
    if private:
        return f"it has a ref of its own, {private[0]}"
    moves = repo.git(there, "log", "--walk-reflogs", "--format=%gs", "HEAD", "--")
    left_behind = re.findall(r"(?m)^checkout: moving from ([0-9a-f]{40,}) ", moves)
    for commit in dict.fromkeys([repo.git(there, "rev-parse", "HEAD"), *left_behind]):
        if not repo.is_on_a_ref(commit):
            return f"its commit {commit[:12]} is on no branch"
    return None


def in_folder(repo: Repository, folder: str, commit: str, *, cut_short: bool) -> str | None:
    """Files that neither the commit nor the user's checkout has, as a reason to keep the folder.

    Where a checkout was `cut_short`, the start of a committed file counts as that file.
    """
    tracked, changed = _compare(repo, folder, commit)
    if cut_short:
        changed = {path for path in changed if not _is_truncated(repo, folder, commit, path)}
    others = (path for path in _files(folder) if path in changed or path not in tracked)
    unique = (path for path in others if not _has_twin(repo, folder, path))
    found = list(islice(unique, _FILES_NAMED + 1))
    if len(found) > _FILES_NAMED:
        found[-1] = "and more"
    return f"it has files that exist only there: {', '.join(found)}" if found else None


def _compare(repo: Repository, folder: str, commit: str) -> tuple[set[str], set[str]]:
    """The commit's paths, and those that differ in the folder. A new index has no marks to obey."""
    settings = [word for setting in _NO_SHORTCUTS for word in ("-c", f"{setting}=false")]
    git = "-C", folder, f"--git-dir={repo.git_dir}", "--work-tree=.", *settings
    with TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        repo.git(*git, "read-tree", commit, env=env)
        repo.git(*git, "update-index", "-q", "--refresh", env=env)
        tracked = repo.git(*git, "ls-files", "-z", env=env)
        changed = repo.git(*git, "diff-files", "--name-only", "--diff-filter=d", "-z", env=env)
    return set(tracked.split("\0")[:-1]), set(changed.split("\0")[:-1])


def _files(folder: str, within: str = "") -> Iterator[str]:
    """All that is not a folder, except the worktree's own `.git` file. No link is followed."""
    for entry in sorted(os.scandir(os.path.join(folder, within)), key=lambda entry: entry.name):
        path = os.path.join(within, entry.name)
        if entry.is_dir(follow_symlinks=False):
            yield from _files(folder, path)
        elif path != ".git":
            yield path


def _has_twin(repo: Repository, folder: str, path: str) -> bool:
    """Whether the user's checkout has the same at the same place, as with a copied `.env`."""
    file, twin = os.path.join(folder, path), os.path.join(repo.root, path)
    if is_within(twin, os.path.dirname(folder)):
        return False  # a link into the worktrees
    try:
        return os.path.samefile(file, twin) or filecmp.cmp(file, twin, shallow=False)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _is_truncated(repo: Repository, folder: str, commit: str, path: str) -> bool:
    file = os.path.join(folder, path)
    if not os.path.isfile(file):
        return False
    whole = repo.attempt("cat-file", "--filters", f"{commit}:{path}").stdout
    with open(file, "rb") as written:
        return os.fsencode(whole).startswith(written.read())
