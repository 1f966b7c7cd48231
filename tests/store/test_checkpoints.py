"""No commit can race with a checkpoint, which is how an older SQLite loses one."""

import sqlite3
from contextlib import closing

import pytest

CONNECT = sqlite3.connect
LARGE = "x" * 500_000


def could_commit(path):
    with closing(CONNECT(path, timeout=0, isolation_level=None)) as sql:
        try:
            sql.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return False
    return True


@pytest.fixture
def checkpoints(world, monkeypatch):
    """For each checkpoint that swarm asks for, whether another writer could have committed."""
    seen = []

    def note(statement):
        if "wal_checkpoint" in statement:
            seen.append(could_commit(world.state / "swarm.db"))

    def connect(*args, **options):
        sql = CONNECT(*args, **options)
        sql.set_trace_callback(note)
        return sql

    monkeypatch.setattr(sqlite3, "connect", connect)
    return seen


@pytest.mark.parametrize("in_a_transaction", [True, False])
def test_the_file_changes_only_while_nobody_can_commit(world, checkpoints, in_a_transaction):
    alice, db = world.member("Alice"), world.database()
    database, wal = world.state / "swarm.db", world.state / "swarm.db-wal"
    for _ in range(30):
        size, count = database.stat().st_size, len(checkpoints)
        if in_a_transaction:
            alice.send("Alice", LARGE)
        else:
            db.run("INSERT INTO released_files VALUES (hex(randomblob(250000)))")
        assert database.stat().st_size == size or len(checkpoints) > count
        assert wal.stat().st_size < 6_000_000
    assert 3 <= len(checkpoints) <= 6
    assert not any(checkpoints)
    assert db.first_fault() is None


def test_a_reader_only_puts_the_checkpoint_off(world, alice):
    wal = world.state / "swarm.db-wal"
    with closing(CONNECT(world.state / "swarm.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        for _ in range(20):
            alice.send("Alice", LARGE)
        assert wal.stat().st_size > 10_000_000
    for _ in range(2):
        alice.send("Alice", "small")
    assert wal.stat().st_size < 6_000_000
    assert alice.unread() == 22


def test_the_doctor_has_nothing_against_this_sqlite(world):
    assert "WAL-reset" not in world.run("swarm", "doctor").stdout
