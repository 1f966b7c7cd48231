"""The secrets that swarm knows of on this machine."""

import os
from collections.abc import Iterator, Mapping

from swarm_bus.core.secrets import TOKEN, Mask, Secret, in_variables
from swarm_bus.store import environments, tokens
from swarm_bus.system.paths import Home


def known(home: Home, *envs: Mapping[str, str]) -> Iterator[Secret]:
    """Its own tokens, and those among the variables of this process, of teams, and in `envs`."""
    yield from ((TOKEN, token) for token in tokens.every(home))
    for env in (os.environ, *envs, *environments.every(home)):
        yield from in_variables(env)


def mask(home: Home, *envs: Mapping[str, str]) -> Mask:
    """For any text that is shown, posted or sent to another machine, but mail and tasks."""
    return Mask(known(home, *envs))
