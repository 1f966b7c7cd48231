"""Agent programs, behind one contract."""

from collections.abc import Mapping

from swarm_bus.hosts.base import Host
from swarm_bus.hosts.claude import Claude
from swarm_bus.hosts.codex import Codex

__all__ = ["HOSTS", "Host", "claimed_by"]

HOSTS: dict[str, Host] = {host.name: host for host in (Claude(), Codex())}


def claimed_by(env: Mapping[str, str]) -> list[Host]:
    """The hosts that an environment says it comes from. Any may be a leak."""
    return [
        host
        for host in HOSTS.values()
        if env.get(host.session_variable) or env.get(host.tool_variable)
    ]
