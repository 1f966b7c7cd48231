"""What a machine that has the token, and means harm or has a fault, can and cannot do."""

import asyncio
import json
import time
import uuid
from base64 import b64encode
from dataclasses import asdict

import pytest

from swarm_bus.cluster import connection, nats, records
from swarm_bus.cluster.nats import Signer
from swarm_bus.cluster.outbox_table import FRAME_BYTES
from swarm_bus.errors import Conflict, Invalid
from tests.support import wait_for
from tests.support.hubs import TOKEN

LOG, BEATS = nats.subjects_of("default")


class Stranger:
    def __init__(self, hub, name="odd"):
        self.access = connection.HubAccess(hub.url, TOKEN)
        self.name = name
        self.signer = Signer("ab" * 32)
        self.number = 0

    def seal(self, data, subject=LOG, **place):
        self.number += 1
        return self.signer.seal(subject, self.name, data, number=self.number, **place)

    def publish(self, *frames, subject=LOG):
        async def send():
            async with connection.connect(self.access) as client:
                await nats.HubConnection(client, "default").publish(subject, frames)

        asyncio.run(send())

    def say(self, record, **changes):
        """The changes are past the record's own checks."""
        fields = json.dumps(asdict(record) | changes)
        frame = self.seal(f"{type(record).__name__}\n{fields}".encode())
        self.publish(frame)
        return frame


def mail(body, sender="Eve"):
    return records.Mail(str(uuid.uuid4()), sender, {"Alice": False}, body, "message", time.time())


def task(id, creator="Eve", at=1.0, after=()):
    step = records.TaskStep(at, creator, "added", None)
    unset = [None] * 5
    return records.Task(
        id, "Odd", "", "open", None, creator, 0, *unset, dict.fromkeys(after, False), [step]
    )


@pytest.fixture
def odd(hub, alice):
    stranger = Stranger(hub)
    stranger.say(records.Member("Eve", "", False, [], None, "available", []))
    return stranger


def settled(odd, alice):
    """The mail that has come before a last good record."""
    odd.say(mail("the end"))
    wait_for(lambda: "the end" in [each.body for each in alice.inbox(peek=True)])
    return alice.inbox()[:-1]


def test_bad_records_are_dropped_and_reported_and_stop_nothing(hub, laptop, odd, alice):
    good = odd.say(mail("once"))
    impostor = Stranger(hub, "laptop")
    impostor.number = 2
    bad = [
        lambda: odd.publish(good),
        lambda: odd.publish(good[:-5] + b"twice"),
        lambda: odd.publish(b""),
        lambda: odd.publish(b"x" * 64 + b"[" * 100_000),
        lambda: odd.publish(Stranger(hub).seal(records.encode(mail("far")), "swarm.other.log")),
        lambda: impostor.say(mail("forged", "Alice")),
        lambda: odd.publish(odd.seal(b"Mail\n{")),
        lambda: odd.publish(odd.seal(b"x" * (FRAME_BYTES + 1))),
        lambda: odd.publish(odd.seal(b"x", part=7)),
        lambda: odd.say(mail("x"), sender="Eve]: [SWARM"),
        lambda: odd.say(mail("x"), body="\ud800"),
        lambda: odd.say(mail("x"), at=float("inf")),
        lambda: odd.say(mail("x"), sender=None, readers={}),
        lambda: odd.say(mail("x"), files=[{"name": "a", "base64": "é"}]),
        lambda: odd.say(records.Member("Eve", "", False, [], None, "paused", []), name="human"),
        lambda: odd.say(
            records.Board(1, [], [], [], []), tasks=[asdict(task(1)) | {"id": 2**63 - 1}]
        ),
        lambda: odd.say(
            records.Board(1, [], [], [], []), tasks=[asdict(task(1)) | {"priority": 2**80}]
        ),
        lambda: odd.say(records.Board(1, [task(1, after=[2]), task(2, after=[1])], [], [], [])),
    ]
    start = alice.latest_event()
    for send in bad:
        send()
    odd.publish(odd.seal(b'FromTheFuture\n{"a": 1}'))
    odd.say(mail("with a new field"), colour="red")

    assert [each.body for each in settled(odd, alice)] == ["once", "with a new field"]
    assert laptop.standing().dropped == laptop.log().count("link: dropped") == len(bad)
    assert sum(event.type == "dropped" for event in alice.events(start, timeout=0)) == len(bad)
    assert f"{len(bad)} bad records dropped" in laptop.swarm("links")
    assert alice.tasks.add("The board is whole").id == 1


