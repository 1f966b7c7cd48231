"""Adding swarm's entries to a host's JSON settings, and taking exactly those out again."""

import json
from pathlib import Path
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import Entry
from swarm_bus.setup.jsonedit import Document

SCRIPT = "swarm/hook.sh"
_NO_HOOKS: dict[str, list[object]] = {"hooks": []}


class Settings:
    """One settings file, edited in memory.

    `added` records the plain entries and the containers that swarm made, as a user may have the
    same rule of their own. Hooks need no record: they name swarm's script.
    """

    def __init__(self, path: Path, added: list[list[Any]]) -> None:
        self.path, self.added = path, added
        try:
            self.original = path.read_bytes().decode() if path.exists() else None
            blank = not (self.original or "").strip("\ufeff \t\r\n")
            self._document = Document("{}\n" if blank else self.original or "")
        except UnicodeDecodeError:
            raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except json.JSONDecodeError as error:
            raise Invalid(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg}). "
                "It is untouched; fix it and run this again."
            ) from None
        self._require([], dict)

    @property
    def text(self) -> str:
        return self._document.text

    @property
    def is_empty(self) -> bool:
        return not self._document.get([])

    def get(self, *path: str) -> Any:
        return self._document.get(path)

    def missing(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.value not in self._list(entry.path)]

    def hold(self, entries: list[Entry], *, keep_positions: bool) -> None:
        """Make swarm's entries exactly these. An outdated hook is replaced where it stands."""
        for entry in self.missing(entries):
            self._add(entry, self._strays(entry.path, entries))
        lists = [("hooks", event) for event in self.get("hooks") or {}]
        for path in dict.fromkeys(lists + [tuple(record[0]) for record in self.added]):
            for index in reversed(self._strays(path, entries)):
                self._remove(path, index, keep_positions)
        for record in reversed(self.added):
            if len(record) == 1 and self.get(*record[0]) in ({}, []):
                self._document.remove(record[0])
        self.added = [record for record in self.added if self._stands(*record)]

    def _add(self, entry: Entry, strays: list[int]) -> None:
        for depth in range(1, len(entry.path) + 1):
            path, kind = list(entry.path[:depth]), list if depth == len(entry.path) else dict
            if path[-1] not in self._document.get(path[:-1]):
                self._document.add(path[:-1], kind(), key=path[-1])
                self.added.append([path])
            self._require(path, kind)
        if strays and _is_our_hook(entry.value):
            self._document.replace([*entry.path, strays[0]], entry.value)
            return
        self._document.add(entry.path, entry.value)
        if not _is_our_hook(entry.value):
            self.added.append([list(entry.path), entry.value])

    def _remove(self, path: tuple[str, ...], index: int, keep_positions: bool) -> None:
        if keep_positions and index + 1 < len(self.get(*path)):
            self._document.replace([*path, index], _NO_HOOKS)
        else:
            self._document.remove([*path, index])

    def _strays(self, path: tuple[str, ...], wanted: list[Entry]) -> list[int]:
        """Where the list at the path has entries of swarm's that are not wanted."""
        return [
            index
            for index, value in enumerate(self._list(path))
            if (_is_our_hook(value) or [list(path), value] in self.added)
            and Entry(path, value) not in wanted
        ]

    def _list(self, path: tuple[str, ...]) -> list[Any]:
        values = self.get(*path)
        return values if isinstance(values, list) else []

    def _stands(self, path: list[str], *value: object) -> bool:
        found = self.get(*path)
        return found is not None and all(item in found for item in value)

    def _require(self, path: list[str], kind: type) -> None:
        if not isinstance(self._document.get(path), kind):
            what = f'"{".".join(path)}"' if path else "the top level"
            shape = "a list" if kind is list else "an object"
            raise Invalid(f"{self.path}: {what} should be {shape}. It is untouched; fix it first.")


def _is_our_hook(group: Any) -> bool:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return isinstance(hooks, list) and len(hooks) == 1 and SCRIPT in json.dumps(hooks[0])
