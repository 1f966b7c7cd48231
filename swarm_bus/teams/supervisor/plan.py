"""What the rules can ask for."""

from typing import NamedTuple

from swarm_bus.core.agent import Agent
from swarm_bus.model import AlertKind
from swarm_bus.store.alert_table import Concern

OTHERS_KINDS = (AlertKind.QUESTION, AlertKind.APPROVAL, AlertKind.LINK)
"""These alerts are raised and cleared elsewhere: by a question and its answer, or by the link."""


class Restart(NamedTuple):
    agent: Agent


class StopTurn(NamedTuple):
    """For a turn that no hook has stopped at the team's `max_tokens`."""

    agent: Agent


class EndLeases(NamedTuple):
    agent: Agent


class DropQuestions(NamedTuple):
    """Clear the alerts for what a member that will not come back has asked the person."""

    agent: Agent


class BeginOutage(NamedTuple):
    agent: Agent
    failed_at: float
    replied_at: float | None


class Retry(NamedTuple):
    agent: Agent
    key: str


class EndOutage(NamedTuple):
    agent: Agent


class SettleAttached(NamedTuple):
    """Say what became of mail that went with a prompt of the user's."""

    agent: Agent
    was_answered: bool


class Tell(NamedTuple):
    """A notice to a member, by name. Its key is how the rules know that it has been sent."""

    name: str
    text: str
    key: str


class Give(NamedTuple):
    task_id: int
    agent: Agent


class CloseVote(NamedTuple):
    vote_id: int
    dead: tuple[Agent, ...]


Action = (
    Restart
    | StopTurn
    | SettleAttached
    | EndLeases
    | DropQuestions
    | BeginOutage
    | Retry
    | EndOutage
    | Tell
    | Give
    | CloseVote
)


class Plan(NamedTuple):
    actions: list[Action]
    concerns: list[Concern]
    """All that hold now. An open alert that is not among them is cleared."""
    is_finished: bool
    """Nothing more can happen until the swarm's rows change."""
