"""The keys that a team file may have, and gathering the problems that are found at them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from swarm_bus.errors import Invalid, SwarmError, suggest
from swarm_bus.teams.document import ParsedFile

Shapes = Mapping[str, tuple[type, ...]]
"""For each key of a table, the types that its value may have."""

_MAX_PROBLEMS = 8
_SHAPES = {
    str: "text in quotes",
    bool: "true or false, with no quotes",
    int: "a whole number, with no quotes",
    list: "a list",
    dict: 'a table, such as { NAME = "text" }',
}
_TEXT = (str,)
_SWITCH = (bool,)
_NUMBER = (int,)
_LIST = (list,)
_TABLE = (dict,)
_TEXT_OR_LIST = (str, list)

SETTINGS = {
    "max_tokens": _NUMBER,
    "max_cost": (int, float),
    "max_tasks": _NUMBER,
    "approval_timeout": _TEXT,
    "coordination": _TEXT,
    "topology": _TEXT,
    "forge": _TEXT,
    "auto_merge": _SWITCH,
}
RULES = {"base": _TEXT, "setup": _TEXT, "check": _TEXT, "check_timeout": _TEXT}
TOP: Shapes = {
    "name": _TEXT,
    "description": _TEXT,
    "prompt": _TEXT,
    "entry": _TEXT,
    "max_iterations": _NUMBER,
    "personas": _TABLE,
    "agents": _LIST,
    **SETTINGS,
    **RULES,
}
LOCAL: Shapes = {
    "prompt": _TEXT,
    "persona": _TEXT,
    "model": _TEXT,
    "read_only": _SWITCH,
    "command": _TEXT_OR_LIST,
    "cwd": _TEXT,
    "args": _LIST,
    "allowed_tools": _LIST,
    "env": _TABLE,
    "worktree": _SWITCH,
    "autonomous": _SWITCH,
    "restart": _SWITCH,
    "channels": _LIST,
    "skills": _LIST,
    "capacity": _NUMBER,
}
REMOTE: Shapes = {"endpoint": _TEXT, "token_env": _TEXT, "insecure": _SWITCH}
MEMBER: Shapes = {
    "name": _TEXT,
    "agent": _TEXT_OR_LIST,
    "description": _TEXT,
    "reports_to": _TEXT,
    **LOCAL,
    **REMOTE,
}


class Problems:
    """What is wrong with one file. A `number` is an [[agents]] table's, or 0 for the top."""

    def __init__(self, document: ParsedFile) -> None:
        self._document = document
        self._found: list[tuple[str, str]] = []  # the place, if there is one, and the text

    def __len__(self) -> int:
        return len(self._found)

    def add(self, number: int, key: str, text: str) -> None:
        self._add(self._document.place(number, key), text)

    def add_general(self, text: str) -> None:
        self._add("", text)

    def _add(self, place: str, text: str) -> None:
        if len(self._found) < _MAX_PROBLEMS:  # an enclosing `at` hands the refusal back
            self._found.append((place, text))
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
                names = (_SHAPES[shape] for shape in shapes[key])
                wanted = "a number, with no quotes" if float in shapes[key] else " or ".join(names)
                self.add(number, key, f'"{key}" should be {wanted}.')
            elif key != "agents" and type(value) is list and set(map(type, value)) - {str}:
                self.add(number, key, f'Put each of the "{key}" in quotes.')
            else:
                fields[key] = value
        return fields

    def refuse_any(self) -> None:
        """A problem that is in several places is said once."""
        sentences = []
        for text in dict.fromkeys(text for _, text in self._found):
            places = ", ".join(place for place, same in self._found if place and same == text)
            sentences.append(f"{places[0].upper()}{places[1:]}: {text}" if places else text)
        if sentences:
            raise Invalid(f"{self._document.title}: {' '.join(sentences)} Nothing was started.")


def _advice(key: str, shapes: Shapes) -> str:
    """For a key that its table cannot have."""
    if key in TOP:
        return " It belongs at the top of the file, above every table."
    if key in MEMBER and key != "agent":  # which is more often meant as [[agents]]
        return " It belongs in a member's [[agents]] table."
    return suggest(key, shapes)
