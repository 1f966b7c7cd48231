"""What a sandboxed member may change in git's own folder, so as to commit on its branch.

Nothing of it makes git run a program, or makes swarm run `setup` again.
Git cannot create `packed-refs.lock` with this, so a rebase or cherry-pick does not finish cleanly.
"""

import os
from contextlib import suppress
from pathlib import Path

from swarm_bus.hosts.base.commands import OutsidePaths
from swarm_bus.worktrees import Worktrees, git_records

# Each of these leads git to settings or hooks.
_POINTERS = ("commondir", "gitdir", "config.worktree", git_records.SUBMODULES)
# Git removes a folder of branches once it has packed them, and the member could not make it again.
# So this file stays there: git overlooks a lock, and no member's branch begins with a plus.
_PLACEHOLDER = "+swarm.lock"
# Git fails if it cannot record how a conflict was resolved, and would replay a record for the user.
_NO_RERERE = {"GIT_CONFIG_PARAMETERS": "'rerere.enabled=false'"}


def open_access(trees: Worktrees, name: str) -> OutsidePaths | None:
    """None if git keeps all branches in one database, where none can be singled out."""
    repo = trees.repo
    own = trees.of(name).git_dir
    if not own or not os.path.isdir(os.path.join(repo.git_dir, "refs", "heads")):
        return None
    branches, reflogs = _branch_folders(trees)
    for folder in (branches, reflogs):
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (branches / _PLACEHOLDER).touch(exist_ok=False)
    objects = os.path.join(repo.git_dir, "objects")
    return OutsidePaths(
        writable=[own, objects, str(branches), str(reflogs), *_large_files(trees)],
        protected=[
            *(os.path.join(own, part) for part in (*_POINTERS, git_records.SWARM_FOLDER)),
            *(os.path.join(objects, part) for part in ("info", "pack")),
        ],
        variables=_NO_RERERE,
    )


def obstacles(trees: Worktrees) -> str:
    """The habits of the repository under which nobody commits from that sandbox, in words."""
    repo = trees.repo
    found = []
    if repo.signs() and repo.ask("config", "gpg.format") != "ssh":
        found.append("gpg cannot sign there, so sign with an SSH key file (`gpg.format = ssh`)")
    hook = Path(repo.root, repo.git("rev-parse", "--git-path", "hooks/pre-commit"))
    files = hook, Path(repo.root, ".husky/pre-commit"), Path(repo.root, "package.json")
    text = b"".join(file.read_bytes() for file in files if file.is_file())
    if b"lint-staged" in text and b"--no-stash" not in text:
        found.append("lint-staged cannot use your stash there, so run it with `--no-stash`")
    return f"It commits from a sandbox: {'; '.join(found)}." if found else ""


def close_access(trees: Worktrees) -> None:
    """Take the placeholder away, once no member has a worktree."""
    branches, _ = _branch_folders(trees)
    with suppress(FileNotFoundError, NotADirectoryError):
        (branches / _PLACEHOLDER).unlink()


def _large_files(trees: Worktrees) -> list[str]:
    """The store of Git LFS, if that is installed. It renames files from one part into another."""
    repo = trees.repo
    if not repo.ask("config", "--get-regexp", r"^filter\.lfs\."):
        return []
    store = Path(repo.git_dir, "lfs")
    store.mkdir(exist_ok=True)
    return [str(store)]


def _branch_folders(trees: Worktrees) -> tuple[Path, Path]:
    """Git moves a branch by renaming a file beside it, and so needs the whole folder."""
    refs = f"refs/heads/{trees.prefix}"
    return Path(trees.repo.git_dir, refs), Path(trees.repo.git_dir, "logs", refs)
