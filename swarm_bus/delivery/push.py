"""Typing mail into a pane: paste, look again, Enter, and wait for the host to say that it has it.

Where the host has a channel of its own, the line goes there, and only the waiting remains.

The member's row keeps the last line, and the step that it has reached. Until that is settled, a
courier looks again. A line that is found in the box is erased, and its mail goes afresh.
"""

import time
from collections.abc import Callable
from enum import StrEnum
from functools import partial

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding, Mode, Pane
from swarm_bus.delivery import briefing, budget, gate, mailbox, observe, wording
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Waker
from swarm_bus.model import Message, Stage, State
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.terminals.base import ReadsAndTypes, Refused

PATIENCE = 2.0
UNTAKEN = "typed, not yet taken"
UNHEARD = "handed to the agent, not yet taken"
_BLOCKED = "typed, but a hook blocked the prompt; unread in the inbox"
_POINTED = "a pointer was typed; the text is unread"
_DEAF = "deaf"  # the detail that names a process whose channel has failed
_FITS_ON_A_LINE = 40
_SPARE_KEYS = 4  # for the line break that an Enter may have become
_SHORT_REST = 5.0
_LONG_REST = 60.0


class Step(StrEnum):
    """How far the last line has got."""

    PASTED = "pasted"
    ENTERED = "entered"
    POSTED = "posted"  # to the host's channel
    SUBMITTED = "submitted"  # the prompt hook saw it, but one of the user's may yet block it
    SETTLED = ""


def step_of(agent: Agent) -> Step:
    return Step(agent.binding.details.get("step", "")) if agent.typed else Step.SETTLED


def channel_to(db: Database, agent: Agent) -> Waker | None:
    """The host's own way in, if the waiting mail can take it.

    The model is told that such text is not its user's, so theirs is always typed.
    """
    binding = agent.binding
    host = HOSTS.get(binding.host or "")
    is_deaf = binding.details.get(_DEAF) == binding.process
    if not host or not agent.hooked or is_deaf or step_of(agent) is not Step.SETTLED:
        return None
    channel = host.sessions.channel(binding)
    waiting = mailbox.queued(db, agent, _FITS_ON_A_LINE) if channel else []
    return channel if waiting and not any(each.message.from_user for each in waiting) else None


def post(db: Database, agent: Agent, channel: Waker) -> bool:
    """Like `type_in`, through the host's channel."""
    messages, line = _next_line(db, agent, agent.binding)
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        _note(db, agent, Step.POSTED, [line])
        briefing.prepare(db, agent, messages)
    agent = agent._replace(typed=line)
    return _submit(db, agent, agent.binding, messages, partial(channel, line), Step.POSTED)


def type_in(db: Database, agent: Agent, binding: Binding, pane: Pane) -> bool:
    """Type waiting mail, and return whether it was taken.

    The caller holds the locks, and has just seen the gate open.
    """
    messages, whole = _next_line(db, agent, binding)
    if not messages:
        return False
    # An agent that has stalled will show every earlier paste when it goes on.
    unseen = _lines(agent) if step_of(agent) is Step.PASTED else []
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        _note(db, agent, Step.PASTED, [*unseen, whole])
        briefing.prepare(db, agent, messages)
    try:
        line = _paste(db, agent, binding, pane, whole, unseen)
    except TransportError as error:
        # Unless the terminal said no, the paste may have landed. Then the box will show it.
        mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=not isinstance(error, Refused))
        raise
    agent = agent._replace(typed=line)
    shown = _watch(db, agent, _holds_our_line)
    host = HOSTS.get(binding.host or "")
    if shown and host and host.screens.enter_delay:
        time.sleep(host.screens.enter_delay)
        shown = _watch(db, agent, _holds_our_line)
    if shown and line == whole:
        enter = partial(terminals.of(pane).require(ReadsAndTypes).enter, pane)
        return _submit(db, agent, binding, messages, enter, Step.ENTERED)
    mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=True)  # a person could submit it
    if shown is None:
        _rest(db, agent, _SHORT_REST * 4 ** len(unseen))
    return False


def await_record(db: Database, agent: Agent, binding: Binding) -> bool:
    """Wait for the transcript to show a line that was taken, and return whether it does.

    No lock may be held meanwhile: the host writes it only when swarm's prompt hook has answered.
    """

    def settled() -> bool | None:
        now = agent_table.reload(db, agent.id)
        current = now.binding if now.binding.host else binding  # the hook may have followed /clear
        if step_of(now) is not Step.SUBMITTED:
            return True
        if is_recorded(current, _lines(now)[-1]) is False:
            return None
        with db.write():
            if agent_table.reload(db, agent.id) == now:
                _note(db, now, Step.SETTLED, _lines(now))
        return True

    return bool(_poll(settled))


