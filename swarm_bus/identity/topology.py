"""Who in a team may write and hand work to whom."""

from collections.abc import Mapping
from typing import NamedTuple

from swarm_bus.errors import Conflict
from swarm_bus.model.agent import MESH, Agent, names_person
from swarm_bus.store import Database, team_table
from swarm_bus.util.limits import name_key


class Topology(NamedTuple):
    """In a mesh all may reach all. A star is a hierarchy with only one level."""

    kind: str = MESH
    head: str = ""
    leads: Mapping[str, str] = {}
    """By a name's key, whom it reports to. All others report to the head."""

    def lead_of(self, name: str) -> str | None:
        if self.kind == MESH or name_key(name) == name_key(self.head):
            return None
        return self.leads.get(name_key(name), self.head)

    def allows(self, one: str, other: str) -> bool:
        """Whether two names in the swarm may deal with each other."""
        if self.kind == MESH or names_person(one) or names_person(other):
            return True
        return (
            name_key(one) == name_key(other)
            or self._reports_to(one, other)
            or self._reports_to(other, one)
        )

    def require(self, sender: Agent, reader: Agent) -> None:
        """Refuse to skip a step, and name that step. Other swarms are outside the topology."""
        if sender.swarm_id == reader.swarm_id and not self.allows(sender.name, reader.name):
            raise self.refusal(sender.name, reader.name)

    def refusal(self, sender: str, reader: str) -> Conflict:
        step = self._next_step(sender, reader)
        return Conflict(
            f"This team's topology is {self.kind}, so {sender} cannot reach "
            f"{reader} directly. Ask {step}. If {step} has left, ask Human."
        )

    def _reports_to(self, name: str, lead: str) -> bool:
        return name_key(self.lead_of(name) or "") == name_key(lead)

    def _next_step(self, sender: str, reader: str) -> str | None:
        """Down if the reader is somewhere below the sender, and otherwise up."""
        above: str | None = reader
        while above and not self._reports_to(above, sender):
            above = self.lead_of(above)
        return above or self.lead_of(sender)


def topology_of(db: Database, swarm_id: int) -> Topology:
    limits = team_table.limits(db, swarm_id)
    return Topology(limits.topology, limits.head, limits.leads)
