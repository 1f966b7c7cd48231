"""The routes that the gate can choose: the host's message socket, typing, a wake and a notice.

The first two send one line of mail. The member's row keeps that line, and the `LineStage` that it
has reached. The host has taken a line once that has become a prompt. A line is settled once swarm
knows whether it was taken, and until then a courier looks again.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from swarm_bus import terminals
from swarm_bus.delivery import brief, budget, gate, mailbox, message_texts, probes
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.sessions import Waker
from swarm_bus.model import Message, Stage, State
from swarm_bus.model.agent import Agent, Binding, LineStage, Mode, Pane
from swarm_bus.store import Database, agent_table, markers
from swarm_bus.store.delivery_table import MailFilter
from swarm_bus.system import processes, tty
from swarm_bus.system.paths import Home

if TYPE_CHECKING:
    from swarm_bus.terminals.base import ReadsAndTypes

_PATIENCE = 2.0
TYPED_NOT_TAKEN = "typed, not yet taken"
SOCKET_NOT_TAKEN = "handed to the agent, not yet taken"
_BLOCKED = "typed, but a hook blocked the prompt; unread in the inbox"
_POINTED = "a pointer was typed; the text is unread"
_MAX_ON_A_LINE = 40
_LONG_PAUSE = 60.0
_SPARE_KEYS = 4  # for the line break that an Enter may have become
_SHORT_PAUSE = 5.0
_ANSWER_WAIT = 1.5
_MAX_MESSAGES = 40
_UNCONFIRMED = "handed to the agent, unconfirmed"


# The host's message socket, which presses no key


def socket_for(db: Database, agent: Agent) -> Waker | None:
    """The host's message socket, if the waiting mail can take it.

    The host tells its model that text from the socket is not the user's. So a message from the
    user never goes this way.
    """
    binding = agent.binding
    host = HOSTS.get(binding.host or "")
    is_deaf = binding.deaf_process == binding.process
    if not host or not agent.hooked or is_deaf or stage_of(agent) is not LineStage.SETTLED:
        return None
    write_to_socket = host.sessions.message_socket(binding)
    waiting = mailbox.queued(db, agent, _MAX_ON_A_LINE) if write_to_socket else []
    return (
        write_to_socket if waiting and not any(each.message.from_user for each in waiting) else None
    )


def send_to_socket(db: Database, agent: Agent, write_to_socket: Waker) -> bool | None:
    """Send waiting mail, and return whether it was taken. None if it must go another way.

    The caller holds the locks.
    """
    messages, line = _next_line(db, agent, agent.binding)
    if not messages or any(message.from_user for message in messages):  # it came a moment ago
        return None
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        _note_line(db, agent, LineStage.ON_SOCKET, [line])
        brief.prepare(db, agent, messages)
    if not write_to_socket(line):
        with db.write():
            mailbox.advance(db, agent, messages, Stage.QUEUED)
            _note_line(db, agent, LineStage.SETTLED, [])
            markers.drop_answer(db.home, agent.binding)
        return None
    agent = agent._replace(typed=line)
    return _submit(db, agent, agent.binding, messages, None, LineStage.ON_SOCKET)


# Typing: paste, look again, and press Enter. A line that is found in the box later is erased, and
# its mail goes afresh.


def type_in(db: Database, agent: Agent, binding: Binding, pane: Pane) -> bool:
    """Type waiting mail, and return whether it was taken.

    The caller holds the locks, and has just seen the gate open.
    """
    from swarm_bus.terminals.base import Refused

    messages, whole = _next_line(db, agent, binding)
    if not messages:
        return False
    # An agent that has stalled will show every earlier paste when it goes on.
    stalled_pastes = _typed_lines(agent) if stage_of(agent) is LineStage.PASTED else []
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        _note_line(db, agent, LineStage.PASTED, [*stalled_pastes, whole])
        brief.prepare(db, agent, messages)
    try:
        line = _paste(db, agent, binding, pane, whole, stalled_pastes)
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
        enter = partial(_terminal_of(pane).enter, pane)
        return _submit(db, agent, binding, messages, enter, LineStage.ENTERED)
    mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=True)  # a person could submit it
    if shown is None:  # the paste has not shown in time
        _pause_typing(db, agent, _SHORT_PAUSE * 4 ** len(stalled_pastes))
    return False


def may_be_in_box(agent: Agent) -> bool:
    """Whether the last line was typed, so that Esc can put it back in the input box."""
    return bool(agent.typed) and not agent.binding.was_posted


def erase(db: Database, agent: Agent, binding: Binding, pane: Pane, facts: Facts) -> None:
    """Take swarm's own text, which is all that the box holds, out of it again."""
    stage = stage_of(agent)
    line = _typed_lines(agent)[-1]
    # If the transcript has the line, it was a prompt, and an early Esc has put it back in the box.
    returned = _is_in_transcript(binding, line)
    _terminal_of(pane).erase(pane, len(agent.typed or "") + _SPARE_KEYS)
    erased = _watch(db, agent, _is_box_empty)
    if (
        stage is LineStage.ENTERED
        and not returned
        and _poll(lambda: _is_in_transcript(binding, line) or None)
    ):
        return  # the host was only slow to act on Enter, as the next review finds
    with db.write():
        _pause_typing(db, agent, 0 if erased else _LONG_PAUSE)
        if not returned:
            _note_refused(db, agent)
        elif erased:
            has_new_mail = mailbox.wants_waking(db, agent)
            mailbox.mark_unread(
                db, agent, message_texts.ids_in(line), Stage.QUEUED, TYPED_NOT_TAKEN
            )
            if not has_new_mail:
                mailbox.keep_for_next_turn(db, agent)
        certain = stage is LineStage.PASTED or (stage is LineStage.ENTERED and returned is False)
        if erased and certain:
            _note_erased_unseen(db, agent, binding, probes.typed_in_box(facts.view, agent.typed))
        _note_line(db, agent, LineStage.SETTLED, [] if erased else _typed_lines(agent))


