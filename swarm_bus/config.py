"""The few settings that users may change, in `config.toml` in the state folder."""

import os
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, suggest
from swarm_bus.paths import Home


class Config(NamedTuple):
    wakes: int = 30
    wake_period: int = 600
    max_agents: int = 12
    a2a_timeout: int = 330  # some peers answer only when the work is done, after up to 300 s


def load(home: Home) -> Config:
    path = home.file("config.toml")
    if not os.path.exists(path):
        return Config()
    settings = parse_toml(read_text(path), path)
    for key, value in settings.items():
        if key not in Config._fields:
            raise Invalid(f'{path}: unknown setting "{key}".{suggest(key, Config._fields)}')
        if type(value) is not int or value < 1:
            raise Invalid(f'{path}: "{key}" must be a whole number above zero.')
    return Config(**settings)


def read_text(path: str) -> str:
    """The text of a file that a person edits."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def parse_toml(text: str, path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"{path} is not valid TOML: {error}.") from error
