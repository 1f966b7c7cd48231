"""What Gemini CLI needs: hooks in its settings, and a policy file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from swarm_bus.hosts import assets
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import (
    BaseInstall,
    GroupedHooks,
    HookPlan,
    Installed,
    InstallPlan,
    ScriptPlan,
    SettingsPlan,
    handlers_for,
)
from swarm_bus.hosts.gemini import HOST
from swarm_bus.model import Check, Health

SETTINGS = "settings.json"
_ALLOW = 'decision = "allow"\npriority = 0\nmodes = ["default", "autoEdit"]'
POLICY = "policies/swarm.toml"
_NAME = "swarm"  # shown while a hook runs
_EDITS = "^(write_file|replace)$"


def hook(trigger: str, kind: Kind, matcher: str = "") -> HookPlan:
    return HookPlan(trigger, kind, matcher, {"name": _NAME, "timeout": 15_000})


IN_TURN_HOOKS = (
    hook("BeforeAgent", "prompt"),
    hook("BeforeTool", "shell", "^(run_shell_command|mcp_swarm_(inbox|join|leave))$"),
    hook("BeforeTool", "edit", _EDITS),
    hook("AfterTool", "edit", _EDITS),  # only then does the model hear a warning
    hook("AfterTool", "tool"),
)
_HOOKS = (
    hook("SessionStart", "start"),
    hook("PreCompress", "start", "manual"),  # "auto" fires before every request
    *IN_TURN_HOOKS,
    hook("Notification", "dialog"),
    hook("AfterAgent", "stop"),
)
# Any tool call may be a subagent's.
_SCRIPT = ScriptPlan(session_key="session_id", launch_mark='"startup"', subagent_mark='"tool_name"')


class Install(BaseInstall):
    next_step = "Start Gemini CLI again, in a folder that you trust, and type /join-swarm NAME."

    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        hooks = handlers_for(_HOOKS, script, HOST.name)
        return InstallPlan(
            # It reads its own folder's skills too, and warns of any that are in both.
            skills_home=str(Path(script).parents[2] / ".agents"),
            script=_SCRIPT,
            settings=SettingsPlan(SETTINGS, GroupedHooks(), hooks, allows_comments=True),
            rule_files={POLICY: policy_allowing(allowed)},
        )

    def check_trust(self, installed: Installed) -> Check:
        name = "gemini hook trust"
        match installed.settings:
            case {"hooksConfig": {"enabled": False}}:
                fix = f"Remove hooksConfig.enabled from {SETTINGS}."
                return Check(name, Health.FAIL, "All hooks are switched off.", fix)
            case {"hooksConfig": {"disabled": list(disabled)}} if _NAME in disabled:
                fix = f"In Gemini CLI, type /hooks enable {_NAME}."
                return Check(name, Health.FAIL, "swarm's hooks are switched off.", fix)
        return Check(name, Health.OK, "hooks are on, in the folders that you trust")


def rule_allowing(line: str) -> str:
    """Lets it run exactly this. It would still ask about the parts of a line that has several."""
    field = json.dumps({"command": line.strip()}, ensure_ascii=False, separators=(",", ":"))[1:-1]
    pattern = json.dumps(rf"\x00{re.escape(field)}\x00", ensure_ascii=False)
    return f'\n[[rule]]\ntoolName = "run_shell_command"\nargsPattern = {pattern}\n{_ALLOW}\n'


def policy_allowing(commands: Sequence[str]) -> str:
    """Lets it run these commands of swarm's, and load its skills. The user's rules outrank it."""
    prefixes = json.dumps([f"swarm {command}" for command in commands])
    skills = "|".join(Path(path).parent.name for path in assets.skills())
    return f"""\
# Written by `swarm install`.
[[rule]]
toolName = "run_shell_command"
commandPrefix = {prefixes}
{_ALLOW}

[[rule]]
toolName = "activate_skill"
argsPattern = '\\x00"name":"({skills})"'
{_ALLOW}
"""
