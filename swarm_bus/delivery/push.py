"""Typing mail into a pane: paste, look again, and press Enter.

A line that is found in the box later is erased, and its mail goes afresh.
"""

import time
from collections.abc import Callable
from functools import partial

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding, Mode, Pane
from swarm_bus.delivery import briefing, gate, lines, mailbox, observe, wording
from swarm_bus.delivery.gate import Facts
from swarm_bus.delivery.lines import Step
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Stage, State
from swarm_bus.store import Database
from swarm_bus.terminals.base import ReadsAndTypes, Refused

_SPARE_KEYS = 4  # for the line break that an Enter may have become
_SHORT_REST = 5.0


def type_in(db: Database, agent: Agent, binding: Binding, pane: Pane) -> bool:
    """Type waiting mail, and return whether it was taken.

    The caller holds the locks, and has just seen the gate open.
    """
    messages, whole = lines.next_line(db, agent, binding)
    if not messages:
        return False
    # An agent that has stalled will show every earlier paste when it goes on.
    unseen = lines.typed(agent) if lines.step_of(agent) is Step.PASTED else []
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        lines.note(db, agent, Step.PASTED, [*unseen, whole])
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
        return lines.submit(db, agent, binding, messages, enter, Step.ENTERED)
    mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=True)  # a person could submit it
    if shown is None:
        lines.pause_typing(db, agent, _SHORT_REST * 4 ** len(unseen))
    return False


def erase(db: Database, agent: Agent, binding: Binding, pane: Pane, facts: Facts) -> None:
    """Take swarm's own text, which is all that the box holds, out of it again."""
    step = lines.step_of(agent)
    line = lines.typed(agent)[-1]
    # An early Esc takes a prompt out of the conversation.
    returned = lines.is_recorded(binding, line)
    terminals.of(pane).require(ReadsAndTypes).erase(pane, len(agent.typed or "") + _SPARE_KEYS)
    erased = _watch(db, agent, lines.has_let_go)
    if (
        step is Step.ENTERED
        and not returned
        and lines.poll(lambda: lines.is_recorded(binding, line) or None)
    ):
        return  # the host was only slow to act on Enter, as the next review finds
    with db.write():
        lines.pause_typing(db, agent, 0 if erased else lines.LONG_REST)
        if not returned:
            lines.note_refused(db, agent)
        elif erased:
            mailbox.mark_unread(db, agent, wording.ids_in(line), Stage.QUEUED, lines.UNTAKEN)
        certain = step is Step.PASTED or (step is Step.ENTERED and returned is False)
        if erased and certain:
            _note_unseen(db, agent, binding, observe.typed_in_box(facts.view, agent.typed))
        lines.note(db, agent, Step.SETTLED, [] if erased else lines.typed(agent))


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
            lines.note(db, agent, Step.PASTED, [*unseen, pasted])
        terminal.paste(pane, piece)
    return pasted


def _holds_our_line(facts: Facts) -> bool | None:
    if not gate.is_between_turns(facts) or not facts.foreground or facts.mode is Mode.PERSON:
        return False
    if facts.mode is Mode.PUSH:
        return True
    return True if facts.leftover and facts.view and facts.view.state is State.IDLE else None


def _note_unseen(db: Database, agent: Agent, binding: Binding, erased: str) -> None:
    """No model saw the erased text, so what was no repeat in it is still none.

    An earlier line that was not in the box may have been entered by a sender that then crashed.
    """
    firsts = [
        message
        for message in lines.unread_in_line(db, agent)
        if wording.in_brief(message._replace(repeat=False), lines.active_text(binding)) in erased
    ]
    mailbox.mark_unseen(db, agent, firsts)


def _watch(db: Database, agent: Agent, judge: Callable[[Facts], bool | None]) -> bool | None:
    return lines.poll(lambda: judge(observe.one(db.home, agent).facts))