def _terminal_of(pane: Pane) -> "ReadsAndTypes":
    from swarm_bus.terminals.base import ReadsAndTypes  # which would delay mail by the socket

    return terminals.of(pane).require(ReadsAndTypes)


def _paste(
    db: Database, agent: Agent, binding: Binding, pane: Pane, line: str, stalled_pastes: list[str]
) -> str:
    """Paste a line in the host's pieces, each once the last shows, and return how much has gone."""
    terminal = _terminal_of(pane)
    host = HOSTS.get(binding.host or "")
    pieces = host.screens.pieces(line) if host else [line]
    pasted = ""
    for piece in pieces:
        if pasted and not _watch(db, agent._replace(typed=pasted), _holds_our_line):
            break
        pasted += piece
        if len(pieces) > 1:  # so that even a part of the line can be taken back
            _note_line(db, agent, LineStage.PASTED, [*stalled_pastes, pasted])
        terminal.paste(pane, piece)
    return pasted


def _holds_our_line(facts: Facts) -> bool | None:
    if not gate.is_between_turns(facts) or not facts.foreground or facts.mode is Mode.PERSON:
        return False
    if facts.mode is Mode.PUSH:
        return True
    return True if facts.leftover and facts.view and facts.view.state is State.IDLE else None


def _is_box_empty(facts: Facts) -> bool | None:
    """Whether the box shows, and is empty. A dialog may hide a line that is still in it."""
    if not facts.view or facts.view.state is State.BLOCKED:
        return False
    return True if facts.view.state is not State.UNKNOWN and not facts.view.draft else None


def _note_erased_unseen(db: Database, agent: Agent, binding: Binding, erased: str) -> None:
    """No model saw the erased text, so its messages will not be marked as repeats.

    That goes only for what was in the box. An earlier line may have been entered, by a sender that
    then crashed.
    """
    never_shown = [
        message
        for message in _unread_in_line(db, agent)
        if message_texts.in_brief(message._replace(repeat=False), _active_text(binding)) in erased
    ]
    mailbox.mark_unseen(db, agent, never_shown)


def _pause_typing(db: Database, agent: Agent, seconds: float) -> None:
    """Type nothing for a while. Wakes that press no key go on."""
    until = time.time() + min(seconds, probes.LONGEST_PAUSE)
    agent_table.set_typing_paused(db, agent, until)


def _watch(db: Database, agent: Agent, test: Callable[[Facts], bool | None]) -> bool | None:
    return _poll(lambda: test(probes.observe(db.home, agent).facts))


# Waking an agent, and telling a person


def wake(db: Database, agent: Agent, binding: Binding) -> bool:
    """Try the wakers that have not been tried, and return whether one took the text.

    A host may hold such a text for a long time, so where hooks can supply the mail it says only
    that there is some: the mail stays queued, and a late wake repeats nothing.
    """
    mail = mailbox.queued(db, agent, _MAX_MESSAGES)
    messages = mailbox.messages_of(mail)
    if not messages:
        return False
    parts = [] if agent.hooked else message_texts.batch(messages)
    line = " ".join(parts) or message_texts.new_mail(messages)
    carried = mail[: len(parts)]
    with mailbox.claim(db, agent, carried):
        tried = _try_wakers(wakers(db.home, binding), agent.wakers_tried, line)
    with db.write():
        for message, stage in carried:
            if tried is None:
                mailbox.advance(db, agent, [message], stage)
            else:
                whole = message_texts.is_typeable(message)
                mailbox.advance(db, agent, [message], Stage.SENT, _UNCONFIRMED, exposed=whole)
        if tried is not None:
            budget.spend(db, agent)
            agent_table.set_wakers_tried(db, agent, tried if agent.hooked else 0)
    return tried is not None


