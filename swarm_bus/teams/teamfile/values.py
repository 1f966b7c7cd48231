"""Filling in `${NAME}`. That is done once, in texts that have already been parsed."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from swarm_bus.core.limits import valid_text
from swarm_bus.errors import Invalid
from swarm_bus.teams.order import MAX_PROMPT_BYTES
from swarm_bus.teams.teamfile import shell_lines
from swarm_bus.teams.teamfile.shell_lines import NAME, PLACEHOLDER, PREFIX

JOB = "prompt"
REPO = "repo"
_MAX_FILLED = 16 * 1024 * 1024


class Values:
    """The values for one reading of a file, and what has become of them."""

    def __init__(self, given: Mapping[str, str], variables: Collection[str]) -> None:
        """`variables` are the names in the environment."""
        for name, value in given.items():
            _check(name, value)
        if not given.get(REPO, ".").strip():
            raise Invalid(f'The value of "{REPO}" is empty. Give a folder, or leave it out.')
        self._given = given
        self._variables = variables
        self._filled = 0
        self.known = {**given, REPO: os.path.abspath(os.path.expanduser(given.get(REPO, ".")))}
        self.used: set[str] = set()
        self.missing: set[str] = set()

    def fill(self, value: Any) -> Any:
        """A text, or a list or table of texts, with the values in it."""
        if isinstance(value, list):
            return [self._in_text(each) for each in value]
        if isinstance(value, dict):
            return {key: self._in_text(each) for key, each in value.items()}
        return self._in_text(value)

    def in_shell(self, line: str, own: Collection[str] = ()) -> tuple[str, dict[str, str]]:
        """A command line, and the variables that give it its values.

        A name with no value is left to the shell if that has such a variable, as one of `own` too.
        """
        assigned = shell_lines.assigned_in(line[:MAX_PROMPT_BYTES])  # a longer one is refused
        variables = {}

        def has_value(name: str) -> bool:
            if name in self._given or (name in self.known and name not in assigned):
                variables[PREFIX + name] = self._take(name)
                return True
            if not any(name in names for names in (assigned, own, self._variables)):
                self.missing.add(name)
            return False

        return shell_lines.with_variables(line, has_value), variables

    def unused(self) -> list[str]:
        return sorted(self._given.keys() - self.used - {JOB})

    def _in_text(self, text: Any) -> Any:
        return re.sub(PLACEHOLDER, self._replacement, text) if isinstance(text, str) else text

    def _replacement(self, found: re.Match[str]) -> str:
        if found["escape"]:
            return found[0][1:]
        if found["name"] not in self.known:
            self.missing.add(found["name"])
            return found[0]
        return self._take(found["name"])

    def _take(self, name: str) -> str:
        self.used.add(name)
        self._filled += len(self.known[name])
        if self._filled > _MAX_FILLED:
            raise Invalid("The values make this team over 16 MiB. Put long ones in files.")
        return self.known[name]


def names_in(*values: Any) -> set[str]:
    """The placeholders in texts and in lists of texts."""
    texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
    matches = (re.finditer(PLACEHOLDER, text) for text in texts if isinstance(text, str))
    return {found["name"] for each in matches for found in each if not found["escape"]}


def spelt(names: Iterable[str]) -> str:
    return ", ".join(f"${{{name[:80]}}}" for name in sorted(names))


def _check(name: str, value: str) -> None:
    if not re.fullmatch(NAME, name):
        raise Invalid("A value's name has only letters, digits and _, as in --set ticket=42.")
    size = len(valid_text(value, f'value of "{name}"').encode())
    if "\0" in value or size > MAX_PROMPT_BYTES:
        raise Invalid(
            f'The value of "{name}" has a NUL character, or is over 100 kB. Shorten it, and have '
            "it name a file that the agent is to read for the rest."
        )
