"""Git's records of worktrees, as `gitrepository-layout` describes them.

A worktree's `.git` file names its git dir, `.git/worktrees/ID`, whose `gitdir` file names it back.
"""

import os
from glob import escape, glob

# In a worktree's git dir.
SUBMODULES = "modules"
SWARM_FOLDER = "swarm"
"""swarm's own folder, which says how the worktree was prepared."""
PREPARING = "preparing.flock"
"""The lock in that folder."""


def by_folder(shared_git_dir: str) -> dict[str, str]:
    """Each worktree's git dir, by the folder that it has on record."""
    found = {}
    for git_dir in glob(os.path.join(escape(shared_git_dir), "worktrees", "*")):
        dot_git = _follow(os.path.join(git_dir, "gitdir"))
        if dot_git:
            found[os.path.dirname(dot_git)] = git_dir
    return found


def named_by(folder: str) -> str | None:
    """The git dir that commands in a worktree's folder use."""
    return _follow(os.path.join(folder, ".git"))


def relink(git_dir: str, recorded: str, folder: str, *, sole_checkout: bool) -> None:
    """Join a git dir to the folder that was copied or moved along with it from `recorded`.

    `git worktree repair` will not do: run in a copy, it takes over the original's worktrees.
    """
    used_there = named_by(recorded)
    if used_there == git_dir:
        return  # it belongs to another checkout of the same repository
    dot_git = os.path.join(folder, ".git")
    if os.path.lexists(folder):
        if os.path.basename(named_by(folder) or "") != os.path.basename(git_dir):
            return
        _point(dot_git, f"gitdir: {git_dir}")
    elif not (used_there or sole_checkout):
        return  # the folder may have moved with another checkout, or be on a disk that is away
    _point(os.path.join(git_dir, "gitdir"), dot_git)


def _follow(pointer: str) -> str | None:
    """The path that a `.git` or `gitdir` file names."""
    try:
        with open(pointer, "rb") as file:
            path = os.fsdecode(file.read()).removeprefix("gitdir: ").rstrip("\r\n")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    return os.path.realpath(os.path.join(os.path.dirname(pointer), path)) if path else None


def _point(pointer: str, line: str) -> None:
    """Replace the file, and do not write into it: a copy may share it through a hard link."""
    fresh = f"{pointer}.swarm-new"
    with open(fresh, "wb") as file:
        file.write(os.fsencode(f"{line}\n"))
    os.replace(fresh, pointer)
