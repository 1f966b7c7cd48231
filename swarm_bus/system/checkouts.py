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


def _git_dir(folder: str) -> str | None:
    """In a worktree or a submodule, `.git` is a file that points to it."""
    while os.path.isdir(folder):
        entry = os.path.join(folder, ".git")
        if os.path.isdir(entry):
            return entry
        if os.path.isfile(entry):
            return os.path.join(folder, _first_line(entry).removeprefix("gitdir: "))
        if folder == os.path.dirname(folder):
            break
        folder = os.path.dirname(folder)
    return None


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline()).rstrip("\r\n")
