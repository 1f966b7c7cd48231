"""Where swarm's files go in a host's folder, by the host's own plan."""

import os
from collections.abc import Mapping
from pathlib import Path

from swarm_bus.hosts import HOSTS, Host, assets, versions
from swarm_bus.hosts.base.install import SCRIPT as SCRIPT
from swarm_bus.hosts.base.install import Plan
from swarm_bus.system.paths import Home

RECORD = "swarm/installed.json"


def present(env: Mapping[str, str]) -> list[Host]:
    """The hosts that this user has."""
    return [
        host
        for host in HOSTS.values()
        if os.path.isdir(host.folder(env)) or versions.is_installed(host, env)
    ]


def of_host(host: Host, env: Mapping[str, str]) -> Plan:
    """What a host says that it needs."""
    return host.install.plan(str(Path(host.folder(env), SCRIPT)), assets.HARMLESS.split())


def hook_script(host: Host, env: Mapping[str, str]) -> str:
    """The script that an install would write, for a plugin that keeps its own copy."""
    return assets.script(Home.find(env), of_host(host, env).script)


def skills_home(host: Host, env: Mapping[str, str]) -> Path:
    """The folder whose `skills` a host reads."""
    return Path(host.folder(env), of_host(host, env).skills_home)
