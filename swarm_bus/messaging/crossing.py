"""Names of the form NAME@SWARM, which reach into another swarm on this machine.

Such a message is stored in its reader's swarm, so that it lasts as long as their other mail.
"""

from swarm_bus.core.agent import Agent, names_human
from swarm_bus.core.limits import name_key
from swarm_bus.errors import Invalid, NotFound
from swarm_bus.model import Swarm
from swarm_bus.store import Database, agent_table, swarm_table

_CALLERS = "remote"  # what follows the @ in the name of a caller from another machine


def recipient(db: Database, own: Swarm, address: str, *, may_have_left: bool) -> Agent:
    """Whom an address means, for a member of the swarm `own`."""
    name, _, swarm_name = address.strip().rpartition("@")
    if name_key(swarm_name) == _CALLERS or agent_table.by_name(db, own.id, address):
        return agent_table.get(db, own, address)
    if not (name and swarm_name):
        raise NotFound(f'"{address[:80]}" is no address. Write NAME, or NAME@SWARM.')
    swarm = swarm_table.get(db, swarm_name)
    if swarm.id == own.id or names_human(name):  # every swarm has the same person
        return agent_table.recipient(db, own, name)
    if name_key(own.name) == _CALLERS:
        raise Invalid(
            f'Mail from a swarm named "{own.name}" would pass for that of another machine. '
            "Write from a swarm with another name."
        )
    known = agent_table.by_name(db, swarm.id, name) if may_have_left else None
    agent = known or agent_table.get(db, swarm, name, is_elsewhere=True)
    if agent.binding.machine:
        raise Invalid(f'{agent.name} is on {agent.binding.machine}. Join "{swarm.name}" to write.')
    if not agent.binding.is_local:
        raise Invalid(
            f'{agent.name} is an A2A member of swarm "{swarm.name}". '
            "To write to it, register it here with `swarm register-a2a`."
        )
    return agent
