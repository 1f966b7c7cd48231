"""Folders that tools fill and can fill again, and whose files are therefore nobody's work."""

import os
from pathlib import Path, PurePath

TAG = "CACHEDIR.TAG"
_SIGNATURE = b"Signature: 8a477f597d28d172789f06886806bc55"  # see https://bford.info/cachedir/


class Caches:
    """The caches inside one worktree. The worktree as a whole is never one."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._verdicts: dict[PurePath, bool] = {}

    def hold(self, path: str) -> bool:
        """Whether a file, given relative to the worktree, is in a cache and in no repository."""
        file = PurePath(path)
        if ".git" in file.parts:
            return False
        return any(self._is_cache(parent) for parent in file.parents[:-1])

    def outermost(self) -> list[str]:
        """Each cache that is in no other, relative to the worktree. No link is followed."""
        found = []
        for parent, folders, _ in os.walk(self._folder):
            for name in list(folders):
                path = Path(parent, name).relative_to(self._folder)
                if not Path(parent, name).is_symlink() and self._is_cache(path):
                    found.append(str(path))
                    folders.remove(name)
        return sorted(found)

    def _is_cache(self, path: PurePath) -> bool:
        if path not in self._verdicts:
            folder = Path(self._folder, path)
            self._verdicts[path] = _is_tagged(folder) or _holds_only_bytecode(folder)
        return self._verdicts[path]


def _is_tagged(folder: Path) -> bool:
    tag = folder / TAG
    if tag.is_symlink() or not tag.is_file():
        return False
    with tag.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def _holds_only_bytecode(folder: Path) -> bool:
    if folder.name != "__pycache__":
        return False
    with os.scandir(folder) as entries:
        return all(
            entry.name.endswith(".pyc") and entry.is_file(follow_symlinks=False)
            for entry in entries
        )
