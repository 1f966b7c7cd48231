import random
import sys

import pytest

from swarm_bus.errors import Conflict, NotFound

WORKER = """
import sys
from swarm_bus import Bus
from swarm_bus.errors import NotFound

with Bus(name=sys.argv[1]) as bus:
    while bus.tasks.list(finished=False):
        try:
            print(bus.tasks.done(bus.tasks.claim().id).id)
        except NotFound:
            pass
"""


def news(bus):
    return [message.body for message in bus.inbox()]


def test_sixteen_workers_do_each_task_once_and_in_order(world, alice):
    chance, needs = random.Random(6), {}
    for _ in range(200):
        after = chance.sample(sorted(needs), min(len(needs), chance.randrange(3)))
        needs[alice.tasks.add("job", after=after, priority=chance.randrange(3)).id] = after
    names = [world.member(f"w{n}").whoami().name for n in range(16)]
    workers = [world.start(sys.executable, "-c", WORKER, name) for name in names]
    outputs = [worker.communicate() for worker in workers]
    assert [errors for _, errors in outputs] == [""] * 16
    assert sorted(int(id) for out, _ in outputs for id in out.split()) == list(needs)
    steps = world.database().rows("SELECT task_id, action FROM task_steps ORDER BY rowid")
    assert len(steps) == 600
    for task, after in needs.items():
        assert all(steps.index((each, "done")) < steps.index((task, "claimed")) for each in after)


def test_the_best_ready_task_is_claimed(world, alice, bob):
    def add(*args):
        return world.json("task", "add", "--as", "Alice", *args)

    assert (
        add("plain").items() >= {"id": 1, "title": "plain", "state": "open", "owner": None}.items()
    )
    add("due", "--deadline", "0")
    add("urgent but blocked", "--priority", "Urgent", "--after", "1,2")
    add("high", "--priority", "high")
    add("mine", "--to", "bob", "--priority", "low")
    add("hers", "--to", "Alice", "--priority", "9")
    assert "OVERDUE" in world.swarm("task", "list").splitlines()[3]
    assert [bob.tasks.claim().title for _ in range(4)] == ["mine", "high", "due", "plain"]
    assert "No task is ready" in world.swarm("task", "--as", "Bob", "claim", code=1)
    assert "priority" in world.swarm("task", "add", "x", "--priority", "p", "--as", "Bob", code=1)


def test_done_tells_the_creator_and_wakes_whom_it_unblocks(world, puppet, alice):
    carol = world.member("Carol")
    alice.tasks.add("schema", to="Carol")
    alice.tasks.add("docs", to="Bob", after=[1])
    assert "waits for task 1" in puppet.run("swarm", "task", "claim", "2", code=1)
    assert "swarm task claim 1" in news(carol)[0]
    carol.tasks.done(carol.tasks.claim(1).id, note="tests pass")
    assert news(alice) == ['Task 1 "schema" is done: tests pass']
    puppet.hears('Task 2 "docs" is ready')


def test_history_survives_rejection_handoff_and_release(world, alice, bob):
    carol = world.member("Carol")
    alice.tasks.add("port it", to="Bob")
    with pytest.raises(Conflict, match="Bob's"):
        carol.tasks.claim(1)
    world.swarm("--as", "Bob", "task", "reject", "1", "no", "time")
    assert news(alice) == ['Task 1 "port it" is open again: rejected, no time']
    with pytest.raises(Conflict, match="Claim it first"):
        carol.tasks.done(1)
    carol.tasks.handoff(carol.tasks.claim().id, "Bob")
    bob.tasks.release(bob.tasks.claim().id)
    history = [(step["by"], step["action"]) for step in world.json("task", "show", "1")["history"]]
    assert history == [
        *[("Alice", "added"), ("Alice", "assigned"), ("Bob", "rejected"), ("Carol", "claimed")],
        *[("Carol", "assigned"), ("Bob", "claimed"), ("Bob", "released")],
    ]


@pytest.mark.parametrize("going", [["leave", "--as", "Bob"], ["reap", "--name", "Bob", "--force"]])
def test_a_departed_owners_tasks_reopen(world, alice, bob, going):
    bob.tasks.claim(alice.tasks.add("orphan").id)
    world.swarm(*going)
    assert (alice.tasks.show(1).state, alice.tasks.show(1).owner) == ("open", None)
    assert "Bob is gone" in news(alice)[0]


@pytest.mark.parametrize("taking", [["claim"], ["claim", "1"], ["handoff", "1", "Carol"]])
def test_a_dead_owners_task_is_free(world, puppet, alice, taking):
    world.member("Carol")
    alice.tasks.add("orphan")
    puppet.run("swarm", "task", "claim")
    world.swarm("--as", "Carol", "task", *taking, code=1)
    puppet.quit()
    assert world.json("--as", "Carol", "task", *taking)["owner"] == "Carol"
    assert "Bob is gone" in news(alice)[0]


def test_cycles_and_foreign_tasks_are_refused(world, alice):
    with pytest.raises(NotFound):
        alice.tasks.add("after itself", after=[1])
    for after in ([], [1], [2]):
        alice.tasks.add("link", after=after)
    for earlier in (1, 3):
        with pytest.raises(Conflict, match="cycle"):
            alice.tasks.after(1, earlier)
    with pytest.raises(NotFound):
        world.member("Spy", "other").tasks.claim(1)


def test_cancelling_does_not_pass_for_doing(alice, bob):
    alice.tasks.add("deploy", after=[alice.tasks.add("test").id])
    bob.tasks.cancel(1)
    assert "--drop" in news(alice)[1]
    assert alice.tasks.show(2).blocked_by == (1,)
    assert alice.tasks.after(2, 1, drop=True).blocked_by == ()
