"""Handing mail to an agent through the output of a hook."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarm_bus.delivery import mailbox, message_texts
from swarm_bus.model import Stage
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, delivery_table, markers
from swarm_bus.store.delivery_table import MailFilter, Pending

MAX_BYTES = 9_500  # hosts cut a hook's output at about 10,000
POINTED_TO = "a pointer was shown; the text is unread"
_MAX_WHOLE = 8_500
_UNSEEN = "its prompt was blocked or taken back; unread in the inbox"
_LOCK_WAIT = 3.0
_FOOTER_ROOM = 80
_MAX_MESSAGES = 300
# A message that is too long for a hook gets one pointer, and is then left to `swarm inbox`.
_FOR_HOOKS = MailFilter(skip_sent_over=_MAX_WHOLE)


@contextmanager
def offer(db: Database, agent: Agent, room: int) -> Iterator[list[str]]:
    """Yield the mail that fits in `room` bytes. It counts as read unless the block raises."""
    with mailbox.locked(db, agent, _LOCK_WAIT) as held:
        only = _FOR_HOOKS._replace(ids=agent.binding.let_through)
        waiting = mailbox.unread(db, agent, _MAX_MESSAGES, only) if held else []
        whole, pointed, lines = _pack(waiting, room - _FOOTER_ROOM)
        left = mailbox.count(db, agent) - len(lines) if lines else 0
        if left and not agent.binding.outage_since:
            lines.append(f"[SWARM] {left} more unread. They follow, or run `swarm inbox`.")
        with mailbox.claim(db, agent, whole + pointed):
            yield lines
        if held:
            _record(db, agent, whole, pointed)


def confirm(db: Database, agent: Agent, prompt: str) -> None:
    """Mark as read what the prompt holds in full. An id alone proves nothing."""
    messages = mailbox.among(db, agent, message_texts.ids_in(prompt))
    shown = [
        message
        for message in messages
        if any(line in prompt for line in message_texts.either_way(message))
    ]
    mailbox.advance(db, agent, shown, Stage.READ)


def note_mail_with_prompt(db: Database, agent: Agent, at: float) -> None:
    """Record that a hook has added mail to a prompt of the user's.

    Hosts run that hook on Enter, so the prompt may yet be blocked or taken back, with the mail.
    """
    if not agent.binding.attached_at:
        agent_table.set_attached_at(db, agent, at)


def settle_mail_with_prompt(db: Database, agent: Agent, *, was_answered: bool) -> None:
    """Make such mail unread again, unless the model has answered since it was added."""
    since = agent.binding.attached_at
    if not since:
        return
    with db.write():
        if not was_answered:
            handed = delivery_table.read_since(db, agent, since)
            mailbox.mark_unread(db, agent, handed, Stage.SENT, _UNSEEN)
        agent_table.set_attached_at(db, agent, 0)


def _record(db: Database, agent: Agent, whole: list[Pending], pointed: list[Pending]) -> None:
    """Record what the hook has said, and whether it has left anything to do."""
    with db.write():
        mailbox.advance(db, agent, mailbox.messages_of(whole), Stage.READ)
        mailbox.advance(db, agent, mailbox.messages_of(pointed), Stage.SENT, POINTED_TO)
        if not mailbox.unread(db, agent, 1, _FOR_HOOKS, awaited=True):
            markers.clear_mail(db.home, agent)
        if not mailbox.wants_waking(db, agent):
            agent_table.set_due(db, agent.id, False)


def _pack(mail: list[Pending], room: int) -> tuple[list[Pending], list[Pending], list[str]]:
    """Of what fits: the mail that goes whole, the mail that is pointed to, and their lines."""
    whole: list[Pending] = []
    pointed: list[Pending] = []
    lines: list[str] = []
    for pending in mail:
        message = pending.message
        fits = not message.remote and len(message.body.encode()) <= _MAX_WHOLE
        line = message_texts.in_full(message) if fits else ""
        if not fits or len(line.encode()) > _MAX_WHOLE + 400:  # escapes make text longer
            if pending.stage is Stage.SENT:
                continue
            fits, line = False, message_texts.pointer(message)
        room -= len(line.encode()) + 1
        if room < 0:
            break
        (whole if fits else pointed).append(pending)
        lines.append(line)
    return whole, pointed, lines
