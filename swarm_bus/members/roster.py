"""Members as the API shows them."""

from collections.abc import Sequence

from swarm_bus import terminals
from swarm_bus.core.agent import Agent, Binding
from swarm_bus.delivery import liveness, mailbox
from swarm_bus.model import Member, moment
from swarm_bus.store import Database


def describe(db: Database, agents: Sequence[Agent], me: Agent | None) -> list[Member]:
    """Probe the members, and say how each stands."""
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
        for agent, state in zip(agents, liveness.states(db, agents), strict=True)
    ]


def _transport(binding: Binding) -> str:
    if binding.pane:
        return terminals.tag_of(binding.pane)
    return "headless" if binding.is_local else "a2a"
