"""Where a record is from, and whom its names mean here."""

from typing import NamedTuple

from swarm_bus.core.agent import HUMAN, Agent, Binding, Mode, names_human
from swarm_bus.store import Database, agent_table, machine_table
from swarm_bus.store.link_table import LinkRow


class Origin(NamedTuple):
    db: Database
    link: LinkRow
    machine: str
    is_history: bool
    """The record was in the log before this machine joined."""

    @property
    def swarm_id(self) -> int:
        return self.link.swarm_id

    @property
    def is_here(self) -> bool:
        return self.machine == self.link.machine

    def holds(self, name: str) -> bool:
        return machine_table.holds(self.db, self.swarm_id, self.machine, name)

    def row(self, name: str) -> Agent:
        """The row for a name as this machine spells it. One that has to be made is no member's."""
        mode = Mode.LINKED if "@" in name else Mode.HEADLESS
        return agent_table.remember(self.db, self.swarm_id, name, Binding(mode))

    def speaker(self, name: str) -> str:
        """A machine speaks only for its own members. Any other sender shows as NAME@MACHINE."""
        return name if self.is_here or self.holds(name) else f"{name}@{self.machine}"

    def author(self, name: str) -> str:
        """How a name on the board is spelt here. Only this machine can name its own user."""
        if names_human(name):
            name = f"{HUMAN}@{self.machine}"
        return HUMAN if self.is_here and name == self.own_person else name

    def participant(self, name: str) -> str:
        """The same for an owner or a voter, whose name lends no words any weight."""
        return HUMAN if name == self.own_person else self.author(name)

    @property
    def own_person(self) -> str:
        """What other machines call the person here."""
        return f"{HUMAN}@{self.link.machine}"
