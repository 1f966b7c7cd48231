"""One attempt to deliver a member's waiting mail."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

from swarm_bus import identity, locks, mailbox, registry
from swarm_bus.agent import Agent, Mode, Pane
from swarm_bus.delivery import budget, gate, observe, push, wake
from swarm_bus.delivery.gate import Facts, Route, Verdict
from swarm_bus.delivery.observe import Sighting
from swarm_bus.errors import TransportError
from swarm_bus.model import State
from swarm_bus.store import Database

LOCK_WAIT = 3.0
ANSWER_WAIT = 1.5


def attempt(db: Database, agent_id: int) -> bool:
    """Deliver what can go now, and return whether it is worth trying again."""
    agent = registry.by_id(db, agent_id)
    if not agent or agent.left_at:
        return False
    with mailbox.turn(db, agent, LOCK_WAIT) as mine, _pane_lock(db, agent.seat.pane) as free:
        if not (mine and free):
            mailbox.explain(db, agent, "behind another delivery")
            return True
        agent = registry.reload(db, agent_id)  # the lock's last holder may have changed it
        verdict = _deliver(db, agent) if _has_work(db, agent) else Verdict(Route.WAIT)
        if verdict.route is Route.INBOX:
            return _park(db, agent, verdict.reason)
        mailbox.explain(db, agent, verdict.reason or "busy")
    if verdict.route is Route.RING:  # the lock is free again, so the agent's hook can take the mail
        any(not mailbox.wants_waking(db, agent) for _ in db.changes(ANSWER_WAIT))
    with db.write():
        more = _has_work(db, registry.reload(db, agent_id))
        db.update("agents", agent_id, due=more)
    return more


def survey(db: Database, agent: Agent) -> Sighting:
    """Everything that the gate needs to know."""
    spent, since_wake = budget.standing(db, agent)
    seat, facts = observe.one(db.home, agent)
    facts = facts._replace(
        budget_spent=spent,
        since_wake=since_wake,
        bells=len(wake.bells(db.home, seat)),
        leftover=facts.leftover and bool(push.typed_and_unread(db, agent)),
    )
    return Sighting(seat, facts)


def _has_work(db: Database, agent: Agent) -> bool:
    return mailbox.wants_waking(db, agent) or bool(push.typed_and_unread(db, agent))


def _deliver(db: Database, agent: Agent) -> Verdict:
    if not (tracked := identity.track(db, agent)):
        return Verdict(Route.WAIT, "a new conversation has opened, which may be its own")
    seat, facts = survey(db, agent := tracked)
    verdict = gate.decide(facts)
    if agent.typed and _box_was_cleared(facts):
        db.update("agents", agent.id, typed=None)
    try:
        if verdict.route is Route.TYPE and seat.pane:
            push.type_in(db, agent, seat.pane)
        elif verdict.route is Route.SUBMIT and seat.pane:
            push.submit_leftover(db, agent, seat.pane)
        elif verdict.route is Route.NOTICE:
            wake.notify(db, agent)
        elif verdict.route is Route.RING:
            rang = wake.ring(db, agent, seat)
            return Verdict(Route.RING, gate.WOKEN) if rang else Verdict(Route.WAIT, verdict.reason)
    except TransportError as error:
        return Verdict(Route.WAIT, str(error).rstrip("."))
    return verdict


def _box_was_cleared(facts: Facts) -> bool:
    if not facts.view:
        return facts.mode is not Mode.AGENT
    return facts.view.state is State.IDLE and not facts.view.draft


def _park(db: Database, agent: Agent, reason: str) -> bool:
    """Stop trying, unless someone has taken the name over since the look."""
    with db.write():
        replaced = registry.reload(db, agent.id).seat != agent.seat
        if not replaced:
            (mailbox.strand if reason == gate.GONE else mailbox.explain)(db, agent, reason)
            db.update("agents", agent.id, due=False)
    return replaced


@contextmanager
def _pane_lock(db: Database, pane: Pane | None) -> Iterator[bool]:
    """One pane can be a member of several swarms, each with a mailbox of its own."""
    if pane is None:
        yield True
        return
    with locks.holding(db.home.lock(f"pane-{crc32(repr(pane).encode()):08x}"), LOCK_WAIT) as held:
        yield held