def wakers(home: Home, binding: Binding) -> list[Waker]:
    """The host's own ways to start a turn, and last any hook that sleeps in the session."""
    host = HOSTS.get(binding.host or "")
    found = host.sessions.wakers(binding) if host else []
    if markers.has_waiter(home, binding):
        found.append(lambda _: markers.wake_waiter(home, binding))
    return found


def await_answer(db: Database, agent: Agent, binding: Binding) -> None:
    """Give a woken agent a moment to take its mail, so that the sender's receipt can say so."""
    deadline = time.monotonic() + _ANSWER_WAIT
    while not _has_answered(db, agent, binding) and time.monotonic() < deadline:
        time.sleep(0.02)


def notify_person(db: Database, agent: Agent) -> None:
    """Print a notice as output on the person's terminal. The mail stays in the inbox."""
    messages = mailbox.messages_of(mailbox.queued(db, agent, _MAX_MESSAGES))
    text = "".join(f"{message_texts.in_brief(message)}\r\n" for message in messages)
    path = processes.tty_path(processes.pid_of(agent.binding.process or "0"))
    try:
        tty.write(path or "", f"\r\n{text}")
    except OSError as error:
        raise TransportError(f"its terminal cannot be written to: {error.strerror}") from error
    mailbox.advance(db, agent, messages, Stage.SENT, "notice shown; unread in the inbox")


def _try_wakers(available: list[Waker], tried: int, line: str) -> int | None:
    """Go on until one takes the line, and return how many are tried then. None if none does."""
    for number, waker in enumerate(available[tried:], tried + 1):
        taken = waker(line)
        if taken:
            return number
    return None


def _has_answered(db: Database, agent: Agent, binding: Binding) -> bool:
    if agent.hooked:
        return not mailbox.wants_waking(db, agent)
    handed = MailFilter(reason=_UNCONFIRMED, exposed=True)
    messages = mailbox.messages_of(mailbox.unread(db, agent, _MAX_MESSAGES, handed))
    recorded = [
        message
        for message in messages
        if any(_is_in_transcript(binding, line) for line in message_texts.either_way(message))
    ]
    mailbox.advance(db, agent, recorded, Stage.READ)
    return recorded == messages


# Following a line that was typed or went by the socket, until it is settled


def stage_of(agent: Agent) -> LineStage:
    return agent.binding.line_stage if agent.typed else LineStage.SETTLED


def await_transcript(db: Database, agent: Agent, binding: Binding) -> bool:
    """Wait for the transcript to show a line that was taken, and return whether it does.

    No lock may be held meanwhile: the host writes it only when swarm's prompt hook has answered.
    """

    def settled() -> bool | None:
        now = agent_table.reload(db, agent.id)
        current = now.binding if now.binding.host else binding  # the hook may have followed /clear
        if stage_of(now) is not LineStage.SUBMITTED:
            return True
        if _is_in_transcript(current, _typed_lines(now)[-1]) is False:
            return None
        with db.write():
            if agent_table.reload(db, agent.id) == now:
                _note_line(db, now, LineStage.SETTLED, _typed_lines(now))
        return True

    return bool(_poll(settled))


def review(db: Database, agent: Agent, binding: Binding, facts: Facts) -> None:
    """Settle the last line if it is not in the box, and what became of it can be told."""
    stage = stage_of(agent)
    if stage is LineStage.SETTLED or facts.leftover:
        return
    recorded = _is_in_transcript(binding, _typed_lines(agent)[-1])
    with db.write():
        if recorded:
            _note_taken(db, agent, binding, _unread_in_line(db, agent))
        elif not _will_not_take(facts, stage):
            return
        elif stage is LineStage.PASTED and mailbox.wants_waking(db, agent):
            return  # it may still show
        elif recorded is False and agent.hooked:
            _note_refused(db, agent)
        _note_line(db, agent, LineStage.SETTLED, _typed_lines(agent))


