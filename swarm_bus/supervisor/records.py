"""What the supervisor's rules decide on, and what they can ask for."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from swarm_bus.identity.topology import Topology
from swarm_bus.launch.exits import Ending
from swarm_bus.launch.fallback import Prospects
from swarm_bus.model import AlertKind, State, Task, Vote
from swarm_bus.model.agent import Agent, Failure, Profile
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.conversation_table import Spent
from swarm_bus.store.delivery_table import Undelivered
from swarm_bus.system.config import Config

OTHERS_KINDS = (AlertKind.QUESTION, AlertKind.APPROVAL, AlertKind.LINK, AlertKind.FORGE)
"""These alerts are raised and cleared elsewhere: by a question and its answer, or by a plug-in."""


class Rows(NamedTuple):
    """What the store holds of a swarm."""

    agents: Sequence[Agent] = ()
    """The members that are agent programs on this machine. No other is watched."""
    tasks: Sequence[Task] = ()
    """Those that are unfinished, best first."""
    has_every_task: bool = True
    """Or else only those that may move next."""
    moved_at: Mapping[int, float] = {}
    """When the state or owner of each of them last changed."""
    declined: Set[tuple[int, str]] = frozenset()
    """Each task's id with the name of each member that has rejected or released it."""
    undelivered: Mapping[int, Undelivered] = {}
    """By their id, for those of the agents that have some."""
    lease_holders: Set[str] = frozenset()
    alerts: Sequence[Concern] = ()
    """Those that are open, whoever raised them."""
    asking: Set[str] = frozenset()
    """The names of the members whose dialog one of those stands for."""
    sent: Mapping[str, float] = {}
    """When each notice that the rules asked for was stored, by its key."""
    is_autonomous: bool = False
    read_only: Set[int] = frozenset()
    """The ids of the agents that can change no file."""
    max_tokens: int | None = None
    max_cost: float | None = None
    votes: Sequence[Vote] = ()
    """Those that are open."""
    profiles: Mapping[int, Profile] = {}
    """By their id, for those of the agents that have one."""
    elsewhere: Set[str] = frozenset()
    """The names of the members on other machines."""
    topology: Topology = Topology()
    wakes: Mapping[int, Sequence[float]] = {}
    """By their id, when the members were lately woken."""


class Watched(NamedTuple):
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
    new_starts: Sequence[float] | None = None
    """Of one that has outgrown its conversation: when it has lately been given a new one.

    None if swarm cannot start it again.
    """
    prospects: Prospects = Prospects()
    """Asked only once a turn has failed, or at a dialog."""


class SwarmFacts(NamedTuple):
    """All that the rules decide on, apart from the time."""

    rows: Rows
    members: Sequence[Watched]
    config: Config
    tokens_used: int = 0
    """Counted only where there is a limit."""
    awake_since: float = 0
    """When the machine last woke from sleep, or its clock was set."""
    progress_at: float = 0
    """When a task or a commit last moved, or the person wrote. Asked only after many wakes."""
    is_overspending: bool = False
    """Tokens have been used since the last look, though the limit had been reached by then."""
    cost: float = 0
    """In dollars. Counted only under `max_cost`, as is the next."""
    without_price: Mapping[str, str] = {}
    """By a member's name, a model of its whose price is unknown."""

    @property
    def is_budget_spent(self) -> bool:
        return Spent(self.tokens_used, self.cost).reaches(self.rows.max_tokens, self.rows.max_cost)


# The actions that the rules can ask for.


class RestartMember(NamedTuple):
    agent: Agent
    has_outgrown: bool = False
    """Its conversation is too long for its model, and so it gets a new one."""


class FallBack(NamedTuple):
    """Have a member go on as another agent of its list."""

    agent: Agent
    to: str
    failure: Failure
    replied_at: float | None


class StopTurn(NamedTuple):
    """For a turn that no hook has stopped at the team's limit."""

    agent: Agent


class EndLeases(NamedTuple):
    agent: Agent


class DropQuestions(NamedTuple):
    """Clear the alerts for what a member that will not come back has asked the person."""

    agent: Agent


class BeginOutage(NamedTuple):
    """An outage lasts from a failed turn until the member's model answers again."""

    agent: Agent
    failure: Failure
    replied_at: float | None


class Retry(NamedTuple):
    agent: Agent
    key: str


class EndOutage(NamedTuple):
    agent: Agent


class SettleMailWithPrompt(NamedTuple):
    """Say what became of mail that went with a prompt of the user's."""

    agent: Agent
    was_answered: bool


class Tell(NamedTuple):
    """A notice to a member, by name. Its key is how the rules know that it has been sent."""

    name: str
    text: str
    key: str


class Give(NamedTuple):
    """Assign a task that has no owner."""

    task_id: int
    agent: Agent


class CloseVote(NamedTuple):
    vote_id: int
    dead: tuple[Agent, ...]


Action = (
    RestartMember
    | FallBack
    | StopTurn
    | SettleMailWithPrompt
    | EndLeases
    | DropQuestions
    | BeginOutage
    | Retry
    | EndOutage
    | Tell
    | Give
    | CloseVote
)


class Decisions(NamedTuple):
    actions: list[Action]
    concerns: list[Concern]
    """What needs the person now. Each becomes an alert, and any other open alert is cleared."""
    is_finished: bool
    """Nothing more can happen until the swarm's rows change."""
