"""SWARM_HOME may be a folder that is in use: the user's files there come to no harm."""

import os
import re
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from swarm_bus.errors import StorageError
from swarm_bus.system import log
from swarm_bus.system.paths import Home
from tests.support import wait_for
from tests.support.hooked import fire

THEIRS = {
    "sessions/notes.txt": "mine",
    "sessions/.gitkeep": "",
    "sessions/claude.md": "",
    "sessions/claude.json": "{}",
    "sessions/claude.quiz.answer": "42\n",
    "sessions/waiter.1.pid": "a note",
    "sessions/door.bell": "ring",
    "sessions/2024/may": "mine",
    "waits/1-1-2": "a date",
    "waits/2024/may": "mine",
    "waits/2-2-2/may": "mine",
    "locks/mail-1": "mine",
    "leases": "the flat, the car",
    "now": "what I am doing",
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def shared(world):
    for name, text in THEIRS.items():
        path = world.state / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o644)
    world.state.chmod(0o755)


def test_the_users_files_outlast_a_swarms_life(shared, world, alice, puppet):
    world.swarm("install", "--host", "claude")
    world.swarm("--as", "Alice", "ask", "Bob", "there?", "--timeout", "0", code=3)
    alice.lease("a.py")
    edit = {"cwd": str(world.project), "tool_input": {"file_path": "a.py"}}
    assert "Alice has leased" in fire(puppet, "edit", **edit)
    puppet.run("swarm", "leave")
    world.swarm("reset")
    assert {name: (world.state / name).read_text() for name in THEIRS} == THEIRS
    assert not list(world.state.glob(f"sessions/*{puppet.session}*"))
    assert mode(world.state) == 0o755
    assert {mode(path) for path in world.state.glob("swarm.*")} == {0o600}


def test_every_kind_of_marker_goes_with_its_member(world, alice, puppet):
    puppet.set(mode="busy")
    alice.send("Bob", "unread")
    sessions = world.state / "sessions"
    (sessions / f"claude.{puppet.session}.answer").write_text('[#1]\n{"hookSpecificOutput": {}}\n')
    (sessions / "waiter.7.pid").write_text("8\n")
    os.mkfifo(sessions / "waiter.7.bell")
    assert len(os.listdir(sessions)) == 5
    puppet.run("swarm", "leave")
    assert os.listdir(sessions) == []


def test_a_link_called_leases_is_not_followed(world, alice):
    target = world.project / "new"
    (world.state / "leases").symlink_to(target)
    alice.lease("a.py")
    assert not target.exists()


def test_an_empty_folder_becomes_private(world):
    world.state.mkdir(mode=0o755)
    world.swarm("swarms")
    assert mode(world.state) == 0o700


def test_a_file_where_a_folder_belongs_is_named(world):
    world.state.mkdir()
    (world.state / "locks").write_text("mine")
    assert "locks: File exists. swarm needs a folder" in world.swarm("swarms", code=1)


def test_rotating_the_log_replaces_only_swarms_own(world):
    world.state.mkdir()
    (world.state / "swarm.log").write_text("my log\n")
    (world.state / "swarm.log.1").write_text("my older log\n")
    for letter in "abcd":
        log.write(Home(str(world.state)), letter * log.MAX_BYTES)
    files = {path.name: path.read_text() for path in world.state.iterdir()}
    assert sorted(files) == ["swarm.log", "swarm.log.1", "swarm.log.2", "swarm.log.3"]
    assert files["swarm.log.1"] == "my older log\n"
    assert files["swarm.log.2"].startswith("my log\n")
    assert files["swarm.log.3"].endswith("ddd\n")


def test_the_advice_for_a_damaged_database_names_all_of_its_files(world):
    world.state.mkdir()
    (world.state / "swarm.db").write_bytes(b"not a database" * 100)
    named = set(re.findall(r"swarm\.db[-\w]*", world.swarm("members", code=1)))
    assert named == {"swarm.db", "swarm.db-wal", "swarm.db-shm"}


@pytest.mark.parametrize("moved", ["swarm.db*", "swarm.db"])
def test_moving_the_database_ends_waits_and_loses_nothing(world, alice, bob, moved):
    alice.send("Alice", "still in the -wal file")
    reader = world.start("swarm", "--as", "Bob", "inbox", "--wait", "1h")

    def is_reading():
        opened = (file for each in world.processes("inbox") for file in each.open_files())
        return any(file.path.endswith("-wal") for file in opened)

    wait_for(is_reading)
    for path in list(world.state.glob(moved)):
        shutil.move(path, world.project)
    world.member("Carol").send("Carol", "in the new one")
    assert "was moved" in reader.communicate(timeout=30)[1]
    assert reader.returncode == 1
    with pytest.raises(StorageError, match="was moved"):
        alice.send("Bob", "nobody would look there")
    assert [message["body"] for message in world.json("log")] == ["in the new one"]

    kept = world.root / "kept.db"
    [wal] = [*world.state.glob("swarm.db.left-*-wal"), *world.project.glob("*-wal")]
    world.run("cp", world.project / "swarm.db", kept)
    world.run("cp", wal, f"{kept}-wal")
    with closing(sqlite3.connect(kept)) as sql:
        assert sql.execute("SELECT body FROM messages").fetchall() == [("still in the -wal file",)]
