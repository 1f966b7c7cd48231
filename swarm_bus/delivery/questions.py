"""The alert that stands for as long as a question to the person waits for its answer."""

from collections.abc import Sequence

from swarm_bus.core import stakes
from swarm_bus.core.agent import Agent
from swarm_bus.core.text import excerpt, one_line
from swarm_bus.model import AlertKind, Kind, Message
from swarm_bus.store import Database, alert_table, task_table
from swarm_bus.store.alert_table import Concern

_QUOTED = 500  # characters


def follow(db: Database, sender: Agent, recipients: Sequence[Agent], message: Message) -> None:
    """Raise the alert for a question to the person, or clear the one that they have answered."""
    if message.kind is Kind.QUESTION and any(agent.is_human for agent in recipients):
        next_step = f"Answer with `swarm reply {message.id} TEXT`."
        held = stakes.held(sender.name, task_table.in_swarm(db, sender.swarm_id, finished=False))
        text = f"{sender.name} asks: {_quote(message)}\n{next_step}{held}"
        cause = str(message.id)
        concern = Concern(AlertKind.QUESTION, cause, text, sender.name, message=message.id)
        alert_table.raise_once(db, sender.swarm_id, concern)
    if (sender.is_human or sender.is_human_elsewhere) and message.reply_to:
        alert_table.clear(db, sender.swarm_id, AlertKind.QUESTION, str(message.reply_to))


def clear_from(db: Database, asker: Agent) -> None:
    """End the alerts of a member who has gone. Its questions stay in the person's inbox."""
    for alert in alert_table.open_in(db, asker.swarm_id):
        if alert.kind is AlertKind.QUESTION and alert.agent == asker.name:
            alert_table.clear(db, asker.swarm_id, alert.kind, str(alert.message))


def _quote(message: Message) -> str:
    """The question, as far as it is short and from this machine."""
    if not message.remote and len(message.body) <= _QUOTED:
        return one_line(message.body)
    start = "(text from another machine)" if message.remote else excerpt(message.body, _QUOTED)
    return f"{start} (in full: `swarm show {message.id}`)"
