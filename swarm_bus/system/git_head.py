"""Where a checkout stands, found out without running any program that the repository names.

`git status` runs the filters, hooks and file monitors of a repository's configuration, which an
agent may have written, and an allow-listed command runs outside that agent's sandbox. So status is
taken through an empty repository of swarm's own, which borrows the index and the objects.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.errors import TransportError
from swarm_bus.system import programs

_PATIENCE = 20
# The settings that decide what counts as a change. None of them names a program.
_BORROWED = (
    r"^core\.(autocrlf|eol|excludesfile|attributesfile|filemode|symlinks|ignorecase"
    r"|precomposeunicode|trustctime|checkstat)$"
)
_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {}\n"


class Head(NamedTuple):
    commit: str
    branch: str | None
    uncommitted: bool | None
    """None if git could not tell."""


def here(private_folder: str) -> Head | None:
    """The checkout around the current folder, if there is one and it has a commit.

    The empty repository is made in `private_folder`, which no sandboxed agent may be able to write.
    """
    try:
        commit = _git("rev-parse", "--verify", "HEAD")
        ref = _git("rev-parse", "--symbolic-full-name", "HEAD")
    except TransportError:
        return None
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    try:
        with TemporaryDirectory(prefix="git-", dir=private_folder) as git_dir:
            _lay_out(Path(git_dir), commit)
            return Head(commit, branch, bool(_status(git_dir)))
    except (TransportError, OSError):
        return Head(commit, branch, None)


def committed_at(folder: str) -> float:
    """When the commit that a folder has checked out was made, or 0 if it has none."""
    try:
        return float(_git("-C", folder, "rev-list", "-1", "--timestamp", "HEAD").split()[0])
    except (TransportError, IndexError):
        return 0


def _lay_out(git_dir: Path, commit: str) -> None:
    """Make the least that git takes for a repository, at this commit."""
    (git_dir / "refs").mkdir()
    (git_dir / "info").mkdir()
    (git_dir / "HEAD").write_text(commit)
    (git_dir / "config").write_text(_CONFIG.format(_git("rev-parse", "--show-object-format")))
    for part in ("objects", "index", "info/exclude"):
        (git_dir / part).symlink_to(_git("rev-parse", "--path-format=absolute", "--git-path", part))


def _status(git_dir: str) -> str:
    """Submodules are compared by their commits alone, as each has a configuration of its own."""
    settings = []
    for entry in _git("config", "--null", "--get-regexp", _BORROWED).split("\0")[:-1]:
        settings += ["-c", entry.replace("\n", "=", 1)]
    return _git(
        *settings,
        "--no-optional-locks",
        "status",
        "--porcelain",
        "--no-renames",
        "--ignore-submodules=dirty",
        GIT_DIR=git_dir,
        GIT_WORK_TREE=_git("rev-parse", "--show-toplevel"),
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
    )


def _git(*args: str, **variables: str) -> str:
    """Run git with no variable of its own but these. Status 1 only says that it found nothing."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = programs.run(["git", *args], env=env | variables, timeout=_PATIENCE)
    if done.returncode not in (0, 1):
        raise TransportError(f"git failed: {done.stderr}")
    return done.stdout.removesuffix("\n")
