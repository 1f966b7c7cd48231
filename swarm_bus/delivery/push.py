"""Typing mail into a pane: paste, look again, Enter, and wait for the host to say that it has it.

A line that is not taken is erased, and its mail goes by another route.
"""

import time
from collections.abc import Callable
from functools import partial

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding, Mode, Pane
from swarm_bus.delivery import briefing, budget, gate, mailbox, observe, wording
from swarm_bus.delivery.gate import Facts
from swarm_bus.errors import TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.model import Message, Stage, State
from swarm_bus.store import Database, markers, registry
from swarm_bus.terminals.base import Refused

ECHO_WAIT = 2.0
UNTAKEN = "typed, not yet taken"
BLOCKED = "typed, but a hook blocked the prompt; unread in the inbox"
_POINTED = "a pointer was typed; the text is unread"
_FITS_ON_A_LINE = 40
_SHORT_REST = 5.0
_SPARE_KEYS = 4  # for the line break that an Enter may have become


def type_in(db: Database, agent: Agent, binding: Binding, pane: Pane) -> bool:
    """Type waiting mail, and return whether it was taken.

    The caller holds the locks, and has just seen the gate open.
    """
    letters = mailbox.unread(db, agent, _FITS_ON_A_LINE, "state = 'queued'")
    parts = wording.batch([letter.message for letter in letters])
    messages = [letter.message for letter in letters[: len(parts)]]
    if not messages:
        return False
    line = " ".join(parts)
    agent = agent._replace(typed=line)
    with db.write():
        mailbox.advance(db, agent, messages, Stage.SENDING)
        db.update("agents", agent.id, typed=line)
        briefing.prepare(db, agent, messages)
    try:
        terminals.of(pane).paste(pane, line)
    except TransportError as error:
        # Unless the terminal said no, the paste may have landed. Then the box will show it.
        mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=not isinstance(error, Refused))
        raise
    echoed = _watch(db, agent, _holds_our_line)
    if echoed:
        return _submit(db, agent, binding, pane, messages)
    mailbox.advance(db, agent, messages, Stage.QUEUED, exposed=True)  # a person could submit it
    if echoed is None:
        _chase(db, agent, pane)
    return False


def erase(db: Database, agent: Agent, binding: Binding, pane: Pane) -> None:
    """Take swarm's line, which the box holds and nothing else, out of it again."""
    line = agent.typed or ""
    terminals.of(pane).erase(pane, len(line) + _SPARE_KEYS)
    erased = _watch(db, agent, _has_let_go)
    entered = bool(_untaken(db, agent))
    if entered and _poll(lambda: is_recorded(binding, line) or None):
        return  # the host was only slow to act on Enter, as the next review finds
    with db.write():
        _retry_elsewhere(db, agent)
        if erased and (not entered or is_recorded(binding, line) is False):
            _note_unseen(db, agent)
        db.update("agents", agent.id, typed=None)


def review(db: Database, agent: Agent, binding: Binding, facts: Facts) -> Agent:
    """Settle the line that was last typed, if the host has recorded it or it has vanished."""
    if not agent.typed:
        return agent
    recorded = is_recorded(binding, agent.typed)
    if not (recorded or _has_vanished(facts)):
        return agent
    with db.write():
        if recorded:
            _note_taken(db, agent, mailbox.among(db, agent, wording.ids_in(agent.typed)))
        elif recorded is False and agent.hooked:  # with no hooks, the record may be an old one
            _retry_elsewhere(db, agent)
        db.update("agents", agent.id, typed=None)
    return registry.reload(db, agent.id)


def verify(db: Database, agent: Agent, binding: Binding) -> None:
    """Wait until the host's transcript has a line that its prompt hook has seen.

    The host runs all its prompt hooks, and then drops the prompt if one of the user's objects.
    No lock may be held meanwhile, as swarm's hook needs it.
    """
    line = agent.typed
    if not line:
        return
    recorded = _poll(lambda: is_recorded(binding, line) is not False or None)
    if recorded:
        db.run("UPDATE agents SET typed = NULL WHERE id = ? AND typed = ?", agent.id, line)
    elif gate.state_of(observe.one(db.home, agent).facts) is State.IDLE:
        mailbox.recall(db, agent, wording.ids_in(line), BLOCKED)


def is_recorded(binding: Binding, line: str) -> bool | None:
    """Whether the host's transcript has a line of mail as a prompt. None if it keeps none."""
    host = HOSTS.get(binding.host or "")
    mark = line.rpartition(" ")[2]
    return host.has_prompt(binding, mark) if host else None


