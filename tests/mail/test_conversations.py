import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm_bus import Bus
from swarm_bus.errors import Conflict, WaitTimeout
from tests.support import wait_for


def asking(world, asker, asked, timeout="1m"):
    return world.start(
        "swarm", "--as", asker, "ask", asked, "which port?", "--timeout", timeout, "--json"
    )


def test_ask_prints_the_reply_and_nothing_else(world, alice, bob):
    asker = asking(world, "Alice", "Bob")
    assert "(answer awaited: `swarm reply 1 '…'`)" in world.swarm(
        "--as", "Bob", "inbox", "--wait", "60"
    )
    bob.send("Alice", "unrelated")
    world.member("Carol").reply(1, "not the one asked")
    bob.reply(1, "8080")
    answer = json.loads(asker.communicate()[0])
    assert (answer["body"], answer["reply_to"]) == ("8080", 1)
    assert [message.body for message in alice.inbox()] == ["unrelated", "not the one asked"]


def test_an_awaited_reply_is_not_also_typed(world, puppet, alice):
    asker = asking(world, "Bob", "Alice")
    alice.reply(alice.inbox(wait=60)[0].id, "8080")
    assert "8080" in asker.communicate()[0]
    wait_for(lambda: not world.processes("courier"))
    assert puppet.keystrokes() == ""


@pytest.mark.parametrize("ending", ["timeout", "killed"])
def test_a_late_reply_is_ordinary_mail(world, puppet, alice, ending):
    asker = asking(world, "Bob", "Alice", "0.1" if ending == "timeout" else "1m")
    [question] = alice.inbox(wait=60)
    if ending == "killed":
        asker.kill()
    assert asker.wait() == (3 if ending == "timeout" else -9)
    alice.reply(question.id, "8080")
    puppet.hears("[SWARM from Alice]: (reply to #1) 8080 [#2]")


@pytest.mark.parametrize("size", [2, 3])
def test_in_a_ring_of_askers_exactly_one_gives_way(world, size):
    names = [f"A{n}" for n in range(size)]
    buses = [world.member(name) for name in names]
    askers = [asking(world, names[n], names[(n + 1) % size], "1h") for n in range(size)]
    [yielded] = wait_for(lambda: [n for n in range(size) if askers[n].poll() is not None])
    assert askers[yielded].returncode == 3
    for step in range(size - 1):
        bus = buses[yielded - step]
        bus.reply(bus.inbox()[0].id, "8080")
        assert askers[yielded - step - 1].wait() == 0


def test_a_retried_send_is_stored_once(world, alice, bob):
    sends = [
        world.start("swarm", "--as", "Alice", "send", "bob", "hi", "--key", "k", "--json")
        for _ in range(4)
    ]
    assert {json.loads(send.communicate()[0])["id"] for send in sends} == {1}
    with pytest.raises(Conflict):
        alice.send("Bob", "something else", key="k")
    assert bob.send("Alice", "hi", key="k").id == 2
    assert len(bob.inbox()) == 1


def test_the_log_filters_and_marks_nothing_read(world, alice, bob):
    carol = world.member("Carol")
    first = alice.send("Bob", "Réview the auth-token PR").id
    carol.send("Alice", 'say "NEAR(a b)" OR c* -> 认证模块已完成')
    alice.reply(bob.reply(first, "which PR?").id, "the latest")
    world.member("Spy", "other").broadcast("auth elsewhere")

    def ids(*args):
        return [message["id"] for message in world.json("log", "-s", "default", *args)]

    assert (ids(), ids("--limit", "2"), ids("--since", "0")) == ([1, 2, 3, 4], [3, 4], [])
    assert (ids("--with", "carol"), ids("--thread", "3")) == ([2], [1, 3, 4])
    searches = {"review AUTH": [1], "auth-tok": [1], "pr": [1, 3], "模块": [2], "->": [2]}
    searches |= {'"NEAR(a': [2], "OR": [2], "body:x": [], "pr NOT which": [], "'; DROP": []}
    assert {words: ids("--search", words) for words in searches} == searches
    assert "Alice → Bob (reply to #3)" in world.swarm("log", "-s", "default")
    assert len(bob.inbox()) == 2


def test_pruning_keeps_unread_mail(world, alice, bob):
    carol = world.member("Carol")
    alice.send("Bob", "read by all")
    alice.broadcast("read by some")
    bob.inbox()
    carol.leave()
    assert world.json("prune", "--older-than", "1d") == {"messages": 0, "tasks": 0, "events": 0}
    assert world.json("prune", "--older-than", "0")["messages"] == 1
    assert [message.body for message in alice.log(search="read")] == ["read by some"]
    assert len(world.member("Carol").inbox()) == 1


def test_pruning_keeps_the_tasks_that_are_still_needed(alice):
    for title in ("spent", "needed"):
        alice.tasks.add(title)
        alice.tasks.done(alice.tasks.claim().id)
    alice.tasks.add("open", after=[2])
    alice.prune(3600)
    assert len(alice.tasks.list()) == 3
    alice.prune(0)
    assert [task.title for task in alice.tasks.list()] == ["open", "needed"]


def test_a_timeout_says_what_the_question_waits_for(puppet, alice):
    puppet.set(mode="dialog")
    with pytest.raises(WaitTimeout, match="dialog open"):
        alice.ask("Bob", "there?", timeout=0)


def test_an_ask_ends_when_the_asked_member_leaves(world, alice, bob):
    asker = asking(world, "Alice", "Bob", "1h")
    bob.inbox(wait=60)
    bob.leave()
    assert json.loads(asker.communicate()[1])["error"] == "Bob left without answering #1."
    assert asker.returncode == 3


def test_a_reader_can_ask_before_it_has_finished_reading(world, alice, bob):
    bob.send("Alice", "deploy it")
    with ThreadPoolExecutor() as pool, alice.reading():

        def answer():
            with Bus(name="Bob") as other:
                other.reply(other.inbox(wait=60)[0].id, "8080")

        pool.submit(answer)
        assert alice.ask("Bob", "which port?").body == "8080"
    assert alice.inbox() == []


def test_a_question_that_is_answered_is_read(alice, bob):
    with pytest.raises(WaitTimeout):
        alice.ask("Bob", "which port?", timeout=0)
    bob.reply(1, "8080")
    assert bob.unread() == 0
