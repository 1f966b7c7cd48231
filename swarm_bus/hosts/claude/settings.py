"""Reading the settings that a session would have, in order to hand it others."""

import json
import os
from itertools import pairwise
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude.install import settings_files
from swarm_bus.system.config import read_text

FLAG = "--settings"
WITH_PROJECT_NOTES = {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
"""Without the project's settings, it finds CLAUDE.md only as that of an added folder."""


def flags_loading(sources: str, options: Options) -> list[str]:
    """They go with `WITH_PROJECT_NOTES`."""
    return [f"--setting-sources={sources}", f"--add-dir={options.folder}"]


def of_project(options: Options) -> list[dict[str, Any]]:
    return [in_file(path) for path in settings_files(options.env, [options.folder])[1:]]


def refusals(*layers: dict[str, Any]) -> list[str]:
    """Their deny and ask rules, which come to the same where nobody is asked."""
    return [
        rule
        for layer in layers
        for verdict in ("deny", "ask")
        for rule in layer.get("permissions", {}).get(verdict, [])
    ]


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
