"""Which versions of the hosts swarm works with."""

from collections.abc import Mapping
from tempfile import TemporaryDirectory

from swarm_bus.errors import NotFound, TransportError
from swarm_bus.hosts.base import Host
from swarm_bus.model import Check
from swarm_bus.system import versions


def of_host(host: Host, env: Mapping[str, str]) -> Check:
    return versions.check([host.name, "--version"], host.oldest_version, env)


def is_installed(host: Host, env: Mapping[str, str]) -> bool:
    """The PATH is not enough: Cmux puts a wrapper there even if it has nothing to wrap."""
    try:
        with TemporaryDirectory() as scratch:  # a host may make its folder whatever it is asked
            versions.ask([host.name, "--version"], {**env, host.folder_variable: scratch})
    except NotFound:
        return False
    except TransportError:
        return True  # slow or broken, but there
    return True
