"""Write the hooks of the Claude Code plugin, from those that `swarm install` plans."""

import json
from pathlib import Path

from swarm_bus.hosts import HOSTS

HOOKS = Path(__file__).parents[1] / "hooks" / "hooks.json"
CALL = 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/plugin.sh"'


def hooks():
    settings = HOSTS["claude"].install.plan("SCRIPT", []).settings
    groups = {}
    for handler in settings.hooks:
        fields = {**handler.fields, "command": handler.command.replace("SCRIPT", CALL)}
        entry = settings.layout.entry_for(handler._replace(fields=fields))
        groups.setdefault(handler.trigger, []).append(entry.value)
    return json.dumps({"hooks": groups}, indent=2) + "\n"


if __name__ == "__main__":
    HOOKS.write_text(hooks())
