"""Reading JSON objects so that no key is lost unnoticed."""

from collections.abc import Iterable
from typing import Any

from swarm_bus.core.text import excerpt
from swarm_bus.errors import Invalid
from swarm_bus.teams.teamfile import keys

_SHAPES = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}


class Notes:
    """What the conversion has to say. A key that many members have is named once."""

    def __init__(self) -> None:
        self._ignored: dict[str, list[str]] = {}
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        self._lines.append(line)

    def ignore(self, key: str, owner: str) -> None:
        self._ignored.setdefault(key, []).append(owner)

    def lines(self) -> list[str]:
        ignored = [
            f'"{excerpt(key, 80)}" has no effect in swarm ({excerpt(", ".join(owners), 200)}).'
            for key, owners in self._ignored.items()
        ]
        return [*self._lines, *ignored]


class Fields:
    """An object's fields, each to be taken once. One that is null or empty counts as absent."""

    def __init__(self, data: object, owner: str) -> None:
        if not isinstance(data, dict):
            raise Invalid(f"Write {owner} as an object, in braces.")
        self.owner = owner
        self._left = {key: value for key, value in data.items() if value not in (None, "", [])}

    def take(self, key: str, shape: type = str, default: Any = None) -> Any:
        if key not in self._left:
            return default
        value = self._left.pop(key)
        if type(value) is not shape:
            raise Invalid(f'"{key}" of {self.owner} should be {_SHAPES[shape]}.')
        return value

    def take_name(self) -> str:
        """Its "name", by which messages call it from then on."""
        name: str = self.take("name", default="")
        self.owner = excerpt(name, 80) or self.owner
        return name

    def take_objects(self, key: str, noun: str) -> list["Fields"]:
        found = self.take(key, list, [])
        if len(found) > keys.MAX_MEMBERS:
            raise Invalid(f'"{key}" is over the limit of {keys.MAX_MEMBERS}. Split it.')
        return [Fields(each, f"{noun} {number}") for number, each in enumerate(found, 1)]

    def note_the_rest(self, notes: Notes, *, but: Iterable[str] = ()) -> None:
        for key in self._left:
            if key not in but:
                notes.ignore(key, self.owner)
