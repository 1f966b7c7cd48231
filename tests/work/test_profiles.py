import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound
from tests.support.manual import blocks


def test_a_task_goes_to_the_least_loaded_member_with_the_skill(world, alice, bob):
    carol = world.member("Carol")
    world.member("Dave")
    for each in (alice, bob, carol):
        each.set_profile(skills=" SQL, c++,sql")
    assert bob.whoami().skills == ("sql", "c++")
    assert [each.name for each in alice.members(skill="Sql")] == ["Alice", "Bob", "Carol"]
    owners = [alice.tasks.add("Index", skill="SQL").owner for _ in range(3)]
    assert owners == ["Bob", "Carol", "Bob"]
    assert [(each.sender, "is assigned" in each.body) for each in carol.inbox()] == [
        ("Alice", True)
    ]


def test_a_task_waits_for_the_skill_and_then_for_room(world, alice, bob):
    added = world.swarm("task", "add", "One", "--skill", "sql", "--as", "Alice")
    assert "awaits a member with room and the skill sql" in added
    alice.tasks.add("Two", skill="sql")
    with pytest.raises(NotFound):
        bob.tasks.claim()
    assert bob.set_profile(skills=["sql"], capacity=1).tasks == (1,)
    for attempt in (lambda: bob.tasks.claim(2), lambda: alice.tasks.add("More", to="Bob")):
        with pytest.raises(Conflict, match="only 1 task at once"):
            attempt()
    bob.tasks.claim(1)
    bob.tasks.done(1)
    assert [(task.id, task.owner) for task in bob.tasks.list(finished=False)] == [(2, "Bob")]


def test_a_task_that_waits_for_others_takes_up_no_room(alice, bob):
    bob.set_profile(skills="sql", capacity=1)
    alice.tasks.add("First")
    alice.tasks.add("Third", to="Bob", after=[1])
    assert alice.tasks.add("Second", skill="sql", after=[1]).owner is None
    assert bob.tasks.claim(1).owner == "Bob"


def test_a_task_is_placed_once_it_is_ready(alice, bob):
    bob.set_profile(skills="sql")
    alice.tasks.add("First", to="Alice")
    bob.tasks.add("Second", skill="sql", after=[1])
    alice.tasks.done(1, note="The table is there.")
    [notice] = bob.inbox()
    assert "is assigned to you" in notice.body
    assert "The table is there." in notice.body


def test_a_rejected_task_passes_on_and_does_not_come_back(world, alice, bob):
    carol = world.member("Carol")
    bob.set_profile(skills="sql"), carol.set_profile(skills="sql")
    alice.tasks.add("Index", skill="sql")
    assert bob.tasks.reject(1, "no time").owner == "Carol"
    assert "has passed to Carol: rejected, no time" in alice.inbox()[0].body
    assert carol.tasks.release(1).owner is None


def test_a_paused_member_gets_no_new_task_and_keeps_its_own(alice, bob):
    alice.tasks.add("Done", to="Bob"), bob.tasks.done(1)
    alice.tasks.add("Kept", to="Bob")
    bob.set_profile(skills="sql", mode="Paused")
    assert alice.tasks.add("New", skill="sql").owner is None
    for attempt in (lambda: alice.tasks.handoff(3, "Bob"), lambda: bob.tasks.claim(3)):
        with pytest.raises(Conflict, match="Bob is paused"):
            attempt()
    assert alice.tasks.reopen(1).owner is None
    assert bob.tasks.claim().id == 2
    assert bob.set_profile(mode="available").tasks == (2, 3)


def test_a_dead_member_is_passed_over(world, alice, puppet):
    world.bus("Bob").set_profile(skills="sql")
    puppet.quit()
    assert alice.tasks.add("Index", skill="sql").owner is None


def test_racing_processes_fill_no_member_past_its_capacity(world, alice, bob):
    bob.set_profile(skills="sql", capacity=3)
    argv = "swarm", "task", "add", "Index", "--skill", "sql", "--as", "Alice"
    assert [racer.wait() for racer in [world.start(*argv) for _ in range(8)]] == [0] * 8
    assert len(bob.whoami().tasks) == 3


@pytest.mark.parametrize(
    "bad",
    [
        {"capacity": -1},
        {"capacity": 2**70},
        {"mode": "off"},
        {"skills": ["a\x1b"]},
        {"skills": "x" * 65},
        {"skills": list(map(str, range(51)))},
    ],
)
def test_a_bad_profile_changes_nothing(bob, bad):
    before = bob.set_profile(skills="sql", capacity=2)
    with pytest.raises(Invalid):
        bob.set_profile(**{"skills": "go", **bad})
    assert bob.whoami()[-3:] == before[-3:]


def test_the_commands(world, alice, bob):
    shown = world.swarm("profile", "--skills", "sql", "--mode", "paused", "--as", "Bob")
    assert shown.split() == ["Skills", "sql", "Capacity", "no", "limit", "Mode", "paused"]
    [line] = world.swarm("members", "--skill", "SQL").splitlines()
    assert "paused" in line
    assert "skills: sql" in line
    assert world.json("profile", "--skills", "", "--as", "Bob")["skills"] == []


def test_the_page(world, alice, bob):
    assert world.run("sh", "-ec", *blocks("docs/guides/profiles.md", "sh")).stderr == ""
    assert [task.owner for task in alice.tasks.list()] == ["Bob", None]
