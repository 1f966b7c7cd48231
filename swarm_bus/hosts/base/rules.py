"""Which files a host keeps from its agent, by a deny rule or an ask rule.

A pattern is taken in its widest meaning, and whatever cannot be interpreted raises `Invalid`.
"""

import json
import os
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from itertools import takewhile
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import Host
from swarm_bus.system.config import read_text
from swarm_bus.util import jsonc


class Running(NamedTuple):
    """A host as it was started, which nothing that its agent does in a command can change."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    session: str | None


class BaseRules(ABC):
    """The rules of one session."""

    def __init__(self, running: Running) -> None:
        self.running = running

    @property
    def folder(self) -> str:
        """The session's own folder."""
        return self.running.cwd

    @abstractmethod
    def against(self, path: str) -> str | None:
        """A rule that keeps the agent from reading the file at this full path unasked."""


def of(host: Host, running: Running) -> BaseRules:
    """Unlike a host's other parts, this one belongs to one session."""
    found: BaseRules = import_module(f"{type(host).__module__}.rules").Rules(running)
    return found


def covers(pattern: str, folder: str, path: str) -> bool:
    """Whether a pattern, in the syntax of .gitignore, names the path or a folder above it.

    One that starts with / or ~ is a full path. Any other holds at every depth below `folder`.
    """
    if re.search(r"[{}$]|[@+!]\(", pattern):
        raise Invalid(f"the pattern {pattern} has a syntax that swarm does not know")
    pattern = os.path.expanduser(pattern).removeprefix("./")
    names = pattern.split("/")
    plain = list(takewhile(lambda name: not re.search(r"[*?\[\\]", name), names))
    rest = "/".join(names[len(plain) :])
    start = os.path.join(folder, "/" if plain == [""] else "/".join(plain))
    for top in {os.path.normpath(start), os.path.realpath(start)}:
        below = relative(path, top)
        if below is not None and (not rest or ignores([f"/{rest}"], below)):
            return True
    is_floating = not os.path.isabs(pattern)
    return is_floating and ignores([f"**/{pattern}"], relative(path, folder) or path)


def ignores(lines: Sequence[str], path: str) -> bool:
    """Whether these lines of an ignore file cover a relative path."""
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(map(folded, lines)).match_file(folded(path))
    except (ValueError, re.error) as error:
        raise Invalid(f"a pattern is malformed: {error}") from error


def relative(path: str, folder: str) -> str | None:
    """The path from the folder on, or None if it lies outside."""
    names, above = (each.rstrip("/").split("/") for each in (path, folder))
    is_below = list(map(folded, names[: len(above)])) == list(map(folded, above))
    return "/".join(names[len(above) :]) if is_below else None


def folded(text: str) -> str:
    """On macOS, names that differ only in case or in how an accent is written are one file."""
    return unicodedata.normalize("NFC", text).lower()


def folders_around(folder: str) -> Iterator[str]:
    """The folder, and each one above it."""
    yield folder
    if folder != os.path.dirname(folder):
        yield from folders_around(os.path.dirname(folder))


def settings_in(path: str) -> Any:
    """What a JSON file holds, or nothing if there is no such file."""
    return parsed(read_text(path), path) if os.path.lexists(path) else {}


def parsed(text: str, source: str) -> Any:
    try:
        return json.loads(jsonc.strict(text).strip() or "{}")
    except ValueError as error:
        raise Invalid(f"{source} is not valid JSON") from error


def listed(settings: Any, key: str) -> list[str]:
    """The texts that settings list under a key such as `permissions.deny`."""
    for name in key.split("."):
        if not isinstance(settings, dict):
            raise Invalid(f"the settings around {key} are malformed")
        settings = settings.get(name)
        if settings is None:
            return []
    if not isinstance(settings, list) or not all(isinstance(each, str) for each in settings):
        raise Invalid(f"{key} is not a list of texts")
    return settings


def values_of(argv: Sequence[str], *flags: str, several: bool = False) -> list[str]:
    """What a command line gives to these flags. With `several`, each takes words up to the next."""
    values = []
    is_open = False
    for word in takewhile(lambda word: word != "--", argv):
        flag, has_value, value = word.partition("=")
        if flag in flags:
            values += [value] if has_value else []
            is_open = several or not has_value
        elif is_open and not word.startswith("-"):
            values.append(word)
            is_open = several
        else:
            is_open = False
    return values


def rules_in(values: Sequence[str]) -> list[str]:
    """The rules of the form `Tool` or `Tool(what)`, in lists with commas or spaces."""
    rule = r"[^\s,(]+(?:\(.*?(?:\)(?=[\s,]|$)|$))?"
    return [each for value in values for each in re.findall(rule, value)]


def pattern_of(rule: str, tool: str) -> str | None:
    """The paths that such a rule keeps from the tool, or None if it is about another tool."""
    from fnmatch import fnmatchcase

    name, has_pattern, pattern = rule.strip().partition("(")
    if not fnmatchcase(tool.lower(), name.strip().lower()):
        return None
    if has_pattern and (not pattern.endswith(")") or re.match(r"\w+:", pattern)):
        raise Invalid(f"the rule {rule} has a syntax that swarm does not know")
    return pattern[:-1].strip() or "**"
