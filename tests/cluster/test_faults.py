"""With the hub, a link or a machine away."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from swarm_bus.cluster import copies, records, transport
from swarm_bus.cluster.nats import Stall
from swarm_bus.delivery import mailbox
from swarm_bus.errors import TransportError
from swarm_bus.store import agent_table
from tests.support import wait_for
from tests.support.hubs import Machine


def bodies(bus, count):
    """Read until so many have come."""
    found = []
    while len(found) < count:
        found += [each.body for each in bus.inbox(wait=60)]
    return found


def await_away(*machines):
    wait_for(lambda: not any(each.standing().connected for each in machines))


def test_with_the_hub_away_local_work_goes_on_and_sends_wait(hub, laptop, server, alice, bob):
    carol = laptop.member("Carol")
    alice.tasks.add("Job", to="Carol")
    (laptop.state / "config.toml").write_text("stall_after = 1")
    hub.kill()
    await_away(laptop, server)

    alice.send("Carol", "local")
    assert carol.inbox()[-1].body == "local"
    assert "the hub is away" in laptop.swarm("send", "Bob", "0", "--as", "Alice")
    for number in range(1, 300):
        alice.send("Bob", str(number))
    for needs_the_hub in (
        lambda: carol.tasks.claim(1),
        lambda: alice.notes.set("api", "v1"),
        lambda: laptop.member("Dave"),
        alice.links.unlink,
    ):
        with pytest.raises(TransportError, match="away"):
            needs_the_hub()
    carol.leave()
    assert alice.tasks.show(1).state == "assigned"
    assert (alice.member("Bob").state, alice.reap()) == ("unknown", [])
    assert "not connected" in laptop.swarm("links")
    assert wait_for(alice.alerts.list)[0].kind == "link"
    laptop.kill_link()
    alice.prune(0)

    hub.start()
    laptop.swarm("links")  # any command revives it
    assert bodies(bob, 300) == list(map(str, range(300)))
    wait_for(lambda: bob.tasks.show(1).state == "open" and not alice.alerts.list())
    wait_for(lambda: laptop.standing().unconfirmed == 0)
    assert (bob.inbox(), server.standing().dropped) == ([], 0)


def test_an_absent_machines_members_are_unknown(monkeypatch, laptop, server, alice, bob):
    wait_for(lambda: laptop.standing().machines[0].present)
    server.kill_link()
    monkeypatch.setattr(transport, "AWAY_AFTER", 0.2)
    wait_for(lambda: not laptop.standing().machines[0].present)
    assert "server is away" in alice.send("Bob", "hello").deliveries[0].reason
    assert (alice.member("Bob").state, alice.reap()) == ("unknown", [])
    alice.tasks.add("The others go on")
    assert bodies(bob, 1) == ["hello"]
    wait_for(bob.tasks.list)


def test_a_hub_that_has_lost_its_log_loses_nothing(world, hub, laptop, server, alice, bob):
    alice.tasks.add("Seen by both")
    wait_for(bob.tasks.list)
    server.kill_link()
    alice.send("Bob", "only the hub had this")
    alice.tasks.add("And this")
    hub.kill()
    shutil.rmtree(hub.folder / "jetstream")
    hub.start()

    assert bodies(bob, 1) == ["only the hub had this"]
    wait_for(lambda: len(bob.tasks.list()) == 2)
    carol = Machine(world, "late").link(hub).member("Carol")
    wait_for(lambda: len(carol.members()) == 3 and len(carol.tasks.list()) == 2)
    assert carol.tasks.claim(2).title == "And this"
    wait_for(lambda: alice.tasks.show(2).owner == bob.tasks.show(2).owner == "Carol")


def test_a_machine_that_is_put_back_to_an_old_copy_is_still_heard(world, laptop, alice, bob):
    def copy(source, target):
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other)

    copy(laptop.state / "swarm.db", world.root / "old.db")
    alice.send("Bob", "before")
    assert bodies(bob, 1) == ["before"]
    laptop.kill_link()
    copy(world.root / "old.db", laptop.state / "swarm.db")
    alice.send("Bob", "after")
    assert bodies(bob, 1) == ["after"]
    assert sorted(each.body for each in alice.log()) == ["after", "before"]


def test_unlinking_by_force_needs_no_hub_and_linking_again_frees_the_names(hub, laptop, alice, bob):
    hub.kill()
    await_away(laptop)
    assert "not connected (" in laptop.swarm("doctor")
    laptop.swarm("unlink", "--force")
    assert alice.tasks.add("On its own again").id == 1

    alice.leave()
    hub.start()
    laptop.link(hub)
    wait_for(lambda: len(bob.members()) == 1)


def test_a_machine_that_links_again_is_heard_though_the_log_has_forgotten_it(
    hub, laptop, server, alice, bob
):
    alice.send("Bob", "before")
    assert bodies(bob, 1) == ["before"]
    alice.links.unlink()
    wait_for(lambda: len(bob.members()) == 1)
    hub.kill()
    shutil.rmtree(hub.folder / "jetstream")
    hub.start()
    laptop.link(hub)
    wait_for(lambda: len(alice.members()) == 2)
    alice.send("Bob", "after")
    assert [(each.sender, each.body) for each in bob.inbox(wait=30)] == [("Alice", "after")]


def test_a_change_waits_for_no_link_that_has_died(monkeypatch, laptop, alice):
    monkeypatch.setattr("swarm_bus.cluster.decider.await_connection", lambda *_: laptop.kill_link())
    assert alice.notes.set("api", "v1").version == 1


def test_a_farewell_does_not_overtake_the_last_mail(laptop, server, alice, bob):
    laptop.kill_link()
    with alice._db.write():
        swarm_id = alice.swarm().id
        me, reader = (agent_table.by_name(alice._db, swarm_id, name) for name in ("Alice", "Bob"))
        mailbox.add(alice._db, me, [reader], "last")
        copies.queue(alice._db, swarm_id, records.Farewell())
    laptop.swarm("links")
    wait_for(lambda: len(bob.members()) == 1 and bob.unread())
    assert [each.sender for each in bob.inbox() if each.body == "last"] == ["Alice"]


def test_a_stall_is_a_number_that_stays_short_of_its_goal(monkeypatch):
    stall = Stall(5)
    seen = []
    for now, reached, goal in (0, 1, 1), (9, 1, 1), (10, 1, 3), (13, 2, 3), (17, 2, 3), (19, 2, 3):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        seen.append(stall.has_lasted(reached, goal))
    monkeypatch.undo()
    assert seen == [False] * 5 + [True]
