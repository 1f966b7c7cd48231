"""What a link costs. All but `across_machines` must also run on the last release's package."""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from threading import Event

import psutil

from benchmarks.commands import idle_share
from benchmarks.measure import medians, row
from swarm_bus import Bus
from swarm_bus.errors import NotFound, StorageError
from tests.support import wait_for
from tests.support.distance import Distant
from tests.support.hubs import Machine, Server

MEMBERS_EACH = 10
MESSAGES = 2000
TEAMS = (2, 20)
RACERS = 10
RACE_SECONDS = 10
FAR_CHANGES = 10
ROUND_TRIP = 0.1
FEW_TASKS, MANY_TASKS = 2500, 10_000
CHANGES = 100_000
WRITERS = 8
PATIENCE = 20  # seconds, after which work that is far from done is cut short

# Makes one change after another, and writes a line for each: how long it took, and whether it
# was accepted. It starts when its input ends.
CHANGER = """
import itertools, json, sys, time
from swarm_bus import Bus
from swarm_bus.errors import SwarmError
bus, change = Bus(name=sys.argv[1]), compile(sys.argv[2], "change", "eval")
tasks = bus.tasks
def life():
    while True:
        task = tasks.add("a task")
        yield task
        for step in [tasks.claim, tasks.release] * 24 + [tasks.cancel]:
            yield step(task.id)
        yield [bus.prune(2)]
lives = life()
print(flush=True)
sys.stdin.read()
with open(sys.argv[3], "w", buffering=1) as file:
    for number in itertools.count():
        start = time.perf_counter()
        try:
            is_accepted = bool(eval(change))
        except SwarmError:
            is_accepted = False
        print(json.dumps([time.perf_counter() - start, is_accepted]), file=file)
"""


def across_machines(new_world):
    world = new_world()
    hub = Server(world)
    laptop, server = (Machine(world, name).link(hub) for name in ("laptop", "server"))
    alice, alone = laptop.member("Alice"), world.member("Alice")
    server.member("Bob"), world.member("Bob")
    wait_for(lambda: len(alice.members()) == 2)
    dice = Random(1)

    def arrival(env):
        with Bus(name="Bob", env=env) as bob:
            bob.inbox(wait=30)
            return time.perf_counter()

    def to_a_waiting_reader(sender, env):
        def once():
            with ThreadPoolExecutor() as pool:
                arriving = pool.submit(arrival, env)
                time.sleep(dice.uniform(0.1, 0.2))  # to land anywhere between two of its looks
                start = time.perf_counter()
                sender.send("Bob", "x" * 200)
                return (arriving.result() - start) * 1000

        return once

    def adding(bus):
        def once():
            start = time.perf_counter()
            bus.tasks.add("a task")
            return (time.perf_counter() - start) * 1000

        return once

    sends = {
        "far": to_a_waiting_reader(alice, world.env | server.env),
        "near": to_a_waiting_reader(alone, world.env),
    }
    found = medians(sends)
    row(
        "A send to a waiting reader on another machine",
        found["far"],
        found["near"],
        "a local one",
        3,
    )
    found = medians({"far": adding(alice), "near": adding(alone)}, 41)
    row("A change to a task in a linked swarm", found["far"], found["near"], "a local one")


def many_machines(new_world):
    for count in TEAMS:
        world = new_world()
        measure_team(world, count)
        end_all(world)


def measure_team(world, count):
    hub = Server(world)
    machines = [Machine(world, f"m{number}").link(hub) for number in range(count)]
    teams = [
        [machine.member(f"{machine.name}-{number}") for number in range(MEMBERS_EACH)]
        for machine in machines
    ]
    size = f"{count} machines and {count * MEMBERS_EACH} members"
    wait_for(lambda: all(len(team[0].members()) == count * MEMBERS_EACH for team in teams))
    # The second is the link's name in the last release.
    links = world.processes("swarm_bus.cluster") or world.processes("swarm_bus.machines")
    idle = idle_share(links[0])

    dice = Random(1)
    start = time.perf_counter()
    for number in range(MESSAGES):
        here, there = dice.sample(range(count), 2)
        dice.choice(teams[here]).send(f"m{there}-{number % MEMBERS_EACH}", "x" * 200)
    for team in teams:
        wait_for(lambda team=team: stored(team[0]) == MESSAGES, timeout=600)
    rate = MESSAGES / (time.perf_counter() - start)

    gain = 5 if count == max(TEAMS) else None
    row(f"{size}: messages stored on every machine", rate, unit="a second", gain=gain)
    row(f"{size}: a link's memory", statistics.median(map(megabytes, links)), unit="MB")
    row(f"{size}: the hub's memory", megabytes(psutil.Process(hub.process.pid)), unit="MB")
    row(f"{size}: a link idles", idle, unit="%")


class Changer:
    """A process that changes tasks as fast as it can. `change` is an expression."""

    def __init__(self, machine, name, change):
        world = machine.world
        self._results = []
        path = world.root / f"changes of {name}"
        path.touch()
        self._file, self._rest = world.cleanup.enter_context(path.open()), ""
        argv = sys.executable, "-P", "-c", CHANGER, name, change, path
        self.process = world.start(*argv, env=machine.env, stderr=None)
        self.process.stdout.readline()

    def go(self):
        self.process.stdin.close()

    def results(self):
        *lines, self._rest = (self._rest + self._file.read()).split("\n")
        self._results += map(json.loads, lines)
        return self._results

    def count(self, *, accepted=True):
        return sum(is_accepted == accepted for _, is_accepted in self.results())


