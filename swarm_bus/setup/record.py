"""swarm's record of what it put in a host's folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.setup import disk


class Record(NamedTuple):
    files: list[str]
    """The whole files that were installed. Those in the host's folder are relative to it."""
    digests: list[str]
    """The SHA-256 of each text that swarm has written. The first release kept none."""
    made: list[str]
    """The files and folders that were not there before."""
    added: list[list[Any]]
    """What was added to the settings: [path] for a container, [path, rule] for a rule."""

    @classmethod
    def empty(cls) -> "Record":
        return cls([], [], [], [])

    @classmethod
    def load(cls, path: Path) -> "Record":
        """The record at a path, which is empty if there is no file."""
        try:
            stored = disk.load_json(path)
        except Invalid as error:
            raise _damaged(str(error).removesuffix(disk.UNTOUCHED).rstrip()) from None
        if isinstance(stored, dict):
            record = cls(*(stored.get(field, []) for field in cls._fields))
            if record._is_well_formed():
                return record
        raise _damaged(f"{path} is not as swarm wrote it.")

    @property
    def text(self) -> str:
        return json.dumps(self._asdict(), indent=2) + "\n"

    def _is_well_formed(self) -> bool:
        return (
            all(map(_is_list_of_text, (self.files, self.digests, self.made)))
            and isinstance(self.added, list)
            and all(map(_is_addition, self.added))
        )


def _is_addition(value: object) -> bool:
    match value:
        case [path] | [path, str()]:
            return bool(path) and _is_list_of_text(path)
    return False


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(word, str) and "\0" not in word for word in value
    )


def _damaged(cause: str) -> Invalid:
    return Invalid(
        f"{cause} Nothing was changed. Delete that record and run this again: "
        "swarm will then leave whatever it cannot tell is its own."
    )
