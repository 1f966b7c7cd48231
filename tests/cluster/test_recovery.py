"""Machines that have been apart, or have come to differ, end with one state."""

import asyncio
import shutil
import subprocess

import pytest

from swarm_bus.cluster import connection, nats, session
from swarm_bus.errors import TransportError
from tests.cluster.test_sharing import alike, board
from tests.support import wait_for
from tests.support.hubs import TOKEN, Machine


def wipe(hub):
    hub.kill()
    shutil.rmtree(hub.folder / "jetstream")
    hub.start()


def at_hub(hub, ask):
    async def connected():
        async with connection.connect(connection.HubAccess(hub.url, TOKEN)) as client:
            server = nats.HubConnection(client, "default")
            await server.open()
            return await ask(server)

    return asyncio.run(connected())


def stored_bytes(hub):
    return at_hub(hub, lambda server: server.client.jetstream().account_info()).storage


def alert_with(bus, words):
    return wait_for(lambda: [each for each in bus.alerts.list() if words in each.text], 30)[0]


def test_work_that_was_done_unlinked_is_merged(hub, server, alice, bob):
    alice.tasks.add("Job"), alice.tasks.add("Both")
    wait_for(lambda: len(bob.tasks.list()) == 2)
    bob.links.unlink()
    bob.tasks.edit(1, body="Found the cause.")
    bob.tasks.done(bob.tasks.claim(1).id)
    bob.tasks.edit(2, title="Bob's title")
    alice.tasks.edit(2, title="Alice's title")
    server.link(hub)

    done, both = (alike(alice, bob, of=lambda bus, id=id: bus.tasks.show(id)) for id in (1, 2))
    assert (done.state, done.body, both.title) == ("done", "Found the cause.", "Alice's title")
    assert "Bob's title" in both.comments[0].text
    assert alert_with(alice, "apart").kind == alert_with(bob, "apart").kind == "link"


def test_a_wiped_hub_undoes_nothing_if_the_one_behind_returns_first(
    hub, laptop, server, alice, bob
):
    alice.tasks.add("Job")
    wait_for(bob.tasks.list)
    server.kill_link()
    alice.tasks.done(alice.tasks.claim(1).id)
    alice.tasks.add("Alice's")
    laptop.kill_link()
    wipe(hub)
    bob.tasks.add("Bob's")
    laptop.swarm("links")

    wait_for(lambda: len(alike(alice, bob, of=board)) == 3)
    assert {each.title for each in bob.tasks.list()} == {"Job", "Alice's", "Bob's"}
    assert alike(alice, bob, of=lambda bus: bus.tasks.show(1)).state == "done"


def test_a_newcomer_to_a_wiped_hub_releases_no_absent_members_task(world, hub, server, alice, bob):
    bob.tasks.claim(bob.tasks.add("Job").id)
    wait_for(lambda: [each for each in alice.tasks.list() if each.owner])
    server.kill_link()
    wipe(hub)
    late = Machine(world, "late").link(hub)
    carol = late.member("Carol")
    wait_for(lambda: len(carol.members()) == 3 and carol.tasks.list())
    wait_for(lambda: {each.name for each in late.standing().machines if each.present} == {"laptop"})
    carol.notes.set("after", "its upkeep")
    assert (carol.tasks.show(1).state, carol.member("Bob").state) == ("claimed", "unknown")
    assert bob.tasks.done(1).state == "done"


def test_a_machine_that_differs_is_backed_up_and_takes_the_teams_state(laptop, server, alice, bob):
    alice.tasks.add("Job")
    wait_for(bob.tasks.list)
    bob._db.run("UPDATE tasks SET title = 'Spoilt'")

    backup = alert_with(bob, "differed").text.rstrip(".").rpartition(" ")[2]
    wait_for(lambda: bob.tasks.show(1).title == "Job")
    assert (alice.tasks.show(1).title, alice.alerts.list()) == ("Job", [])
    assert bob.tasks.claim(1).owner == "Bob"
    bob.links.unlink()
    server.swarm("restore", backup, "--yes")
    assert (server.bus().tasks.show(1).title, server.bus().links.list()) == ("Spoilt", [])


def test_a_repair_brings_the_mail_of_a_batch_that_one_machine_dropped(server, alice, bob):
    wait_for(lambda: server.standing().connected and not server.standing().unsent)
    server.kill_link()
    alice.send("Bob", "dropped")
    alice.tasks.add("Job")  # which waits until the log has both
    place = alice._db.row("SELECT position, anchor FROM links")
    bob._db.run("UPDATE links SET position = ?, anchor = ?, dropped = 1", *place)
    alice.send("Bob", "after the gap")

    server.swarm("links")
    wait_for(bob.tasks.list)
    wait_for(lambda: len(bob.log()) == 2, 20, explain=bob.log)
    assert [each.body for each in bob.inbox()] == ["dropped", "after the gap"]


def test_the_log_is_trimmed_and_others_start_from_the_snapshot(world, hub, server, alice, bob):
    alice.tasks.add("Job")
    wait_for(lambda: server.standing().connected and bob.tasks.list())
    server.kill_link()
    for number in range(30):
        alice.send("Bob", str(number))
        task = alice.tasks.add("Spent", body="x" * session.TRIM_BYTES * (1 + number % 3))
        alice.tasks.cancel(task.id)
        alice.prune(0)
    alice.tasks.claim(1)
    wait_for(lambda: stored_bytes(hub) < 3_000_000, 30, explain=lambda: stored_bytes(hub))

    carol = Machine(world, "late").link(hub).member("Carol")
    server.swarm("links")
    assert [each.owner for each in alike(alice, bob, carol, of=board)] == ["Alice"]
    numbers = list(map(str, range(30)))
    assert [each.body for each in bob.inbox() if each.kind == "message"] == numbers
    assert [each.body for each in carol.log(limit=100) if each.kind == "message"] == numbers
    assert bob.tasks.add("Next").id == 32
    assert bob.alerts.list() == carol.alerts.list() == []


def test_a_copy_of_a_state_folder_is_refused(world, hub, laptop, alice, bob):
    twin = Machine(world, "twin")
    laptop.kill_link()
    subprocess.run(["cp", "-R", laptop.state, twin.state], check=True)
    laptop.swarm("links")
    wait_for(lambda: "is a copy" in twin.swarm("links"), 30)
    with pytest.raises(TransportError, match="unlink --force"):
        twin.bus("Alice").tasks.add("From the copy")
    alice.send("Bob", "from the original")
    assert [each.body for each in bob.inbox(wait=30)] == ["from the original"]

    twin.swarm("unlink", "--force")
    twin.bus("Alice").leave()
    twin.link(hub).member("Carol").send("Bob", "under its own name")
    assert bob.inbox(wait=30)[0].sender == "Carol"


def test_a_restored_state_folder_says_so_and_repeats_no_mail(world, laptop, alice, bob):
    alice.links.list()
    laptop.switch_off()
    shutil.copytree(laptop.state, world.root / "backup")
    alice = laptop.bus("Alice")
    bob.send("Alice", "read since")
    alice.inbox(wait=30), alice.tasks.add("Added since")
    laptop.switch_off()
    shutil.rmtree(laptop.state)
    shutil.copytree(world.root / "backup", laptop.state)

    laptop.swarm("links")
    alice = laptop.bus("Alice")
    assert alert_with(alice, "restored").kind == "link"
    assert (alice.inbox(), alice.tasks.add("Next").id) == ([], 2)
