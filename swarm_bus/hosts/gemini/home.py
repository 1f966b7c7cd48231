"""A home for one runner's Gemini CLI: the user's own, but for its hooks, variables and policy.

No flag gives a session hooks. So the settings are a copy, and everything else is a link.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from swarm_bus.core import jsonc
from swarm_bus.errors import Invalid
from swarm_bus.hosts import assets
from swarm_bus.hosts.gemini import HOST
from swarm_bus.hosts.gemini.install import POLICY, SETTINGS, policy_allowing
from swarm_bus.system.config import read_text
from swarm_bus.system.programs import MARK

# In GitHub Actions, a command gets only the variables that are allowed under this setting.
_REDACTION = "environmentVariableRedaction"
_NEEDED = ("SWARM_HOME", "SWARM_NAME", "SWARM_AGENT_NAME", MARK)


def make(home: Path, env: Mapping[str, str], hooks: Mapping[str, Sequence[object]]) -> None:
    """Fill a folder that is new, and the runner's own."""
    users = Path(HOST.folder(env))
    own = home / users.name
    policy = own / POLICY
    settings = _own_settings(users / SETTINGS, hooks)
    for lasting in ("tmp", "history"):  # conversations have to outlast the runner
        (users / lasting).mkdir(parents=True, exist_ok=True)
    home.mkdir(mode=0o700, parents=True)  # the settings may hold secrets
    policy.parent.mkdir(parents=True)
    policy.write_text(policy_allowing(assets.HARMLESS.split()), encoding="utf-8")
    (own / SETTINGS).write_text(json.dumps(settings), encoding="utf-8")
    _link_the_rest(users / policy.parent.name, policy.parent)
    _link_the_rest(users, own)
    for name in (".agents", ".env"):
        if (users.parent / name).exists():
            (home / name).symlink_to(users.parent / name)


def _own_settings(path: Path, hooks: Mapping[str, Sequence[object]]) -> dict[str, Any]:
    text = read_text(str(path)) if path.exists() else ""
    try:
        settings = dict(json.loads(jsonc.strict(text).strip() or "{}"))
        for trigger, groups in hooks.items():
            settings.setdefault("hooks", {}).setdefault(trigger, []).extend(groups)
        redaction = settings.setdefault("security", {}).setdefault(_REDACTION, {})
        redaction.setdefault("allowed", []).extend(_NEEDED)
    except (ValueError, TypeError, AttributeError) as error:
        raise Invalid(f"{path} does not hold valid settings: {error}. Mend it.") from error
    return settings


def _link_the_rest(source: Path, target: Path) -> None:
    for path in source.glob("*"):
        if not os.path.lexists(target / path.name):
            (target / path.name).symlink_to(path)
