"""The way back from `reset` and `delete`."""

import os
import shutil
import socket
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import pytest

from swarm_bus import store
from swarm_bus.errors import NotFound, StorageError
from swarm_bus.store import backup_files, backups, migrations
from swarm_bus.store.backups import Tables
from tests.support import wait_for
from tests.support.hooked import fire
from tests.support.released import FORMATS


def tables(db):
    """All but those about background processes and unused files, which hold nothing of a swarm."""
    sql = """SELECT name FROM sqlite_master
             WHERE type = 'table' AND name NOT GLOB '*sqlite_*' AND name NOT GLOB 'search*'"""
    return [name for (name,) in db.rows(sql) if name not in ("watches", "released_files")]


def every_row(db):
    """Apart from the events that resetting and restoring add themselves."""
    assert db.rows("PRAGMA foreign_key_check") == []
    db.rows("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
    rows = {table: Counter(db.rows(f"SELECT * FROM {table}")) for table in tables(db)}
    rows["events"] = db.rows("SELECT * FROM events WHERE type NOT IN ('reset', 'restore')")
    return rows


def bodies(bus):
    return [message.body for message in bus.log(limit=10**6)]


def fill(world, count):
    """Bob has so many unread messages from Alice."""
    db = world.database()
    db.run(
        """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
           INSERT INTO messages (uuid, swarm_id, sender, sender_id, kind, created_at, body)
           SELECT i, 1, 'Alice', 1, 'message', 0, 'old ' || i FROM n""",
        count,
    )
    db.run("INSERT INTO deliveries (message_id, agent_id) SELECT id, 2 FROM messages")
    return db


@pytest.mark.parametrize("at_once", [1, 100], ids=["in steps", "at once"])
@pytest.mark.parametrize("how", ["reset", "delete"])
def test_every_kind_of_row_comes_back(world, monkeypatch, how, at_once):
    monkeypatch.setattr(backups, "_AT_ONCE", at_once)
    monkeypatch.setattr("swarm_bus.system.background.ensure", lambda home, job: None)
    monkeypatch.setattr("swarm_bus.delivery.mailbox.wants_waking", lambda db, agent: False)
    world.state.mkdir()
    shutil.copy(FORMATS / "1-full.db", world.state / "swarm.db")
    db, cleanup = world.database(), world.bus().cleanup
    for removal in cleanup.reset(every_swarm=True, dry_run=True):
        if not set(removal.counts) - {"events"}:
            assert cleanup.delete(removal.swarm.name).backup is None
    before, names = every_row(db), [swarm.name for swarm in world.bus().swarms()]
    if how == "reset":
        removals = cleanup.reset(every_swarm=True)
    else:
        removals = [cleanup.delete(name) for name in names]
    left = {table for table, rows in every_row(db).items() if rows}
    assert left == ({"swarms", "tabs"} if how == "reset" else set())
    for removal in removals:
        assert cleanup.restore(removal.backup).backup.counts == removal.counts
    assert every_row(db) == before
    assert cleanup.backups() == []


def test_other_swarms_keep_what_they_did_since(world, alice, bob):
    other = world.member("Spy", "other")
    alice.send("Bob", "about the café")
    undo = world.swarm("reset", "-s", "default").splitlines()[-1].removeprefix("To undo: swarm ")
    other.send("Spy", "meanwhile")
    assert "default@1" in world.swarm("restore")
    assert "2 members, 1 message (1 unread)" in world.swarm(*undo.split())
    assert [message.body for message in bob.inbox()] == ["about the café"]
    assert len(alice.log(search="cafe")) == 1
    assert bodies(other) == ["meanwhile"]
    assert "no backup" in world.swarm("restore", "default", code=1)


@pytest.mark.parametrize("command", [["reset"], ["delete", "default"]])
def test_what_the_swarm_did_since_becomes_a_backup(world, alice, command):
    alice.send("Alice", "before")
    world.swarm(*command)
    world.member("Alice").send("Alice", "since")
    assert "To undo: swarm restore default@2" in world.swarm("restore", "DEFAULT")
    assert bodies(alice) == ["before"]
    world.swarm("restore", "default")
    assert bodies(alice) == ["since"]


def test_a_second_reset_does_not_hide_the_first_backup(world, alice):
    world.swarm("reset")
    assert "To undo" not in world.swarm("reset")
    world.swarm("restore", "default")
    assert alice.whoami().name == "Alice"


def test_a_running_agent_is_a_member_again_and_gets_its_mail(world, puppet, alice):
    world.swarm("install", "--host", "claude")
    puppet.set(mode="dialog")
    alice.send("Bob", "held up")
    alice.lease("a.py")
    world.swarm("reset")
    wait_for(lambda: not world.processes("courier"))
    puppet.set(mode="idle")
    world.swarm("restore", "default")
    puppet.hears("held up")
    edit = {"cwd": str(world.project), "tool_input": {"file_path": "a.py"}}
    assert "Alice has leased" in fire(puppet, "edit", **edit)


def test_a_token_goes_for_good_and_its_members_mail_waits(world, alice):
    with closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        world.swarm(
            "register-a2a", "Far", "--endpoint", url, "--token-env", "T", env={"T": "s3cret-bearer"}
        )
        alice.send("Far", "waiting")
        assert "Deleted Far's token" in world.swarm("reset")
        assert world.run("grep", "-r", "s3cret", world.state).returncode == 1
        assert "Far needs its token again" in world.swarm("restore", "default")
    assert [delivery.state for delivery in alice.log()[0].deliveries] == ["queued"]


def test_a_new_table_needs_no_code_and_an_older_backup_is_upgraded(world, monkeypatch, alice):
    alice.send("Alice", "from the older schema")
    alice.reset()
    step = world.root / "next.sql"
    step.write_text("""
        CREATE TABLE bids (sale INTEGER NOT NULL REFERENCES sales ON DELETE CASCADE, "for");
        CREATE TABLE sales (id INTEGER PRIMARY KEY AUTOINCREMENT,
                            swarm_id INTEGER NOT NULL REFERENCES swarms ON DELETE CASCADE);
        ALTER TABLE messages ADD colour TEXT;
    """)
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, str(step)])
    for module in (store, backups):
        monkeypatch.setattr(module, "VERSION", len(migrations.STEPS))
    db, bus = world.database(), world.bus()
    bus.cleanup.restore("default")
    assert bodies(bus) == ["from the older schema"]
    sale = db.insert("sales", swarm_id=1)
    db.run("INSERT INTO bids VALUES (?1, 'z'), (?1, 'a'), (?1, 'a')", sale)
    [removal] = bus.cleanup.reset()
    assert (removal.counts["sales"], db.rows("SELECT * FROM bids")) == (1, [])
    bus.cleanup.restore("default")
    assert db.rows('SELECT "for" FROM bids') == [("z",), ("a",), ("a",)]


