"""Teams: their files, starting them, and merging their work.

`document` finds and parses a team file, `team_file` turns that into a `Team`, and `up` starts it.
`merge` gathers the members' branches on the `merged_branch`, as far as they pass the `check`.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from swarm_bus.launch.spec import MemberSpec
from swarm_bus.store.team_table import TeamSettings


class TeamSource(NamedTuple):
    """A file or a template, or else swarm.toml."""

    path: str | None = None
    template: str | None = None
    values: Mapping[str, str] = {}
    """For its `${NAME}`s. The one named `prompt` is the job, whether the file uses it or not."""
    base: str | None = None
    """It takes the place of the file's."""


class Endpoint(NamedTuple):
    """A member that is an A2A server, and that swarm does not start."""

    name: str
    url: str
    description: str | None
    token: str | None
    token_env: str | None
    insecure: bool = False
    """Its token may cross the network unencrypted."""


class MergeRules(NamedTuple):
    """What the team's work starts from, and how it is built and checked."""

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
    """What a team file says, once it has been read and found valid."""

    name: str | None
    description: str | None
    folder: str
    agents: list[MemberSpec]
    endpoints: list[Endpoint]
    settings: TeamSettings
    rules: MergeRules
    prompt: str | None
    """The job, unless the entry member's own prompt has it already."""
    entry: str
    """The member that gets the job. Empty in a team that has no local member."""
    remarks: list[str]
    """What the person should hear before it starts, such as a key that has no effect."""
    max_iterations: int | None = None
    """How often a run's check may fail, if the file says."""
    job: str | None = None
    """What the team is asked to do: the person's `--prompt`, or else the file's `prompt`."""
