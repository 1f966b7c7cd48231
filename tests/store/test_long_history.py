"""A look at a small part of the history costs the same however long the history is."""

import pytest

from swarm_bus.runs import records
from swarm_bus.store import event_table

LOOKS = {
    "one member's mail": lambda bus: bus.log(party="Bob"),
    "the last minute's mail": lambda bus: bus.log(since=60),
    "restarts": lambda bus: event_table.of_types(bus._db, 1, ["restart"], since=0),
    "fallbacks": lambda bus: records.fallbacks(bus._db, 1, 0, 4e9),
    "gaps": lambda bus: event_table.has_gap(bus._db, 1),
}


@pytest.mark.parametrize("look", LOOKS)
def test_old_mail_between_others_is_not_read(world, look):
    alice, _, _ = (world.member(name) for name in ("Alice", "Bob", "Carol"))
    db = alice._db

    def steps_after_adding(count):
        with db.write():
            for _ in range(count):
                alice.send("Carol", "old")
            db.run("UPDATE messages SET created_at = 1")
        alice.send("Bob", "new")
        steps = []
        db._sql.set_progress_handler(lambda: steps.append(1), 1)
        LOOKS[look](alice)
        db._sql.set_progress_handler(None, 0)
        return len(steps)

    few = steps_after_adding(10)
    assert steps_after_adding(300) <= 1.5 * few


def test_a_members_mail_is_what_it_sent_read_and_has_yet_to_read_in_order(world):
    alice, bob, carol = (world.member(name) for name in ("Alice", "Bob", "Carol"))
    alice.send("Bob", "read")
    bob.inbox()
    bob.send("Carol", "sent")
    alice.send("Carol", "between others")
    carol.broadcast("unread")
    bob.send("Bob", "to himself")

    bodies = ["read", "sent", "unread", "to himself"]
    found = alice.log(party="Bob")
    assert [each.body for each in found] == bodies
    assert [each.body for each in alice.log(party="Bob", limit=3)] == bodies[1:]
    earlier = alice.conversation(party="Bob", before=found[2].id, limit=5)
    assert earlier[0] == tuple(found[:2])


def test_since_goes_by_each_messages_own_time(world):
    alice, _ = world.member("Alice"), world.member("Bob")
    for body in ("first", "late", "last"):
        alice.send("Bob", body)
    world.database().run("UPDATE messages SET created_at = 1 WHERE body = 'late'")

    assert [each.body for each in alice.log(since=60)] == ["first", "last"]
