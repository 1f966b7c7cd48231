"""swarm's two plugins, for installing or for one start of OpenCode."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from swarm_bus.core import jsonc
from swarm_bus.errors import Invalid
from swarm_bus.hosts.opencode import ORDERS

HOOKS = Path(__file__).with_name("hooks.js")
PERMISSIONS = Path(__file__).with_name("permissions.js")
_SETTINGS = "OPENCODE_CONFIG_CONTENT"


def to_install(plugin: Path, value: object) -> str:
    """A plugin's text, with what it has to know filled in."""
    filled = f"const installed = {json.dumps(value, indent=2)}"
    return plugin.read_text(encoding="utf-8").replace("const installed = null", filled)


def variables(
    env: Mapping[str, str],
    orders: Mapping[str, object],
    plugins: Sequence[Path],
    settings: Mapping[str, Mapping[str, object]],
) -> dict[str, str]:
    """What gives orders to the plugins, and adds plugins and settings to the user's own."""
    own = env.get(_SETTINGS, "")
    restored = {ORDERS: "", _SETTINGS: own}
    found = {ORDERS: json.dumps({**orders, "env": restored})}
    if not plugins:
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
