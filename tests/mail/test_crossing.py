"""NAME@SWARM."""

import threading

import pytest

from swarm_bus import Bus
from swarm_bus.a2a import handler
from swarm_bus.delivery.message_texts import in_full
from swarm_bus.errors import Invalid, NotFound
from tests.support.manual import blocks


@pytest.fixture
def far_bob(world):
    return world.member("Bob", "far")


@pytest.fixture
def near_bob(world):
    return world.member("Bob", "default")


def talk(bus, **filters):
    return [(each.sender, each.deliveries[0].to, each.body) for each in bus.log(**filters)]


def test_a_message_crosses_and_its_reply_comes_back(world, alice, near_bob, far_bob):
    far_alice = world.member("Alice", "far")
    alice = world.bus("Alice", "default")
    (world.project / "a").write_text("1")
    sent = alice.send("bob@FAR", "port?", key="k", attach=["a"])
    assert alice.send("Bob@far", "port?", key="k", attach=["a"]).id == sent.id
    near_bob.show(sent.id)
    assert (near_bob.unread(), far_bob.unread()) == (0, 1)
    assert (far_bob.show(sent.id).sender, far_bob.unread()) == ("Alice@default", 0)
    assert far_bob.attachment(sent.id) == b"1"
    far_bob.reply(sent.id, "8080")
    alice.reply(sent.id, "for the API")
    [answer] = alice.inbox()
    assert (answer.sender, answer.reply_to, answer.remote) == ("Bob@far", sent.id, False)
    assert (far_alice.inbox(), near_bob.inbox()) == ([], [])
    whole = [
        ("Alice@default", "Bob@far", "port?"),
        ("Bob@far", "Alice@default", "8080"),
        ("Alice@default", "Bob@far", "for the API"),
    ]
    assert talk(alice) == talk(far_bob) == talk(alice, party="Bob@far") == whole
    assert talk(alice, thread=answer.id) == whole
    assert talk(alice, limit=2) == whole[1:]
    assert talk(alice, search="8080") == whole[1:2]
    assert talk(alice, party="Bob") == []
    with pytest.raises(NotFound):
        world.member("Eve", "third").show(sent.id)


def test_ask(world, alice, far_bob):
    def answer():
        with Bus(name="Bob", swarm="far") as bob:
            bob.reply(bob.inbox(wait=60)[0].id, "8080")

    thread = threading.Thread(target=answer)
    thread.start()
    assert alice.ask("Bob@far", "port?").body == "8080"
    thread.join()
    assert alice.unread() == 0


def test_ones_own_swarm_and_the_person_are_local(alice, near_bob, far_bob):
    sent = alice.send("Bob@default,Bob,Human@far", "hi", key="k")
    assert [each.to for each in sent.deliveries] == ["Bob", "Human"]
    assert alice.send("Bob@default,Bob,Human@far", "hi", key="k").id == sent.id
    assert near_bob.inbox()[0].sender == "Alice"


def test_only_the_person_is_the_user(world, far_bob):
    world.person_bus(swarm="default").send("Bob@far", "go")
    [real] = far_bob.inbox()
    assert in_full(real).endswith("[SWARM: from your user]")
    far_bob.reply(real.id, "gone")
    assert world.person_bus(swarm="default").inbox()[0].body == "gone"
    world.swarm("join", "Human", "--headless", "-s", "mask", env={"SWARM_IS_AGENT": "1"})
    world.swarm("send", "Bob@far", "go", "--as", "Human", "-s", "mask", env={"SWARM_IS_AGENT": "1"})
    [posing] = far_bob.inbox()
    assert (posing.sender, posing.from_user) == ("Human@mask", False)
    assert in_full(posing).endswith("[SWARM: from a peer]")


def test_remote_stays_the_callers_mark(world, alice, far_bob):
    carol = world.member("Carol", "remote")
    db = world.database()
    call = {"their_id": "1", "context": "", "awaited": True, "follows": None}
    handler.receive_call(
        db, handler.addressed_member(db, "default", "Alice"), "hi", caller="Carol", **call
    )
    with pytest.raises(NotFound, match="is a caller"):
        alice.send("Carol@remote", "hi")
    with pytest.raises(Invalid, match="another machine"):
        carol.send("Bob@far", "hi")
    assert alice.reply(alice.inbox()[0].id, "yes").deliveries[0].to == "Carol@remote"
    assert carol.unread() == 0


def test_a_refusal_stores_nothing(alice, near_bob, far_bob):
    for address in ("Bob@", "@far", "@Bob", "Bob@nowhere", "Nobody@far", "Bob@far@far"):
        with pytest.raises(NotFound):
            alice.send(address, "hi")
    with pytest.raises(NotFound, match="`swarm members --swarm far`"):
        alice.send("Nobody@far", "hi")
    with pytest.raises(Invalid, match="one swarm"):
        alice.send("Bob,Bob@far", "hi")
    with pytest.raises(NotFound):
        alice.tasks.add("job", to="Bob@far")
    assert alice.log() == far_bob.log() == []


def test_mail_outlasts_its_senders_swarm(world, alice, far_bob):
    sent = alice.send("Bob@far", "hi")
    alice.reset()
    assert world.bus(swarm="default").log() == []
    assert far_bob.inbox()[0].body == "hi"
    with pytest.raises(NotFound, match=r"reset or deleted.*`swarm send Alice@default`"):
        far_bob.reply(sent.id, "late")
    alice.cleanup.restore("default")
    far_bob.reply(sent.id, "late")
    assert alice.inbox()[0].body == "late"


def test_the_sender_hears_that_its_reader_has_left(alice, far_bob):
    alice.send("Bob@far", "hi")
    far_bob.leave()
    assert alice.inbox()[0].body.startswith("Bob@far has not read your #1")


def test_an_agent_in_a_pane_is_woken(world, puppet):
    sent = world.member("Alice", "far").send("Bob@default", "hello")
    assert [(each.to, each.state) for each in sent.deliveries] == [("Bob@default", "read")]


def test_the_manuals_commands(world):
    world.member("Alice", "web"), world.member("Bob", "api")
    done = world.run("sh", "-ec", blocks("docs/guides/channels.md", "sh")[1])
    assert done.stderr == ""
    assert "[SWARM from Bob@api]: (reply to #1) Tomorrow. [#2]" in done.stdout
