"""A failed turn, and the member's mail from then until its model answers again.

Whoever sees a turn fail only reports it. The supervisor's rules decide what follows.

Most hosts keep a failed turn's prompt in the conversation, and the model gets it with the next. So
mail that went with that turn is not sent again. It counts as unread until the model has answered,
and so is not lost if the conversation is. Other mail waits, and only a request to continue goes.
Where a host has dropped that prompt, its mail waits with the rest.
"""

from collections.abc import Sequence

from swarm_bus.delivery import mailbox
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Kind, Stage, State
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table, delivery_table, event_table
from swarm_bus.store.delivery_table import MailFilter

_UNANSWERED = "in its conversation, but the turn failed: waits for the model"
_DROPPED = "the turn failed, and was taken back: waits for the model"
_CONTINUE = "Your last turn ended on an error. Continue where you left off."
_MAX_ERROR = 4000
_MOST_LOSSES = 3


def report(db: Database, agent: Agent, failure: Failure, losses: Sequence[float] = ()) -> None:
    """Store that the member's turn has failed, and why.

    If its conversation was lost with it, `losses` has when each such turn in a row began.
    """
    from swarm_bus.store import secrets  # which would delay every hook

    text = secrets.mask(db.home)(failure.text)[:_MAX_ERROR]
    # The supervisor counts the tries of each conversation apart, and so would never give up.
    is_final = failure.is_final or len(losses) > _MOST_LOSSES
    with db.write():
        if losses:
            handed = delivery_table.read_since(db, agent, losses[-1])
            mailbox.mark_unread(db, agent, handed, Stage.QUEUED, "its conversation was lost")
        agent_table.set_failure(db, agent, failure._replace(text=text, is_final=is_final))
        agent_table.set_activity(db, agent, State.FAILED)
        _withdraw_retry(db, agent, "that try has failed")  # before its hooks ran


def begin(db: Database, agent: Agent, failure: Failure, replied_at: float | None) -> None:
    """Hold the member's mail, with what it was handed since its model last replied."""
    from swarm_bus.store import secrets

    why = failure._replace(text=secrets.mask(db.home)(failure.text)).summary
    host = HOSTS.get(agent.binding.host or "")
    is_dropped = bool(host and host.sessions.has_dropped_prompt(agent.binding))
    with db.write():
        agent_table.begin_outage(db, agent, failure.at)
        event_table.record(
            db, agent.swarm_id, "outage", name=agent.name, reason=why, is_limit=failure.is_limit
        )
        if replied_at:
            handed = delivery_table.read_since(db, agent, max(replied_at, agent.joined_at))
            hold(db, agent, handed, is_dropped=is_dropped)


def hold(db: Database, agent: Agent, ids: set[int], *, is_dropped: bool) -> None:
    """Keep the mail that went with a failed turn, whose prompt may have been dropped."""
    stage, reason = (Stage.QUEUED, _DROPPED) if is_dropped else (Stage.SENT, _UNANSWERED)
    mailbox.mark_unread(db, agent, ids, stage, reason)


def take_back(db: Database, agent: Agent) -> None:
    """Queue again the mail that was held in a conversation which the member no longer has."""
    with db.write():
        kept = mailbox.messages_of(mailbox.unread(db, agent, only=MailFilter(reason=_UNANSWERED)))
        if kept:
            hold(db, agent, {message.id for message in kept}, is_dropped=True)


def unanswered(db: Database, agent: Agent, replied_at: float | None) -> set[int]:
    """The ids of the mail that counts as read, though the member's model has not replied since."""
    return delivery_table.read_since(db, agent, max(replied_at or 0, agent.reserved_at))


def hand_on(db: Database, agent: Agent, replied_at: float | None) -> None:
    """Leave what its model has not answered to the agent that takes over, as a possible repeat."""
    with db.write():
        handed = unanswered(db, agent, replied_at)
        mailbox.mark_unread(db, agent, handed, Stage.QUEUED, "another agent takes over")
        unread = mailbox.messages_of(mailbox.unread(db, agent))
        retries = [each for each in unread if each.kind is Kind.NOTICE and each.body == _CONTINUE]
        mailbox.advance(db, agent, retries, Stage.FAILED, "withdrawn: another agent takes over")


def retry(db: Database, agent: Agent, key: str) -> None:
    """Ask the member to continue. The notice is stored under `key`."""
    with db.write():
        notice = mailbox.add(db, None, [agent], _CONTINUE, kind=Kind.NOTICE, key=key)
        agent_table.set_retry(db, agent, notice)


def has_retry_waiting(db: Database, agent: Agent) -> bool:
    """Whether a request to continue has yet to reach the member."""
    passing = agent.binding.let_through
    return bool(passing and mailbox.among(db, agent, passing))


def _withdraw_retry(db: Database, agent: Agent, why: str) -> None:
    """Take back any request to continue that has not reached the member."""
    waiting = mailbox.among(db, agent, agent.binding.let_through or set())
    mailbox.advance(db, agent, waiting, Stage.FAILED, f"withdrawn: {why}")


def end(db: Database, agent: Agent) -> Agent:
    """Let the member's mail go again, and return the member as it is then."""
    if not agent.binding.outage_since:
        return agent
    with db.write():
        kept = mailbox.unread(db, agent, only=MailFilter(reason=_UNANSWERED))
        mailbox.advance(db, agent, mailbox.messages_of(kept), Stage.READ)
        _withdraw_retry(db, agent, "it went on by itself")
        agent_table.end_outage(db, agent)
        event_table.record(db, agent.swarm_id, "recovery", name=agent.name)
        return agent_table.reload(db, agent.id)
