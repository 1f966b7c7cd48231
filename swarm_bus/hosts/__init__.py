"""Agent programs, a folder each, behind the contract in `base`."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from swarm_bus.hosts.base import Host

__all__ = ["AGENTS", "AGENT_VARIABLES", "DEFAULT_HOST", "HOSTS", "IS_AGENT", "Host", "claimed_by"]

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


def _acp_agents() -> Mapping[str, Host]:
    named: Mapping[str, Host] = import_module(f"{__name__}.acp").NAMED
    return named


class _WithAcp(Mapping[str, Host]):
    """The table of ACP agents is imported only for a name that is no host's."""

    def __getitem__(self, name: str) -> Host:
        return HOSTS[name] if name in NAMES or not name else _acp_agents()[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*NAMES, *_acp_agents()])

    def __len__(self) -> int:
        return len(NAMES) + len(_acp_agents())


HOSTS: Mapping[str, Host] = _Registry()
AGENTS: Mapping[str, Host] = _WithAcp()
"""All that swarm can start: the hosts, and the agents that speak ACP."""


def claimed_by(env: Mapping[str, str]) -> list[Host]:
    """The hosts that an environment says it comes from. Any may be a leak."""
    return [
        host
        for host in HOSTS.values()
        if env.get(host.session_variable) or env.get(host.tool_variable)
    ]
