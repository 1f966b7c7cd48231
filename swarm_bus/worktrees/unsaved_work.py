"""Looking for what exists only in a worktree, before it is removed.

`git status` is not enough. It says nothing of ignored files, nested repositories, a submodule's
folder, files marked skip-worktree or assume-unchanged, or what a clean filter strips from a file.
`git worktree remove` takes them all.
"""

import filecmp
import os
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.system.git import NOT_INTO_SUBMODULES, Repository, looking_into
from swarm_bus.system.paths import is_within
from swarm_bus.worktrees import extras, git_records
from swarm_bus.worktrees.extras import Caches, MadeFiles

_FILES_NAMED = 3
_REASONS_BY_FILE = {
    "locked": "it is locked",
    "rebase-merge": "a rebase is in progress",
    "rebase-apply": "a rebase or `git am` is in progress",
    "MERGE_HEAD": "a merge is in progress",
    "CHERRY_PICK_HEAD": "a cherry-pick is in progress",
    "REVERT_HEAD": "a revert is in progress",
    "sequencer": "a cherry-pick or revert is in progress",
    "BISECT_LOG": "a bisection is in progress",
}
_STAGED = "ls-files", "-z", "--stage"
_NO_SHORTCUTS = ("core.ignoreStat", "core.sparseCheckout", "core.splitIndex")
# The paths that git stores as they are, apart from their line ends and encoding.
_UNFILTERED = ":(attr:!filter !ident)"


def under_way(git_dir: str | None, but: Collection[str] = ()) -> str | None:
    """What has been begun in a worktree and not ended, apart from what the files in `but` mark."""
    for name, reason in _REASONS_BY_FILE.items():
        if git_dir and name not in but and os.path.exists(os.path.join(git_dir, name)):
            return reason
    return None


def in_git_dir(repo: Repository, git_dir: str, made: MadeFiles) -> str | None:
    """What would be lost with git's record of a worktree, as a reason to keep it."""
    reason = under_way(git_dir)
    if reason:
        return reason
    if not made.hold_submodules():
        return "it has submodules whose repositories may hold work, and would go with it"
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


def in_folder(
    repo: Repository, folder: str, commit: str, made: MadeFiles, *, cut_short: bool
) -> str | None:
    """Files that neither the commit nor the user's checkout has, as a reason to keep the folder.

    Where a checkout was `cut_short`, the start of a committed file counts as that file.
    """
    options = _options_for(repo, folder)
    paths = _compare(repo, options, commit)
    caches = Caches(folder)

    def can_be_made_again(path: str) -> bool:
        if path not in paths.tracked:
            return caches.hold(path) or made.hold(path)
        if path in paths.changed:
            return made.hold(path) or (cut_short and _is_truncated(repo, folder, commit, path))
        if path in paths.filtered:
            return _loses_nothing_to_filter(repo, options, Path(folder, path), f"{commit}:{path}")
        return True

    unsaved = (
        path
        for path in _files(folder)
        if not can_be_made_again(path) and not _has_twin(repo, folder, path)
    )
    found = list(islice(unsaved, _FILES_NAMED + 1))
    if len(found) > _FILES_NAMED:
        found[-1] = "and more"
    return f"it has files that exist only there: {', '.join(found)}" if found else None


def in_submodules(repo: Repository, folder: str) -> Iterator[str]:
    """The files that are changed or new in a worktree's submodules, and in theirs.

    A member may have written a submodule's settings, so only its objects are borrowed.
    """
    if os.path.isfile(os.path.join(folder, ".gitmodules")):
        yield from _in_each(repo, folder, repo.git(*looking_into(folder), *_STAGED), "")


def _in_each(repo: Repository, folder: str, staged: str, within: str) -> Iterator[str]:
    for path, commit in extras.submodule_commits(staged).items():
        inner = os.path.join(folder, path)
        objects = os.path.join(git_records.named_by(inner) or f"{inner}/.git", "objects")
        if not os.path.isdir(objects):
            continue
        with TemporaryDirectory() as scratch:
            os.symlink(objects, f"{scratch}/objects")  # git would split a path at a colon
            env = {
                "GIT_INDEX_FILE": f"{scratch}/index",
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": f"{scratch}/objects",
            }
            git = partial(repo.git, *_options_for(repo, inner), env=env)
            git("read-tree", commit)
            git("update-index", "-q", "--ignore-submodules", "--refresh")
            changed = git("diff-files", "-z", NOT_INTO_SUBMODULES, "--name-only")
            new = git("ls-files", "-z", "--others", "--exclude-standard")
            its_own = git(*_STAGED)
        yield from (os.path.join(within, path, file) for file in (changed + new).split("\0")[:-1])
        yield from _in_each(repo, inner, its_own, os.path.join(within, path))


class _Paths(NamedTuple):
    """The paths of a commit, as they stand in a folder."""

    tracked: set[str]
    changed: set[str]
    filtered: set[str]
    """Git compares these only after a filter has had its way with them."""


def _compare(repo: Repository, options: list[str], commit: str) -> _Paths:
    """Compare through a new index, which has no marks to obey."""
    with TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}

        def git(*args: str) -> str:
            return repo.git(*options, *args, env=env)

        def listed(command: str, *args: str) -> set[str]:
            return set(git(command, "-z", *args).split("\0")[:-1])

        git("read-tree", commit)
        git("update-index", "-q", "--ignore-submodules", "--refresh")
        tracked = listed("ls-files")
        changed = listed("diff-files", NOT_INTO_SUBMODULES, "--name-only", "--diff-filter=d")
        return _Paths(tracked, changed, filtered=tracked - listed("ls-files", _UNFILTERED))


def _options_for(repo: Repository, folder: str) -> list[str]:
    """What makes git work in the folder, even one that has lost its `.git` file."""
    options = [*looking_into(folder), f"--git-dir={repo.git_dir}", "--work-tree=."]
    for setting in _NO_SHORTCUTS:
        options += ["-c", f"{setting}=false"]
    return options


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
    file = os.path.join(folder, path)
    twin = os.path.join(repo.root, path)
    if is_within(twin, os.path.dirname(folder)):
        return False  # a link into the worktrees
    try:
        return os.path.samefile(file, twin) or filecmp.cmp(file, twin, shallow=False)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _is_truncated(repo: Repository, folder: str, commit: str, path: str) -> bool:
    file = Path(folder, path)
    if not file.is_file():
        return False
    whole = repo.attempt("cat-file", "--filters", f"{commit}:{path}").stdout
    return os.fsencode(whole).startswith(file.read_bytes())


def _loses_nothing_to_filter(repo: Repository, options: list[str], file: Path, blob: str) -> bool:
    """Whether the file's bytes are the stored ones, or those that a checkout makes of them."""
    if file.is_symlink():
        return True  # git filters no link
    content = file.read_bytes()
    for form in ("blob", "--filters"):
        committed = repo.attempt(*options, "cat-file", form, blob)
        if not committed.returncode and os.fsencode(committed.stdout) == content:
            return True
    return False
