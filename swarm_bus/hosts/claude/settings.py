"""Reading the settings that a session would have, in order to hand it others."""

import json
import os
from itertools import pairwise
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.commands import Options
from swarm_bus.system.config import read_text

FLAG = "--settings"


def in_file(path: str) -> dict[str, Any]:
    """Nothing, if there is no such file."""
    return _parse(read_text(path), path) if os.path.exists(path) else {}


def in_arguments(options: Options) -> dict[str, Any]:
    """Those of the user's own `--settings`, which a later one of swarm's would replace."""
    given = ""
    for before, word in pairwise(["", *options.extra_arguments]):
        if before == FLAG or word.startswith(f"{FLAG}="):
            given = word.removeprefix(f"{FLAG}=").strip()
    if not given or given.startswith("{"):
        return _parse(given, FLAG)
    path = os.path.join(options.folder, given)
    return _parse(read_text(path), path)


def take_variables(settings: dict[str, Any]) -> dict[str, str]:
    """Remove and return their `env`. It may hold secrets, which a command line would show."""
    return {name: str(value) for name, value in settings.pop("env", {}).items()}


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise Invalid(f"{source} is not a JSON object: {error}. Mend it.") from error
