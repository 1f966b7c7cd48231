"""What OpenCode needs: two plugins. It finds them by itself, so its settings are left alone."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import (
    BaseInstall,
    Installed,
    InstallPlan,
    ScriptPlan,
    hook_command,
)
from swarm_bus.hosts.opencode import HOST, PLUGIN_OPTIONS
from swarm_bus.model import Check, Health
from swarm_bus.util import jsonc

HOOKS = Path(__file__).with_name("hooks.js")
PERMISSIONS = Path(__file__).with_name("permissions.js")
_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_SLEEPING = """\
may_sleep() { # the plugin holds pipe 3 open for as long as OpenCode runs
    { read -r _ <&3; kill $$; } >/dev/null &
    trap 'kill $!' EXIT
}
host_pid=${OPENCODE_PID:-$PPID}
wake_with() { printf '{"context": "%s"}' "$1"; }"""
_SCRIPT = ScriptPlan("session", '"origin":"launch"', '"subagent":true', _SLEEPING)


class Install(BaseInstall):
    next_step = "Start OpenCode again, and type /join-swarm NAME."

    def plan(self, script: str, allowed: Sequence[str]) -> InstallPlan:
        commands = {kind: hook_command(script, HOST.name, kind) for kind in get_args(Kind)}
        rules = _to_install(PERMISSIONS, allowed)
        return InstallPlan(
            skills_home=".",
            script=_SCRIPT,
            hook_files={"plugins/swarm.js": _to_install(HOOKS, commands)},
            rule_files={"plugins/swarm-permissions.js": rules},
        )

    def check_trust(self, installed: Installed) -> Check:
        name = "opencode hook trust"
        if installed.env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            return Check(name, Health.FAIL, "Plugins are switched off.", "Unset OPENCODE_PURE.")
        return Check(name, Health.OK, "plugins are on")


def variables(
    env: Mapping[str, str],
    plugin_options: Mapping[str, object],
    plugins: Sequence[Path],
    settings: Mapping[str, Mapping[str, object]],
) -> dict[str, str]:
    """For one start: the plugins' options, and more plugins and settings than the user's own."""
    own = env.get(_SETTINGS, "")
    restored = {PLUGIN_OPTIONS: "", _SETTINGS: own}
    found = {PLUGIN_OPTIONS: json.dumps({**plugin_options, "env": restored})}
    if not settings:
        return found
    try:
        merged: dict[str, Any] = json.loads(jsonc.strict(own or "{}"))
        merged["plugin"] = [*merged.get("plugin", []), *(each.as_uri() for each in plugins)]
        if isinstance(merged.get("permission"), str):
            merged["permission"] = {"*": merged["permission"]}
        for section, values in settings.items():
            merged[section] = {**merged.get(section, {}), **values}
    except (ValueError, TypeError, AttributeError) as error:
        raise Invalid(
            f"{_SETTINGS} does not hold OpenCode's settings. Mend or unset it."
        ) from error
    return found | {_SETTINGS: json.dumps(merged)}


def _to_install(plugin: Path, value: object) -> str:
    """A plugin's text, with what it has to know filled in."""
    filled = f"const installed = {json.dumps(value, indent=2)}"
    return plugin.read_text(encoding="utf-8").replace("const installed = null", filled)
