"""Telling from a subagent's shell command whether it would take its parent's mail or name."""

import os
from collections.abc import Iterator, Sequence

from swarm_bus.system import shell
from swarm_bus.util.limits import name_key

_PARENTS_ALONE = ("inbox", "show", "join", "leave")
_HARMLESS_FLAGS = {"--peek", "--help", "-h"}
_FLAGS_WITH_VALUES = ("-s", "--swarm", "--as")


def acts_as_parent(command: str, parents: Sequence[str]) -> bool:
    """Whether the command line reads mail, joins or leaves as one of these members."""
    keys = {name_key(name) for name in parents}
    for arguments in _calls(command):
        flags, words = _parse(arguments)
        acting = flags.get("--as")
        is_as_parent = not acting or name_key(acting) in keys
        is_harmless = not _HARMLESS_FLAGS.isdisjoint(flags)
        if words and words[0] in _PARENTS_ALONE and is_as_parent and not is_harmless:
            return True
    return False


def _calls(command: str) -> Iterator[list[str]]:
    """The arguments of each call of swarm, whatever comes before it, such as `timeout 5`."""
    for words in shell.commands(command):
        for index, word in enumerate(words):
            if os.path.basename(word) in ("swarm", "swarm_bus"):
                yield words[index + 1 :]


def _parse(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The flags among swarm's arguments, with their values, and the other words."""
    flags: dict[str, str] = {}
    words = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument in _FLAGS_WITH_VALUES:
            flags[argument] = next(remaining, "")
        elif argument.startswith("-"):
            flag, _, value = argument.partition("=")
            flags[flag] = value
        else:
            words.append(argument)
    return flags, words
