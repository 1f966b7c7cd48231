"""Whom a post reaches, and which of them it wakes."""

from collections.abc import Sequence

from swarm_bus.core.agent import HUMAN, Agent
from swarm_bus.core.limits import name_key
from swarm_bus.core.mentions import mentioned
from swarm_bus.store import Database, agent_table, channel_table, team_table

EVERYONE = "all"


def of_post(
    db: Database, poster: Agent, channel: str, body: str, answered: Sequence[Agent] = ()
) -> tuple[list[Agent], set[int]]:
    """A post's recipients, and the ids of those who are only to find it at their next turn."""
    keys = mentioned(body)
    if name_key(HUMAN) in keys:
        agent_table.human(db, poster.swarm_id)
    subscribed = channel_table.subscribers(db, poster.swarm_id, channel).keys()
    everyone = agent_table.past_and_present(db, poster.swarm_id)
    topology = team_table.topology(db, poster.swarm_id)
    named = [agent for agent in everyone if agent.is_reachable and name_key(agent.name) in keys]
    answered_ids = {agent.id for agent in answered}
    for agent in named:
        if agent.id not in answered_ids:
            topology.require(poster, agent)
    called = answered_ids | {agent.id for agent in named}
    if EVERYONE in keys:
        called |= subscribed
    woken = called & {agent.id for agent in everyone if topology.links(poster.name, agent.name)}
    # An endpoint has no next turn to wait for, so it gets only what is meant to wake it.
    endpoints = {agent.id for agent in everyone if agent.binding.is_endpoint}
    unwoken = (subscribed | called) - endpoints - woken
    reached = (woken | unwoken) - {poster.id}
    return [agent for agent in everyone if agent.id in reached], unwoken
