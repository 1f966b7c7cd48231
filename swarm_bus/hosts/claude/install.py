"""What Claude Code needs: hooks and allow rules, both in its settings."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from swarm_bus.hosts.base.install import (
    CLAUDE_LIKE_SCRIPT,
    COMMON_HOOKS,
    WEEK,
    BaseInstall,
    GroupedHooks,
    HookPlan,
    Installed,
    InstallPlan,
    ListEntry,
    SettingsPlan,
    handlers_for,
)
from swarm_bus.hosts.claude import HOST
from swarm_bus.model import Check, Health

_SETTINGS = "settings.json"
TOOL_HOOKS = (
    HookPlan("PostToolUseFailure", "tool"),
    HookPlan("PreToolUse", "shell", "Bash|mcp__swarm__(inbox|join|leave)"),
    HookPlan("PreToolUse", "edit", "Edit|Write|MultiEdit|NotebookEdit"),
)
APPROVAL_HOOK = HookPlan("PermissionRequest", "approval", options={"timeout": WEEK})
_HOOKS = (
    *COMMON_HOOKS,
    APPROVAL_HOOK,
    HookPlan("StopFailure", "fail"),
    *TOOL_HOOKS,
    # "async" keeps a version that lacks "asyncRewake" from waiting for the hook.
    HookPlan("Stop", "wait", options={"async": True, "asyncRewake": True, "timeout": WEEK}),
)
_SLEEPING = """\
may_sleep() { case ${CLAUDE_CODE_ENTRYPOINT-} in sdk*) false ;; esac; } # `claude -p` would wait
host_pid=${CLAUDE_PID:-$PPID}
wake_with() { echo "$1" >&2; exit 2; }"""


class Install(BaseInstall):
    next_step = "In Claude Code, type /join-swarm NAME."

    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        hooks = handlers_for(_HOOKS, script, HOST.name)
        rules = [ListEntry(("permissions", "allow"), rule) for rule in rules_allowing(allowed)]
        return InstallPlan(
            skills_home=".",
            script=CLAUDE_LIKE_SCRIPT._replace(sleeping=_SLEEPING),
            settings=SettingsPlan(_SETTINGS, GroupedHooks(), hooks, rules),
        )

    def check_trust(self, installed: Installed) -> Check:
        name = "claude hook trust"
        if installed.settings.get("disableAllHooks"):
            fix = f"Remove disableAllHooks from {_SETTINGS}."
            return Check(name, Health.FAIL, "All hooks are switched off.", fix)
        return Check(name, Health.OK, "hooks are on")

    def sandbox_settings(self, env: Mapping[str, str], projects: Sequence[str]) -> list[str]:
        return settings_files(env, projects)

    def has_plugin(self, layers: Sequence[Any]) -> bool:
        for layer in reversed(layers):
            match layer:
                case {"enabledPlugins": {"swarm@swarm": bool(enabled)}}:
                    return enabled
        return False

    def check_sandbox(self, layers: Sequence[Any], allowed: Sequence[str]) -> Check | None:
        if not _is_sandboxed(layers):
            return None
        name = "claude sandbox"
        if all(_is_excluded(f"swarm {command} …", layers) for command in allowed):
            return Check(name, Health.OK, "swarm runs outside it")
        detail = "Claude Code's Bash sandbox keeps swarm from its state folder and from terminals."
        fix = f'In {_SETTINGS}, under "sandbox", add "excludedCommands": ["swarm *"].'
        return Check(name, Health.FAIL, detail, fix)


def rules_allowing(commands: Sequence[str]) -> list[str]:
    """The permission rules for these commands of swarm's."""
    return [f"Bash(swarm {command} *)" for command in commands]


def settings_files(env: Mapping[str, str], projects: Sequence[str]) -> list[str]:
    """The user's own file, and then those of these folders."""
    paths = [os.path.join(HOST.folder(env), _SETTINGS)]
    for project in projects:
        paths.append(os.path.join(project, ".claude", _SETTINGS))
        paths.append(os.path.join(project, ".claude", "settings.local.json"))
    return paths


def _is_sandboxed(layers: Sequence[Any]) -> bool:
    """The strongest layer that has an opinion decides."""
    for layer in reversed(layers):
        match layer:
            case {"sandbox": {"enabled": bool(enabled)}}:
                return enabled
    return False


def _is_excluded(command: str, layers: Sequence[Any]) -> bool:
    """Whether any layer lets a command run outside the sandbox."""
    patterns = []
    for layer in layers:
        match layer:
            case {"sandbox": {"excludedCommands": list(excluded)}}:
                patterns += [str(pattern).replace(":*", " *") for pattern in excluded]
    return any(fnmatchcase(command, pattern) for pattern in patterns)