def review(db: Database, agent: Agent, binding: Binding, facts: Facts) -> None:
    """Settle the last line if it is not in the box, and what became of it can be told."""
    step = step_of(agent)
    if step is Step.SETTLED or facts.leftover:
        return
    recorded = is_recorded(binding, _lines(agent)[-1])
    with db.write():
        if recorded:
            _note_taken(db, agent, binding, _unread_in_line(db, agent))
        elif not _has_come_to_rest(facts, step):
            return
        elif step is Step.PASTED and mailbox.wants_waking(db, agent):
            return  # it may still show
        elif recorded is False and agent.hooked:
            _note_refused(db, agent)
        _note(db, agent, Step.SETTLED, _lines(agent))


def erase(db: Database, agent: Agent, binding: Binding, pane: Pane, facts: Facts) -> None:
    """Take swarm's own text, which is all that the box holds, out of it again."""
    step = step_of(agent)
    line = _lines(agent)[-1]
    returned = is_recorded(binding, line)  # an early Esc takes a prompt out of the conversation
    terminals.of(pane).require(ReadsAndTypes).erase(pane, len(agent.typed or "") + _SPARE_KEYS)
    erased = _watch(db, agent, _has_let_go)
    if step is Step.ENTERED and not returned and _poll(lambda: is_recorded(binding, line) or None):
        return  # the host was only slow to act on Enter, as the next review finds
    with db.write():
        _rest(db, agent, 0 if erased else _LONG_REST)
        if not returned:
            _note_refused(db, agent)
        elif erased:
            mailbox.mark_unread(db, agent, wording.ids_in(line), Stage.QUEUED, UNTAKEN)
        certain = step is Step.PASTED or (step is Step.ENTERED and returned is False)
        if erased and certain:
            _note_unseen(db, agent, binding, observe.typed_in_box(facts.view, agent.typed))
        _note(db, agent, Step.SETTLED, [] if erased else _lines(agent))


def is_recorded(binding: Binding, line: str) -> bool | None:
    """Whether the host's transcript has a line as a prompt. None if there is no transcript."""
    host = HOSTS.get(binding.host or "")
    return host.sessions.has_prompt(binding, line) if host else None


def _next_line(db: Database, agent: Agent, binding: Binding) -> tuple[list[Message], str]:
    """As much of the waiting mail as fits on one line, and that line."""
    waiting = mailbox.messages_of(mailbox.queued(db, agent, _FITS_ON_A_LINE))
    parts = wording.batch(waiting, _active_text(binding))
    return waiting[: len(parts)], " ".join(parts)


def _paste(
    db: Database, agent: Agent, binding: Binding, pane: Pane, line: str, unseen: list[str]
) -> str:
    """Paste a line in the host's pieces, each once the last shows, and return how much has gone."""
    terminal = terminals.of(pane).require(ReadsAndTypes)
    host = HOSTS.get(binding.host or "")
    pieces = host.screens.pieces(line) if host else [line]
    pasted = ""
    for piece in pieces:
        if pasted and not _watch(db, agent._replace(typed=pasted), _holds_our_line):
            break
        pasted += piece
        if len(pieces) > 1:  # so that even a part of the line can be taken back
            _note(db, agent, Step.PASTED, [*unseen, pasted])
        terminal.paste(pane, piece)
    return pasted


def _submit(
    db: Database,
    agent: Agent,
    binding: Binding,
    messages: list[Message],
    act: Callable[[], object],
    step: Step,
) -> bool:
    """Press Enter or post, and return whether the line was taken. If not, it stays at `step`."""
    pressed_at = time.time()

    def is_taken() -> bool | None:
        """Only a host that keeps no transcript is judged by its screen."""
        recorded = is_recorded(binding, agent.typed or "")
        if recorded or binding.mode is Mode.PUSH or _hook_has_run(db, agent, pressed_at):
            return True
        return _has_let_go(observe.one(db.home, agent).facts) if recorded is None else None

    taken = False
    try:
        act()
        taken = bool(_poll(is_taken))
    finally:
        with db.write():
            budget.spend(db, agent)
            _note(db, agent, Step.SUBMITTED if taken else step, _lines(agent))
            if taken:
                _note_taken(db, agent, binding, messages)
            else:
                reason = UNHEARD if step is Step.POSTED else UNTAKEN
                mailbox.advance(db, agent, messages, Stage.SENT, reason, exposed=True)
    return taken


