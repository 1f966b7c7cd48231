"""Asking another program for its version, and judging the answer."""

import re
from collections.abc import Mapping
from shutil import which

from swarm_bus.errors import NotFound, TransportError
from swarm_bus.model.upkeep import Check, Health
from swarm_bus.system import programs

_NO_SUCH_COMMAND = 127
_PATIENCE = 20  # a Node program on a busy machine takes seconds to say even this


def check(argv: list[str], oldest: str, env: Mapping[str, str]) -> Check:
    """Whether the version that a command prints is `oldest` or later."""
    name = argv[0]
    try:
        said = ask(argv, env)
    except (NotFound, TransportError) as error:
        return Check(name, Health.WARN, str(error), f"Put {name} on the PATH.")
    if not _numbers(said):
        return Check(name, Health.WARN, f"Its version is unknown. swarm needs {oldest} or later.")
    if _numbers(said) < _numbers(oldest):
        return Check(name, Health.FAIL, f"{said} is too old.", f"Upgrade to {oldest} or later.")
    return Check(name, Health.OK, said)


def check_if_installed(
    argv: list[str], oldest: str, env: Mapping[str, str], *, in_use: bool
) -> Check | None:
    """The same for a program that is optional. Too old is only a warning, unless it is in use."""
    if not which(argv[0], path=env.get("PATH")):
        return None
    found = check(argv, oldest, env)
    if found.health is Health.FAIL and not in_use:
        return found._replace(health=Health.WARN)
    return found


def ask(argv: list[str], env: Mapping[str, str]) -> str:
    """What the command prints. Raises `NotFound` if the program is not really there."""
    if not which(argv[0], path=env.get("PATH")):
        raise NotFound(f"{argv[0]} is not on the PATH.")
    done = programs.run(argv, env=env, timeout=_PATIENCE)
    if done.returncode == _NO_SUCH_COMMAND:
        raise NotFound(f"The {argv[0]} on the PATH is a wrapper, and finds nothing to run.")
    return done.stdout.strip()


def _numbers(text: str) -> list[int]:
    found = re.search(r"\d+(\.\d+)+", text)
    return [int(part) for part in found[0].split(".")] if found else []
