"""All that the rules decide on."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from swarm_bus.core.agent import Agent
from swarm_bus.core.failure import Failure
from swarm_bus.core.profile import Profile
from swarm_bus.core.topology import Topology
from swarm_bus.model import State, Task, Vote
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.delivery_table import Undelivered
from swarm_bus.system.config import Config
from swarm_bus.teams.endings import Ending


class Rows(NamedTuple):
    """What the store holds of a swarm."""

    agents: Sequence[Agent] = ()
    """The members that are agent programs on this machine. No other is watched."""
    tasks: Sequence[Task] = ()
    """Those that are unfinished, best first."""
    moved_at: Mapping[int, float] = {}
    """When the state or owner of each of them last changed."""
    declined: Set[tuple[int, str]] = frozenset()
    """Each task's id with the name of each member that has rejected or released it."""
    undelivered: Mapping[int, Undelivered] = {}
    """By their id, for those of the agents that have some."""
    lease_holders: Set[str] = frozenset()
    alerts: Sequence[Concern] = ()
    """Those that are open, whoever raised them."""
    sent: Mapping[str, float] = {}
    """When each notice that the rules asked for was stored, by its key."""
    is_autonomous: bool = False
    read_only: Set[int] = frozenset()
    """The ids of the agents that can change no file."""
    max_tokens: int | None = None
    votes: Sequence[Vote] = ()
    """Those that are open."""
    profiles: Mapping[int, Profile] = {}
    """By their id, for those of the agents that have one."""
    elsewhere: Set[str] = frozenset()
    """The names of the members on other machines."""
    topology: Topology = Topology()
    wakes: Mapping[int, Sequence[float]] = {}
    """By their id, when the members were lately woken."""


class Member(NamedTuple):
    """How a watched member stands."""

    agent: Agent
    state: State
    since: float
    """When that state began."""
    active_at: float
    """Its last sign of life."""
    failure: Failure | None = None
    replied_at: float | None = None
    """When its model last answered. Asked only once a turn has failed, or may not have begun."""
    retrying: bool = False
    """A request to continue has yet to reach it."""
    called_at: float = 0
    """When the person last wrote to it, if that is unread. Asked only once a turn has failed."""
    ending: Ending | None = None
    """Of one that is gone. None until its tab has recorded how."""
    restarts: Sequence[float] = ()
    """Of one that is gone: when it has lately been started again after a crash."""


class Facts(NamedTuple):
    rows: Rows
    members: Sequence[Member]
    config: Config
    tokens_used: int = 0
    """Counted only where there is a limit."""
    awake_since: float = 0
    """When the machine last woke from sleep, or its clock was set."""
    progress_at: float = 0
    """When a task or a commit last moved, or the person wrote. Asked only after many wakes."""
    is_overspending: bool = False
    """Tokens have been used since the last look, though the limit had been reached by then."""

    @property
    def is_budget_spent(self) -> bool:
        return self.rows.max_tokens is not None and self.tokens_used >= self.rows.max_tokens
