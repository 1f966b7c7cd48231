"""Values in shell command lines. A line gets a variable's name, and never the value itself.

The shell does not parse what a variable holds. So quotes are followed only to keep a value in one
piece, and a mistake in following them cannot make code of it.
"""

import re
from collections.abc import Callable

from swarm_bus.errors import Invalid
from swarm_bus.system import shell
from swarm_bus.system.config import MAX_DEPTH
from swarm_bus.teams.order import MAX_PROMPT_BYTES

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLACEHOLDER = rf"\$(?P<escape>\$)?\{{(?P<name>{NAME})\}}"
PREFIX = "SWARM_VALUE_"

_TOKEN = re.compile(rf"(?s){PLACEHOLDER}|\$?\(\(|\$\(|<<|\w+|.")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "#": "\n"}
_ARITHMETIC = ("$((", "((")


def with_variables(line: str, has_value: Callable[[str], bool]) -> str:
    """The line with a variable in place of each placeholder that has a value."""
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
    if PREFIX in filled and any(map(_runs_a_value, shell.commands(filled))):
        raise Invalid(
            "A value in the code of `eval` or `sh -c` would be run. Pass it as an argument, as in "
            "sh -c 'echo \"$1\"' sh ${NAME}."
        )
    return filled


def assigned_in(line: str) -> set[str]:
    """The variables that a line sets for itself."""
    lists = re.findall(r"\b(?:for|read)[ \t]+([-\w \t]+)", line)
    looped = [name for words in lists for name in words.partition(" in ")[0].split()]
    return {*looped, *re.findall(rf"(?<![^\s;&|(])({NAME})=(?!\S?\$\{{\1\}})", line)}


def _runs_a_value(words: list[str]) -> bool:
    code = words if "eval" in words[:1] else shell.code_among(words)
    return any(f"${{{PREFIX}" in word for word in code)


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
        variable = f"${{{PREFIX}{name}}}"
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
