"""A linked team as its log has it, which is all that the rule may know of it.

The agents table will not do: a member is in it before the log has given it its name.
"""

import json
import time
from collections.abc import Sequence

from swarm_bus import plugins
from swarm_bus.cluster import machine_table
from swarm_bus.errors import Conflict
from swarm_bus.identity.topology import Topology
from swarm_bus.model import Availability
from swarm_bus.model.agent import HUMAN, Agent, Binding, Limits, Mode, Profile, names_human
from swarm_bus.model.changes import Change
from swarm_bus.store import Database, agent_table, task_table, team_table
from swarm_bus.work.team import Team, Worker


class LinkedTeam(Team):
    """For the changes of the machine `sender`, as the machine `here` applies them.

    A person is in no roster, has the default profile, and is a worker only when their own machine
    names them as one.
    """

    def __init__(
        self, db: Database, swarm_id: int, here: str, sender: str, is_news: bool = True
    ) -> None:
        super().__init__(db, swarm_id)
        self._here = here
        self._sender = sender
        self.makes_notices = is_news and sender == here

    def local(self, name: str) -> str:
        name = shared_name(name, self._sender)
        return HUMAN if name == shared_name(HUMAN, self._here) else name

    def shared(self, name: str) -> str:
        return shared_name(name, self._here)

    def row(self, name: str) -> Agent:
        return row_for(self.db, self.swarm_id, name)

    def speaks_for(self, name: str) -> bool:
        is_its_person = self.shared(name) == shared_name(HUMAN, self._sender)
        return is_its_person or machine_table.holds(self.db, self.swarm_id, self._sender, name)

    def require_actor(self, name: str) -> None:
        if not self.speaks_for(name):
            raise Conflict(f'The team does not have "{name}" on {self._sender}. Join it again.')

    def worker(self, name: str) -> Worker | None:
        holder = machine_table.holder_of(self.db, self.swarm_id, name)
        if not holder:
            return None
        member = json.loads(holder.record.partition(b"\n")[2])
        profile = Profile(tuple(member["skills"]), member["capacity"], Availability(member["mode"]))
        return None if member["is_endpoint"] else Worker(member["name"], profile)

    def workers(self, names: Sequence[str]) -> list[Worker]:
        person = Worker(self.local(HUMAN), Profile())
        found = (person if names_human(name) else self.worker(name) for name in names)
        return list(dict.fromkeys(filter(None, found)))

    def profile(self, name: str) -> Profile:
        worker = self.worker(name)
        return worker.profile if worker else Profile()

    def topology(self) -> Topology:
        limits = self._limits()
        return Topology(limits.topology, limits.head, limits.leads)

    def max_tasks(self) -> int | None:
        return self._limits().max_tasks

    def set_limits(self, limits: Limits) -> None:
        team_table.share_limits(self.db, self.swarm_id, self._sender, limits)

    def next_task_id(self) -> int:
        return task_table.last_shared_id(self.db, self.swarm_id) + 1

    def has_untrusted_text(self) -> bool:
        return plugins.decider(self.db, self.swarm_id).has_untrusted_text()

    def _limits(self) -> Limits:
        shared = team_table.shared_limits(self.db, self.swarm_id)
        return team_table.strictest(shared.get(self._sender, Limits()), *shared.values())


def shared_name(name: str, machine: str) -> str:
    """How all machines spell a name in this one's rows."""
    return f"{HUMAN}@{machine}" if names_human(name) else name


def row_for(db: Database, swarm_id: int, name: str) -> Agent:
    """The row for a name as this machine spells it. One that has to be made is no member's."""
    mode = Mode.LINKED if "@" in name else Mode.HEADLESS
    return agent_table.remember(db, swarm_id, name, Binding(mode))


def upkeep(db: Database, swarm_id: int, here: str) -> list[Change]:
    """The change that tells the team of this machine's limits, if the log has others."""
    own = team_table.load(db, swarm_id).limits
    logged = team_table.shared_limits(db, swarm_id).get(here, Limits())
    return [] if own == logged else [Change(None, time.time(), own)]
