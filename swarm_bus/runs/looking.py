"""Gathering what a run is judged on."""

import json
import time
from collections.abc import Iterator, Sequence

from swarm_bus.core.agent import Agent, Mode
from swarm_bus.core.failure import Failure
from swarm_bus.delivery import elsewhere, mailbox
from swarm_bus.model import State
from swarm_bus.runs.judging import Situation, Standing
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    call_table,
    delivery_table,
    launch_table,
    message_table,
    task_table,
    vote_table,
)
from swarm_bus.store.run_table import StoredRun
from swarm_bus.system import config
from swarm_bus.teams import restarting


def situation(db: Database, run: StoredRun) -> Situation:
    """As things stood at one moment, so that no mail is missed on its way between two members."""
    with db.write():
        everyone = agent_table.members(db, run.swarm_id)
        members = [agent for agent in everyone if agent.binding.has_runner]
        endpoints = [agent for agent in everyone if agent.binding.mode is Mode.A2A]
        linked = [agent for agent in everyone if agent.binding.machine]
        has_mail = any(mailbox.wants_waking(db, agent) for agent in members + endpoints)
        tasks = task_table.in_swarm(db, run.swarm_id, finished=False)
        return Situation(
            entry=run.entry,
            members=[*(_standing(db, agent) for agent in members), *_unreached(db, endpoints)],
            has_mail=has_mail or any(call_table.any_followed(db, agent) for agent in endpoints),
            tasks=tasks,
            moved_at=task_table.last_moves(db, run.swarm_id),
            alerts=alert_table.open_in(db, run.swarm_id),
            sent=message_table.keyed_notices(db, run.swarm_id),
            votes=vote_table.in_swarm(db, run.swarm_id, closed=False),
            elsewhere={agent.name for agent in linked if not elsewhere.is_away(db, agent)},
        )


def _unreached(db: Database, endpoints: Sequence[Agent]) -> Iterator[Standing]:
    """Those that have taken no mail for `stall_after`. A courier would go on trying for ever."""
    for agent in endpoints:
        mail = delivery_table.first_undelivered(db, agent)
        waited = time.time() - max(mail.since, agent.joined_at) if mail else 0
        if mail and waited > config.load(db.home).stall_after:
            trouble = f"has not taken its mail ({mail.reason.rstrip('.')})"
            yield Standing(agent.name, State.GONE, trouble, is_lost=True)


def _standing(db: Database, agent: Agent) -> Standing:
    last = launch_table.find(db, agent)
    if last and last.status is not None and not agent.binding.is_reserved:
        ending = restarting.ending(db, agent)
        return Standing(agent.name, State.GONE, ending.detail, is_lost=not ending.should_restart)
    if agent.activity is State.FAILED:
        failure = Failure(*json.loads(agent.binding.details["failure"]))
        return Standing(agent.name, State.FAILED, f"failed: {failure.summary}", failure.is_final)
    return Standing(agent.name, agent.activity)
