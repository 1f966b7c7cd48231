"""One attempt to deliver a member's mail: gather the facts, ask the gate, and take the route."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from zlib import crc32

from swarm_bus.delivery import budget, gate, mailbox, outage, probes, routes, usage
from swarm_bus.delivery.gate import Decision, Facts, Route
from swarm_bus.delivery.probes import Observation
from swarm_bus.errors import TransportError
from swarm_bus.identity import caller
from swarm_bus.model.agent import Agent, Binding, LineStage, Mode, Pane
from swarm_bus.store import Database, agent_table
from swarm_bus.system import locks
from swarm_bus.system.paths import Home

_LOCK_WAIT = 3.0


class Remaining(Enum):
    """What an attempt leaves to do."""

    NOTHING = auto()
    RETRY = auto()
    CUT_OFF = auto()  # as RETRY, and this process cannot reach the terminal, though another might


def attempt(db: Database, agent_id: int) -> Remaining:
    """Deliver what can go now."""
    agent = agent_table.by_id(db, agent_id)
    if not agent or agent.left_at:
        return Remaining.NOTHING
    if agent.binding.has_runner:  # a runner fetches its own mail
        agent_table.set_due(db, agent_id, False)
        return Remaining.NOTHING
    with (
        mailbox.locked(db, agent, _LOCK_WAIT) as has_mailbox,
        _pane_lock(db, agent.binding.pane) as has_pane,
    ):
        if not (has_mailbox and has_pane):
            mailbox.explain(db, agent, "behind another delivery")
            return Remaining.RETRY
        agent = agent_table.reload(db, agent_id)  # the lock's last holder may have changed it
        if agent.left_at or not _has_work(db, agent):
            return _note_remaining(db, agent_id)
        tracked = caller.track(db, agent)  # it may have moved to a new conversation
        if not tracked:
            mailbox.explain(db, agent, "a new conversation has opened, which may be its own")
            return Remaining.RETRY
        binding, facts, decision = _by_socket(db, tracked) or _by_any_route(db, tracked)
        if decision.route is Route.INBOX:
            return _stop_trying(db, tracked, decision.reason)
        if decision.reason == gate.GONE:
            _explain_end(db, tracked, decision.reason)
        else:
            mailbox.explain(db, agent, decision.reason or "busy")
    # The lock is free again, so the agent's hook can take the mail.
    if decision.route in (Route.TYPE, Route.SOCKET) and not routes.await_transcript(
        db, tracked, binding
    ):
        return attempt(db, agent_id)  # to find out why, before the sender is told
    if decision.route is Route.WAKE:
        routes.await_answer(db, tracked, binding)
    remaining = _note_remaining(db, agent_id)
    return Remaining.CUT_OFF if remaining is Remaining.RETRY and facts.cut_off else remaining


def _by_socket(db: Database, agent: Agent) -> tuple[Binding, Facts, Decision] | None:
    """None if the mail cannot go through the host's message socket now."""
    write_to_socket = routes.socket_for(db, agent)
    if not write_to_socket:
        return None
    must_look = routes.may_be_in_box(agent)
    binding, facts = survey(
        db, agent, probes.observe if must_look else probes.observe_without_screen
    )
    if must_look and (facts.leftover or facts.hold):
        return None  # swarm would forget the typed line, which it may still have to erase
    decision = gate.decide(facts._replace(has_socket=True))
    if decision.route is not Route.SOCKET or binding != agent.binding:
        return None
    taken = routes.send_to_socket(db, agent, write_to_socket)
    if taken is None:
        return None
    return binding, facts, decision if taken else Decision(Route.WAIT, routes.SOCKET_NOT_TAKEN)


def _by_any_route(db: Database, agent: Agent) -> tuple[Binding, Facts, Decision]:
    binding, facts = survey(db, agent)
    return binding, facts, _take_route(db, agent, binding, facts)


