"""A team's A2A members, which leave with its run unless they were there before."""

from swarm_bus.core.agent import Mode
from swarm_bus.errors import SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.store import agent_table
from swarm_bus.store.run_table import StoredRun
from swarm_bus.teams import starting
from swarm_bus.teams.teamfile import Endpoint


class Guests:
    def __init__(self, scope: Scope, run: StoredRun) -> None:
        self._scope = scope
        self._db = scope.db
        self._run = run
        self._names: list[str] = []

    def admit(self, endpoint: Endpoint) -> None:
        before = agent_table.by_name(self._db, self._run.swarm_id, endpoint.name)
        failure = starting.register(self._scope, self._run.swarm, endpoint).error
        if failure:
            raise SwarmError(f"{endpoint.name} could not be registered: {failure}")
        if not before or before.left_at:
            self._names.append(endpoint.name)

    def dismiss(self) -> None:
        for agent in agent_table.members(self._db, self._run.swarm_id):
            if agent.name in self._names and agent.binding.mode is Mode.A2A:
                life.remove(self._db, agent, "its run has ended")
