"""Where a team comes from, and what it is once it has been read."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from swarm_bus.store.team_table import TeamSettings
from swarm_bus.teams.order import Order

DEFAULT_PATH = "swarm.toml"


class Source(NamedTuple):
    """A file or a template, or else swarm.toml."""

    path: str | None = None
    template: str | None = None
    values: Mapping[str, str] = {}
    """For its `${NAME}`s. The one named `prompt` is the job, whether the file uses it or not."""


class Endpoint(NamedTuple):
    name: str
    url: str
    description: str | None
    token: str | None
    token_env: str | None
    insecure: bool = False
    """Its token may cross the network unencrypted."""


class Rules(NamedTuple):
    """How the team's work is built and checked."""

    name: str | None = None
    """The team's."""
    base: str | None = None
    setup: str | None = None
    check: str | None = None
    check_timeout: float = 1800
    variables: Mapping[str, str] = {}
    """What `setup` and `check` must be run with, since values are never written into them."""
    values: Mapping[str, str] = {}
    """Those that it takes to read these rules again. Like the variables, they may be secrets."""

    @property
    def digest(self) -> str:
        """By this, the command lines can be known again."""
        return sha256(ascii([self.setup, self.check]).encode()).hexdigest()


class Team(NamedTuple):
    name: str | None
    description: str | None
    folder: str
    agents: list[Order]
    endpoints: list[Endpoint]
    settings: TeamSettings
    rules: Rules
    prompt: str | None
    """The job, unless the entry member's own prompt has it already."""
    entry: str
    """The member that gets the job. Empty in a team that has no local member."""
    notes: list[str]
    """What the person should hear before it starts, such as a key that has no effect."""
