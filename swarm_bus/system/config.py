"""The few settings that users may change, in `config.toml` in the state folder."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, suggest
from swarm_bus.system.paths import Home

MAX_FILE = 4 * 1024 * 1024
MAX_DEPTH = 100

# The parser's work on a key such as a.b.c grows with the square of its parts.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_DEPTH}}}"


class Config(NamedTuple):
    wakes: int = 30
    wake_period: int = 600
    max_agents: int = 12
    a2a_timeout: int = 330  # some peers answer only when the work is done, after up to 300 s
    notify: Sequence[str] = ()
    stall_after: int = 600
    retry_after: int = 10


def load(home: Home) -> Config:
    path = home.file("config.toml")
    if not os.path.exists(path):
        return Config()
    settings = parse_toml(read_text(path), path)
    for key, value in settings.items():
        if key not in Config._fields:
            raise Invalid(f'{path}: unknown setting "{key[:80]}".{suggest(key, Config._fields)}')
        if key == "notify":
            _require_command(path, value)
        elif type(value) is not int or value < 1:
            raise Invalid(f'{path}: "{key}" must be a whole number above zero.')
    return Config(**settings)


def _require_command(path: str, value: object) -> None:
    if not isinstance(value, list) or not all(map(_is_argument, value)):
        raise Invalid(f'{path}: "notify" must be a list of words, such as ["program", "argument"].')


def _is_argument(word: object) -> bool:
    return isinstance(word, str) and "\0" not in word


def read_text(path: str) -> str:
    """The text of a file that a person edits."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_FILE:
        raise Invalid(f"{path} is over the 4 MiB limit. Check that it is the right file.")
    return text


def parse_toml(text: str, path: str) -> dict[str, Any]:
    """The settings in a file's text. The path is for error messages."""
    import tomllib

    too_deep = Invalid(f"{path} is nested over {MAX_DEPTH} deep. Check that it is the right file.")
    if re.search(_DEEP_KEY, text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:  # also for a number with thousands of digits
        raise Invalid(f"{path} is not valid TOML: {str(error)[:200]}.") from error
