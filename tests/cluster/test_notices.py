"""The notices of a change reach those whom it concerns, whichever machine makes them."""

import time

from swarm_bus.cluster import copies, link_table, nats, outbox, records, session
from swarm_bus.model import changes
from tests.cluster.test_merge_notices import hears
from tests.cluster.test_recovery import at_hub
from tests.support import wait_for


def send_and_sleep(hub, machine, bus, *several):
    """The link publishes these changes, and ends before it reads them back."""
    wait_for(lambda: not machine.standing().unsent)
    machine.kill_link()
    db, swarm_id = bus._db, bus._db.value("SELECT id FROM links")
    with db.write():
        for what in several:
            change = changes.Change("Bob", time.time(), what)
            copies.queue(db, swarm_id, records.Change(changes.encode(change)))
        outbox.number(db, link_table.find(db, swarm_id))

    async def publish(server):
        link = session.LinkSession(db, swarm_id, server, nats.signer(db.home))
        link._resume()
        while await link._send_next():
            pass

    at_hub(hub, publish)


def test_notices_go_though_the_sender_has_slept_past_a_trim(hub, server, alice, bob):
    alice.tasks.add("First"), alice.tasks.add("Next", after=[1])
    alice.tasks.claim(alice.tasks.add("Taken").id)
    bob.tasks.claim(1)
    send_and_sleep(
        hub,
        server,
        bob,
        changes.Finish(1, None, None),
        changes.Finish(3, None, None),  # which is refused
        changes.Add("Yours", "", "Alice"),
        changes.OpenVote("Ship?", ("yes", "no"), None, time.time() + 600, ("Alice", "Bob")),
    )
    wait_for(alice.votes.list)
    alice.tasks.add("Big", body="x" * session.TRIM_BYTES * 2)
    wait_for(lambda: at_hub(hub, lambda server: server.anchor_at(1)) is None, 40)
    server.swarm("links")

    assert hears(alice, "Task 1 is done", "Task 2 is ready", "Task 4 is assigned", "vote cast 1")
    assert "Task 3" not in " ".join(each.body for each in alice.log())


def test_the_person_gets_the_result_of_a_vote_that_another_machine_closes(laptop, alice, bob):
    person = laptop.person()
    alice.votes.cast(person.votes.open("Ship?", ["yes", "no"]).id, "yes")
    wait_for(lambda: [each for each in bob.votes.list() if each.ballots])
    bob.votes.cast(1, "yes")
    assert hears(person, 'Vote 1 is decided: "yes"')
