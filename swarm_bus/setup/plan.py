"""What a host's folder holds once swarm is installed."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from swarm_bus.hosts import HOSTS, versions
from swarm_bus.hosts.base import Entry, Host
from swarm_bus.setup.settings import Handler
from swarm_bus.system.paths import Home

SCRIPT = "swarm/hook.sh"
RECORD = "swarm/installed.json"

# Commands that talk, read and track work. Codex runs an allowed command outside its sandbox, so
# whatever starts programs, deletes, installs, serves or registers an endpoint still asks the user.
HARMLESS = (
    "join leave whoami members status swarms read workspaces help "
    "send broadcast ask reply inbox show log task lease release leases"
)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries hooks/ and skills/ inside the package; a checkout has them beside it.
ASSETS = _PACKAGE if (_PACKAGE / "skills").is_dir() else _PACKAGE.parent


def present(env: Mapping[str, str]) -> list[Host]:
    """The hosts that this user has."""
    return [
        host
        for host in HOSTS.values()
        if os.path.isdir(host.folder(env)) or versions.is_installed(host, env)
    ]


def skills() -> dict[str, str]:
    paths = sorted(ASSETS.glob("skills/*/SKILL.md"))
    return {str(path.relative_to(ASSETS)): path.read_text(encoding="utf-8") for path in paths}


def script(home: Home) -> str:
    text = (ASSETS / "hooks" / "hook.sh").read_text(encoding="utf-8")
    imports = dict.fromkeys([str(_PACKAGE.parent), sysconfig.get_path("platlib")])
    values = {"@PYTHON@": sys.executable, "@IMPORTS@": ":".join(imports), "@HOME@": home.root}
    for blank, value in values.items():
        text = text.replace(blank, shlex.quote(value), 1)
    return text


def hooks(host: Host, script: Path) -> list[Handler]:
    handlers = []
    for hook in host.hooks:
        command = hook_command(str(script), host.name, hook.event)
        fields = {"type": "command", "command": command, "timeout": 15, **hook.options}
        handlers.append(Handler(hook.trigger, hook.matcher, fields))
    return handlers


def hook_command(script: str, host: str, event: str) -> str:
    return shlex.join([script, host, event])


def rule_files(host: Host) -> dict[str, str]:
    return host.rule_files(HARMLESS.split())


def rules(host: Host) -> list[Entry]:
    return host.rule_entries(HARMLESS.split())
