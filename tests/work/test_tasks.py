import json
import random
import sys

import pytest

from swarm_bus.errors import Conflict, NotFound
from tests.support import wait_for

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
    assert any("Bob is gone" in text for text in news(alice))  # the supervisor may write first


@pytest.mark.parametrize("taking", [["claim"], ["claim", "1"], ["handoff", "1", "Carol"]])
def test_a_dead_owners_task_is_free(world, puppet, alice, taking):
    world.member("Carol")
    alice.tasks.add("orphan")
    puppet.run("swarm", "task", "claim")
    world.swarm("--as", "Carol", "task", *taking, code=1)
    puppet.quit()
    assert world.json("--as", "Carol", "task", *taking)["owner"] == "Carol"
    assert any("Bob is gone" in text for text in news(alice))  # the supervisor may write first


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


def test_events_say_who_has_a_task_and_what_blocks_it(alice, bob):
    alice.tasks.add("first")
    start = alice.latest_event()
    alice.tasks.add("second", to="Bob", after=[1])
    alice.tasks.after(2, 1, drop=True)
    bob.tasks.release(2)
    events = [event.data for event in alice.events(start, timeout=0) if event.type == "task"]
    assert [(e["name"], e["action"], e["owner"], e["blocked_by"]) for e in events] == [
        ("Alice", "added", None, [1]),
        ("Alice", "assigned", "Bob", [1]),
        ("Alice", "reordered", "Bob", []),
        ("Bob", "released", None, []),
    ]


def test_reopening_holds_back_only_what_has_not_started(world, alice, bob):
    carol = world.member("Carol")
    bob.tasks.done(alice.tasks.add("schema", to="Bob").id)
    for title in ("assigned", "claimed", "done"):
        alice.tasks.add(title, to="Carol", after=[1])
    alice.tasks.add("open", after=[1])
    carol.tasks.claim(3)
    carol.tasks.done(4)
    for member in (alice, bob, carol):
        member.inbox()

    world.member("Reviewer")
    task = world.json("--as", "Reviewer", "task", "reopen", "1", "no", "index")
    assert (task["state"], task["owner"]) == ("assigned", "Bob")
    waiting = [task.id for task in alice.tasks.list(finished=False) if task.blocked_by]
    assert (waiting, alice.tasks.show(4).state) == ([2, 5], "done")
    assert "Reason: no index" in news(bob)[0]
    assert news(alice) == [
        'Task 5 "open" waits for task 1 again; you will be told when it is ready.',
        'Task 1 "schema" is reopened, and Bob has it. Reason: no index',
    ]
    assert news(carol) == [
        'Task 2 "assigned" waits for task 1 again; you will be told when it is ready.',
        'Task 3 "claimed" builds on task 1, which is reopened. You may go on.',
    ]
    assert "Reviewer reopened it:\n  no index" in world.swarm("--as", "Bob", "task", "claim")

    bob.tasks.done(1)
    assert news(carol) == [
        'Task 2 "assigned" is ready: `swarm task claim 2`.',
        'Task 3 "claimed" builds on task 1, which is done again.',
    ]


def test_a_task_under_way_may_finish_but_not_begin_again(alice, bob):
    alice.tasks.done(alice.tasks.add("schema", to="Alice").id)
    for title in ("finished", "dropped"):
        bob.tasks.claim(alice.tasks.add(title, after=[1]).id)
    alice.tasks.reopen(1)
    assert bob.tasks.done(2).state == "done"
    assert bob.tasks.release(3).blocked_by == (1,)
    assert alice.tasks.reopen(2).blocked_by == (1,)


def test_a_reopened_task_with_no_author_is_open(alice, bob):
    bob.tasks.done(alice.tasks.add("done", to="Bob").id)
    bob.leave()
    alice.tasks.cancel(alice.tasks.add("cancelled").id)
    for task in (alice.tasks.reopen(1, "no index"), alice.tasks.reopen(2)):
        assert (task.state, task.owner) == ("open", None)
    alice.tasks.edit(1, priority="high")
    assert alice.report().stuck[0].why == "nobody has taken it since Alice reopened it: no index"


def test_a_task_is_stolen_only_from_one_who_has_stalled(world, puppet, alice):
    carol = world.member("Carol")
    alice.tasks.add("port it")
    puppet.run("swarm", "task", "claim")
    puppet.set(mode="busy")
    stealing = "--as", "Carol", "task", "claim", "1", "--steal"
    assert "neither stalled nor gone" in world.swarm(*stealing, code=1)
    world.configure("stall_after = 1")
    wait_for(lambda: carol.alerts.list(), explain=world.log)
    assert world.json(*stealing)["history"][-1]["note"] == "from Bob, who has stalled"
    assert news(alice)[-1] == 'Task 1 "port it" was taken by Carol from Bob, who has stalled.'
    puppet.set(mode="idle")
    puppet.hears('Task 1 "port it" has passed to Carol. Stop work on it.')
    assert "Carol's" in puppet.run("swarm", "task", "done", "1", code=1)


def test_stealing_from_the_dead_takes_one_task_and_leaves_word(world, puppet, alice):
    for title in ("first", "second"):
        alice.tasks.add(title, to="Bob")
    puppet.quit()
    assert alice.tasks.claim(1, steal=True).state == "claimed"
    assert [task.owner for task in alice.tasks.list()] == ["Alice", "Bob"]
    assert "has passed to Alice" in str(news(world.bus("Bob")))


def test_an_urgent_task_wakes_an_idle_member(puppet, alice):
    alice.tasks.add("can wait", priority="high")
    alice.tasks.add("hotfix")
    alice.tasks.edit(2, priority="urgent")
    puppet.hears('Task 2 "hotfix" is urgent')
    assert "can wait" not in str(puppet.prompts())
    assert alice.tasks.show(2).state == "open"


@pytest.mark.parametrize("ids", [[], ["1", "2"]])
def test_wait_ends_when_the_work_does(world, alice, ids):
    for title in ("first", "second"):
        alice.tasks.add(title, to="Alice")
    waiting = world.start("swarm", "task", "wait", "--json", *ids)
    alice.tasks.done(1)
    assert "task 2." in world.swarm("task", "wait", *ids, "--timeout", "0.2", code=3)
    assert waiting.poll() is None
    alice.tasks.done(2)
    assert [task["state"] for task in json.loads(waiting.communicate()[0])] == ["done", "done"]
    assert waiting.returncode == 0


def test_wait_fails_for_a_cancelled_task_that_it_names(world, alice):
    assert alice.tasks.wait(timeout=0) == []
    alice.tasks.cancel(alice.tasks.add("dropped").id)
    assert "cancelled" in world.swarm("task", "wait", "1", code=1)
    assert "cancelled" in world.swarm("task", "wait")
