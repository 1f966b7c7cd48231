"""Where a checkout stands, found out without running any program that the repository names.

`git status` runs the filters, hooks and file monitors of a repository's configuration, which an
agent may have written, and an allow-listed command runs outside that agent's sandbox. So status is
taken through an empty repository of swarm's own, which borrows the index and the objects.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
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
_SUBMODULE = "160000 "
# In `status --porcelain=v2`: a plain file that differs from the index in nothing but its content.
_ONLY_CONTENT = r"(?s)1 \.M N\.\.\. (100\d+) \1 \1 \w+ (?P<blob>\w+) (?P<path>.*)"
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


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
        top = _git("rev-parse", "--show-toplevel")
        return Head(commit, branch, _has_changes(top, private_folder))
    except (TransportError, OSError):
        return Head(commit, branch, None)


def committed_at(folder: str) -> float:
    """When the commit that a folder has checked out was made, or 0 if it has none."""
    try:
        return float(_git("-C", folder, "rev-list", "-1", "--timestamp", "HEAD").split()[0])
    except (TransportError, IndexError):
        return 0


def _has_changes(top: str, private_folder: str) -> bool | None:
    """Each submodule is looked at in the same way, as it has a configuration of its own."""
    with TemporaryDirectory(prefix="git-", dir=private_folder) as git_dir:
        _lay_out(Path(git_dir), top)
        git = _through(git_dir, top)
        verdicts = {_status(git, top)}
        index = git("ls-files", "--stage", "-z").split("\0")
    for entry in index:
        if entry.startswith(_SUBMODULE) and True not in verdicts:
            folder = os.path.join(top, entry.partition("\t")[2])
            # A link could lead back to a folder above.
            if os.path.realpath(folder) == folder and os.path.exists(f"{folder}/.git"):
                verdicts.add(_has_changes(folder, private_folder))
    return True if True in verdicts else None if None in verdicts else False


def _lay_out(git_dir: Path, top: str) -> None:
    """Make the least that git takes for a repository, at the checkout's commit."""
    ask = partial(_git, "-C", top, "rev-parse")
    (git_dir / "refs").mkdir()
    (git_dir / "info").mkdir()
    (git_dir / "HEAD").write_text(ask("--verify", "HEAD"))
    (git_dir / "config").write_text(_CONFIG.format(ask("--show-object-format")))
    for part in ("objects", "index", "info/exclude"):
        (git_dir / part).symlink_to(ask("--path-format=absolute", "--git-path", part))


def _through(git_dir: str, top: str) -> Callable[..., str]:
    """Git for the checkout, with the empty repository in place of its own."""
    settings = []
    for entry in _git("-C", top, "config", "--null", "--get-regexp", _BORROWED).split("\0")[:-1]:
        settings += ["-c", entry.replace("\n", "=", 1)]
    return partial(
        _git,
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
    verdict: bool | None = False
    for (path, blob), name in zip(blobs.items(), filters, strict=True):
        if name in ("unspecified", "unset"):
            return True
        if name != "lfs":
            verdict = None
        elif not _is_in_lfs_as(Path(top, path), blob):
            return True
    return verdict


def _is_in_lfs_as(path: Path, blob: str) -> bool:
    """Whether the pointer that Git LFS would make of a file is the blob with this id."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    pointer = _LFS_POINTER.format(digest, path.stat().st_size)
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(algorithm, f"blob {len(pointer)}\0{pointer}".encode()).hexdigest() == blob


def _git(*args: str, stdin: str = "", **variables: str) -> str:
    """Run git with no variable of its own but these. Status 1 only says that it found nothing."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # A partial clone fetches what it lacks, with a program that its configuration may name.
    env["GIT_ALLOW_PROTOCOL"] = "none"
    done = programs.run(["git", *args], stdin=stdin, env=env | variables, timeout=_PATIENCE)
    if done.returncode not in (0, 1):
        raise TransportError(f"git failed: {done.stderr}")
    return done.stdout.removesuffix("\n")
