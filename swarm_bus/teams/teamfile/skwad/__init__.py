"""skwad-cli's JSON team files, and its app's workspace exports, as the tables of a swarm.toml."""

import json
from collections.abc import Callable
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.teams.teamfile.skwad import exports, teams
from swarm_bus.teams.teamfile.skwad.objects import Notes


def is_json(path: str, text: str) -> bool:
    return path.lower().endswith(".json") or text.lstrip().startswith("{")


def convert(text: str, path: str, fill: Callable[[str], str]) -> tuple[dict[str, Any], list[str]]:
    """The tables, and notes on what they leave out. `fill` puts values into a folder's name."""
    data = _parse(text, path)
    notes = Notes()
    try:
        if isinstance(data, dict) and data.keys() & {"formatVersion", "appVersion"}:
            data = exports.as_team(data, notes)
        return teams.as_tables(data, notes, fill), notes.lines()
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None


def _parse(text: str, path: str) -> object:
    try:
        data = json.loads(text)
        json.dumps(data, ensure_ascii=False).encode()  # JSON can spell half of a character
    except RecursionError:
        raise Invalid(f"{path} is nested too deeply. Check that it is the right file.") from None
    except ValueError as error:
        raise Invalid(f"{path} is not valid JSON: {str(error)[:200]}.") from None
    return data
