"""Team files. All of one is checked before anything starts, and problems come with their lines."""

from collections.abc import Mapping

from swarm_bus.teams.teamfile import document
from swarm_bus.teams.teamfile.reader import Reader
from swarm_bus.teams.teamfile.team import DEFAULT_PATH, Endpoint, Rules, Source, Team
from swarm_bus.teams.teamfile.values import JOB

__all__ = ["DEFAULT_PATH", "JOB", "Endpoint", "Rules", "Source", "Team", "read", "rules"]


def read(source: Source, env: Mapping[str, str], *, is_trusted: bool = True) -> Team:
    """The team in a file, in the swarm.toml of a folder, or in a template.

    If that is not trusted, it cannot make swarm run a program or send anything elsewhere.
    """
    found = document.load(source)
    return Reader(found if is_trusted else found.disarmed(), source, env).team()


def rules(source: Source, env: Mapping[str, str]) -> Rules:
    """A team's rules alone, which can be had where its members could not be started."""
    return Reader(document.load(source), source, env).rules()
