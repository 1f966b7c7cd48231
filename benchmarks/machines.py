"""What a link costs."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import psutil

from benchmarks.commands import idle_share
from benchmarks.measure import medians, row
from swarm_bus import Bus
from tests.support import wait_for
from tests.support.hubs import Machine, Server

MEMBERS_EACH = 10
MESSAGES = 2000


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
    for count in (2, 20):
        world = new_world()
        measure_team(world, count)
        for process in world.processes():
            process.kill()


def measure_team(world, count):
    hub = Server(world)
    machines = [Machine(world, f"m{number}").link(hub) for number in range(count)]
    teams = [
        [machine.member(f"{machine.name}-{number}") for number in range(MEMBERS_EACH)]
        for machine in machines
    ]
    size = f"{count} machines and {count * MEMBERS_EACH} members"
    wait_for(lambda: all(len(team[0].members()) == count * MEMBERS_EACH for team in teams))
    links = [machine.workers()[0] for machine in machines]
    idle = idle_share(links[0])

    dice = Random(1)
    start = time.perf_counter()
    for number in range(MESSAGES):
        here, there = dice.sample(range(count), 2)
        dice.choice(teams[here]).send(f"m{there}-{number % MEMBERS_EACH}", "x" * 200)
    for team in teams:
        wait_for(lambda team=team: stored(team[0]) == MESSAGES, timeout=600)
    rate = MESSAGES / (time.perf_counter() - start)

    row(f"{size}: messages stored on every machine", rate, unit="a second")
    row(f"{size}: a link's memory", statistics.median(map(megabytes, links)), unit="MB")
    row(f"{size}: the hub's memory", megabytes(psutil.Process(hub.process.pid)), unit="MB")
    row(f"{size}: a link idles", idle, unit="%")


def stored(bus):
    return bus.log(limit=1)[0].id


def megabytes(process):
    return process.memory_info().rss / 1024**2
