"""A question's options, and the alert that stands while the person has yet to answer one."""

from collections.abc import Sequence

from swarm_bus.delivery import message_texts
from swarm_bus.model import AlertKind, Kind, Message
from swarm_bus.model.agent import HUMAN, Agent
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    delivery_table,
    message_table,
    task_table,
)
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.delivery_table import Wait
from swarm_bus.util.text import excerpt, one_line, options_line

_QUOTED = 500  # characters


def with_options(body: str, options: Sequence[str]) -> str:
    """A question's text, which shows its options to any reader."""
    return f"{body.rstrip()}\n{options_line(options)}" if options else body


def follow(db: Database, sender: Agent, recipients: Sequence[Agent], message: Message) -> None:
    """Raise the alert for a question to the person, or clear the one that they have answered."""
    if message.kind is Kind.QUESTION and any(agent.is_human for agent in recipients):
        _raise(db, sender, message)
    if (sender.is_human or sender.is_human_elsewhere) and message.reply_to:
        alert_table.clear(db, sender.swarm_id, AlertKind.QUESTION, str(message.reply_to))


def clear_from(db: Database, asker: Agent) -> None:
    """End the alerts of a member who has gone. Its questions stay in the person's inbox."""
    for alert in alert_table.open_in(db, asker.swarm_id):
        if alert.kind is AlertKind.QUESTION and alert.agent == asker.name:
            alert_table.clear(db, asker.swarm_id, alert.kind, str(alert.message))


def raise_again(db: Database, asker: Agent, since: float) -> None:
    """For a member that is back in its conversation: the alerts that ended with no answer."""
    human = agent_table.by_name(db, asker.swarm_id, HUMAN)
    if not human:
        return
    for alert in alert_table.cleared_since(db, asker.swarm_id, since):
        if alert.kind is not AlertKind.QUESTION or alert.agent != asker.name or not alert.message:
            continue
        question = message_table.find(db, asker.swarm_id, alert.message)
        if question and not delivery_table.answer_to(db, Wait(question.id, asker.id, human.id)):
            _raise(db, asker, question)
            alert_table.set_options(db, question.id, alert.options)


def _raise(db: Database, asker: Agent, question: Message) -> None:
    next_step = f"Answer with `swarm reply {question.id} TEXT`."
    held = message_texts.tasks_held_by(
        asker.name, task_table.in_swarm(db, asker.swarm_id, finished=False)
    )
    text = f"{asker.name} asks: {_quote(question)}\n{next_step}{held}"
    concern = Concern(AlertKind.QUESTION, str(question.id), text, asker.name, message=question.id)
    alert_table.raise_once(db, asker.swarm_id, concern)


def _quote(message: Message) -> str:
    """The question, as far as it is short and from this machine."""
    if not message.remote and len(message.body) <= _QUOTED:
        return one_line(message.body)
    start = "(text from another machine)" if message.remote else excerpt(message.body, _QUOTED)
    return f"{start} (in full: `swarm show {message.id}`)"
