"""What holds for a whole linked team: its limits, and what it has pruned."""

import pytest

from swarm_bus.cluster import heartbeats, records
from swarm_bus.delivery import usage
from swarm_bus.errors import Conflict, NotFound
from swarm_bus.model import AlertKind
from swarm_bus.store import alert_table, conversation_table, team_table
from swarm_bus.store.conversation_table import Spent
from tests.support import wait_for


def set_limits(bus, **limits):
    team_table.save(bus._db, bus.swarm().id, team_table.TeamSettings(**limits))


def use_tokens(bus, count):
    """As if a conversation's transcript had been read."""
    db, swarm_id = bus._db, bus.swarm().id
    key = {"swarm_id": swarm_id, "host": "claude", "session": "over"}
    member = db.value("SELECT id FROM agents WHERE mode = 'headless' AND left_at IS NULL")
    db.insert("conversations", agent_id=member, details="{}", since=0, until=1, settled=1, **key)
    db.insert("replies", id="one", at=1, input=count, output=0, priced=1, **key)


def limits_at(bus):
    return team_table.limits(bus._db, bus.swarm().id)


def test_one_machines_limits_hold_on_the_other_until_it_unlinks(laptop, alice, bob):
    set_limits(alice, max_tasks=1, topology="star", head="Lead")
    set_limits(bob, max_tasks=50)
    wait_for(lambda: limits_at(bob).max_tasks == 1)
    with pytest.raises(Conflict, match="topology is star"):
        bob.send("Alice", "past the lead")
    bob.tasks.add("One")
    for member in (alice, bob):
        with pytest.raises(Conflict, match="max_tasks"):
            member.tasks.add("Two")
    laptop.bus().links.unlink()
    wait_for(lambda: limits_at(bob).max_tasks == 50)


def test_tokens_are_added_up_over_the_machines(alice, bob):
    db, swarm_id = bob._db, bob.swarm().id
    set_limits(alice, max_tokens=100)
    wait_for(lambda: limits_at(bob).max_tokens == 100)
    use_tokens(alice, 60)
    wait_for(lambda: conversation_table.spent_elsewhere(db, swarm_id) == Spent(60, 0))
    assert not usage.is_spent(db, swarm_id)
    use_tokens(bob, 60)
    assert usage.is_spent(db, swarm_id)
    wait_for(lambda: usage.is_spent(alice._db, alice.swarm().id))
    conversation_table.count_anew(db, swarm_id)
    assert not usage.is_spent(db, swarm_id)


def test_a_task_is_pruned_on_every_machine(alice, bob):
    alice.tasks.cancel(alice.tasks.add("Dropped").id)
    assert alice.cleanup.prune(0)["tasks"] == 1
    with pytest.raises(NotFound):
        bob.tasks.add("Later", after=[1])
    assert bob.tasks.add("Later").id == 2
    assert [task.id for task in bob.tasks.list()] == [2]


def test_the_person_hears_once_that_the_budget_is_spent(world):
    bus = world.member("Alice")
    db, swarm_id = bus._db, bus.swarm().id

    def shown_after_heartbeats():
        for machine in ("one", "two", "one"):
            spent = records.Alert(1, AlertKind.BUDGET, None, None, "Spent.")
            heartbeats._take_alerts(db, swarm_id, machine, [spent])
        return [each.machine for each in alert_table.open_in(db, swarm_id)]

    assert shown_after_heartbeats() == ["one"]
    db.run("UPDATE agents SET mode = 'agent' WHERE name = 'Alice'")  # its supervisor will tell
    assert shown_after_heartbeats() == []
