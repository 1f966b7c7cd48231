"""A2A agents as members."""

from collections.abc import Sequence

from swarm_bus.a2a import cards, http
from swarm_bus.a2a.http import Absent, NotAnAgent, Rejected
from swarm_bus.delivery import probes
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.model import Card, State
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, agent_table, swarm_table, tokens
from swarm_bus.util.limits import valid_label, valid_name

_PROBE_PATIENCE = 2.0


def discover(endpoint: str, token: str | None, *, insecure: bool) -> Card:
    """Fetch what an endpoint says of itself."""
    if token and not insecure:
        http.require_privacy(http.parse(endpoint))
    [card] = cards.fetch_all([(endpoint, token)])
    if isinstance(card, TransportError):
        raise _unusable(endpoint, card)
    return card


def register(
    scope: Scope,
    name: str,
    endpoint: str,
    description: str | None,
    token: str | None,
    *,
    insecure: bool,
) -> Agent:
    """Register, or update, an endpoint. One that is down is accepted: its mail will wait."""
    db = scope.db
    name = valid_name(name)
    url = str(http.parse(endpoint))
    valid_label(description or "", "description")
    swarm_name = scope.swarm_name()
    dead = probes.dead_holder(db, swarm_name, name)
    token = token or _kept_token(db, swarm_name, name, url)
    if token and not insecure:
        http.require_privacy(http.parse(url))
    [card] = cards.fetch_all([(url, token)])
    if isinstance(card, Rejected | NotAnAgent):
        raise _unusable(url, card)
    if description is None and isinstance(card, Card):
        description = card.description
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name)
        holder = agent_table.by_name(db, swarm.id, name)
        if holder and holder.binding.mode is not Mode.A2A:
            life.require_vacant(holder, dead)
        binding = Binding(Mode.A2A, url=url, token_file=tokens.keep(db.home, token))
        agent = life.take_name(db, swarm.id, name, binding, description)
    life.confirm_name(db, agent)
    return agent


def _kept_token(db: Database, swarm_name: str, name: str, url: str) -> str | None:
    """Registering again keeps the token, but never takes it to another origin."""
    holder = agent_table.find(db, swarm_name, name)
    if not holder or holder.binding.mode is not Mode.A2A:
        return None
    before = http.origin(http.parse(holder.binding.url or ""))
    now = http.origin(http.parse(url))
    return tokens.load(db.home, holder) if before == now else None


def unregister(scope: Scope, name: str) -> bool:
    """Remove an endpoint, and return whether a token was deleted with it."""
    agent = scope.member(name)
    if agent.binding.mode is not Mode.A2A:
        raise Invalid(f'"{agent.name}" is not an A2A member. Use `swarm reap --name` for it.')
    with scope.db.write():
        had_token = tokens.forget(scope.db.home, agent)
        life.remove(scope.db, agent, "unregistered")
    return had_token


def states(db: Database, agents: Sequence[Agent]) -> list[State]:
    """An endpoint that shows its card is idle, and one where nothing listens is gone."""
    endpoints = [(agent.binding.url or "", tokens.load(db.home, agent)) for agent in agents]
    found = []
    for agent, card in zip(agents, cards.fetch_all(endpoints, _PROBE_PATIENCE), strict=True):
        if isinstance(card, TransportError):
            found.append(State.GONE if isinstance(card, Absent) else State.UNKNOWN)
        else:
            agent_table.beat(db, agent)
            found.append(State.IDLE)
    return found


def _unusable(endpoint: str, error: TransportError) -> TransportError:
    return TransportError(f"No usable A2A agent is at {endpoint}: {error}. Check the address.")
