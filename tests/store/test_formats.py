"""What any release stored opens, whole, in this one."""

import json
import shutil
import socket
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from swarm_bus.store import Database
from swarm_bus.system.paths import Home
from tests.support.contents import contents
from tests.support.released import FORMATS

SAMPLES = sorted(path.stem for path in FORMATS.glob("*.db"))
every_sample = pytest.mark.parametrize("sample", SAMPLES, indirect=True)
full_sample = pytest.mark.parametrize("sample", ["1-full"], indirect=True)

# Where a migration moves or reshapes a released table: the query that gives its rows back.
RESHAPED: dict[str, str] = {}

KINDS = {
    "agents.mode": "agent push person headless a2a caller",
    "agents.host": "claude codex",
    "messages.kind": "message broadcast question notice",
    "deliveries.state": "queued sending sent read failed",
    "tasks.state": "open assigned claimed done cancelled",
    "task_steps.action": "added assigned claimed done cancelled rejected released",
    "events.type": "message delivery join leave state status task lease release gap reset",
}


class Sample:
    """A copy in the world's state folder, which today's code has yet to open."""

    def __init__(self, world, name):
        self.path = world.state / "swarm.db"
        world.state.mkdir()
        shutil.copy(FORMATS / f"{name}.db", self.path)
        readings = (FORMATS / f"{name}.json").read_text()
        # Its endpoint's port may be anyone's by now, so calls go to one that is held closed.
        closed = world.cleanup.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for (old,) in self.rows("SELECT json_extract(details, '$.url') FROM agents"):
            if old:
                self.rows("UPDATE agents SET details = replace(details, ?, ?)", old, url)
                readings = readings.replace(old, url)
        self.readings = json.loads(readings)

    def rows(self, query, *params):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as sql:
            return sql.execute(query, params).fetchall()

    def columns(self):
        """The names of the columns of each table that holds users' data."""
        tables = self.rows(
            """SELECT name FROM sqlite_master
               WHERE type = 'table' AND name NOT GLOB '*sqlite_*' AND name NOT GLOB 'search*'"""
        )
        query = "SELECT name FROM pragma_table_info(?)"
        return {table: [name for (name,) in self.rows(query, table)] for (table,) in tables}


@pytest.fixture
def sample(request, world):
    return Sample(world, request.param)


def narrowed(now, then):
    """Today's value, without the fields that records have gained since."""
    if isinstance(then, dict):
        return {key: narrowed(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [narrowed(*pair) for pair in zip(now, then, strict=True)]
    return now


@full_sample
def test_the_full_sample_holds_every_kind_of_row(sample):
    for table, columns in sample.columns().items():
        for column in columns:
            filled = f"SELECT 1 FROM {table} WHERE {column} NOT IN (0, '', '{{}}')"
            assert sample.rows(filled), (table, column)
    for place, kinds in KINDS.items():
        table, column = place.split(".")
        found = sample.rows(f"SELECT DISTINCT {column} FROM {table} WHERE {column} NOT NULL")
        assert sorted(kind for (kind,) in found) == sorted(kinds.split())


@every_sample
def test_every_row_survives_with_every_value(world, sample):
    queries = {
        table: f"SELECT {', '.join(columns)} FROM {table}"
        for table, columns in sample.columns().items()
    }
    before = {table: Counter(sample.rows(query)) for table, query in queries.items()}
    last_ids = sample.rows("SELECT name, seq FROM sqlite_sequence")
    db = world.database()
    after = {table: Counter(db.rows(query)) for table, query in (queries | RESHAPED).items()}
    assert after == before
    for table, last_id in last_ids:
        assert db.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) >= last_id


@every_sample
def test_an_opened_sample_is_as_sound_as_a_new_database(world, sample):
    db = world.database()
    assert db.value("PRAGMA integrity_check") == "ok"
    assert db.rows("PRAGMA foreign_key_check") == []
    db.rows("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
    with Database(Home(str(world.root / "new"))) as new:
        for query in ("PRAGMA user_version", "SELECT name, sql FROM sqlite_master ORDER BY name"):
            assert db.rows(query) == new.rows(query)


@every_sample
def test_everything_reads_as_it_did(world, sample):
    assert narrowed(contents(world), sample.readings) == sample.readings


@every_sample
def test_work_goes_on_where_it_stopped(world, sample):
    alice, bob = (world.bus(name, "ridge") for name in ("Alice", "Bob"))
    assert alice.send("Bob", "read at the café", key="once").id == 1
    assert [message.body for message in world.member("李雷", "ridge").inbox()] == ["to everyone"]
    assert bob.tasks.claim().title == "Document"
    [call] = (message for message in bob.inbox() if message.body == "from afar")
    assert bob.reply(call.id, "answered").deliveries[0].to == "Carol@remote"


@full_sample
def test_mail_that_was_on_its_way_still_arrives(world, sample):
    again = world.bus("Crash", "ridge").inbox()
    assert [(message.body, message.repeat) for message in again] == [
        ("half read", True),
        ("half read too", True),
    ]
    for name, body in (("Person", "shown as a notice"), ("Stuck", "left in the box")):
        assert [message.body for message in world.bus(name, "tabs").inbox()] == [body]
