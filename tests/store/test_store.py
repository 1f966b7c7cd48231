import json
import sqlite3
import stat
import sys
from contextlib import closing

from swarm_bus import store
from swarm_bus.store import migrations

WORKER = """
import json, sys
from swarm_bus import Bus
from swarm_bus.errors import NotFound
import swarm_bus.store.migrations, sqlite_utils

me, count, each = map(int, sys.argv[1:])
print("ready", flush=True)
sys.stdin.read(1)
with Bus(name=f"w{me}") as bus:
    bus.join(headless=True)
    while len(bus.members()) < count:
        pass
got = []
for n in range(each):
    with Bus(name=f"w{me}") as bus:
        bus.send([f"w{(me + 1) % count}", "w0"][: 1 + (me != count - 1)], f"{me} {n}")
    with Bus(name="w0" if n % 2 else f"w{me}") as bus:
        got += [(bus.whoami().name, m.id, m.body, m.repeat) for m in bus.inbox()]
print(json.dumps(got))
"""


def test_sixteen_processes_on_a_new_database_lose_and_repeat_nothing(world):
    count, each = 16, 20
    workers = [world.start(sys.executable, "-c", WORKER, n, count, each) for n in range(count)]
    for worker in workers:
        assert worker.stdout.readline() == "ready\n"
    assert not world.state.exists()
    for worker in workers:
        worker.stdin.write("go")
        worker.stdin.flush()
    results = [worker.communicate() for worker in workers]
    assert [errors for _, errors in results] == [""] * count
    got = [(who, body, again) for out, _ in results for who, _, body, again in json.loads(out)]
    for name in (f"w{n}" for n in range(count)):
        got += [(name, message.body, message.repeat) for message in world.bus(name).inbox()]
    expected = {
        (to, f"{me} {n}", False)
        for me in range(count)
        for n in range(each)
        for to in (f"w{(me + 1) % count}", "w0")
    }
    assert sorted(got) == sorted(expected)


def test_state_is_private_and_in_wal_mode(world, alice):
    assert stat.S_IMODE(world.state.stat().st_mode) == 0o700
    assert world.database().value("PRAGMA journal_mode") == "wal"
    assert len(migrations.STEPS) == store.VERSION


def refused_untouched(world, cause):
    path = world.state / "swarm.db"
    before = path.read_bytes()
    assert cause in world.swarm("join", "Alice", "--headless", code=1)
    assert path.read_bytes() == before


def test_a_corrupt_database_is_left_alone(world):
    world.state.mkdir()
    (world.state / "swarm.db").write_bytes(b"not a database" * 100)
    refused_untouched(world, "Restore it")


def test_a_damaged_page_gets_one_line(world):
    world.swarm("join", "Bob", "--headless")
    with (world.state / "swarm.db").open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096 * 12)
    refused_untouched(world, "Restore it")


def test_a_newer_database_is_left_alone(world):
    world.swarm("create", "x")
    with closing(sqlite3.connect(world.state / "swarm.db")) as sql:
        sql.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    refused_untouched(world, "newer swarm")


def test_another_programs_database_is_left_alone(world):
    world.state.mkdir()
    with closing(sqlite3.connect(world.state / "swarm.db")) as sql:
        sql.execute("CREATE TABLE agents (name)")
    refused_untouched(world, "another program")


def test_an_unusable_state_folder_gets_one_line(world):
    world.state.write_text("a file")
    assert "SWARM_HOME" in world.swarm("members", code=1, env={"SWARM_HOME": f"{world.state}/x"})


def test_a_failed_write_harms_nothing(world, alice, bob):
    alice.send("Bob", "kept")
    script = "trap '' XFSZ; ulimit -f 8; swarm --as Alice send Bob -"
    done = world.run("sh", "-c", script, input="x" * 500_000)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert [message.body for message in bob.inbox()] == ["kept"]
