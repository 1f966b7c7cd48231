"""The files that swarm and `setup` have put in a worktree. Unchanged, they are nobody's work."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from swarm_bus.teams.worktrees import git_records
from swarm_bus.teams.worktrees.caches import TAG, Caches

_IN_GIT_DIR = ".git/"
_LINK = "link to "


class MadeFiles:
    """Their digests, by path in the worktree. Its submodules' repositories are under `.git/`."""

    def __init__(self, folder: str, git_dir: str | None) -> None:
        self._folder = folder
        self._git_dir = git_dir or os.path.join(folder, ".git")
        self._manifest = Path(self._git_dir, git_records.NOTES, "made.json")

    def __contains__(self, path: str) -> bool:
        """Whether the file is one of them, whatever has become of it."""
        return path in self._digests

    def is_link(self, path: str) -> bool:
        """Whether it is one of them, and was made as a link."""
        return self._digests.get(path, "").startswith(_LINK)

    def hold(self, path: str) -> bool:
        """Whether the file is one of them, and is as it was made."""
        if path not in self._digests:
            return False
        if path.startswith(_IN_GIT_DIR) and path.endswith("/index"):
            return True  # `git status` rewrites it, and whatever is staged is a new object too
        return self._digests[path] == self._digest(path)

    def hold_submodules(self) -> bool:
        """Whether the repositories of its submodules, if it has any, are as they were made."""
        return all(map(self.hold, self._in_submodules()))

    @contextmanager
    def noting(self, edited: Callable[[], set[str]]) -> Iterator[None]:
        """Add the files that appear during the block, or become `edited`, however it ends."""
        others = {path for path in self._paths() if not self.hold(path)}
        others_edits = edited() & others
        try:
            yield
        finally:
            caches = Caches(self._folder)
            for path in (set(self._paths()) - others) | (edited() - others_edits):
                is_skipped = caches.hold(path) and os.path.basename(path) != TAG
                digest = None if is_skipped else self._digest(path)
                if digest:
                    self._digests[path] = digest
            draft = self._manifest.with_suffix(".new")
            draft.write_text(json.dumps(self._digests))
            draft.replace(self._manifest)

    @cached_property
    def _digests(self) -> dict[str, str]:
        return json.loads(self._manifest.read_bytes()) if self._manifest.exists() else {}

    def _paths(self) -> list[str]:
        return [*_files_under(self._folder), *self._in_submodules()]

    def _in_submodules(self) -> list[str]:
        files = _files_under(os.path.join(self._git_dir, git_records.SUBMODULES))
        return [f"{_IN_GIT_DIR}{git_records.SUBMODULES}/{path}" for path in files]

    def _digest(self, path: str) -> str | None:
        """None for what cannot be read, such as a socket."""
        top = self._git_dir if path.startswith(_IN_GIT_DIR) else self._folder
        file = Path(top, path.removeprefix(_IN_GIT_DIR))
        if file.is_symlink():
            return _LINK + os.readlink(file)
        if file.is_file():
            with suppress(PermissionError), file.open("rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
        return None


def _files_under(top: str) -> Iterator[str]:
    """The files and links, relative to a folder. Those in one that cannot be read are left out."""
    for parent, folders, files in os.walk(top):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        for name in files + links:
            yield os.path.join(parent, name).removeprefix(f"{top}/")
