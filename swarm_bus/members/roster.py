"""Joining, leaving, and seeing who is there."""

from collections.abc import Sequence
from itertools import count

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.limits import name_key, valid_label, valid_name
from swarm_bus.delivery import dispatch, gate, mailbox, observe
from swarm_bus.errors import Conflict, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, Member, State, moment
from swarm_bus.store import Database, agent_table, swarm_table, tokens
from swarm_bus.terminals import labels

_PROBE_PATIENCE = 2.0
_NAMES = "Ash Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Willow Yew"


def join(
    scope: Scope,
    name: str | None,
    binding: Binding,
    *,
    description: str | None,
    root: str | None,
    force: bool,
) -> Agent:
    db = scope.db
    name = name if name is not None else scope.caller.stated_name
    name = name if name is None else valid_name(name)
    valid_label(description or "", "description")
    swarm_name = scope.swarm_name(joining=True)
    dead = dead_holder(db, swarm_name, name) if name else []
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name, root)
        here = [
            agent for agent in agent_table.members(db, swarm.id) if _shares(agent.binding, binding)
        ]
        name = name or (here[-1].name if here else free_name(db, swarm.id))
        holder = agent_table.by_name(db, swarm.id, name)
        if holder and not (force or holder in here or _acts_as(scope, holder)):
            require_vacant(holder, dead)
        earlier = [*agent_table.in_pane(db, binding.pane), *([holder] if holder else [])]
        binding = _make_room(db, binding, [agent for agent in here if agent != holder])
        agent = give_name(db, swarm.id, name, binding, description)
    labels.put(agent, replacing=earlier)
    dispatch.now(db, [agent.id])
    return agent


def give_name(
    db: Database, swarm_id: int, name: str, binding: Binding, description: str | None
) -> Agent:
    """Enrol a member. Mail and tasks go with the name, but another program's leases do not."""
    with db.write():
        holder = agent_table.by_name(db, swarm_id, name)
        had_program = holder and (holder.binding.process or holder.binding.session)
        if holder and had_program and not _shares(holder.binding, binding):
            from swarm_bus.work import leases

            leases.release(db, holder)
        agent = agent_table.enrol(db, swarm_id, name, binding, description)
        db.update("agents", agent.id, due=mailbox.wants_waking(db, agent))
    return agent


def dead_among(db: Database, agents: Sequence[Agent]) -> list[Agent]:
    """Those that a probe shows to be dead. Probes run before the write lock is taken."""
    seen = zip(agents, states(db, agents), strict=True)
    return [agent for agent, state in seen if state is State.GONE]


def dead_holder(db: Database, swarm_name: str, name: str) -> list[Agent]:
    """The name's holder, if a probe shows it dead."""
    holder = agent_table.find(db, swarm_name, name)
    return dead_among(db, [holder]) if holder and not holder.left_at else []


def is_among(agent: Agent, earlier: Sequence[Agent]) -> bool:
    """Whether this very holder of the name, in the same binding, is in a list made earlier."""
    return any(
        (a.id, a.joined_at, a.binding) == (agent.id, agent.joined_at, agent.binding)
        for a in earlier
    )


def require_vacant(holder: Agent, dead: Sequence[Agent]) -> None:
    if not (holder.left_at or is_among(holder, dead) or holder.binding.is_imported):
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}". Choose another name, '
            "or remove its holder: `swarm join` and `swarm reap --name` both take --force."
        )


def free_name(db: Database, swarm_id: int) -> str:
    if not agent_table.members(db, swarm_id):
        return "Lead"
    # A made-up name must not inherit a former member's mail.
    taken = {key for (key,) in db.rows("SELECT key FROM agents WHERE swarm_id = ?", swarm_id)}
    names = (f"{tree}{lap if lap > 1 else ''}" for lap in count(1) for tree in _NAMES.split())
    return next(name for name in names if name_key(name) not in taken)


def remove(db: Database, agent: Agent, why: str) -> None:
    from swarm_bus.work import leases, tasks

    with db.write():
        leases.release(db, agent)
        tasks.reopen_all(db, agent, why)
        agent_table.retire(db, agent, why)
        mailbox.strand(db, agent_table.reload(db, agent.id), why)
        tokens.forget(db.home, agent)
        sql = "UPDATE calls SET following = 0 WHERE agent_id = ? AND following RETURNING message_id"
        for (message_id,) in db.rows(sql, agent.id):
            if sender := mailbox.sender_of(db, message_id):
                text = f"{agent.name} is no longer a member ({why}), so no answer will come."
                mailbox.post(db, None, [sender], text, kind=Kind.NOTICE, reply_to=message_id)


def states(db: Database, agents: Sequence[Agent]) -> list[State]:
    local = [agent for agent in agents if agent.binding.is_local]
    remote = [agent for agent in agents if not agent.binding.is_local]
    seen = [gate.state_of(observation.facts) for observation in observe.several(db.home, local)]
    seen += _endpoint_states(db, remote) if remote else []
    by_id = dict(zip((agent.id for agent in local + remote), seen, strict=True))
    return [by_id[agent.id] for agent in agents]


def _endpoint_states(db: Database, agents: Sequence[Agent]) -> list[State]:
    from swarm_bus.links.a2a import Absent, cards

    endpoints = [(agent.binding.details["url"], tokens.load(db.home, agent)) for agent in agents]
    found = []
    for agent, card in zip(agents, cards.fetch_all(endpoints, _PROBE_PATIENCE), strict=True):
        if isinstance(card, TransportError):
            found.append(State.GONE if isinstance(card, Absent) else State.UNKNOWN)
        else:
            agent_table.beat(db, agent)
            found.append(State.IDLE)
    return found


def describe(db: Database, agents: Sequence[Agent], me: Agent | None) -> list[Member]:
    return [
        Member(
            name=agent.name,
            swarm=agent.swarm,
            transport=_transport(agent.binding),
            host=agent.binding.host,
            url=agent.binding.details.get("url"),
            state=state,
            status=agent.status,
            description=agent.description,
            unread=mailbox.count(db, agent),
            you=bool(me and me.id == agent.id),
            joined_at=moment(agent.joined_at),
            last_seen=moment(agent.heartbeat),
        )
        for agent, state in zip(agents, states(db, agents), strict=True)
    ]


def _transport(binding: Binding) -> str:
    if binding.pane:
        return terminals.tag_of(binding.pane)
    return "headless" if binding.is_local else "a2a"


def _shares(old: Binding, new: Binding) -> bool:
    """Whether two bindings are one program's, or one terminal's with no agent to tell apart."""
    if old.host and new.host:
        return any(
            a and a == b for a, b in ((old.session, new.session), (old.process, new.process))
        )
    if old.host or (new.host and not new.pane):
        return False
    return bool(old.login and old.login == new.login)


def _acts_as(scope: Scope, holder: Agent) -> bool:
    """A script may join again as the headless member that it drives."""
    stated = scope.caller.stated_name or ""
    return holder.binding.mode is Mode.HEADLESS and name_key(stated) == name_key(holder.name)


def _make_room(db: Database, binding: Binding, others: list[Agent]) -> Binding:
    """A binding has one name in a swarm. Headless members give way, and are driven with --as."""
    for other in others:
        if other.binding.mode is Mode.HEADLESS:
            agent_table.rebind(db, other, Binding(Mode.HEADLESS))
        elif binding.mode is Mode.HEADLESS:
            return Binding(Mode.HEADLESS)
        else:
            remove(db, other, "renamed")
    return binding
