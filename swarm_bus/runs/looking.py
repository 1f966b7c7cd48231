"""Gathering what a run is judged on."""

import json

from swarm_bus.core.agent import Agent, Mode
from swarm_bus.core.failure import Failure
from swarm_bus.delivery import mailbox
from swarm_bus.model import State
from swarm_bus.runs.judging import Situation, Standing
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    call_table,
    launch_table,
    message_table,
    task_table,
)
from swarm_bus.store.run_table import StoredRun
from swarm_bus.teams import restarting


def situation(db: Database, run: StoredRun) -> Situation:
    """As things stood at one moment, so that no mail is missed on its way between two members."""
    with db.write():
        everyone = agent_table.members(db, run.swarm_id)
        members = [agent for agent in everyone if agent.binding.has_runner]
        endpoints = [agent for agent in everyone if agent.binding.mode is Mode.A2A]
        has_mail = any(mailbox.wants_waking(db, agent) for agent in members + endpoints)
        tasks = task_table.in_swarm(db, run.swarm_id, finished=False)
        return Situation(
            entry=run.entry,
            members=[_standing(db, agent) for agent in members],
            has_mail=has_mail or any(call_table.any_followed(db, agent) for agent in endpoints),
            tasks=tasks,
            moved_at=task_table.last_moves(db, [task.id for task in tasks]),
            alerts=alert_table.open_in(db, run.swarm_id),
            sent=message_table.keyed_notices(db, run.swarm_id),
        )


def _standing(db: Database, agent: Agent) -> Standing:
    last = launch_table.find(db, agent)
    if last and last.status is not None and not agent.binding.is_reserved:
        ending = restarting.ending(db, agent)
        return Standing(agent.name, State.GONE, ending.detail, is_lost=not ending.should_restart)
    if agent.activity is State.FAILED:
        failure = Failure(*json.loads(agent.binding.details["failure"]))
        return Standing(agent.name, State.FAILED, f"failed: {failure.summary}", failure.is_final)
    return Standing(agent.name, agent.activity)
