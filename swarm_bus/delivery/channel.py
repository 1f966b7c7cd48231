"""Giving mail to an idle agent through its host's own channel, which presses no key."""

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import briefing, lines, mailbox
from swarm_bus.delivery.lines import Step
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Waker
from swarm_bus.model import Stage
from swarm_bus.store import Database, markers


def to(db: Database, agent: Agent) -> Waker | None:
    """The host's own way in, if the waiting mail can take it.

    The model is told that such text is not its user's, so theirs is always typed.
    """
    binding = agent.binding
    host = HOSTS.get(binding.host or "")
    is_deaf = binding.details.get(lines.DEAF) == binding.process
    if not host or not agent.hooked or is_deaf or lines.step_of(agent) is not Step.SETTLED:
        return None
    channel = host.sessions.channel(binding)
    waiting = mailbox.queued(db, agent, lines.FITS_ON_A_LINE) if channel else []
    return channel if waiting and not any(each.message.from_user for each in waiting) else None


def may_be_in_box(agent: Agent) -> bool:
    """Whether the last line was typed. Esc puts such a line back in the box, but no posted one."""
    return bool(agent.typed) and not agent.binding.details.get(lines.WAS_POSTED)


def post(db: Database, agent: Agent, channel: Waker) -> bool | None:
    """Post waiting mail, and return whether it was taken. None if it must go another way.

    The caller holds the locks.
    """
    messages, line = lines.next_line(db, agent, agent.binding)
    if not messages or any(message.from_user for message in messages):  # it has only just come
        return None
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        lines.note(db, agent, Step.POSTED, [line])
        briefing.prepare(db, agent, messages)
    if not channel(line):
        with db.write():
            mailbox.advance(db, agent, messages, Stage.QUEUED)
            lines.note(db, agent, Step.SETTLED, [])
            markers.drop_answer(db.home, agent.binding)
        return None
    agent = agent._replace(typed=line)
    return lines.submit(db, agent, agent.binding, messages, None, Step.POSTED)
