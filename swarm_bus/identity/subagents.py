"""Telling from a subagent's shell command whether it would take its parent's mail or name."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import takewhile

from swarm_bus.core.limits import name_key

_OWN_BUSINESS = ("inbox", "join", "leave")
_VALUED = ("-s", "--swarm", "--as")
_PUNCTUATION = "();<>|&`\n"


def acts_as_parent(command: str, parents: Sequence[str]) -> bool:
    """Whether the command line runs `swarm inbox`, `join` or `leave` as one of these members."""
    keys = {name_key(name) for name in parents}
    for arguments in _calls(command):
        flags, words = _parse(arguments)
        acting = flags.get("--as")
        as_parent = not acting or name_key(acting) in keys
        harmless = flags.keys() & {"--peek", "--help", "-h"}
        if words and words[0] in _OWN_BUSINESS and as_parent and not harmless:
            return True
    return False


def _calls(command: str) -> Iterator[list[str]]:
    """The arguments of each call of swarm, whatever wraps it: `timeout`, `sh -c`, `$(…)`."""
    words = _words(command)
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        if os.path.basename(word) in ("swarm", "swarm_bus"):
            yield list(takewhile(lambda later: later.strip(_PUNCTUATION), words[index + 1 :]))
        elif re.fullmatch(r"-\w*c|eval", before) or re.search(r"\$\(|`\w", word):
            yield from _calls(word)


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        return list(lexer)
    except ValueError:  # an odd quote, as in a comment or a here-document
        return command.split()


def _parse(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    flags: dict[str, str] = {}
    words = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, _, value = argument.partition("=")
        if argument in _VALUED:
            flags[argument] = next(remaining, "")
        elif argument.startswith("-"):
            flags[flag] = value
        else:
            words.append(argument)
    return flags, words
