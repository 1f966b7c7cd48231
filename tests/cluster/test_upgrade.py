"""A swarm that the last release linked, with mail and changes still on their way."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from swarm_bus.model import to_json
from tests.support import wait_for
from tests.support.hubs import Machine
from tests.support.released import FORMATS

SAMPLE = FORMATS / "18-linked"
READINGS = json.loads((SAMPLE / "readings.json").read_text())
MEMBERS = {"laptop": "Alice", "server": "Bob"}
ON_THE_WAY = {
    "laptop": ["sent while asleep"],
    "server": ["at the hub", "in the outbox", "not yet a record"],
}


def upgraded(world, hub, name):
    machine = Machine(world, name)
    shutil.copytree(SAMPLE / name, machine.state)
    with closing(sqlite3.connect(machine.state / "swarm.db")) as sql, sql:
        sql.execute("UPDATE links SET url = ?", [hub.url])
    machine.swarm("links")  # any command starts the link
    wait_for(lambda: machine.standing().connected, explain=machine.log)
    return machine.bus(MEMBERS[name], "ridge")


def work(bus):
    """Without the key `remote`, which the earlier release did not have."""
    found = {
        "tasks": to_json([bus.tasks.show(task.id) for task in bus.tasks.list()]),
        "notes": to_json([bus.notes.get(note.key) for note in bus.notes.list()]),
        "votes": to_json(bus.votes.list()),
    }
    return json.loads(
        json.dumps(found),
        object_pairs_hook=lambda pairs: {key: item for key, item in pairs if key != "remote"},
    )


@pytest.mark.parametrize("order", [("laptop", "server"), ("server", "laptop")], ids="-".join)
@pytest.mark.parametrize("old_log", ["kept", "lost"])
def test_an_upgraded_swarm_has_all_its_work_and_mail(world, hub, order, old_log):
    if old_log == "kept":
        hub.kill()
        shutil.copytree(SAMPLE / "hub", hub.folder, dirs_exist_ok=True)
        hub.start()
    buses = {name: upgraded(world, hub, name) for name in order}

    newest = json.dumps({part: READINGS["laptop"][part] for part in ("tasks", "notes", "votes")})
    for name, bus in buses.items():
        person = '"Human"' if name == "laptop" else '"Human@laptop"'
        expected = json.loads(newest.replace('"Human"', person))
        wait_for(
            lambda bus=bus, expected=expected: work(bus) == expected,
            explain=lambda bus=bus, expected=expected: f"{work(bus)}\n{expected}",
        )
    everything = {body for reading in READINGS.values() for body in reading["log"]}
    for name, bus in buses.items():
        wait_for(lambda bus=bus: everything <= {each.body for each in bus.log()})
        assert sorted(each.body for each in bus.log()) == sorted(everything)
        unread = [each.body for each in bus.inbox(peek=True) if each.kind == "message"]
        before = [body for body in READINGS[name]["inbox"] if body.islower()]
        assert unread == before + ON_THE_WAY[name]
        assert [alert.text for alert in bus.alerts.list()] == []

    alice, bob = buses["laptop"], buses["server"]
    [with_file] = [each for each in bob.log() if each.attachments]
    assert bob.attachment(with_file.id) == b"the plan"
    assert alice.tasks.show(3).remote
    assert bob.tasks.done(3).state == "done"
    assert alice.votes.cast(2, "a").winner == "a"
    assert alice.tasks.add("After the upgrade").id == 7