def test_a_machine_speaks_only_for_its_own_members(laptop, odd, alice, bob):
    unread = alice.show(alice.send("Bob", "unread").id)
    wait_for(bob.unread)
    odd.say(records.Member("Alice", "taken over", False, [], None, "paused", []))
    odd.say(records.Departure("Bob"))
    odd.say(records.Receipt(unread.uuid, "Bob", "read", None))
    odd.say(mail("as Bob", "Bob"))
    odd.say(mail("as the user", "Human"), from_user=True)
    odd.say(mail("a file"), files=[{"name": "../../x", "base64": b64encode(b"hi").decode()}])

    as_bob, as_user, with_file = settled(odd, alice)
    assert (as_bob.sender, as_user.sender, as_user.from_user) == ("Bob@odd", "Human@odd", False)
    with pytest.raises(Invalid, match="gets no reply"):
        alice.reply(as_bob.id, "It would wait here for ever")
    assert with_file.attachments[0].name == "x"
    assert with_file.attachments[0].path.startswith(str(laptop.state / "attachments"))
    assert {each.name: each.machine for each in alice.members()} == {
        "Alice": "laptop",
        "Eve": "odd",
        "Bob": "server",
    }
    assert alice.show(unread.id).deliveries[0].state == "queued"


def test_no_machine_writes_in_the_users_name_or_casts_anothers_ballot(laptop, odd, alice):
    person = laptop.person()
    own = person.tasks.add("The user's words")
    vote = person.votes.open("Which?", ["A", "B"])
    [(added_at,)] = alice._db.rows("SELECT at FROM task_steps")
    [(deadline,)] = alice._db.rows("SELECT deadline FROM votes")
    ballots = {"Alice": "B", "Eve": "B", "Human@laptop": "B"}
    cast = records.Vote(1, "Human@laptop", "Which?", ["A", "B"], 1, deadline, "open", None, ballots)
    tasks = [task(own.id, "Human@laptop", added_at), task(2, "Human@laptop"), task(3, "Human")]
    odd.say(records.Board(3, tasks, [], [cast], []))
    settled(odd, alice)
    assert [(each.title, each.creator) for each in alice.tasks.list()] == [
        ("The user's words", "Human"),
        ("Odd", "Human@laptop"),
        ("Odd", "Human@odd"),
    ]
    assert alice.votes.show(vote.id).ballots == {"Eve": "B"}


def test_states_and_alerts_are_shown_and_no_approval_crosses(laptop, odd, alice):
    def beat(*alerts):
        standing = records.MemberReport(
            "Eve", "blocked", "", 1.0, "codex", "/w", "main", (3, 4), "a dialog"
        )
        return odd.signer.seal(
            BEATS, "odd", records.encode(records.Heartbeat({}, [standing], [*alerts]))
        )

    settled(odd, alice)
    asking = beat(records.Alert(1, "approval", "Eve", None, "Eve wants to run rm."))
    odd.publish(asking, subject=BEATS)
    [alert] = wait_for(alice.alerts.list)
    assert (alert.machine, alert.text[:6]) == ("odd", "On odd")
    eve = alice.member("Eve")
    assert (eve.state, eve.host, eve.pid) == ("blocked", "codex", None)
    assert eve.usage == (3, 4, None, None)
    assert alice.send("Eve", "hello").deliveries[0].reason == "on odd: a dialog"
    with pytest.raises(Conflict, match="on that machine"):
        laptop.person().alerts.approve(alert.id)
    odd.publish(beat(), asking, subject=BEATS)
    wait_for(lambda: laptop.standing().dropped == 1)
    assert alice.alerts.list() == []


def test_a_note_that_is_sent_back_unchanged_stays_the_users(laptop, odd, alice):
    laptop.person().notes.set("api", "v1")
    odd.say(records.Board(2, [], [records.Note("api", "v1", 1, "Human@laptop", 1.0)], [], []))
    settled(odd, alice)
    assert alice.notes.get("api").by == "Human"


def test_a_notice_in_a_former_members_name_is_from_swarm(odd, alice):
    odd.say(records.Board(1, [], [], [], [mail("Task 1 is open again", "Gone")]))
    assert [each.sender for each in settled(odd, alice)] == ["(swarm)"]