def test_the_schema_lets_every_row_be_traced_to_its_swarm_and_return(world):
    db = world.database()
    of_a_link = {"links", "machines", "name_holders", "outbox"}  # which no backup may bring back
    of_a_forge = {"claims", "backlogs"}  # which outlive any swarm
    of_a_phone = {"phone", "phone_notices", "phone_buttons", "phone_taps"}  # for all swarms
    of_a_swarm = set(tables(db)) - of_a_link - of_a_forge - of_a_phone
    assert of_a_swarm == set(Tables(db.rows).of_swarm(1, whole=True))
    for name, sql in db.rows("SELECT name, sql FROM sqlite_master WHERE type = 'table'"):
        if name in tables(db) and name != "phone":  # which has one row
            assert sql.count("INTEGER PRIMARY KEY") == sql.count("AUTOINCREMENT"), name


def test_others_write_during_a_long_reset_and_nothing_is_lost(world, monkeypatch, alice, bob):
    db, sent = fill(world, 1000), []

    def between_turns(_):
        sent.append(f"meanwhile {len(sent)}")
        alice.send("Bob", sent[-1])
        db.run("UPDATE deliveries SET state = 'read' WHERE message_id = 850")

    with monkeypatch.context() as patch:
        patch.setattr(store, "TURN", 0)
        patch.setattr(store.time, "sleep", between_turns)
        world.bus().reset()
    assert len(sent) > 5
    assert bodies(alice) == []
    world.swarm("restore", "default")
    expected = [f"old {number}" for number in range(1, 1001) if number != 850] + sent
    assert [message.body for message in bob.inbox()] == expected


KILLED = """
import os, sys, time
from swarm_bus import Bus, store
store.TURN, turns = 0, iter(range(6))
time.sleep = lambda _: next(turns, None) is None and os._exit(9)
cleanup = Bus().cleanup
cleanup.reset() if sys.argv[1] == "reset" else cleanup.restore("default")
"""


@pytest.mark.parametrize("during", ["reset", "restore"])
def test_being_killed_halfway_leaves_a_whole_backup(world, alice, bob, during):
    db = fill(world, 1000)
    before = every_row(db)
    if during == "restore":
        world.swarm("reset")
    assert world.run(sys.executable, "-c", KILLED, during).returncode == 9
    assert 0 < len(bodies(alice)) < 1000
    world.swarm("restore", "default@1")
    assert every_row(db) == before