def _hook_has_run(db: Database, agent: Agent, since: float) -> bool:
    now = agent_table.reload(db, agent.id)
    noted = now.activity is State.BUSY and now.activity_at > since
    return noted or markers.has_answered(db.home, agent.binding)


def _holds_our_line(facts: Facts) -> bool | None:
    if not gate.is_between_turns(facts) or not facts.foreground or facts.mode is Mode.PERSON:
        return False
    if facts.mode is Mode.PUSH:
        return True
    return True if facts.leftover and facts.view and facts.view.state is State.IDLE else None


def _has_let_go(facts: Facts) -> bool | None:
    """Whether the box shows, and is empty. A dialog may hide a line that is still in it."""
    if not facts.view or facts.view.state is State.BLOCKED:
        return False
    return True if facts.view.state is not State.UNKNOWN and not facts.view.draft else None


def _has_come_to_rest(facts: Facts, step: Step) -> bool:
    if step is Step.POSTED or (step is Step.SUBMITTED and facts.reported and not facts.view):
        return gate.is_between_turns(facts) and facts.since_wake > PATIENCE
    if not facts.view:
        return facts.mode is not Mode.AGENT
    is_idle = gate.is_between_turns(facts) and facts.view.state is State.IDLE
    return is_idle and facts.since_wake > PATIENCE


def _note(db: Database, agent: Agent, step: Step, lines: list[str]) -> None:
    """Store what has been typed, and how far it has got."""
    agent_table.set_typed(db, agent, "\n".join(lines) or None)
    agent_table.set_detail(db, agent, "step", step)


def _note_taken(db: Database, agent: Agent, binding: Binding, messages: list[Message]) -> None:
    whole = [message for message in messages if wording.is_typeable(message, _active_text(binding))]
    pointed = [message for message in messages if message not in whole]
    mailbox.advance(db, agent, whole, Stage.READ)
    mailbox.advance(db, agent, pointed, Stage.SENT, _POINTED)
    agent_table.set_wakers_tried(db, agent, 0)


def _note_refused(db: Database, agent: Agent) -> None:
    """The line started no turn. Unless the user's hook forbade that, try another route."""
    if step_of(agent) is Step.SUBMITTED:
        mailbox.mark_unread(db, agent, wording.ids_in(agent.typed or ""), Stage.SENT, _BLOCKED)
    elif step_of(agent) is Step.ENTERED:
        mailbox.advance(db, agent, _unread_in_line(db, agent), Stage.QUEUED)
        _rest(db, agent, _LONG_REST)
    elif step_of(agent) is Step.POSTED:
        mailbox.advance(db, agent, _unread_in_line(db, agent), Stage.QUEUED)
        agent_table.set_detail(db, agent, _DEAF, agent.binding.process or "")


def _note_unseen(db: Database, agent: Agent, binding: Binding, erased: str) -> None:
    """No model saw the erased text, so what was no repeat in it is still none.

    An earlier line that was not in the box may have been entered by a sender that then crashed.
    """
    firsts = [
        message
        for message in _unread_in_line(db, agent)
        if wording.in_brief(message._replace(repeat=False), _active_text(binding)) in erased
    ]
    mailbox.mark_unseen(db, agent, firsts)


def _rest(db: Database, agent: Agent, seconds: float) -> None:
    """Type nothing for a while. Native wakes go on."""
    until = time.time() + min(seconds, observe.LONGEST_REST)
    agent_table.set_detail(db, agent, observe.DECLINED, str(until))


def _active_text(binding: Binding) -> str | None:
    host = HOSTS.get(binding.host or "")
    return host.screens.active_text if host else None


def _lines(agent: Agent) -> list[str]:
    return (agent.typed or "").split("\n")


def _unread_in_line(db: Database, agent: Agent) -> list[Message]:
    return mailbox.among(db, agent, wording.ids_in(agent.typed or ""))


def _watch(db: Database, agent: Agent, judge: Callable[[Facts], bool | None]) -> bool | None:
    return _poll(lambda: judge(observe.one(db.home, agent).facts))


def _poll(question: Callable[[], bool | None]) -> bool | None:
    """Ask until the answer is yes or no. It is None if time runs out."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while True:
        answer = question()
        if answer is not None or time.monotonic() > deadline:
            return answer
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
