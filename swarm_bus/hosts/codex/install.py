"""What Codex needs: hooks, which the user has to trust, and a file of allow rules."""

import json
import os
from collections.abc import Mapping, Sequence
from shutil import which
from typing import Any

from swarm_bus.errors import TransportError
from swarm_bus.hosts.base.install import (
    CLAUDE_LIKE_SCRIPT,
    COMMON_HOOKS,
    WEEK,
    BaseInstall,
    Found,
    GroupedHooks,
    HookPlan,
    HookRemoval,
    Installed,
    InstallPlan,
    SettingsPlan,
    handlers_for,
)
from swarm_bus.hosts.codex import HOST, NO_CMUX_HOOKS, QUESTION_TOOL, server
from swarm_bus.model import Check, Health

_WAITING = "Awaiting approval: see swarm alerts"  # it shows in place of the dialog
EDIT_HOOK = HookPlan("PreToolUse", "edit", "apply_patch")
_HOOKS = (
    *COMMON_HOOKS,
    HookPlan("PermissionRequest", "approval", options={"timeout": WEEK, "statusMessage": _WAITING}),
    EDIT_HOOK,
    HookPlan("Interrupt", "rest", options={"timeout": 3}),
)


class Install(BaseInstall):
    next_step = (
        "When it next starts, Codex asks you to review new hooks: trust swarm's. "
        "Then type $join-swarm NAME."
    )
    uses_login_shell = True

    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        hooks = handlers_for(_HOOKS, script, HOST.name)
        rule = f'prefix_rule(pattern=["swarm", {json.dumps(allowed)}], decision="allow")'
        return InstallPlan(
            skills_home=os.path.expanduser("~/.agents"),  # whatever CODEX_HOME is
            script=CLAUDE_LIKE_SCRIPT._replace(question_mark=f'"{QUESTION_TOOL}"'),
            settings=SettingsPlan("hooks.json", _TrustedByPosition(), hooks),
            rule_files={"rules/swarm.rules": f"# Written by `swarm install`.\n{rule}\n"},
        )

    def check_trust(self, installed: Installed) -> Check:
        name = "codex hook trust"
        try:
            listed = server.listed_hooks(installed.env)
        except TransportError as error:
            return Check(name, Health.WARN, f"Cannot tell. {error}")
        ours = [hook for hook in listed if installed.is_swarms(hook.get("command") or "")]
        are_enabled = bool(ours) and all(hook["enabled"] for hook in ours)
        untrusted = [hook["command"] for hook in ours if hook["trustStatus"] != "trusted"]
        if are_enabled and not untrusted:
            return Check(name, Health.OK, "trusted")
        if are_enabled and _is_wrapped_by_cmux(installed.env):
            return Check(name, Health.OK, "not needed in Cmux, which has Codex run every hook")
        fix = "Start codex and trust them when asked, or under /hooks."
        if are_enabled and all(command.endswith(" approval") for command in untrusted):
            return Check(name, Health.WARN, "Codex does not run the hook for approvals yet.", fix)
        return Check(name, Health.FAIL, "Codex does not run swarm's hooks yet.", fix)


class _TrustedByPosition(GroupedHooks):
    """A hook that moves in its list has to be reviewed again, so an emptied group holds a place."""

    def removal_of(self, found: Found, settings: Mapping[str, Any]) -> HookRemoval:
        _, trigger, number, _, position = found.path
        groups = settings["hooks"][trigger]
        if position != len(groups[number]["hooks"]) - 1:
            remark = f"A {trigger} hook of yours has moved up, and needs trusting again."
            return HookRemoval(found.path, remark)
        if number != len(groups) - 1:
            return HookRemoval(found.path)
        return super().removal_of(found, settings)


def _is_wrapped_by_cmux(env: Mapping[str, str]) -> bool:
    """Whether `codex` is the Cmux app's shim, which adds --dangerously-bypass-hook-trust."""
    program = which("codex", path=env.get("PATH")) or ""
    is_shim = "/cmux-cli-shims/" in program or program == env.get("CMUX_CODEX_WRAPPER_SHIM")
    return is_shim and "CMUX_SURFACE_ID" in env and env.get(NO_CMUX_HOOKS) != "1"
