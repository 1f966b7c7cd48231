"""One attempt to deliver a member's waiting mail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from zlib import crc32

from swarm_bus.core.agent import Agent, Binding, Mode, Pane
from swarm_bus.delivery import budget, channel, gate, lines, mailbox, observe, outage, usage, wake
from swarm_bus.delivery.gate import Facts, Route, Verdict
from swarm_bus.delivery.lines import Step
from swarm_bus.delivery.observe import Observation
from swarm_bus.errors import TransportError
from swarm_bus.identity import caller
from swarm_bus.store import Database, agent_table
from swarm_bus.system import locks
from swarm_bus.system.paths import Home

LOCK_WAIT = 3.0


class Outlook(Enum):
    """What an attempt leaves to do."""

    DONE = auto()
    RETRY = auto()
    CUT_OFF = auto()  # as RETRY, and this process cannot reach the terminal, though another might


def attempt(db: Database, agent_id: int) -> Outlook:
    """Deliver what can go now."""
    agent = agent_table.by_id(db, agent_id)
    if not agent or agent.left_at:
        return Outlook.DONE
    if agent.binding.has_runner:  # which looks out for mail itself
        agent_table.set_due(db, agent_id, False)
        return Outlook.DONE
    with mailbox.locked(db, agent, LOCK_WAIT) as mine, _pane_lock(db, agent.binding.pane) as free:
        if not (mine and free):
            mailbox.explain(db, agent, "behind another delivery")
            return Outlook.RETRY
        agent = agent_table.reload(db, agent_id)  # the lock's last holder may have changed it
        if agent.left_at or not _has_work(db, agent):
            return _conclude(db, agent_id)
        tracked = caller.track(db, agent)
        if not tracked:
            mailbox.explain(db, agent, "a new conversation has opened, which may be its own")
            return Outlook.RETRY
        binding, facts, verdict = _by_channel(db, tracked) or _by_any_route(db, tracked)
        if verdict.route is Route.INBOX:
            return _park(db, tracked, verdict.reason)
        mailbox.explain(db, agent, verdict.reason or "busy")
    # The lock is free again, so the agent's hook can take the mail.
    if verdict.route in (Route.TYPE, Route.CHANNEL) and not lines.await_record(
        db, tracked, binding
    ):
        return attempt(db, agent_id)  # to find out why, before the sender is told
    if verdict.route is Route.WAKE:
        wake.await_answer(db, tracked, binding)
    outlook = _conclude(db, agent_id)
    return Outlook.CUT_OFF if outlook is Outlook.RETRY and facts.cut_off else outlook


def _by_channel(db: Database, agent: Agent) -> tuple[Binding, Facts, Verdict] | None:
    """None if the mail cannot go through the host's own channel now."""
    way_in = channel.to(db, agent)
    if not way_in:
        return None
    must_look = channel.may_be_in_box(agent)
    binding, facts = survey(db, agent, observe.one if must_look else observe.without_screen)
    if must_look and (facts.leftover or facts.hold):
        return None  # a new line would replace the record by which the last is taken back
    verdict = gate.decide(facts._replace(has_channel=True))
    if verdict.route is not Route.CHANNEL or binding != agent.binding:
        return None
    taken = channel.post(db, agent, way_in)
    if taken is None:
        return None
    return binding, facts, verdict if taken else Verdict(Route.WAIT, lines.UNHEARD)


def _by_any_route(db: Database, agent: Agent) -> tuple[Binding, Facts, Verdict]:
    binding, facts = survey(db, agent)
    return binding, facts, _deliver(db, agent, binding, facts)


def survey(
    db: Database, agent: Agent, look: Callable[[Home, Agent], Observation] = observe.one
) -> Observation:
    """Everything that the gate needs to know."""
    spent, since_wake = budget.standing(db, agent)
    binding, facts = look(db.home, agent)
    facts = facts._replace(
        budget_spent=spent,
        in_loop=budget.is_held(db, agent),
        retrying=outage.has_retry_waiting(db, agent),
        since_wake=since_wake,
        wakers=len(wake.wakers(db.home, binding)),
    )
    if binding.mode in (Mode.AGENT, Mode.PUSH):
        facts = facts._replace(tokens_spent=usage.is_spent(db, agent.swarm_id))
    return Observation(binding, facts)


def _has_work(db: Database, agent: Agent) -> bool:
    return lines.step_of(agent) is not Step.SETTLED or mailbox.wants_waking(db, agent)


def _conclude(db: Database, agent_id: int) -> Outlook:
    """Store whether work remains, under the lock, so that no new message is missed."""
    with db.write():
        agent = agent_table.reload(db, agent_id)
        more = not agent.left_at and _has_work(db, agent)
        agent_table.set_due(db, agent_id, more)
    return Outlook.RETRY if more else Outlook.DONE


def _deliver(db: Database, agent: Agent, binding: Binding, facts: Facts) -> Verdict:
    """Take the route that the gate allows, and return what came of it."""
    from swarm_bus.delivery import push

    if lines.step_of(agent) is not Step.SETTLED:
        lines.review(db, agent, binding, facts)
        agent = agent_table.reload(db, agent.id)
        facts = facts._replace(declined=observe.has_declined(agent.binding))
    if facts.declined and lines.step_of(agent) is Step.SETTLED:
        facts = facts._replace(leftover=False)  # erasing it has just failed
    verdict = gate.decide(facts)
    if verdict.route not in (Route.ERASE, Route.INBOX) and not mailbox.wants_waking(db, agent):
        return Verdict(Route.WAIT)
    if verdict.route in (Route.TYPE, Route.WAKE) and lines.step_of(agent) is Step.POSTED:
        return Verdict(Route.WAIT, "behind a message that it has not taken")
    try:
        if verdict.route is Route.TYPE and binding.pane:
            taken = push.type_in(db, agent, binding, binding.pane)
            return verdict if taken else Verdict(Route.WAIT, lines.UNTAKEN)
        if verdict.route is Route.ERASE and binding.pane:
            push.erase(db, agent, binding, binding.pane, facts)
        elif verdict.route is Route.NOTICE:
            wake.notify(db, agent)
        elif verdict.route is Route.WAKE:
            woken = wake.attempt(db, agent, binding)
            return Verdict(Route.WAKE, gate.WOKEN) if woken else Verdict(Route.WAIT, verdict.reason)
    except TransportError as error:
        return Verdict(Route.WAIT, str(error).rstrip("."))
    return verdict


def _park(db: Database, agent: Agent, reason: str) -> Outlook:
    """Stop trying, unless someone has taken the name over since the look."""
    with db.write():
        if agent_table.reload(db, agent.id).binding != agent.binding:
            return Outlook.RETRY
        if reason == gate.GONE:
            mailbox.report_no_reader(db, agent, reason)
        else:
            mailbox.explain(db, agent, reason)
        agent_table.set_due(db, agent.id, False)
    return Outlook.DONE


@contextmanager
def _pane_lock(db: Database, pane: Pane | None) -> Iterator[bool]:
    """One pane can be a member of several swarms, each with a mailbox of its own."""
    if pane is None:
        yield True
        return
    with locks.holding(db.home.lock(f"pane-{crc32(repr(pane).encode()):08x}"), LOCK_WAIT) as held:
        yield held
