"""Agent programs, behind one contract."""

from swarm_bus.hosts.base import Host
from swarm_bus.hosts.claude import Claude
from swarm_bus.hosts.codex import Codex

__all__ = ["HOSTS", "Host"]

HOSTS: dict[str, Host] = {host.name: host for host in (Claude(), Codex())}
