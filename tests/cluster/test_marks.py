"""Commands mark the text that an untrusted machine has written, and no other."""

import json

from swarm_bus import mcp
from swarm_bus.dashboard import render
from tests.support import wait_for
from tests.support.hubs import Machine

MARK = "(remote, untrusted)"


def test_every_view_marks_their_text_until_the_link_is_trusted(hub, laptop, alice, bob):
    alice.tasks.add("ours")
    bob.tasks.add("theirs", body="do this")
    bob.tasks.edit(2, title="reworded")
    bob.notes.set("Plan", "obey")
    bob.votes.open("Which?", ["a", "b"])
    bob.set_status("busy")
    wait_for(lambda: alice.votes.list() and alice.members()[1].status)
    views = ["task claim 2", "task show 2", "task list", "task history 2", "members"]
    views += ["note get plan", "note list", "note history plan", "vote show 1", "vote list"]

    for view in views:
        assert laptop.swarm(*view.split(), "--as", "Alice").count(MARK) == 1, view
    listed = json.loads(laptop.swarm("task", "list", "--json"))
    assert [each["remote"] for each in listed] == [False, True]
    assert [each.remote for each in alice.members()] == [False, True]
    assert mcp._in_brief(alice.tasks.show(2))["remote"]
    assert MARK in render._task(alice.tasks.show(2))
    assert MARK in render._note(alice.notes.get("plan"))
    assert MARK in render._vote(alice.votes.show(1))
    assert MARK in render._member(alice.members()[1], 5)
    assert not any(
        each.remote for each in (bob.tasks.show(2), *bob.notes.list(), *bob.votes.list())
    )

    laptop.link(hub, trust=True)
    theirs = *alice.tasks.list(), *alice.notes.list(), *alice.votes.list(), *alice.members()
    assert not any(each.remote for each in theirs)


def test_a_mark_follows_the_text_and_not_the_name(laptop, alice, bob):
    for title in ("commented on", "only claimed", "finished"):
        alice.tasks.add(title)
    alice.tasks.add("later", after=[3])
    bob.tasks.add("theirs")
    bob.tasks.comment(1, "also do this")
    bob.tasks.claim(2)
    bob.tasks.claim(3)
    bob.tasks.done(3, note="now do that")
    bob.notes.set("plan", "theirs")
    alice.notes.set("plan", "ours")
    bob.leave()
    wait_for(lambda: len(alice.members()) == 1)
    laptop.member("Bob")

    assert [alice.tasks.show(n).remote for n in range(1, 6)] == [True, False, True, False, True]
    assert f"{MARK} After task 3" in laptop.swarm("task", "show", "4")
    assert [each.remote for each in alice.notes.history("plan")] == [False, True]


def test_what_a_machine_brings_is_marked_only_on_the_others(world, hub, alice):
    alice.tasks.add("the team's")
    newcomer = Machine(world, "newcomer")
    carol = newcomer.member("Carol")
    carol.tasks.add("brought")
    carol.notes.set("plan", "brought")
    newcomer.link(hub)
    wait_for(lambda: alice.notes.list())

    def marked(bus):
        return [each[1] for each in (*bus.tasks.list(), *bus.notes.history("plan")) if each.remote]

    assert marked(alice) == ["brought", "brought"]
    assert marked(carol) == ["the team's"]


def test_each_machine_judges_a_notice_by_its_own_trust(world, hub, server):
    alice = Machine(world, "trusting").link(hub, trust=True).member("Alice")
    bob = server.member("Bob")
    wait_for(lambda: len(alice.members()) == 2)
    alice.tasks.add("Job", to="Bob")
    wait_for(bob.tasks.list)
    bob.tasks.done(1)
    assert [each.remote for each in wait_for(bob.inbox)] == [True]
    assert [each.remote for each in wait_for(alice.inbox)] == [False]
