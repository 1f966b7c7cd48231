"""Opening some paths in Codex's sandbox, and leaving the rest of it as the user has it.

`--add-dir` cannot protect a file inside the folder that it opens. A permission profile can, but it
takes the place of the user's own settings, and so has to repeat them.
"""

import json
import re
from argparse import ArgumentError, ArgumentParser
from collections.abc import Mapping
from typing import Any

from swarm_bus.errors import TransportError
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.codex import server

_PROFILE = "swarm"
_WORKSPACE = ":workspace"
_WORKSPACE_MODE = "workspace-write"
_OTHER_SANDBOXES = {"--yolo", "--dangerously-bypass-approvals-and-sandbox", "--approve-for-me"}
_EXCLUSIONS = {"exclude_slash_tmp": ":slash_tmp", "exclude_tmpdir_env_var": ":tmpdir"}


def arguments_granting(options: Options) -> list[str] | None:
    """The user's arguments with `options.access` added, or None if that is not to be granted."""
    access = options.access
    if not access or options.autonomous:
        return None
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "--sandbox")
    parser.add_argument("-p", "--profile")
    parser.add_argument("-c", "--config", action="append", default=[])
    try:
        given, rest = parser.parse_known_args(options.extra_arguments)
        if given.profile or _OTHER_SANDBOXES.intersection(rest):
            return None
        overrides = [f"--config={setting}" for setting in given.config]
        settings = server.settings(options.folder, overrides, options.env)
    except (ArgumentError, TransportError):
        return None
    if given.sandbox:
        settings |= {"sandbox_mode": given.sandbox, "default_permissions": None}
    profile = _as_profile(settings)
    if not profile:
        return None
    profile["filesystem"] |= dict.fromkeys(access.writable, "write")
    profile["filesystem"] |= dict.fromkeys(access.protected, "read")
    if any(re.search(r"[*?\[\]]", path) for path in profile["filesystem"]):
        return None  # Codex would take it for a pattern, and refuse to start
    definition = f"--config=permissions.{_PROFILE}={_toml(profile)}"
    return [*overrides, definition, f"--config=default_permissions={_toml(_PROFILE)}", *rest]


def _as_profile(settings: Mapping[str, Any]) -> dict[str, Any] | None:
    """The user's sandbox, if it is certainly one in which the workspace is writable."""
    mode = settings.get("sandbox_mode")
    chosen = settings.get("default_permissions")
    profiles = settings.get("permissions") or {}
    if _PROFILE in profiles or mode not in (None, _WORKSPACE_MODE):
        return None
    if chosen:
        is_certain = not mode and _extends_workspace(chosen, profiles)
        return {"extends": chosen, "filesystem": {}} if is_certain else None
    older = settings.get("sandbox_workspace_write") or {}
    paths = dict.fromkeys(older.get("writable_roots") or [], "write")
    paths |= {path: "read" for setting, path in _EXCLUSIONS.items() if older.get(setting)}
    network = {"enabled": bool(older.get("network_access"))}
    return {"extends": _WORKSPACE, "filesystem": paths, "network": network}


def _extends_workspace(name: str, profiles: Mapping[str, Any]) -> bool:
    if name not in profiles:
        return name == _WORKSPACE
    others = {other: profile for other, profile in profiles.items() if other != name}
    return _extends_workspace(profiles[name].get("extends"), others)


def _toml(value: object) -> str:
    """Text, a truth value or a table of those, on one line."""
    if isinstance(value, dict):
        pairs = (f"{_toml(key)}={_toml(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    return json.dumps(value, ensure_ascii=False)