def racing_machines(new_world):
    """The race goes on until the far machine has had its turns, is refused, or has starved."""
    world = new_world()
    hub = Server(world)
    changers = []
    for number, way in enumerate([Distant(hub, ROUND_TRIP), *[hub] * (RACERS - 1)]):
        machine = Machine(world, f"m{number}").link(way)
        machine.member(f"racer-{number}")
        changers.append(Changer(machine, f"racer-{number}", "tasks.add('a task')"))
    far, *near = changers
    start = time.perf_counter()
    for changer in [*near, far]:
        changer.go()
    time.sleep(RACE_SECONDS)
    rate = sum(each.count() for each in changers) / (time.perf_counter() - start)
    with suppress(AssertionError):
        wait_for(lambda: far.count() >= FAR_CHANGES or far.count(accepted=False), PATIENCE)
    elapsed = time.perf_counter() - start
    waits = [seconds for seconds, _ in far.results()]
    starved = f"only {far.count()} made in {elapsed:.0f} s" if far.count() < FAR_CHANGES else ""
    refused = sum(each.count(accepted=False) for each in changers)
    longest = max([*waits, elapsed - sum(waits)])
    end_all(world)

    race, away = f"{RACERS} machines racing", f"the one that is {ROUND_TRIP * 1000:.0f} ms away"
    row(f"{race}: task changes", rate, unit="a second", gain=3)
    row(f"{race}: the longest wait of {away}", longest * 1000, cut_short=starved)
    row(f"{race}: refused", refused, target=0, unit="changes", cut_short=starved and "one starves")


def large_join(new_world):
    for shape in ("flat", "in a chain"):
        few, _, _ = joining(new_world(), FEW_TASKS, shape)
        many, held_up, cut_short = joining(new_world(), MANY_TASKS, shape)
        work = f"A new machine joins {MANY_TASKS:,} tasks, {shape}"
        linear = MANY_TASKS // FEW_TASKS
        row(work, many, few, f"{FEW_TASKS:,} tasks", linear, "s", cut_short=cut_short)
        row(f"{work}: another swarm's slowest send", held_up, target=1000)


def joining(world, count, shape):
    """Return the join's seconds, the slowest send on either machine, and what was cut short."""
    hub = Server(world)
    first, new = Machine(world, "first"), Machine(world, "new")
    alice = first.member("Alice")
    with alice._db.write():  # one transaction is far quicker to set up
        for number in range(count):
            alice.tasks.add(f"step {number}", after=[number] if number and shape != "flat" else [])
    is_over = Event()

    def slowest_send(machine):
        with Bus(name="Other", swarm="other", env=world.env | machine.env) as bus:
            slowest = 0
            while not is_over.wait(0.05):
                start = time.perf_counter()
                with suppress(StorageError):  # it has waited for as long as a send does
                    bus.send("Other", "x")
                slowest = max(slowest, time.perf_counter() - start)
        return slowest * 1000

    def link(machine):
        bus, start = machine.bus(swarm=alice.swarm().name), time.perf_counter()
        argv = "link", hub.url, "--machine", machine.name, "--token-env", "HUB_TOKEN"
        process = world.start("swarm", *argv, "--swarm", alice.swarm().name, env=machine.env)

        def has_all():
            with suppress(NotFound):
                return process.poll() == 0 and bus.tasks.show(count)

        try:
            wait_for(has_all, PATIENCE)
        except AssertionError:
            return PATIENCE, f"cut short: the {machine.name} machine had not linked by then"
        return time.perf_counter() - start, ""

    for machine in (first, new):
        machine.member("Other", "other")
    with ThreadPoolExecutor() as pool:
        sends = pool.map(slowest_send, (first, new))
        try:
            seconds, cut_short = link(first)
            if not cut_short:
                seconds, cut_short = link(new)
        finally:
            is_over.set()
            end_all(world)
        return seconds, max(sends), cut_short


def hubs_disk(new_world):
    """Each task is claimed and released 24 times, and then pruned. So the state stays small."""
    world = new_world()
    hub = Server(world)
    machine = Machine(world, "m").link(hub)
    changers = []
    for number in range(WRITERS):
        machine.member(f"writer-{number}")
        changers.append(Changer(machine, f"writer-{number}", "next(lives)"))
    for changer in changers:
        changer.go()
    start, made, sizes, cut_short = time.perf_counter(), 0, [], ""
    while made < CHANGES and not cut_short:
        time.sleep(0.5)
        made, elapsed = sum(each.count() for each in changers), time.perf_counter() - start
        sizes.append(megabytes_in(hub.folder / "jetstream"))
        if elapsed > PATIENCE and made / elapsed * 45 * PATIENCE < CHANGES:
            cut_short = f"cut short at {made:,} changes, after {elapsed:.0f} s"
    end_all(world)
    # A log that is never trimmed would be twice as large. The margin is for where a look falls.
    halfway = max(sizes[: len(sizes) // 2 + 1])
    work = f"The hub's disk at its fullest, over {CHANGES:,} changes"
    row(work, max(sizes), halfway, "in the first half", 1.25, "MB", cut_short=cut_short)


def megabytes_in(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.path.getsize(os.path.join(parent, name))
    return total / 1024**2


def end_all(world):
    for process in world.processes():
        with suppress(psutil.Error):
            process.kill()


def stored(bus):
    return bus.log(limit=1)[0].id


def megabytes(process):
    return process.memory_info().rss / 1024**2
