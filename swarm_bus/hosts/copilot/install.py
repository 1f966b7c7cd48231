"""What Copilot CLI needs. It loads whole files, so none of the user's is edited."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from swarm_bus.hosts.base.install import (
    BaseInstall,
    Installed,
    InstallPlan,
    ScriptPlan,
    hook_command,
)
from swarm_bus.hosts.copilot import HOST, only_if, permit
from swarm_bus.model import Check, Health
from swarm_bus.system.config import read_text
from swarm_bus.util import jsonc

_SETTINGS = "settings.json"
_TIMEOUT = 15
# Its name for the event, swarm's, and what it is limited to.
_HOOKS = (
    ("preCompact", "start", ""),
    ("userPromptSubmitted", "enter", ""),
    ("userPromptSubmitted", "prompt", ""),
    ("notification", "dialog", "permission_prompt|elicitation_dialog"),
    ("preToolUse", "edit", "create|edit|str_replace_editor|apply_patch"),
    ("permissionRequest", "edit", "edit"),  # only this tells in whose session a subagent edits
    ("postToolUse", "tool", ""),
    ("postToolUseFailure", "tool", ""),
    ("agentStop", "stop", ""),
)
# No `start` of swarm's has that launch mark, as nothing in its input tells a launch from a /clear.
_SCRIPT = ScriptPlan(
    session_key="sessionId", launch_mark='"source":"new"', subagent_mark='"agentId"'
)


class Install(BaseInstall):
    next_step = "In Copilot CLI, type /join-swarm NAME."

    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        hooks = [
            (trigger, hook_command(script, HOST.name, kind), matcher)
            for trigger, kind, matcher in _HOOKS
        ]
        # sessionStart runs alongside the first prompt's hooks, which could not count on it.
        on_resume = only_if('"source":"resume"', hook_command(script, HOST.name, "start"))
        hooks.append(("sessionStart", on_resume, ""))
        extension = Path(__file__).with_name("extension.mjs").read_text(encoding="utf-8")
        rule = ("permissionRequest", permit.hook_command(), "bash")
        return InstallPlan(
            skills_home=".",
            script=_SCRIPT,
            hook_files={
                "hooks/swarm.json": _file_of(hooks),
                "extensions/swarm/extension.mjs": extension,
            },
            rule_files={"hooks/swarm-allow.json": _file_of([rule])},
        )

    def check_trust(self, installed: Installed) -> Check:
        name = "copilot hook trust"
        own = _settings(installed.env)
        if own.get("disableAllHooks"):
            fix = f"Remove disableAllHooks from {_SETTINGS}."
            return Check(name, Health.FAIL, "All hooks are switched off.", fix)
        if own.get("experimental"):
            return Check(name, Health.OK, "hooks and extensions are on")
        detail = "Hooks are on. Without extensions, only typing into its pane can wake it."
        fix = "For a native wake, type /experimental on in Copilot CLI."
        return Check(name, Health.WARN, detail, fix)


def _file_of(hooks: Sequence[tuple[str, str, str]]) -> str:
    """A hook that fails would refuse the tool call, so none may, even if swarm has gone."""
    triggers: dict[str, list[object]] = {}
    for trigger, command, matcher in hooks:
        limit = {"matcher": matcher} if matcher else {}
        handler = {"type": "command", **limit, "bash": f"{command} || true", "timeoutSec": _TIMEOUT}
        triggers.setdefault(trigger, []).append(handler)
    return json.dumps({"version": 1, "hooks": triggers}, indent=2) + "\n"


def _settings(env: Mapping[str, str]) -> dict[str, Any]:
    """The user's own. Nothing, if there are none that it could read."""
    path = os.path.join(HOST.folder(env), _SETTINGS)
    if os.path.exists(path):
        with suppress(ValueError, TypeError):
            return dict(json.loads(jsonc.strict(read_text(path))))
    return {}
