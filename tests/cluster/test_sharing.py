"""What two machines share, through a real server."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound
from tests.support import wait_for
from tests.support.hubs import Machine, unmarked


def alike(*buses, of):
    """Wait until all see the same, and return that."""
    wait_for(
        lambda: all(unmarked(of(bus)) == unmarked(of(buses[0])) for bus in buses),
        explain=lambda: [*map(of, buses)],
    )
    return of(buses[0])


def board(bus):
    return [bus.tasks.show(task.id) for task in bus.tasks.list()]


def test_members_and_mail_with_its_receipt(laptop, alice, bob):
    bob.set_status("building")
    bob.set_profile(skills="sql", capacity=2)
    wait_for(lambda: alice.member("Bob").status == "building" and alice.member("Bob").skills)
    assert [(each.name, each.machine, each.transport) for each in alice.members()] == [
        ("Alice", "laptop", "headless"),
        ("Bob", "server", "link"),
    ]
    assert "on server" in laptop.swarm("members")
    assert "Bob on server" in laptop.swarm("report")

    text = "'; DROP TABLE links; \x00 $(rm -rf) \u202e 你好\r\n" * 20_000
    receipt = alice.send("Bob", text)
    assert receipt.deliveries[0].reason == "going to server"
    [message] = bob.inbox(wait=30)
    assert (message.sender, message.body, message.remote) == ("Alice", text, True)
    wait_for(lambda: alice.show(receipt.id).deliveries[0].state == "read")
    assert bob.log()[0].uuid == alice.log()[0].uuid

    for there in (alice.control.stop, alice.read, lambda name: alice.reap(name, force=True)):
        with pytest.raises(Conflict, match="is on server"):
            there("Bob")
    with pytest.raises(Conflict, match="is on server"):
        laptop.bus("Bob").send("Alice", "forged")


def test_ask_channels_and_attachments(world, laptop, alice, bob):
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(laptop.swarm, "ask", "Bob", "port?", "--as", "Alice")
        bob.reply(bob.inbox(wait=30)[0].id, "8080")
        assert "8080" in asking.result()

    bob.channels.subscribe("api")
    wait_for(lambda: [each.subscribers for each in alice.channels.list()] == [("Bob",)])
    content = random.Random(1).randbytes(25 * 1024 * 1024)
    (world.root / "big").write_bytes(content)
    alice.channels.post("api", "see", attach=world.root / "big")
    post = wait_for(bob.inbox, timeout=90)[0]
    assert (post.channel, bob.attachment(post.id) == content) == ("api", True)
    with pytest.raises(Invalid, match="50 MiB"):
        alice.send("Bob", "too much", attach=[world.root / "big"] * 3)


def test_tasks_have_one_id_and_one_history(laptop, server, alice, bob):
    other = server.member("Other", "unlinked")
    assert [other.tasks.add("Of another swarm").id for _ in range(2)] == [1, 2]
    alice.tasks.add("Schema", body="Add a column.", to="Bob", deadline=600)
    alice.tasks.add("Docs", after=[1], to="Alice")
    assert "is assigned to you" in bob.inbox(wait=30)[0].body
    assert bob.tasks.claim().body == "Add a column."
    bob.tasks.comment(1, "Which one?")
    bob.tasks.done(1, note="Added.")
    assert alice.tasks.wait(1, timeout=30)[0].owner == "Bob"
    wait_for(lambda: any("is ready" in each.body for each in alice.inbox(peek=True)[-1:]))
    alice.tasks.reopen(1, "No index.")
    assert bob.tasks.add("From the server").id not in (1, 2)
    first, second, _ = alike(alice, bob, of=board)
    assert (first.state, second.blocked_by) == ("assigned", (1,))
    assert [task.title for task in other.tasks.list()] == ["Of another swarm"] * 2

    bob.leave()
    wait_for(lambda: alice.tasks.show(1).state == "open")
    wait_for(lambda: len(alice.members()) == 1)


def test_every_race_has_one_winner(world, laptop, server, alice, bob):
    def race(*args):
        pairs = [(laptop, "Alice"), (server, "Bob")] * 3
        racers = [world.start("swarm", *args, "--as", name, env=on.env) for on, name in pairs]
        return [racer.wait() for racer in racers]

    assert race("task", "add", "Job") == [0] * 6
    assert len(alike(alice, bob, of=board)) == 6
    assert race("task", "claim", "1") in ([0, 1] * 3, [1, 0] * 3)
    assert sorted(race("note", "set", "api", "mine", "--if-version", "0")) == [0] + [1] * 5
    assert race("note", "set", "api", "next") == [0] * 6
    assert alike(alice, bob, of=lambda bus: bus.notes.get("api")).version == 7

    for name in ("Carol", "Dave", "Erin"):
        argv = "swarm", "join", name, "--headless", "--as", name
        racers = {on.name: world.start(*argv, env=on.env) for on in (laptop, server)}
        [winner] = [machine for machine, racer in racers.items() if racer.wait() == 0]
        wait_for(lambda name=name: all(name in [m.name for m in b.members()] for b in (alice, bob)))
        assert {alice.member(name).machine, bob.member(name).machine} == {winner}
    with pytest.raises(Conflict, match="on server"):
        laptop.bus().join("Bob", headless=True, force=True)


def test_a_vote(alice, bob):
    alice.votes.open("Which?", ["A", "B"])
    assert "Which?" in bob.inbox(wait=30)[0].body
    bob.votes.cast(1, "B")
    assert alice.votes.cast(1, "B").winner == "B"
    assert alike(alice, bob, of=lambda bus: bus.votes.list())[0].tally == {"A": 0, "B": 2}
    assert len(alice.inbox()) == 1


def test_the_person_answers_from_any_machine_and_is_the_user_on_only_one(
    laptop, server, alice, bob
):
    person = laptop.person()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(server.swarm, "ask", "Human", "Deploy?", "--as", "Bob", "--json")
        [alert] = wait_for(person.alerts.list)
        person.reply(alert.message, "Yes.")
        answer = json.loads(asking.result())
    assert (answer["from"], answer["from_user"], answer["remote"]) == ("Human@laptop", False, True)
    assert (person.alerts.list(), bob.alerts.list()) == ([], [])
    bob.reply(answer["id"], "Deployed.")
    assert person.inbox(wait=30)[0].body == "Deployed."

    person.tasks.add("Mine", to="Alice"), person.tasks.add("Theirs", to="Bob")
    assert alice.inbox()[0].from_user
    assert not bob.inbox(wait=30)[0].from_user
    assert (alice.tasks.show(1).creator, bob.tasks.show(1).creator) == ("Human", "Human@laptop")
    with pytest.raises(Conflict, match="user's words"):
        bob.tasks.edit(1, title="Changed")


def test_unread_mail_follows_a_name_to_another_machine(laptop, alice, bob):
    alice.send("Bob", "read")
    bob.inbox(wait=30)
    alice.send("Bob", "unread")
    bob.leave()
    wait_for(lambda: len(alice.members()) == 1)
    assert [each.body for each in laptop.member("Bob").inbox()] == ["unread"]


def test_a_newcomer_gets_the_history_and_keeps_what_it_had(world, hub, laptop, alice, bob):
    alice.tasks.add("The team's")
    alice.notes.set("api", "v1")
    alice.send("Human", "old news")
    late = Machine(world, "late")
    carol, twin = late.member("Carol"), late.member("Bob")
    carol.tasks.add("Carol's", to="Carol"), carol.tasks.add("Next", after=[1])
    carol.notes.set("api", "mine"), carol.notes.set("own", "kept")
    with pytest.raises(Conflict, match="both here and on server"):
        late.link(hub)
    twin.leave()
    with pytest.raises(Conflict, match='another note "api"'):
        late.link(hub)
    assert carol.links.list() == []
    carol.notes.delete("api")
    late.link(hub, trust=True)

    tasks = {task.title: task for task in alike(alice, bob, carol, of=board)}
    assert (tasks["The team's"].id, tasks["Next"].after) == (1, (tasks["Carol's"].id,))
    assert (alice.notes.get("own").text, carol.notes.get("api").text) == ("kept", "v1")
    moved = "The tasks here were merged with the team's.\nTask 1 is now task 3."
    assert [each.body for each in carol.log()] == ["old news", moved]
    assert late.person().inbox() == []
    alice.send("Carol", "trusted")
    assert not carol.inbox(wait=30)[0].remote


def test_unlinking_frees_the_names_and_linking_again_repeats_nothing(hub, server, alice, bob):
    alice.tasks.add("Job", to="Alice")
    alice.send("Bob", "once")
    bob.inbox(wait=30)
    assert "swarm unlink" in server.swarm("reset", "--yes", code=1)
    bob.send("Alice", "last words")
    bob.links.unlink()
    assert alice.inbox(wait=30)[0].body == "last words"
    wait_for(lambda: len(alice.members()) == 1 and not server.workers())
    assert ([each.name for each in bob.members()], bob.tasks.show(1).state) == (["Bob"], "open")
    assert [path.name for path in (server.state / "tokens").iterdir()] == ["machine"]
    with pytest.raises(NotFound, match="not linked"):
        bob.links.unlink()

    bob.inbox()  # it may have been told that Alice had yet to read
    server.link(hub)
    assert (bob.inbox(), bob.tasks.show(1).owner, len(bob.tasks.list())) == ([], "Alice", 1)
    assert [step.action for step in alike(alice, bob, of=board)[0].history] == ["added", "assigned"]
    bob.send("Alice", "back")
    assert alice.inbox(wait=30)[0].body == "back"
    assert server.standing().dropped == 0
