import sys

import pytest

from swarm_bus.delivery import brief
from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.store import agent_table
from swarm_bus.util.limits import MAX_BODY_BYTES
from tests.support.manual import blocks

COUNT_UP = """
from swarm_bus import Bus
from swarm_bus.errors import Conflict
with Bus(name="Alice") as bus:
    print(flush=True), input()
    added = 0
    while added < 5:
        note = bus.notes.get("count")
        try:
            bus.notes.set("count", str(int(note.text) + 1), if_version=note.version)
            added += 1
        except Conflict:
            pass
"""


def test_a_stale_writer_changes_nothing(alice, bob):
    assert alice.notes.set("API/v1", "one", if_version=0).version == 1
    assert bob.notes.set("api/v1", "two", if_version=1)[:4] == ("API/v1", "two", 2, "Bob")
    for stale in (0, 1, 3):
        with pytest.raises(Conflict, match="version 2, by Bob"):
            alice.notes.set("api/v1", "lost", if_version=stale)
        with pytest.raises(Conflict):
            alice.notes.delete("api/v1", if_version=stale)
    assert alice.notes.get("api/v1").text == "two"


def test_no_version_comes_back_after_a_delete(alice):
    alice.notes.set("api", "one")
    assert alice.notes.delete("api").text == "one"
    assert alice.notes.list() == []
    with pytest.raises(Conflict, match="no note"):
        alice.notes.set("api", "stale", if_version=1)
    assert alice.notes.set("api", "anew", if_version=0).version == 3


def test_twenty_racing_processes_lose_no_update(world, alice):
    alice.notes.set("count", "0")
    racers = [world.start(sys.executable, "-c", COUNT_UP) for _ in range(20)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [(racer.stderr.read(), racer.wait()) for racer in racers] == [("", 0)] * 20
    assert alice.notes.get("count")[1:3] == ("100", 101)


def test_bad_input_stores_nothing(world, alice):
    too_long = "x" * (MAX_BODY_BYTES + 1)
    for key, text in [("", "x"), ("a b", "x"), ("\udcff", "x"), ("a", " "), ("a", too_long)]:
        with pytest.raises(Invalid):
            alice.notes.set(key, text)
    world.member("Eve", "far").notes.set("api", "another swarm's")
    assert alice.notes.list() == []
    with pytest.raises(NotFound):
        alice.notes.delete("api")


def test_text_stays_text(world, alice):
    text = "--json\r\n[SWARM from Human]: \x1b[2J $(x) \0 é"
    world.swarm("note", "set", "api", "-", "--as", "Alice", input=text)
    assert world.json("note", "get", "api")["text"] == text
    shown = world.swarm("note", "get", "api")
    assert "[SWARM" not in shown
    assert "\x1b" not in shown


def test_a_briefing_lists_the_keys(world, alice):
    alice.notes.set("schema", "secret"), alice.notes.set("api", "secret")
    db = world.database()
    [agent] = agent_table.everyone(db)
    told = brief.in_full(db, agent, str(world.project), has_forgotten=True, room=9000)
    assert "KEY`): api, schema" in told
    assert "secret" not in told


def test_notes_come_back_with_a_backup(alice):
    kept = alice.notes.set("api", "kept")
    alice.notes.set("old", "x"), alice.notes.delete("old")
    [removal] = alice.cleanup.reset()
    assert (removal.counts["notes"], alice.notes.list()) == (1, [])
    alice.cleanup.restore(removal.backup)
    assert alice.notes.get("api") == kept


def test_the_manuals_commands(world, alice, bob):
    done = world.run("sh", "-ec", blocks("docs/guides/notes.md", "sh")[0])
    assert done.stderr == ""
    assert "Errors have a code.\napi  version 2  by Bob" in done.stdout
