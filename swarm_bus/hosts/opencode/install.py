"""What OpenCode needs: two plugins. It finds them by itself, so its settings are left alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from swarm_bus.hosts.base.events import Kind
from swarm_bus.hosts.base.install import BaseInstall, Plan, ScriptPlan, hook_command
from swarm_bus.hosts.opencode import HOST, plugins
from swarm_bus.model import Check, Health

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

    def plan(self, script: str, allowed: Sequence[str]) -> Plan:
        commands = {kind: hook_command(script, HOST.name, kind) for kind in get_args(Kind)}
        rules = plugins.to_install(plugins.PERMISSIONS, allowed)
        return Plan(
            skills_home=".",
            script=_SCRIPT,
            hook_files={"plugins/swarm.js": plugins.to_install(plugins.HOOKS, commands)},
            rule_files={"plugins/swarm-permissions.js": rules},
        )

    def check_trust(
        self,
        env: Mapping[str, str],
        settings: Mapping[str, Any],
        is_swarms: Callable[[str], bool],
    ) -> Check:
        name = "opencode hook trust"
        if env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            return Check(name, Health.FAIL, "Plugins are switched off.", "Unset OPENCODE_PURE.")
        return Check(name, Health.OK, "plugins are on")
