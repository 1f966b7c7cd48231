"""How a start begins: in which conversation, and with which words."""

from typing import NamedTuple

from swarm_bus.core.agent import Agent, Binding
from swarm_bus.delivery import briefing, mailbox, usage
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Kind, Message, Stage, State
from swarm_bus.store import Database, delivery_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system import processes
from swarm_bus.teams.order import CUSTOM, Order
from swarm_bus.work import tasks

CARRY_ON = (
    "[SWARM] Your program was started again. Carry on where you left off. Whatever was running "
    "has stopped, so check how far it got."
)
_IDLE = "There is nothing to do until mail comes: just say that you are ready."


class Opening(NamedTuple):
    prompt: str | None
    """None starts no turn."""
    session: str | None = None
    """The conversation to resume."""
    note: str | None = None
    """Why an earlier conversation is not resumed."""
    reprise: str | None = CARRY_ON
    """What to say at the next start, if no hook tells how far this one got."""
    held: str | None = None
    """Words that have to wait, since the team's tokens are spent or only mail reaches it."""


def anew(db: Database, agent: Agent, order: Order, parent: str | None = None) -> Opening:
    """A new conversation. With a runner and nothing to do, it begins only when mail comes."""
    if order.agent == CUSTOM and not agent.binding.has_runner:  # only mail can reach it
        return Opening(None, reprise=order.prompt, held=order.prompt)
    may_wait = agent.binding.has_runner and not order.prompt and not tasks.held_by(db, agent)
    return Opening(None if may_wait else first_words(db, agent, order, parent))


def first_words(db: Database, agent: Agent, order: Order, parent: str | None = None) -> str:
    """Who the agent is, and then the user's words."""
    by = f', started by "{parent}"' if parent else ""
    welcome = (
        f'You have joined swarm "{agent.swarm}" as "{agent.name}"{by}. Mail from its members '
        "arrives by itself; write with `swarm send NAME 'text'`, as the swarm skill describes."
    )
    idle = "" if agent.binding.has_runner else _IDLE
    held = ", ".join(str(task.id) for task in tasks.held_by(db, agent))
    if held:
        welcome += f" Unfinished tasks came with the name: {held}. See `swarm task show ID`."
        idle = "Carry on with them."
    circumstances = briefing.circumstances(agent, read_only=order.read_only)
    parts = [welcome, *circumstances, order.persona, order.prompt or idle]
    return "\n\n".join(filter(None, parts))


def again(db: Database, agent: Agent, order: Order, before: Agent, last: LastLaunch) -> Opening:
    """The conversation that the member had `before`, if it can go on."""
    session = before.binding.session or last.session
    earlier = Order(**last.recipe.order)
    obstacle = _obstacle(order, earlier, agent.binding._replace(session=session))
    if order.agent == CUSTOM:  # which has none
        is_done = agent.binding.has_runner and before.activity is State.IDLE
        return Opening(None) if is_done else anew(db, agent, order)
    if before.activity is State.BUSY and HOSTS[order.agent].takes_back_turns:
        lost = delivery_table.read_since(db, agent, before.activity_since or before.joined_at)
        mailbox.mark_unread(db, agent, lost, Stage.QUEUED, "its turn was cut short")
    if session and before.left_at and processes.is_running(before.binding.process):
        obstacle = "is still open in another tab"
    if obstacle:
        return anew(db, agent, order)._replace(note=f"its conversation {obstacle}")
    words = _words_on_return(db, agent, order, before, last)
    if usage.is_spent(db, agent.swarm_id):
        return Opening(None, session, reprise=words, held=words)
    return Opening(words, session, reprise=words)


def hold(db: Database, agent: Agent, opening: Opening, last: LastLaunch | None) -> None:
    """Leave the words that have to wait as mail, in place of any from the `last` start."""
    if last:
        outdated = _still_held(db, agent, last)
        mailbox.advance(db, agent, outdated, Stage.FAILED, "withdrawn: it was started again")
    if opening.held:
        mailbox.post(db, None, [agent], _as_notice(opening.held), kind=Kind.NOTICE)


def _still_held(db: Database, agent: Agent, last: LastLaunch) -> list[Message]:
    """The unread mail that stands for the words of the last start."""
    if not last.reprise:
        return []
    body = _as_notice(last.reprise)
    unread = mailbox.messages_of(mailbox.unread(db, agent))
    return [each for each in unread if each.kind is Kind.NOTICE and each.body == body]


def _as_notice(words: str) -> str:
    return words.removeprefix("[SWARM] ")  # mail has a mark of its own


def _words_on_return(
    db: Database, agent: Agent, order: Order, before: Agent, last: LastLaunch
) -> str | None:
    """What a resumed agent has to be told. One with nothing to do is told nothing."""
    if order.prompt and order.prompt != Order(**last.recipe.order).prompt:
        return f"Your instructions have changed. They are now:\n\n{order.prompt}"
    if last.reprise and (not before.hooked or _still_held(db, agent, last)):
        return last.reprise
    was_in_turn = before.hooked and before.activity is not State.IDLE
    has_work = any(not task.blocked_by for task in tasks.held_by(db, agent))
    return CARRY_ON if was_in_turn or has_work else None


def _obstacle(order: Order, earlier: Order, binding: Binding) -> str | None:
    """Why a conversation cannot go on. It completes "its conversation"."""
    if not binding.session:
        return "was never reported by a hook"
    if order.agent != earlier.agent:
        return "was with another program"
    if (order.cwd, order.worktree) != (earlier.cwd, earlier.worktree):
        return "was in another folder"
    if earlier.autonomous and not order.autonomous and HOSTS[order.agent].stays_autonomous:
        return "would stay autonomous"
    if not HOSTS[order.agent].sessions.can_resume(binding):
        return "no longer exists"
    return None