def _submit(
    db: Database, agent: Agent, binding: Binding, pane: Pane, messages: list[Message]
) -> bool:
    taken, pressed_at = False, time.time()
    try:
        terminals.of(pane).enter(pane)
        if binding.mode is Mode.PUSH:
            taken = True
        else:
            taken = bool(_poll(partial(_is_taken, db, agent, binding, pressed_at)))
    finally:
        with db.write():
            budget.spend(db, agent)
            if taken:
                _note_taken(db, agent, messages)
            else:
                mailbox.advance(db, agent, messages, Stage.SENT, UNTAKEN, exposed=True)
    return taken


def _is_taken(db: Database, agent: Agent, binding: Binding, pressed_at: float) -> bool | None:
    """Only a host that keeps no transcript is judged by its screen."""
    recorded = is_recorded(binding, agent.typed or "")
    if recorded or _hook_has_run(db, agent, pressed_at):
        return True
    return _has_let_go(observe.one(db.home, agent).facts) if recorded is None else None


def _hook_has_run(db: Database, agent: Agent, since: float) -> bool:
    now = registry.reload(db, agent.id)
    noted = now.activity is State.BUSY and now.activity_at > since
    return noted or markers.has_answered(db.home, agent.binding)


def _holds_our_line(facts: Facts) -> bool | None:
    state = gate.state_of(facts)
    if state is not State.IDLE or not facts.foreground or facts.mode is Mode.PERSON:
        return False
    if facts.mode is Mode.PUSH:
        return True
    return True if facts.leftover and facts.view and facts.view.state is State.IDLE else None


def _has_let_go(facts: Facts) -> bool | None:
    """Whether the box shows, and is empty. A dialog may hide a line that is still in it."""
    if not facts.view or facts.view.state is State.BLOCKED:
        return False
    return True if facts.view.state is not State.UNKNOWN and not facts.view.draft else None


def _has_vanished(facts: Facts) -> bool:
    """Whether the agent is at rest, and its box holds nothing or something else."""
    if not facts.view:
        return facts.mode is not Mode.AGENT
    at_rest = gate.state_of(facts) is State.IDLE and facts.view.state is State.IDLE
    return at_rest and not facts.leftover and facts.since_wake > ECHO_WAIT


def _chase(db: Database, agent: Agent, pane: Pane) -> None:
    """Follow a paste that has not shown with the keys that erase it, in case it shows late."""
    facts = observe.one(db.home, agent).facts
    _rest(db, agent, _SHORT_REST)
    if facts.view and facts.view.state is State.IDLE and not facts.view.draft:
        terminals.of(pane).erase(pane, len(agent.typed or ""))
        _note_unseen(db, agent)


def _note_taken(db: Database, agent: Agent, messages: list[Message]) -> None:
    whole = [message for message in messages if wording.is_typeable(message)]
    pointed = [message for message in messages if message not in whole]
    with db.write():
        mailbox.advance(db, agent, whole, Stage.READ)
        mailbox.advance(db, agent, pointed, Stage.SENT, _POINTED)
        db.update("agents", agent.id, rings=0)


def _note_unseen(db: Database, agent: Agent) -> None:
    """No model saw the line, so what was no repeat in it is still none."""
    line = agent.typed or ""
    messages = mailbox.among(db, agent, wording.ids_in(line))
    firsts = [m for m in messages if wording.in_brief(m._replace(repeat=False)) in line]
    mailbox.conceal(db, agent, firsts)


def _retry_elsewhere(db: Database, agent: Agent) -> None:
    """If Enter was pressed in vain, queue the mail again, and rest the keyboard for a while."""
    untaken = _untaken(db, agent)
    if untaken:
        mailbox.advance(db, agent, untaken, Stage.QUEUED)
        _rest(db, agent, observe.LONGEST_REST)


def _untaken(db: Database, agent: Agent) -> list[Message]:
    letters = mailbox.unread(db, agent, where=f"state = 'sent' AND reason = '{UNTAKEN}'")
    return [letter.message for letter in letters]


def _rest(db: Database, agent: Agent, seconds: float) -> None:
    """Type nothing for a while. Native wakes go on."""
    registry.set_detail(db, agent, observe.DECLINED, str(time.time() + seconds))


def _watch(db: Database, agent: Agent, judge: Callable[[Facts], bool | None]) -> bool | None:
    return _poll(lambda: judge(observe.one(db.home, agent).facts))


def _poll(question: Callable[[], bool | None]) -> bool | None:
    """Ask until the answer is yes or no. It is None if time runs out."""
    deadline, pause = time.monotonic() + ECHO_WAIT, 0.002
    while True:
        answer = question()
        if answer is not None or time.monotonic() > deadline:
            return answer
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
