"""Which versions of other programs swarm works with."""

import re
from collections.abc import Mapping
from shutil import which
from tempfile import TemporaryDirectory

from swarm_bus.errors import NotFound, TransportError
from swarm_bus.hosts import Host
from swarm_bus.model import Check, Health
from swarm_bus.system import programs

OLDEST_TMUX = "3.2"
_NO_SUCH_COMMAND = 127


def of_host(host: Host, env: Mapping[str, str]) -> Check:
    return _check([host.name, "--version"], host.oldest_version, env)


def of_tmux(env: Mapping[str, str]) -> Check:
    return _check(["tmux", "-V"], OLDEST_TMUX, env)


def is_installed(host: Host, env: Mapping[str, str]) -> bool:
    """The PATH is not enough: Cmux puts a wrapper there even if it has nothing to wrap."""
    try:
        with TemporaryDirectory() as scratch:  # Codex makes its folder whatever it is asked
            _ask([host.name, "--version"], {**env, host.folder_variable: scratch})
    except NotFound:
        return False
    except TransportError:
        return True  # slow or broken, but there
    return True


def _check(argv: list[str], oldest: str, env: Mapping[str, str]) -> Check:
    name = argv[0]
    try:
        said = _ask(argv, env)
    except (NotFound, TransportError) as error:
        return Check(name, Health.WARN, str(error), f"Put {name} on the PATH.")
    if not _numbers(said):
        return Check(name, Health.WARN, f"Its version is unknown. swarm needs {oldest} or later.")
    if _numbers(said) < _numbers(oldest):
        return Check(name, Health.FAIL, f"{said} is too old.", f"Upgrade to {oldest} or later.")
    return Check(name, Health.OK, said)


def _ask(argv: list[str], env: Mapping[str, str]) -> str:
    if not which(argv[0], path=env.get("PATH")):
        raise NotFound(f"{argv[0]} is not on the PATH.")
    done = programs.run(argv, env=env)
    if done.returncode == _NO_SUCH_COMMAND:
        raise NotFound(f"The {argv[0]} on the PATH is a wrapper, and finds nothing to run.")
    return done.stdout.strip()


def _numbers(text: str) -> list[int]:
    found = re.search(r"\d+(\.\d+)+", text)
    return [int(part) for part in found[0].split(".")] if found else []
