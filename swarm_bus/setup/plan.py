"""What a host's folder holds once swarm is installed: its own plan, the skills and the script."""

import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from swarm_bus.hosts import HOSTS, Host, versions
from swarm_bus.hosts.base.install import Plan, ScriptPlan
from swarm_bus.system.paths import Home

SCRIPT = "swarm/hook.sh"
RECORD = "swarm/installed.json"

# Commands that talk, read and track work. A host may run an allowed command outside its sandbox, so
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


def of_host(host: Host, env: Mapping[str, str]) -> Plan:
    """What a host says that it needs."""
    return host.install.plan(str(Path(host.folder(env), SCRIPT)), HARMLESS.split())


def skills_home(host: Host, env: Mapping[str, str]) -> Path:
    """The folder whose `skills` a host reads."""
    return Path(host.folder(env), of_host(host, env).skills_home)


def skills() -> dict[str, str]:
    """The skills' texts, by their paths in a host's home for them."""
    paths = sorted(ASSETS.glob("skills/*/SKILL.md"))
    return {str(path.relative_to(ASSETS)): path.read_text(encoding="utf-8") for path in paths}


def script(home: Home, for_host: ScriptPlan) -> str:
    """The hook script, with its blanks filled in."""
    imports = dict.fromkeys([str(_PACKAGE.parent), sysconfig.get_path("platlib")])
    values = {
        "@PYTHON@": shlex.quote(sys.executable),
        "@IMPORTS@": shlex.quote(":".join(imports)),
        "@HOME@": shlex.quote(home.root),
        "@SESSION_KEY@": shlex.quote(f'"{for_host.session_key}"'),
        "@LAUNCH_MARK@": shlex.quote(for_host.launch_mark),
        "@SUBAGENT_MARK@": shlex.quote(for_host.subagent_mark),
        "@SLEEPING@": for_host.sleeping,
    }
    template = (ASSETS / "hooks" / "hook.sh").read_text(encoding="utf-8")
    return re.sub("@[A-Z_]+@", lambda blank: values[blank[0]], template)
