"""Which machine has each name, and the rows that stand here for members elsewhere."""

from swarm_bus.core.agent import Binding, Mode
from swarm_bus.core.limits import name_key
from swarm_bus.core.profile import Profile
from swarm_bus.machines import decoding
from swarm_bus.machines.applying.origin import Origin
from swarm_bus.members import life
from swarm_bus.sharing import records
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    channel_table,
    machine_table,
    profile_table,
)
from swarm_bus.store.machine_table import Holder
from swarm_bus.system import log
from swarm_bus.terminals import labels


def take_claim(origin: Origin, member: records.Member) -> bool:
    """A member here keeps a contested name until its own claim has come back, and has lost."""
    db = origin.db
    holder = machine_table.holder_of(db, origin.swarm_id, member.name)
    if holder and holder.machine != origin.machine:
        if origin.is_here and not origin.is_history:
            _give_way(origin, holder)
        return False
    claim = Holder(origin.machine, records.encode(member))
    machine_table.hold(db, origin.swarm_id, member.name, claim)
    known = agent_table.by_name(db, origin.swarm_id, member.name)
    is_contested = known and not known.left_at and not known.binding.machine
    if not (origin.is_here or is_contested):
        _stand_in(db, origin.swarm_id, origin.machine, member)
    return True


def take_departure(origin: Origin, name: str) -> None:
    if not origin.holds(name):
        return
    machine_table.release(origin.db, origin.swarm_id, name)
    agent = agent_table.by_name(origin.db, origin.swarm_id, name)
    if agent and agent.binding.machine and not agent.left_at:
        life.remove(origin.db, agent, "left")


def take_hello(origin: Origin, hello: records.Hello) -> None:
    held = machine_table.held_by(origin.db, origin.swarm_id, origin.machine)
    for name in sorted(set(held) - set(map(name_key, hello.members))):
        take_departure(origin, name)
    machine_table.set_left(origin.db, origin.swarm_id, origin.machine, False)


def take_farewell(origin: Origin) -> None:
    db = origin.db
    for name in machine_table.held_by(db, origin.swarm_id, origin.machine):
        take_departure(origin, name)
    machine_table.set_left(db, origin.swarm_id, origin.machine, True)
    for alert in alert_table.open_concerns(db, origin.swarm_id, origin.machine):
        alert_table.clear(db, origin.swarm_id, alert.kind, alert.cause)


def _give_way(origin: Origin, winner: Holder) -> None:
    db = origin.db
    member = decoding.decode(winner.record)
    assert isinstance(member, records.Member)
    loser = agent_table.by_name(db, origin.swarm_id, member.name)
    if loser and not loser.left_at and not loser.binding.machine:
        log.write(db.home, f"link: {winner.machine} was first to take the name {member.name}")
        labels.remove(loser)
    _stand_in(db, origin.swarm_id, winner.machine, member)


def _stand_in(db: Database, swarm_id: int, machine: str, member: records.Member) -> None:
    details = {"machine": machine} | ({"endpoint": "yes"} if member.is_endpoint else {})
    binding = Binding(Mode.LINKED, details=details)
    agent = agent_table.by_name(db, swarm_id, member.name)
    is_known = agent and (agent.binding, agent.description) == (binding, member.description)
    if not agent or agent.left_at or not is_known:
        agent = life.take_name(db, swarm_id, member.name, binding, member.description)
    profile_table.save(db, agent, Profile(tuple(member.skills), member.capacity, member.mode))
    channel_table.set_subscriptions(db, agent, member.channels)
