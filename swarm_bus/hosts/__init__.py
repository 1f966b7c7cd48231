"""Agent programs, a folder each, behind the contract in `base`."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from swarm_bus.hosts.base import Host

__all__ = ["AGENT_VARIABLES", "DEFAULT_HOST", "HOSTS", "IS_AGENT", "Host", "claimed_by"]

NAMES = ("claude", "codex", "gemini", "opencode", "copilot")
DEFAULT_HOST = NAMES[0]
IS_AGENT = "SWARM_IS_AGENT"
AGENT_VARIABLES = (IS_AGENT, "CURSOR_AGENT")
"""Each marks the commands of an agent program that is none of the hosts."""


class _Registry(Mapping[str, Host]):
    """The hosts by name. Each is imported when it is first asked for."""

    def __getitem__(self, name: str) -> Host:
        if name not in NAMES:
            raise KeyError(name)
        host: Host = import_module(f"{__name__}.{name}").HOST
        return host

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)


HOSTS: Mapping[str, Host] = _Registry()


def claimed_by(env: Mapping[str, str]) -> list[Host]:
    """The hosts that an environment says it comes from. Any may be a leak."""
    return [
        host
        for host in HOSTS.values()
        if env.get(host.session_variable) or env.get(host.tool_variable)
    ]