def _submit(
    db: Database,
    agent: Agent,
    binding: Binding,
    messages: list[Message],
    enter: Callable[[], object] | None,
    stage: LineStage,
) -> bool:
    """Press any Enter, and return whether the line was taken. If not, it stays at `stage`."""
    pressed_at = time.time()

    def is_taken() -> bool | None:
        """Only a host that keeps no transcript is judged by its screen."""
        recorded = _is_in_transcript(binding, agent.typed or "")
        if recorded or binding.mode is Mode.PUSH or _hook_has_run(db, agent, pressed_at):
            return True
        return _is_box_empty(probes.observe(db.home, agent).facts) if recorded is None else None

    taken = False
    try:
        if enter:
            enter()
        taken = bool(_poll(is_taken))
    finally:
        with db.write():
            budget.spend(db, agent)
            _note_line(db, agent, LineStage.SUBMITTED if taken else stage, _typed_lines(agent))
            if taken:
                _note_taken(db, agent, binding, messages)
            else:
                reason = SOCKET_NOT_TAKEN if stage is LineStage.ON_SOCKET else TYPED_NOT_TAKEN
                mailbox.advance(db, agent, messages, Stage.SENT, reason, exposed=True)
    return taken


def _is_in_transcript(binding: Binding, line: str) -> bool | None:
    """Whether the host's transcript has a line as a prompt. None if there is no transcript."""
    host = HOSTS.get(binding.host or "")
    return host.sessions.has_prompt(binding, line) if host else None


def _next_line(db: Database, agent: Agent, binding: Binding) -> tuple[list[Message], str]:
    """As much of the waiting mail as fits on one line, and that line."""
    waiting = mailbox.messages_of(mailbox.queued(db, agent, _MAX_ON_A_LINE))
    parts = message_texts.batch(waiting, _active_text(binding))
    return waiting[: len(parts)], " ".join(parts)


def _hook_has_run(db: Database, agent: Agent, since: float) -> bool:
    now = agent_table.reload(db, agent.id)
    noted = now.activity is State.BUSY and now.activity_at > since
    return noted or markers.has_answered(db.home, agent.binding)


def _will_not_take(facts: Facts, stage: LineStage) -> bool:
    """Whether the agent has been idle for so long that it will not take the line any more."""
    if stage is LineStage.ON_SOCKET or (
        stage is LineStage.SUBMITTED and facts.reported and not facts.view
    ):
        return gate.is_between_turns(facts) and facts.since_wake > _PATIENCE
    if not facts.view:
        return facts.mode is not Mode.AGENT
    is_idle = gate.is_between_turns(facts) and facts.view.state is State.IDLE
    return is_idle and facts.since_wake > _PATIENCE


def _note_line(db: Database, agent: Agent, stage: LineStage, texts: list[str]) -> None:
    """Store what has been typed, and how far it has got."""
    agent_table.set_line(db, agent, "\n".join(texts) or None, stage)


def _note_taken(db: Database, agent: Agent, binding: Binding, messages: list[Message]) -> None:
    whole = [
        message for message in messages if message_texts.is_typeable(message, _active_text(binding))
    ]
    pointed = [message for message in messages if message not in whole]
    mailbox.advance(db, agent, whole, Stage.READ)
    mailbox.advance(db, agent, pointed, Stage.SENT, _POINTED)
    agent_table.set_wakers_tried(db, agent, 0)


def _note_refused(db: Database, agent: Agent) -> None:
    """The line started no turn. Unless the user's hook forbade that, try another route."""
    if stage_of(agent) is LineStage.SUBMITTED:
        mailbox.mark_unread(
            db, agent, message_texts.ids_in(agent.typed or ""), Stage.SENT, _BLOCKED
        )
    elif stage_of(agent) is LineStage.ENTERED:
        mailbox.advance(db, agent, _unread_in_line(db, agent), Stage.QUEUED)
        _pause_typing(db, agent, _LONG_PAUSE)
    elif stage_of(agent) is LineStage.ON_SOCKET:
        mailbox.advance(db, agent, _unread_in_line(db, agent), Stage.QUEUED)
        agent_table.set_deaf(db, agent)


def _active_text(binding: Binding) -> str | None:
    host = HOSTS.get(binding.host or "")
    return host.screens.active_text if host else None


def _typed_lines(agent: Agent) -> list[str]:
    return (agent.typed or "").split("\n")


def _unread_in_line(db: Database, agent: Agent) -> list[Message]:
    return mailbox.among(db, agent, message_texts.ids_in(agent.typed or ""))


def _poll(question: Callable[[], bool | None]) -> bool | None:
    """Ask until the answer is yes or no. It is None if time runs out."""
    deadline = time.monotonic() + _PATIENCE
    pause = 0.002
    while True:
        answer = question()
        if answer is not None or time.monotonic() > deadline:
            return answer
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
