"""What git's own files say of a checkout, for callers that cannot afford to start git."""

import os

_ON_A_BRANCH = "ref: refs/heads/"
_IN_A_REFTABLE = ".invalid"  # what stands in HEAD where git keeps its refs in a database


def branch_at(folder: str) -> str | None:
    """The branch that is checked out around a folder. None if there is none, or it is unknown."""
    try:
        git_dir = _git_dir(folder)
        head = _first_line(os.path.join(git_dir, "HEAD")) if git_dir else ""
    except OSError:
        return None
    branch = head.removeprefix(_ON_A_BRANCH)
    return branch if branch not in (head, _IN_A_REFTABLE) else None


def top_of(folder: str) -> str | None:
    """The top folder of the checkout around a folder."""
    while os.path.isdir(folder):
        if os.path.exists(os.path.join(folder, ".git")):
            return folder
        if folder == os.path.dirname(folder):
            break
        folder = os.path.dirname(folder)
    return None


def main_of(folder: str) -> str:
    """For a folder in a worktree, the checkout that it was added to. Otherwise the folder."""
    try:
        git_dir = _git_dir(folder)
        if not git_dir:
            return folder
        shared = _first_line(os.path.join(git_dir, "commondir"))
    except OSError:
        return folder
    main, name = os.path.split(os.path.realpath(os.path.join(git_dir, shared)))
    return main if name == ".git" else os.path.join(main, name)


def _git_dir(folder: str) -> str | None:
    """In a worktree or a submodule, `.git` is a file that points to it."""
    top = top_of(folder)
    if not top:
        return None
    entry = os.path.join(top, ".git")
    if os.path.isdir(entry):
        return entry
    return os.path.join(top, _first_line(entry).removeprefix("gitdir: "))


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline()).rstrip("\r\n")
