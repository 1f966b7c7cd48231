"""A member's conversation at a start: whether an earlier one goes on, and what is said first."""

from typing import NamedTuple

from swarm_bus.delivery import brief, mailbox, usage
from swarm_bus.hosts import AGENTS
from swarm_bus.launch.spec import CUSTOM, MemberSpec
from swarm_bus.model import Kind, Message, Stage, State
from swarm_bus.model.agent import Agent, Binding
from swarm_bus.store import Database, delivery_table
from swarm_bus.store.launch_table import LastLaunch
from swarm_bus.system import processes
from swarm_bus.work import tasks

CARRY_ON = (
    "[SWARM] Your program was started again. Carry on where you left off. Whatever was running "
    "has stopped, so check how far it got."
)
_IDLE = "There is nothing to do until mail comes: just say that you are ready."
_CHECK = "To run the team's check, give exactly this line. With more in it, it may be refused:"


class FirstTurn(NamedTuple):
    """How an agent begins."""

    prompt: str | None
    """None starts no turn."""
    session: str | None = None
    """The conversation to resume."""
    note: str | None = None
    """Why an earlier conversation is not resumed."""
    pending_words: str | None = CARRY_ON
    """What to say at the next start, if no hook tells how far this one got."""
    words_to_mail: str | None = None
    """Words that have to wait, since the team's tokens are spent or only mail reaches it."""
    is_idle: bool = False
    """It has nothing to do yet, and the prompt only says who it is."""


def new(db: Database, agent: Agent, spec: MemberSpec, parent: str | None = None) -> FirstTurn:
    """A new conversation. With a runner and nothing to do, it begins only when mail comes."""
    if spec.agent == CUSTOM and not agent.binding.has_runner:  # only mail can reach it
        return FirstTurn(None, pending_words=spec.prompt, words_to_mail=spec.prompt)
    is_idle = not (spec.prompt or spec.briefing) and not _has_work(db, agent)
    if is_idle and agent.binding.has_runner:
        return FirstTurn(None)
    return FirstTurn(first_words(db, agent, spec, parent), is_idle=is_idle)


def first_words(db: Database, agent: Agent, spec: MemberSpec, parent: str | None = None) -> str:
    """Who the agent is, and then the user's words."""
    idle = "" if agent.binding.has_runner else _IDLE
    given = "\n\n".join(filter(None, [spec.prompt, spec.briefing]))
    instructions = given or ("Carry on with your tasks." if _has_work(db, agent) else idle)
    return "\n\n".join(filter(None, [introduction(db, agent, spec, parent), instructions]))


def introduction(db: Database, agent: Agent, spec: MemberSpec, parent: str | None = None) -> str:
    """Who the agent is, and how it works here."""
    by = f', started by "{parent}"' if parent else ""
    welcome = f'You have joined swarm "{agent.swarm}" as "{agent.name}"{by}.'
    if not brief.has_guide(agent):
        welcome += (
            " Mail from its members arrives by itself; write with `swarm send NAME 'text'`, as the "
            "swarm skill describes."
        )
    task_ids = ", ".join(str(task.id) for task in tasks.held_by(db, agent))
    if task_ids:
        welcome += f" Unfinished tasks came with the name: {task_ids}. See `swarm task show ID`."
    circumstances = brief.circumstances(db, agent, read_only=spec.read_only)
    if spec.check and not spec.read_only and spec.agent != CUSTOM:
        circumstances.append(f"{_CHECK}\n{spec.check}")
    return "\n\n".join(filter(None, [welcome, *circumstances, spec.persona]))


def _has_work(db: Database, agent: Agent) -> bool:
    return any(not task.blocked_by for task in tasks.held_by(db, agent))


