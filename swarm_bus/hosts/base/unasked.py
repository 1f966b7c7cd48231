"""Which command lines run only swarm's unasked operations, for an agent with no rule for that.

This knows only a small part of the shell's language, in which nothing is expanded.
"""

import re
import shlex

from swarm_bus.operations import UNASKED

_WORD = r"""(?:[\w@%+:,./^-]|(?<=[\w-])[=~]|'[^']*'|"(?:[^"$`\\]|\\[^\n])*")++"""
_COMMAND = rf"[ \t\n]*+({_WORD}(?:[ \t]+(?!2>){_WORD})*+)(?:[ \t]+2>&1)?[ \t]*"
_HERE_DOCUMENT = r"<<[ ]?'(?P<end>\w+)'\n(?:(?!(?P=end)(?:\n|\Z))[^\n]*\n)*+(?P=end)"
_END = rf"(?:{_HERE_DOCUMENT}(?:\n|\Z)|&&|\|\||;|\n|\Z)"


def is_swarms_own(line: str) -> bool:
    commands = plain_commands(line.strip(" \t\n"))
    return bool(commands) and all(map(is_harmless, commands))


def plain_commands(line: str) -> list[list[str]]:
    """The words of each command in a line. Nothing, unless all of it is plain."""
    commands = []
    while line:
        found = re.match(_COMMAND + _END, line)
        if not found:
            return []
        commands.append(shlex.split(found[1]))
        line = line[found.end() :]
    return commands


def is_harmless(words: list[str]) -> bool:
    return words[:2] in [["swarm", command] for command in UNASKED]
