"""Each machine keeps the texts that another one overwrites."""

from tests.support import wait_for
from tests.support.hubs import Machine


def texts(bus):
    return [each.text for each in bus.notes.history("api")]


def test_both_machines_have_what_was_replaced(alice, bob):
    alice.notes.set("api", "one")
    alice.tasks.add("job", body="spec")
    wait_for(bob.tasks.list)
    bob.notes.set("api", "two")
    bob.notes.delete("api")
    bob.tasks.edit(1, body="other")
    wait_for(lambda: alice.tasks.show(1).body == "other")
    for bus in (alice, bob):
        assert texts(bus) == [None, "two", "one"]
        assert [each.body for each in bus.tasks.history(1)] == ["spec"]


def test_a_machine_that_links_later_has_them_too(world, hub, alice):
    for text in ("one", "two"):
        alice.notes.set("api", text)
    carol = Machine(world, "late").link(hub).member("Carol")
    wait_for(lambda: carol.notes.list() and texts(carol) == ["two", "one"])
    assert texts(alice) == ["two", "one"]
