"""Reading the settings that a session of Claude Code would load, in order to hand it others."""

import json
import os
import re
from itertools import pairwise
from typing import Any

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.claude.install import settings_files
from swarm_bus.system import checkouts
from swarm_bus.system.config import read_text

FLAG = "--settings"
WITH_CLAUDE_MD = {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
"""Without the project's settings, it finds CLAUDE.md only as that of an added folder."""
_FROM_ITS_FOLDER = r"^((?:Read|Edit)\()/(?!/)"


def flags_loading(sources: str, options: Options) -> list[str]:
    """They go with `WITH_CLAUDE_MD`."""
    return [f"--setting-sources={sources}", f"--add-dir={options.folder}"]


def of_project(options: Options) -> list[dict[str, Any]]:
    """A worktree or a subfolder also has the local settings of the main checkout."""
    folder = options.folder
    main = checkouts.main_of(checkouts.top_of(folder) or folder)
    _, shared, local, _, of_main = settings_files(options.env, [folder, main])
    return [_anchored(_in_file(path), folder) for path in (shared, local, of_main)]


def of_user(options: Options) -> dict[str, Any]:
    [path] = settings_files(options.env, [])
    return _anchored(_in_file(path), os.path.dirname(path))


def refusals(*layers: dict[str, Any]) -> list[str]:
    """Their deny and ask rules, which come to the same where nobody is asked."""
    rules = (
        rule
        for layer in layers
        for verdict in ("deny", "ask")
        for rule in layer.get("permissions", {}).get(verdict, [])
    )
    return list(dict.fromkeys(rules))


def in_arguments(options: Options) -> dict[str, Any]:
    """Those of the user's own `--settings`, which a later one of swarm's would replace."""
    given = ""
    for before, word in pairwise(["", *options.extra_arguments]):
        if before == FLAG or word.startswith(f"{FLAG}="):
            given = word.removeprefix(f"{FLAG}=").strip()
    if not given or given.startswith("{"):
        return _parse(given, FLAG)
    path = os.path.join(options.folder, given)
    return _anchored(_parse(read_text(path), path), os.path.dirname(path))


def take_variables(settings: dict[str, Any]) -> dict[str, str]:
    """Remove and return their `env`. It may hold secrets, which a command line would show."""
    return {name: str(value) for name, value in settings.pop("env", {}).items()}


def _anchored(settings: dict[str, Any], folder: str) -> dict[str, Any]:
    """Spell out the folder that `Read(/name)` starts from, which a command line would lose."""
    top = re.sub(r"[][*\\(){}$]", "?", os.path.realpath(folder).rstrip("/"))
    for verdict in ("deny", "ask"):
        rules = settings.get("permissions", {}).get(verdict, [])
        rules[:] = [re.sub(_FROM_ITS_FOLDER, lambda tool: f"{tool[1]}/{top}/", r) for r in rules]
    return settings


def _in_file(path: str) -> dict[str, Any]:
    """Nothing, if there is no such file."""
    return _parse(read_text(path), path) if os.path.exists(path) else {}


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise Invalid(f"{source} is not a JSON object: {error}. Mend it.") from error
