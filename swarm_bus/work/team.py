"""What the rule knows of a team besides its tasks, notes and votes."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm_bus.errors import Conflict, NotFound
from swarm_bus.identity.topology import Topology, topology_of
from swarm_bus.model.agent import Agent, Limits, Profile
from swarm_bus.store import Database, agent_table, team_table
from swarm_bus.util.limits import name_key


class Worker(NamedTuple):
    """A member that can hold tasks and vote, which an A2A one cannot."""

    name: str
    profile: Profile


class Team:
    """A team on one machine. In a linked swarm, `cluster.team` answers from the log instead.

    Names are spelt as in this machine's rows, unless a method says otherwise.
    """

    makes_notices = True
    """Only the sender's machine does."""

    def __init__(self, db: Database, swarm_id: int) -> None:
        self.db = db
        self.swarm_id = swarm_id

    # Names

    def local(self, name: str) -> str:
        """How a name in the change is spelt here."""
        return name

    def shared(self, name: str) -> str:
        """How a name is spelt in a text that every machine stores."""
        return name

    def is_same(self, one: str | None, other: str | None) -> bool:
        return bool(one and other and name_key(self.shared(one)) == name_key(self.shared(other)))

    def row(self, name: str) -> Agent:
        agent = agent_table.by_name(self.db, self.swarm_id, name)
        if not agent:
            raise NotFound("The swarm was reset or deleted meanwhile. Join it again.")
        return agent

    # Members

    def speaks_for(self, name: str) -> bool:
        """Whether the sender's machine may write under a name."""
        return True

    def require_actor(self, name: str) -> None:
        if not self.row(name).is_reachable:
            raise Conflict("You have just been removed from the swarm. Join it again.")

    def worker(self, name: str) -> Worker | None:
        agent = agent_table.by_name(self.db, self.swarm_id, name)
        if not agent or agent.left_at or agent.binding.is_endpoint:
            return None
        return Worker(agent.name, self.profile(name))

    def workers(self, names: Sequence[str]) -> list[Worker]:
        """Those that are workers, of some names in the change."""
        return list(filter(None, (self.worker(self.local(name)) for name in dict.fromkeys(names))))

    def profile(self, name: str) -> Profile:
        return agent_table.profile_of(self.db, self.row(name))

    # Limits

    def topology(self) -> Topology:
        return topology_of(self.db, self.swarm_id)

    def max_tasks(self) -> int | None:
        return team_table.load(self.db, self.swarm_id).max_tasks

    def set_limits(self, limits: Limits) -> None:
        """Note what the sender's team file says. One machine has nobody to tell."""

    # Tasks

    def next_task_id(self) -> int | None:
        """None lets the store choose."""
        return None

    def has_untrusted_text(self) -> bool:
        """Whether a notice may quote a machine that is not trusted."""
        return False