def survey(
    db: Database, agent: Agent, look: Callable[[Home, Agent], Observation] = probes.observe
) -> Observation:
    """Everything that the gate needs to know."""
    spent, since_wake = budget.standing(db, agent)
    binding, facts = look(db.home, agent)
    facts = facts._replace(
        budget_spent=spent,
        in_loop=budget.is_held(db, agent),
        retrying=outage.has_retry_waiting(db, agent),
        since_wake=since_wake,
        wakers=len(routes.wakers(db.home, binding)),
    )
    if binding.mode in (Mode.AGENT, Mode.PUSH):
        facts = facts._replace(tokens_spent=usage.is_spent(db, agent.swarm_id))
    return Observation(binding, facts)


def _has_work(db: Database, agent: Agent) -> bool:
    return routes.stage_of(agent) is not LineStage.SETTLED or mailbox.wants_waking(db, agent)


def _note_remaining(db: Database, agent_id: int) -> Remaining:
    """Store whether work remains, under the lock, so that no new message is missed."""
    with db.write():
        agent = agent_table.reload(db, agent_id)
        more = not agent.left_at and _has_work(db, agent)
        agent_table.set_due(db, agent_id, more)
    return Remaining.RETRY if more else Remaining.NOTHING


def _take_route(db: Database, agent: Agent, binding: Binding, facts: Facts) -> Decision:
    """Take the route that the gate allows, and return what came of it."""
    if routes.stage_of(agent) is not LineStage.SETTLED:
        routes.review(db, agent, binding, facts)
        agent = agent_table.reload(db, agent.id)
        facts = facts._replace(declined=probes.has_declined(agent.binding))
    if facts.declined and routes.stage_of(agent) is LineStage.SETTLED:
        facts = facts._replace(leftover=False)  # erasing it has just failed
    decision = gate.decide(facts)
    if decision.route not in (Route.ERASE, Route.INBOX) and not mailbox.wants_waking(db, agent):
        return Decision(Route.WAIT)
    if decision.route in (Route.TYPE, Route.WAKE) and routes.stage_of(agent) is LineStage.ON_SOCKET:
        return Decision(Route.WAIT, "behind a message that it has not taken")
    try:
        if decision.route is Route.TYPE and binding.pane:
            taken = routes.type_in(db, agent, binding, binding.pane)
            return decision if taken else Decision(Route.WAIT, routes.TYPED_NOT_TAKEN)
        if decision.route is Route.ERASE and binding.pane:
            routes.erase(db, agent, binding, binding.pane, facts)
        elif decision.route is Route.PRINT:
            routes.notify_person(db, agent)
        elif decision.route is Route.WAKE:
            woken = routes.wake(db, agent, binding)
            return (
                Decision(Route.WAKE, gate.WOKEN) if woken else Decision(Route.WAIT, decision.reason)
            )
    except TransportError as error:
        return Decision(Route.WAIT, str(error).rstrip("."))
    return decision


def _stop_trying(db: Database, agent: Agent, reason: str) -> Remaining:
    """Stop trying, unless someone has taken the name over since the look."""
    with db.write():
        if not _explain_end(db, agent, reason):
            return Remaining.RETRY
        agent_table.set_due(db, agent.id, False)
    return Remaining.NOTHING


def _explain_end(db: Database, agent: Agent, reason: str) -> bool:
    """Say why the mail stays in the inbox. False if the name has been taken over since the look."""
    with db.write():
        if agent_table.reload(db, agent.id).binding != agent.binding:
            return False
        if reason == gate.GONE:
            mailbox.report_no_reader(db, agent, reason)
        else:
            mailbox.explain(db, agent, reason)
    return True


@contextmanager
def _pane_lock(db: Database, pane: Pane | None) -> Iterator[bool]:
    """One pane can be a member of several swarms, each with a mailbox of its own."""
    if pane is None:
        yield True
        return
    with locks.holding(db.home.lock(f"pane-{crc32(repr(pane).encode()):08x}"), _LOCK_WAIT) as held:
        yield held
