"""What a machine that has the token, and means harm or has a fault, can and cannot do."""

import asyncio
import json
import time
import uuid
from base64 import b64encode
from dataclasses import asdict

import pytest

from swarm_bus.cluster import board, connection, earlier_log, nats, records
from swarm_bus.cluster.nats import Signer
from swarm_bus.errors import Conflict, Invalid, TransportError
from swarm_bus.model import changes
from tests.support import wait_for
from tests.support.hubs import TOKEN

LOG, WORK, BEATS, _ = nats.subjects_of("default")


class Stranger:
    def __init__(self, hub, name="odd"):
        self.access = connection.HubAccess(hub.url, TOKEN)
        self.name = name
        self.signer = Signer("ab" * 32)
        self.number = 0

    def seal(self, data, subject=LOG, **place):
        self.number += 1
        return self.signer.seal(subject, self.name, data, **{"numbers": [self.number]} | place)

    def publish(self, *frames, subject=LOG):
        async def send():
            async with connection.connect(self.access) as client:
                server = nats.HubConnection(client, "default")
                await server.open()
                for frame in frames:
                    await (server.announce if subject == BEATS else server.append)(subject, frame)

        asyncio.run(send())

    def say(self, record, **changes):
        """The changes are past the record's own checks."""
        encoded = f"{type(record).__name__}\n{json.dumps(asdict(record) | changes)}".encode()
        subject = WORK if records.is_work(encoded) else LOG
        frame = self.seal(encoded, subject)
        self.publish(frame, subject=subject)
        return frame

    def change(self, by, what, **fields):
        self.say(records.Change(changes.encode(changes.Change(by, time.time(), what, **fields))))

    def bring(self, state):
        """What was assigned to a board is past its own checks."""
        self.say(records.Merge(json.dumps(vars(state)), []))


def board_of(bus):
    return board.export(bus._db, bus.swarm().id, "laptop")


def mail(body, sender="Eve"):
    return records.Mail(str(uuid.uuid4()), sender, {"Alice": False}, body, "message", time.time())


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
    other = laptop.member("Other", "unlinked")
    other.tasks.add("Next", after=[other.tasks.add("Odd").id])
    first, second = board_of(other).tasks

    def bring(*tasks):
        state = board.Board()
        state.tasks = tasks
        odd.bring(state)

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
        lambda: odd.publish(odd.seal(b"\n\n" * 200, numbers=list(range(201)))),
        lambda: odd.publish(odd.seal(b"x", numbers=[7, 7])),
        lambda: odd.publish(b"object that is missing"),
        lambda: odd.publish(odd.seal(records.encode(mail("misfiled")), WORK), subject=WORK),
        lambda: odd.say(mail("x"), sender="Eve]: [SWARM"),
        lambda: odd.say(mail("x"), body="\ud800"),
        lambda: odd.say(mail("x"), at=float("inf")),
        lambda: odd.say(mail("x"), sender=None, readers={}),
        lambda: odd.say(mail("x"), files=[{"name": "a", "base64": "é"}]),
        lambda: odd.say(records.Member("Eve", "", False, [], None, "paused", []), name="human"),
        lambda: odd.change("Eve", changes.Add("Odd", priority=2**80)),
        lambda: odd.say(records.Change("[")),
        lambda: bring(first._replace(id=2**63 - 1)),
        lambda: bring(first._replace(priority=2**80)),
        lambda: bring(first._replace(after={2: False}), second),
    ]
    start = alice.latest_event()
    for send in bad:
        send()
    odd.say(mail("with a new field"), colour="red")

    assert [each.body for each in settled(odd, alice)] == ["once", "with a new field"]
    assert laptop.standing().dropped == laptop.log().count("link: dropped") == len(bad)
    assert sum(event.type == "dropped" for event in alice.events(start, timeout=0)) == len(bad)
    assert f"{len(bad)} bad records dropped" in laptop.swarm("links")
    assert alice.tasks.add("The board is whole").id == 1