def resumed(
    db: Database, agent: Agent, spec: MemberSpec, before: Agent, last: LastLaunch
) -> FirstTurn:
    """The conversation that the member had `before`, if it can go on."""
    session = before.binding.session or last.session
    earlier = MemberSpec(**last.settings.spec)
    obstacle = _obstacle(spec, earlier, agent.binding._replace(session=session))
    if spec.agent == CUSTOM:  # a custom program has no conversation
        is_done = agent.binding.has_runner and before.activity is State.IDLE
        return FirstTurn(None) if is_done else new(db, agent, spec)
    if before.activity is State.BUSY and AGENTS[spec.agent].takes_back_turns:
        lost = delivery_table.read_since(db, agent, before.activity_since or before.joined_at)
        mailbox.mark_unread(db, agent, lost, Stage.QUEUED, "its turn was cut short")
    if session and before.left_at and processes.is_running(before.binding.process):
        obstacle = "is still open in another tab"
    if last.began_in_silence and not session:  # it has had no conversation
        return new(db, agent, spec)
    if obstacle:
        return new(db, agent, spec)._replace(note=f"its conversation {obstacle}")
    words = _words_on_return(db, agent, spec, before, last)
    if usage.is_spent(db, agent.swarm_id):
        return FirstTurn(None, session, pending_words=words, words_to_mail=words)
    return FirstTurn(words, session, pending_words=words)


def _obstacle(spec: MemberSpec, earlier: MemberSpec, binding: Binding) -> str | None:
    """Why a conversation cannot go on. It completes "its conversation"."""
    if not binding.session:
        return "was never reported by a hook"
    if spec.agent != earlier.agent:
        return "was with another program"
    if (spec.cwd, spec.worktree) != (earlier.cwd, earlier.worktree):
        return "was in another folder"
    if earlier.autonomous and not spec.autonomous and AGENTS[spec.agent].stays_autonomous:
        return "would stay autonomous"
    if not AGENTS[spec.agent].sessions.can_resume(binding):
        return "was empty, or no longer exists"
    return None


def _words_on_return(
    db: Database, agent: Agent, spec: MemberSpec, before: Agent, last: LastLaunch
) -> str | None:
    """What a resumed agent has to be told. One with nothing to do is told nothing."""
    had = MemberSpec(**last.settings.spec).prompt or ""  # which may end with an earlier run's job
    if spec.prompt and spec.prompt != had and not had.startswith(f"{spec.prompt.rstrip()}\n\n"):
        return f"Your instructions have changed. They are now:\n\n{spec.prompt}"
    if last.pending_words and (not before.hooked or _unread_first_words(db, agent, last)):
        return last.pending_words
    was_in_turn = before.hooked and before.activity is not State.IDLE
    if not (was_in_turn or _has_work(db, agent)):
        return None
    held = {task.id for task in tasks.held_by(db, agent)}
    lost = ", ".join(str(task_id) for task_id, *_ in last.dropped if task_id not in held)
    return f"{CARRY_ON} These tasks are no longer yours: {lost}." if lost else CARRY_ON


def mail_first_words(
    db: Database, agent: Agent, first_turn: FirstTurn, last: LastLaunch | None
) -> None:
    """Send as mail the first words that cannot be a prompt, in place of the `last` start's."""
    if last:
        outdated = _unread_first_words(db, agent, last)
        mailbox.advance(db, agent, outdated, Stage.FAILED, "withdrawn: it was started again")
    if first_turn.words_to_mail:
        mailbox.add(db, None, [agent], _as_notice(first_turn.words_to_mail), kind=Kind.NOTICE)


def _unread_first_words(db: Database, agent: Agent, last: LastLaunch) -> list[Message]:
    """The unread mail that stands for the words of the last start."""
    if not last.pending_words:
        return []
    body = _as_notice(last.pending_words)
    unread = mailbox.messages_of(mailbox.unread(db, agent))
    return [each for each in unread if each.kind is Kind.NOTICE and each.body == body]


def _as_notice(words: str) -> str:
    return words.removeprefix("[SWARM] ")  # mail has a mark of its own
