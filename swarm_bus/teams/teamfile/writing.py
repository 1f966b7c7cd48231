"""Writing a swarm.toml for the user to edit."""

import os
import shlex
from typing import Any

import tomlkit

from swarm_bus.core.text import one_line
from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.model import Written
from swarm_bus.teams.teamfile import document
from swarm_bus.teams.teamfile.document import Document
from swarm_bus.teams.teamfile.team import DEFAULT_PATH, Source


def write(origin: str) -> Written:
    """Make swarm.toml in the current folder, from a template's name or a JSON file's path."""
    loaded = document.load(_source(origin))
    if not loaded.template and not loaded.is_converted:
        start = shlex.join(["swarm", "up", loaded.title])
        raise Invalid(f"{loaded.title} needs no converting. Start it with `{start}`.")
    text = loaded.text if loaded.template else _as_toml(loaded)
    path = os.path.abspath(DEFAULT_PATH)
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Conflict(f"{path} exists already, and was left alone. Move it first.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from error
    return Written(path, tuple(loaded.notes))


def _source(origin: str) -> Source:
    """A template goes before a file of the same name, which is then ./NAME."""
    known = document.templates()
    if origin.strip().lower() in known:
        return Source(template=origin)
    if os.path.exists(os.path.expanduser(origin)):
        return Source(origin)
    advice = suggest(origin, known) or f" The templates are: {', '.join(known)}."
    raise NotFound(f'There is no file or template "{origin[:200]}".{advice}')


def _as_toml(converted: Document) -> str:
    """The notes go first, as comments, so that what was left out stays on record."""
    remarks = [f"Converted from {os.path.basename(converted.title)}.", *converted.notes]
    comments = "".join(f"# {one_line(remark)}\n" for remark in remarks)
    return comments + tomlkit.dumps(_readable(converted.top))


def _readable(value: Any) -> Any:
    """A text of several lines is written on several lines, where TOML keeps it exactly so."""
    if isinstance(value, dict):
        return {key: _readable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_readable(each) for each in value]
    if isinstance(value, str) and "\n" in value.strip() and value.replace("\n", "").isprintable():
        return tomlkit.string(value, multiline=True)
    return value
