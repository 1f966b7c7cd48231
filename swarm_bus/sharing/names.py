"""Taking a name in a linked swarm. The member joins at once, and the log then says if it stays."""

from swarm_bus.core.agent import Agent, names_human
from swarm_bus.errors import Conflict
from swarm_bus.sharing import hub
from swarm_bus.store import Database, agent_table, link_table, machine_table, swarm_table


def await_hub(db: Database, swarm_name: str, name: str | None) -> None:
    """Call this before the write lock is taken."""
    swarm = swarm_table.find(db, swarm_name)
    link = link_table.find(db, swarm.id) if swarm else None
    if link and not (name and machine_table.holds(db, link.swarm_id, link.machine, name)):
        hub.await_connection(db, link.swarm_id)


def require_possible(db: Database, swarm_id: int, name: str, holder: Agent | None) -> None:
    """With the hub away, only a name that this machine has already can be taken."""
    link = link_table.find(db, swarm_id)
    if not link or names_human(name):
        return
    refuse_if_elsewhere(holder)
    if link.trouble and not machine_table.holds(db, swarm_id, link.machine, name):
        raise hub.refusal(link.trouble)


def refuse_if_elsewhere(holder: Agent | None) -> None:
    if holder and holder.binding.machine and not holder.left_at:
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}", on {holder.binding.machine}. '
            "Choose another name, or remove its holder there."
        )


def await_verdict(db: Database, agent: Agent) -> None:
    """Raise if another machine has been quicker. If no verdict comes, the member stays for now."""
    if names_human(agent.name) or not link_table.find(db, agent.swarm_id):
        return
    for _ in hub.changes_until_verdict(db, agent.swarm_id):
        link = link_table.find(db, agent.swarm_id)
        refuse_if_elsewhere(agent_table.reload(db, agent.id))
        if not link or machine_table.holds(db, agent.swarm_id, link.machine, agent.name):
            return
