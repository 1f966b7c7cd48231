"""Gathering what is wrong with a team file. A `number` is a member's, or 0 for the top."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from swarm_bus.errors import Invalid, SwarmError, suggest
from swarm_bus.teams.teamfile.document import Document
from swarm_bus.teams.teamfile.keys import MEMBER, TOP, Shapes

_MAX_PROBLEMS = 8
_SHAPES = {
    str: "text in quotes",
    bool: "true or false, with no quotes",
    int: "a whole number, with no quotes",
    list: "a list",
    dict: 'a table, such as { NAME = "text" }',
}


class Problems:
    def __init__(self, document: Document, outcome: str) -> None:
        """`outcome` ends a refusal."""
        self._document = document
        self._outcome = outcome
        self._found: list[str] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, number: int, key: str, text: str) -> None:
        place = self._document.place(number, key)
        self.add_general(f"{place[:1].upper()}{place[1:]}: {text}")

    def add_general(self, text: str) -> None:
        if len(self._found) < _MAX_PROBLEMS:  # an enclosing `at` hands the refusal back
            self._found.append(text)
        if len(self._found) == _MAX_PROBLEMS:
            self.refuse_any()

    @contextmanager
    def at(self, number: int, key: str) -> Iterator[None]:
        """Note an error in the block as a problem on the key's line, and go on."""
        try:
            yield
        except SwarmError as error:
            self.add(number, key, str(error))

    def valid_fields(self, number: int, table: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        """The table without the fields that are unknown or misshapen, which are problems."""
        fields = {}
        for key, value in table.items():
            if key not in shapes:
                self.add(number, key, f'Unknown key "{key[:80]}".{_advice(key, shapes)}')
            elif type(value) not in shapes[key]:  # to `isinstance`, true is a number
                wanted = " or ".join(_SHAPES[shape] for shape in shapes[key])
                self.add(number, key, f'"{key}" should be {wanted}.')
            elif key != "agents" and type(value) is list and set(map(type, value)) - {str}:
                self.add(number, key, f'Put each of the "{key}" in quotes.')
            else:
                fields[key] = value
        return fields

    def refuse_any(self) -> None:
        if self._found:
            raise Invalid(f"{self._document.title}: {' '.join(self._found)} {self._outcome}")


def _advice(key: str, shapes: Shapes) -> str:
    """For a key that its table cannot have."""
    if key in TOP:
        return " It belongs at the top of the file, above every table."
    if key in MEMBER and key != "agent":  # which is more often meant as [[agents]]
        return " It belongs in a member's [[agents]] table."
    return suggest(key, shapes)
