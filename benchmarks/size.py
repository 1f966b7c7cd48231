"""What large jobs cost, and how long they keep a sender waiting."""

import resource
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing

from benchmarks.commands import fill
from benchmarks.measure import medians, row
from tests.support.terminals import TmuxServer

MESSAGES = 100_000
PATIENCE_MS = 1000


def processor_time(world, *argv, code=0):
    """The milliseconds of processor time that a command takes."""

    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1000

    before = spent()
    world.swarm(*argv, code=code)
    return spent() - before


def longest_send(world, sender, *argv):
    """The slowest of the sends that someone in another swarm makes while a command runs."""
    job, slowest = world.start("swarm", *argv, stdout=subprocess.DEVNULL), 0
    while job.poll() is None:
        start = time.perf_counter()
        sender.send("Sender", "meanwhile")
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(0.02)
    assert job.returncode == 0, job.stderr.read()
    return slowest * 1000


def files(folder, count):
    return [f"src/{folder}/file{number}.py" for number in range(count)]


def many_leases(new_world):
    worlds = {count: new_world() for count in (1000, 4000)}
    for count, world in worlds.items():
        world.member("Bob")
        world.member("Alice").lease([f"{world.project}/{path}" for path in files("a", count)])

    def leasing(count):
        return lambda: processor_time(worlds[count], "--as", "Bob", "lease", *files("b", count))

    times = medians({count: leasing(count) for count in worlds}, 7)
    row("Leasing 1,000 files against 1,000 held: processor time", times[1000], target=1000)
    row("Leasing 4,000 against 4,000: processor time", times[4000], times[1000], "1,000", 4)
    sender = worlds[1000].member("Sender", "other")
    slowest = longest_send(worlds[1000], sender, "--as", "Bob", "lease", *files("b", 1000))
    row("Slowest `send` during that `lease` of 1,000", slowest, target=PATIENCE_MS)


def node_database(world):
    path = world.root / "node.db"
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript(f"""
            CREATE TABLE messages AS
            WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {MESSAGES})
            SELECT id, 'Alice' AS from_agent, 'Bob' AS to_agent, 'change ' || id AS body,
                   '2026-01-01' AS created_at FROM n""")
    return path


def long_jobs(new_world):
    world = new_world()
    world.member("Alice")
    fill(world, MESSAGES, 199)
    sender = world.member("Sender", "other")
    jobs = {
        "reset": [],
        "restore": ["default"],
        "prune": ["--older-than", "0"],
        "import": [node_database(world)],
        "delete": ["default"],
    }
    for command, args in jobs.items():
        start = time.perf_counter()
        slowest = longest_send(world, sender, "-s", "default", command, *args)
        work = (
            f"`{command}` of {MESSAGES:,} messages, which takes {time.perf_counter() - start:.0f} s"
        )
        row(f"Slowest `send` during {work}", slowest, target=PATIENCE_MS)


def busy_dashboard(new_world):
    world = new_world()
    members = [world.member(f"M{number}") for number in range(200)]
    for number in range(100):
        members[0].broadcast(f"warming up {number}")
    pane = TmuxServer(world).open("swarm", "watch", size=(140, 40))
    pane.shows("warming up 99")
    [dashboard] = world.processes("bin/swarm watch")

    def share(seconds=10):
        before, start = sum(dashboard.cpu_times()[:4]), time.monotonic()
        for number in range(seconds * 2):
            members[0].broadcast(f"news {start} {number}")
            members[1 + number].inbox()
            time.sleep(max(0, start + (number + 1) / 2 - time.monotonic()))
        spent = sum(dashboard.cpu_times()[:4]) - before
        elapsed = time.monotonic() - start
        return spent / elapsed * 100

    def delay():
        start = time.monotonic()
        members[0].broadcast(f"latest {start}")
        pane.shows(f"latest {start}")
        return (time.monotonic() - start) * 1000

    median = statistics.median(share() for _ in range(3))
    row("`watch` with 200 members and two broadcasts a second", median, target=20, unit="%")
    row(
        "`watch` with 200 members shows a broadcast, just after the last", medians({0: delay}, 7)[0]
    )
