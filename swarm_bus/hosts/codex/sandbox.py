"""Opening paths in Codex's sandbox, or closing all, and leaving the rest as the user has it.

`--add-dir` cannot protect a file inside the folder that it opens. A permission profile can, but
it takes the place of the user's own settings, and so has to repeat them.
"""

import json
import re
from argparse import ArgumentError, ArgumentParser
from collections.abc import Mapping
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, TransportError
from swarm_bus.hosts.base.commands import Options, OutsidePaths
from swarm_bus.hosts.codex.server import Inquiry
from swarm_bus.system.paths import is_within

OTHER_SANDBOXES = ("--yolo", "--dangerously-bypass-approvals-and-sandbox", "--approve-for-me")
_PROFILE = "swarm"
_WORKSPACE = ":workspace"
_READ_ONLY = ":read-only"
_WORKSPACE_MODE = "workspace-write"
_EXCLUSIONS = {"exclude_slash_tmp": ":slash_tmp", "exclude_tmpdir_env_var": ":tmpdir"}
Profile = dict[str, Any]


class _Choice(NamedTuple):
    """What the user's settings and arguments come to."""

    settings: Mapping[str, Any]
    arguments: list[str]
    """Without `--sandbox`, which would overrule a profile."""


def arguments_granting(options: Options, inquiry: Inquiry) -> list[str] | None:
    """The user's arguments with `options.access` added, or None if that is not to be granted."""
    access = options.access
    if not access or options.autonomous:
        return None
    choice = _choice_in(options, inquiry)
    profile = _writing(choice.settings) if choice else None
    if not profile:
        access = OutsidePaths([], [], access.relay)
        profile = _not_writing(choice.settings) if choice and access.relay else None
    flags = _flags_for(profile, access) if profile else None
    if choice and flags:
        return [*choice.arguments, *flags]
    return [*options.extra_arguments, f"--add-dir={access.relay}"] if access.relay else None


def arguments_for_reading(options: Options, inquiry: Inquiry) -> list[str]:
    """The user's arguments, with a sandbox that cannot be left and opens nothing but a relay."""
    choice = _choice_in(options, inquiry)
    if not choice:
        raise Invalid(
            "Codex does not tell its settings, so read_only may fail. Check its config.toml."
        )
    profile = {"extends": _READ_ONLY, "filesystem": _hidden(choice.settings)}
    flags = _flags_for(profile, OutsidePaths([], [], options.access and options.access.relay))
    if not flags:
        raise Invalid("Codex's sandbox takes no path with * ? [ or ]. Move swarm's state folder.")
    return [*choice.arguments, *flags, setting("approval_policy", "never")]


def setting(key: str, value: object) -> str:
    """The flag that gives one session a setting."""
    return f"--config={key}={_toml(value)}"


def _toml(value: object) -> str:
    """A value on one line."""
    if isinstance(value, dict):
        pairs = (f"{_toml(key)}={_toml(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _choice_in(options: Options, inquiry: Inquiry) -> _Choice | None:
    """None if it cannot be told, or is no sandbox to which a profile applies."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "--sandbox")
    parser.add_argument("-p", "--profile")
    parser.add_argument("-c", "--config", action="append", default=[])
    try:
        given, rest = parser.parse_known_args(options.extra_arguments)
        if given.profile or set(OTHER_SANDBOXES).intersection(rest):
            return None
        overrides = [f"--config={each}" for each in given.config]
        settings = inquiry.settings(options.folder, overrides)
    except (ArgumentError, TransportError):
        return None
    if given.sandbox:
        settings |= {"sandbox_mode": given.sandbox, "default_permissions": None}
    if options.access and options.access.relay and _is_distrusted(settings, options.folder):
        settings |= {"sandbox_mode": "read-only"}  # in a pane it would ask first
    if _PROFILE in (settings.get("permissions") or {}):
        return None
    return _Choice(settings, [*overrides, *rest])


def _is_distrusted(settings: Mapping[str, Any], folder: str) -> bool:
    """Whether the user has marked the nearest project as untrusted, and chosen no sandbox."""
    if settings.get("sandbox_mode") or settings.get("default_permissions"):
        return False
    projects = settings.get("projects") or {}
    around = [path for path in projects if is_within(folder, path)]
    return bool(around) and projects[max(around, key=len)].get("trust_level") == "untrusted"


def _flags_for(profile: Profile, access: OutsidePaths) -> list[str] | None:
    opened = dict.fromkeys(filter(None, [*access.writable, access.relay]), "write")
    opened |= dict.fromkeys(access.protected, "read")
    if any(re.search(r"[*?\[\]]", path) for path in opened):
        return None  # Codex would take it for a pattern, and refuse to start
    profile = profile | {"filesystem": profile["filesystem"] | opened}
    variables = access.variables.items()
    return [
        setting(f"permissions.{_PROFILE}", profile),
        setting("default_permissions", _PROFILE),
        *(setting(f"shell_environment_policy.set.{name}", value) for name, value in variables),
    ]


def _writing(settings: Mapping[str, Any]) -> Profile | None:
    """The user's sandbox, if it is certainly one in which the workspace is writable."""
    mode = settings.get("sandbox_mode")
    chosen = settings.get("default_permissions")
    if mode not in (None, _WORKSPACE_MODE):
        return None
    if chosen:
        is_certain = not mode and _WORKSPACE in _lineage(settings)
        return {"extends": chosen, "filesystem": {}} if is_certain else None
    older = settings.get("sandbox_workspace_write") or {}
    paths = dict.fromkeys(older.get("writable_roots") or [], "write")
    paths |= {path: "read" for name, path in _EXCLUSIONS.items() if older.get(name)}
    network = {"enabled": bool(older.get("network_access"))}
    return {"extends": _WORKSPACE, "filesystem": paths, "network": network}


def _not_writing(settings: Mapping[str, Any]) -> Profile | None:
    """The user's sandbox, if it is certainly a narrower one."""
    mode = settings.get("sandbox_mode")
    chosen = _READ_ONLY if mode == "read-only" else not mode and settings.get("default_permissions")
    is_narrow = chosen and "full-access" not in chosen
    return {"extends": chosen, "filesystem": {}} if is_narrow else None


def _hidden(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The paths that the user's profile keeps from being read."""
    profiles = settings.get("permissions") or {}
    hidden: dict[str, Any] = {}
    for name in _lineage(settings):
        hidden |= _denials(profiles.get(name, {}).get("filesystem") or {})
    return hidden


def _denials(paths: Mapping[str, Any]) -> dict[str, Any]:
    within = {path: _denials(rule) for path, rule in paths.items() if isinstance(rule, dict)}
    denied = {path: rule for path, rule in paths.items() if rule in ("none", "deny")}
    return denied | {path: rules for path, rules in within.items() if rules}


def _lineage(settings: Mapping[str, Any]) -> list[str]:
    """The name of the chosen profile, and of each that it extends."""
    profiles = settings.get("permissions") or {}
    names: list[str] = []
    name = settings.get("default_permissions")
    while name and name not in names:
        names.append(name)
        name = profiles.get(name, {}).get("extends")
    return names
