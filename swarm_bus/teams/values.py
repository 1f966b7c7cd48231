"""Filling in `${NAME}`. That is done once, in texts that have already been parsed."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.launch.spec import MAX_PROMPT_BYTES
from swarm_bus.system import shell
from swarm_bus.system.config import MAX_DEPTH
from swarm_bus.util.limits import PLACEHOLDER, VALUE_NAME, valid_text
from swarm_bus.util.secrets import FORGE_TOKENS

JOB = "prompt"  # the value that holds what the team is asked to do
REPO = "repo"
_MAX_FILLED = 16 * 1024 * 1024
_PREFIX = "SWARM_VALUE_"
_TOKEN = re.compile(rf"(?s){PLACEHOLDER}|\$?\(\(|\$\(|<<|\w+|.")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "#": "\n"}
_ARITHMETIC = ("$((", "((")


class Values:
    """The values for one reading of a file, and what has become of them."""

    def __init__(self, given: Mapping[str, str], variables: Collection[str]) -> None:
        """`variables` are the names in the environment."""
        for name, value in given.items():
            _check(name, value)
        if not given.get(REPO, ".").strip():
            raise Invalid(f'The value of "{REPO}" is empty. Give a folder, or leave it out.')
        self._given = given
        self._variables = set(variables) - set(FORGE_TOKENS)  # which no command line inherits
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
        assigned = _assigned_in(line[:MAX_PROMPT_BYTES])  # a longer one is refused
        variables = {}

        def has_value(name: str) -> bool:
            if name in self._given or (name in self.known and name not in assigned):
                variables[_PREFIX + name] = self._take(name)
                return True
            if not any(name in names for names in (assigned, own, self._variables)):
                self.missing.add(name)
            return False

        return _with_variables(line, has_value), variables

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
    if not re.fullmatch(VALUE_NAME, name):
        raise Invalid("A value's name has only letters, digits and _, as in --set ticket=42.")
    size = len(valid_text(value, f'value of "{name}"').encode())
    if "\0" in value or size > MAX_PROMPT_BYTES:
        raise Invalid(
            f'The value of "{name}" has a NUL character, or is over 100 kB. Shorten it, and have '
            "it name a file that the agent is to read for the rest."
        )


def _with_variables(line: str, has_value: Callable[[str], bool]) -> str:
    """The line with a variable in place of each placeholder that has a value.

    The shell does not parse what a variable holds. So quotes are followed only to keep a value in
    one piece, and a mistake in following them cannot make code of it.
    """
    if len(line) > MAX_PROMPT_BYTES:
        raise Invalid("A command line is over 100 kB. Put it in a script, and run that.")
    quoting = _Quoting()
    pieces = []
    for token in _TOKEN.finditer(line):
        piece = token[0]
        if token["escape"]:
            piece = piece[1:]
        elif token["name"] and quoting.is_live and has_value(token["name"]):
            piece = quoting.reference(token["name"])
        quoting.read(token[0])
        pieces.append(piece)
    filled = "".join(pieces)
    if _PREFIX in filled and any(map(_runs_a_value, shell.commands(filled))):
        raise Invalid(
            "A value in the code of `eval` or `sh -c` would be run. Pass it as an argument, as in "
            "sh -c 'echo \"$1\"' sh ${NAME}."
        )
    return filled


def _assigned_in(line: str) -> set[str]:
    """The variables that a line sets for itself."""
    lists = re.findall(r"\b(?:for|read)[ \t]+([-\w \t]+)", line)
    looped = [name for words in lists for name in words.partition(" in ")[0].split()]
    return {*looped, *re.findall(rf"(?<![^\s;&|(])({VALUE_NAME})=(?!\S?\$\{{\1\}})", line)}


def _runs_a_value(words: list[str]) -> bool:
    code = words if "eval" in words[:1] else shell.code_among(words)
    return any(f"${{{_PREFIX}" in word for word in code)


class _Quoting:
    """What is open at a point in a line."""

    def __init__(self) -> None:
        self._open = [""]
        self._before = " "
        self._is_escaped = False
        self._has_here_document = False
        self._is_past_here_document = False

    @property
    def is_live(self) -> bool:
        """A placeholder here is neither in a comment nor behind a backslash."""
        return not self._is_escaped and self._open[-1] != "#"

    def reference(self, name: str) -> str:
        if self._is_past_here_document or self._is_in_arithmetic():
            raise Invalid(
                f"${{{name}}} cannot be kept as text in arithmetic, or in or after a "
                f"here-document. Start the line with x=${{{name}}}; and use $x there."
            )
        variable = f"${{{_PREFIX}{name}}}"
        return {'"': variable, "'": f"'\"{variable}\"'"}.get(self._open[-1], f'"{variable}"')

    def read(self, token: str) -> None:
        inside = self._open[-1]
        if self._is_escaped:
            self._is_escaped = False
        elif token == _CLOSERS.get(inside, ")") and inside:
            self._open.pop()
        elif inside not in ("'", "#"):
            self._begin(token, in_quotes=inside == '"')
        if len(self._open) > MAX_DEPTH:
            raise Invalid(f"A command line is nested over {MAX_DEPTH} deep. Put it in a script.")
        if token == "\n" and self._has_here_document:
            self._is_past_here_document = True
        self._before = token

    def _is_in_arithmetic(self) -> bool:
        return any(each in _ARITHMETIC for each in self._open)

    def _begin(self, token: str, *, in_quotes: bool) -> None:
        if token == "\\":
            self._is_escaped = True
        elif in_quotes and token not in ("$((", "$(", "`"):
            return
        elif token in _ARITHMETIC:
            self._open += [token, "("]
        elif token == "<<" and not self._is_in_arithmetic():
            self._has_here_document = True
        elif token in _CLOSERS and (token != "#" or self._before in " \t\n;&|("):
            self._open.append(token)