@pytest.mark.parametrize("then", [["reset"], ["delete", "default"], ["restore"]], ids=" ".join)
def test_a_killed_reset_goes_on_into_the_same_backup(world, alice, bob, then):
    db = fill(world, 1000)
    world.run(sys.executable, "-c", KILLED, "reset")
    alice.send("Bob", "since")
    alice.prune(10**9)
    world.swarm(*then)
    said = world.swarm("restore", "default")
    assert said.startswith('Restored swarm "default": 2 members, 1001 messages (1001 unread)')
    assert world.json("restore") == []
    assert len(bob.inbox()) == 1001
    assert db.rows("SELECT * FROM events WHERE type = 'removing'") == []


CTRL_C = """
import os, signal, time
from swarm_bus import cli, store
signal.signal(signal.SIGINT, signal.default_int_handler)
store.TURN, turns = 0, iter(range(4))
time.sleep = lambda _: next(turns, None) is None and os.kill(os.getpid(), signal.SIGINT)
cli.main()
"""


@pytest.mark.parametrize(
    "command", [["reset"], ["delete", "default"], ["restore", "default"]], ids=" ".join
)
def test_ctrl_c_names_the_way_back(world, alice, bob, command):
    db = fill(world, 1000)
    before = every_row(db)
    if "restore" in command:
        world.swarm("reset")
    done = world.run(sys.executable, "-c", CTRL_C, *command)
    assert done.returncode == 1
    assert done.stderr.startswith('Interrupted. Swarm "default" is partly')
    assert len(bodies(alice)) < 1000
    world.swarm(*done.stderr.rpartition(": swarm ")[2].split())
    assert every_row(db) == before


def test_ctrl_c_names_the_swarms_that_were_done_too(world, alice, bob):
    fill(world, 1000)
    world.member("Ann", "another")
    said = world.run(sys.executable, "-c", CTRL_C, "reset", "--all").stderr
    assert "swarm restore default@2" in said
    assert "swarm restore another@1" in said


def test_a_backups_name_is_never_used_again(world, alice):
    world.swarm("reset")
    world.swarm("restore", "default")
    assert world.json("delete", "default")["backup"] == "default@2"
    assert "no backup" in world.swarm("restore", "default@1", code=1)


def test_a_damaged_backup_hides_no_other(world):
    for swarm in ("a", "b"):
        world.member("Alice", swarm).reset()
    os.truncate(world.state / "backups/a@1.db", 5000)
    whole, damaged = world.swarm("restore").splitlines()
    assert "1 member" in whole
    assert damaged.startswith("a@1")
    assert "Cannot use the backup" in damaged


def test_nothing_goes_if_the_backup_cannot_be_written(world, alice, bob):
    before = every_row(fill(world, 5000))
    done = world.run("sh", "-c", "trap '' XFSZ; ulimit -f 600; swarm reset")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "backup" in done.stderr
    assert every_row(world.database()) == before
    assert os.listdir(world.state / "backups") == []


def test_old_backups_make_room_and_the_users_files_stay(world, monkeypatch):
    def reset(swarm):
        [removal] = world.member("Alice", swarm).cleanup.reset()
        return removal.expired

    theirs = [world.state / "backups" / name for name in ("red@1.db", "red@2.db.part", "notes")]
    theirs[0].parent.mkdir(parents=True)
    for path in theirs:
        with closing(sqlite3.connect(path)) as sql:
            sql.execute("CREATE TABLE mine (x)")
    assert [reset("blue"), *(reset("red") for _ in range(6))] == [()] * 6 + [("red@4",)]
    monkeypatch.setattr(backup_files, "IN_ALL", 6)
    assert reset("green") == ("blue@3",)
    monkeypatch.setattr(backup_files, "MAX_BYTES", 1)
    assert len(reset("green")) == 6
    assert [backup.name for backup in world.bus().cleanup.backups()] == ["green@11"]
    assert all(path.exists() for path in theirs)
    with pytest.raises(NotFound):
        world.bus().cleanup.restore("red")


def test_a_backup_from_another_database_is_refused_and_opens_on_its_own(world):
    world.swarm("join", "Alice", "--headless", "-s", "old")
    world.swarm("delete", "old")
    for path in world.state.glob("swarm.db*"):
        path.unlink()
    world.swarm("join", "Bob", "--headless", "-s", "new")
    assert "another database" in world.swarm("restore", "old", code=1)
    shutil.copy(world.state / "backups/old@1.db", world.project / "swarm.db")
    [member] = world.json("members", "-s", "old", env={"SWARM_HOME": str(world.project)})
    assert member["name"] == "Alice"


def test_a_damaged_backup_is_named_and_replaces_nothing(world, alice):
    alice.reset()
    world.member("Bob")
    os.truncate(world.state / "backups/default@1.db", 5000)
    with pytest.raises(StorageError, match=r"default@1\.db"):
        alice.cleanup.restore("default")
    assert [member.name for member in alice.members()] == ["Bob"]
