"""Whether members are alive, and what they are doing. Not knowing never counts as dead.

A probe may be slow, so it is made before the write lock is taken. Whoever then acts on a death
checks under the lock, with `is_among`, that the name has not changed hands meanwhile.
"""

from collections.abc import Sequence

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import elsewhere, gate, observe
from swarm_bus.errors import TransportError
from swarm_bus.model import State
from swarm_bus.store import Database, agent_table, tokens

_ENDPOINT_PATIENCE = 2.0


def states(db: Database, agents: Sequence[Agent]) -> list[State]:
    """Probe the members, and return the state of each."""
    local = [agent for agent in agents if agent.binding.is_local]
    linked = [agent for agent in agents if agent.binding.machine]
    remote = [agent for agent in agents if not (agent.binding.is_local or agent.binding.machine)]
    seen = [gate.state_of(observation.facts) for observation in observe.several(db.home, local)]
    seen += [elsewhere.state_of(db, agent) for agent in linked]
    if remote:
        seen += _endpoint_states(db, remote)
    by_id = dict(zip((agent.id for agent in local + linked + remote), seen, strict=True))
    return [by_id[agent.id] for agent in agents]


def dead_among(db: Database, agents: Sequence[Agent]) -> list[Agent]:
    """Those that a probe shows to be dead."""
    seen = zip(agents, states(db, agents), strict=True)
    return [agent for agent, state in seen if state is State.GONE]


def dead_holder(db: Database, swarm_name: str, name: str) -> list[Agent]:
    """The name's holder, if a probe shows it dead."""
    holder = agent_table.find(db, swarm_name, name)
    return dead_among(db, [holder]) if holder and not holder.left_at else []


def is_among(agent: Agent, probed: Sequence[Agent]) -> bool:
    """Whether this very holder of the name, with the same binding, is one of those probed."""
    return any(
        (other.id, other.joined_at, other.binding) == (agent.id, agent.joined_at, agent.binding)
        for other in probed
    )


def _endpoint_states(db: Database, agents: Sequence[Agent]) -> list[State]:
    from swarm_bus.links.a2a import Absent, cards

    endpoints = [(agent.binding.details["url"], tokens.load(db.home, agent)) for agent in agents]
    found = []
    for agent, card in zip(agents, cards.fetch_all(endpoints, _ENDPOINT_PATIENCE), strict=True):
        if isinstance(card, TransportError):
            found.append(State.GONE if isinstance(card, Absent) else State.UNKNOWN)
        else:
            agent_table.beat(db, agent)
            found.append(State.IDLE)
    return found
