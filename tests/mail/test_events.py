import json

from tests.support import wait_for


def test_events_stream_and_resume_without_a_gap(world, alice, bob):
    def take(count, *args):
        watcher = world.start("swarm", "watch", *args)
        return watcher, [json.loads(watcher.stdout.readline()) for _ in range(count)]

    watcher, joins = take(2, "--after", "0")
    world.member("Spy", "other").broadcast("elsewhere")
    alice.send("Bob", "one\ntwo")
    live = json.loads(watcher.stdout.readline())
    watcher.kill()
    assert [event["type"] for event in joins] == ["join", "join"]
    assert (live["type"], live["from"], live["to"], live["body"]) == (
        "message",
        "Alice",
        ["Bob"],
        "one\ntwo",
    )
    bob.inbox()
    alice.tasks.add("job")
    watcher, missed = take(2, "--json", "--after", live["id"])
    assert [event["type"] for event in missed] == ["delivery", "task"]
    world.swarm("delete", "default")
    wait_for(lambda: watcher.poll() == 1)


def test_a_reader_learns_of_events_that_are_gone(alice, bob):
    def after(event):
        return [each.type for each in alice.events(event, timeout=0)]

    caught_up = alice.latest_event()
    alice.prune(0)
    alice.set_status("new")
    assert (after(0), after(caught_up)) == (["gap", "status"], ["status"])
    alice.reset()
    assert after(caught_up) == ["reset"]