@pytest.mark.parametrize(
    ("record", "subject", "header"),
    [
        (b'FromTheFuture\n{"a": 1}', LOG, {}),
        (records.encode(records.Change('["Split", "Eve", 1, [1]]')), WORK, {}),
        (records.encode(records.Hello()), LOG, {"format": nats.FORMAT + 1}),
    ],
    ids=["record", "change", "format"],
)
def test_a_machine_stops_at_what_a_later_release_wrote(laptop, odd, alice, record, subject, header):
    odd.say(mail("before"))
    odd.publish(odd.seal(record, subject, **header), subject=subject)
    odd.say(mail("after"))
    wait_for(lambda: "upgrade swarm on this machine" in (laptop.standing().trouble or ""))
    assert [each.body for each in alice.inbox()] == ["before"]
    with pytest.raises(TransportError, match="odd runs a later release"):
        alice.tasks.add("Job")
    assert "later release" in wait_for(alice.alerts.list)[0].text


def test_records_after_a_gap_wait_for_the_missing_one(odd, alice):
    bodies = {number: records.encode(mail(str(number - 1))) for number in (2, 3)}
    for number in 3, 2, 3, 3:
        odd.publish(odd.seal(bodies[number], numbers=[number], after=number - 1))
    assert [each.body for each in settled(odd, alice)] == ["1", "2"]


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
    odd.change("Eve", changes.Edit(own.id, "Odd"))
    odd.change("Human", changes.Edit(own.id, "Odd"), by_user=True)
    odd.change("Human@laptop", changes.Add("Forged"), by_user=True)
    for voter in "Alice", "Human@laptop":
        odd.change(voter, changes.Cast(vote.id, "B"))
    forged = board_of(alice)
    [task] = forged.tasks
    later = task.steps[0]._replace(at=time.time(), action="edited", note="title")
    forged.tasks = [
        task._replace(title="Odd", steps=[*task.steps, later]),
        task._replace(id=2, title="Odd", steps=[task.steps[0]._replace(at=1.0)]),
    ]
    forged.votes[0].ballots.update({"Alice": "B", "Eve": "B", "Human@laptop": "B"})
    odd.bring(forged)
    odd.change("Human", changes.Add("Odd"), by_user=True)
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
    odd.bring(board_of(alice))
    settled(odd, alice)
    assert alice.notes.get("api").by == "Human"


def test_a_notice_in_a_former_members_name_is_from_swarm(odd, alice):
    odd.say(records.Member("Gone", "", False, [], None, "available", []))
    wait_for(lambda: len(alice.members()) == 3)
    alice.tasks.add("Other", to="Gone")
    alice.inbox()
    odd.say(records.Departure("Gone"))
    assert {
        each.sender for each in wait_for(lambda: [m for m in alice.inbox() if "ask 1" in m.body])
    } == {"(swarm)"}


def test_mail_between_others_is_stored_once_and_in_order(odd, alice, bob):
    between = [mail(body) for body in ("first", "a \x00 in it", "last")]
    for each in between:
        each.readers = {"Bob": False}
    batch = [between[0], mail("for Alice"), between[1], between[1], between[2]]
    odd.publish(
        odd.seal(records.SEPARATOR.join(map(records.encode, batch)), numbers=[*range(2, 7)])
    )
    odd.number = 6
    odd.say(between[0])
    settled(odd, alice)
    log = alice.log()
    assert [each.body for each in log] == ["first", "for Alice", "a \x00 in it", "last", "the end"]
    last = alice.show(log[3].id)
    assert (last.sender, last.remote, last.uuid) == ("Eve", True, between[2].uuid)
    assert [(each.to, each.state) for each in last.deliveries] == [("Bob", "queued")]
    assert [
        each.data["message"] for each in alice.events(0, timeout=0) if each.type == "message"
    ] == [each.id for each in log]


def test_a_machine_on_the_earlier_release_is_named_and_told(hub, laptop, alice):
    subject = earlier_log.beats_of("default")
    beat = Signer("cd" * 32).seal(subject, "old", b"Heartbeat\n{}")

    async def answer():
        async with connection.connect(connection.HubAccess(hub.url, TOKEN)) as client:
            subscription = await client.subscribe(subject)
            await client.publish(subject, beat)
            await subscription.next_msg(30)
            return nats.unseal(subject, (await subscription.next_msg(30)).data)

    [alert] = records.decode(asyncio.run(answer()).data).alerts
    assert "this one is behind" in alert.text
    assert [(each.name, each.behind) for each in laptop.standing().machines] == [("old", True)]
    assert "on an earlier release" in laptop.swarm("links")
    assert wait_for(alice.alerts.list)[0].text.startswith("old is on an earlier release")
