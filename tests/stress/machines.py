"""The fault run for several machines: three of them, on a cluster of three servers, over TLS.

Each machine sends numbered mail to the others and works through a shared task list, while links and
servers are killed. It prints what it did and what is wrong as JSON, and exits 1 if anything is.
"""

import argparse
import json
import os
import random
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import psutil

from swarm_bus import Bus
from swarm_bus.errors import Conflict, NotFound, TransportError, WaitTimeout
from tests.support import wait_for
from tests.support.hubs import Machine, cluster, unmarked
from tests.support.world import World

NAMES = ["a", "b", "c"]


class Run:
    def __init__(self, world, options):
        self.world, self.options = world, options
        pin = world.bus().links.hub_pin()
        pem = str(world.state / "tokens/hub.pem")
        self.servers = cluster(world, tls={"cert_file": pem, "key_file": pem})
        self.machines = [
            Machine(world, name).link_once_ready(server, pin=pin)
            for name, server in zip(NAMES, self.servers, strict=True)
        ]
        self.buses = [machine.member(machine.name.upper()) for machine in self.machines]
        wait_for(lambda: all(len(bus.members()) == len(NAMES) for bus in self.buses))
        self.is_sent = Event()
        self.kills = Counter()

    def open(self, machine):
        return Bus(name=machine.name.upper(), env=self.world.env | machine.env)

    def send(self, machine):
        """Return what was sent to each reader, in order."""
        dice = random.Random(f"{self.options.seed} {machine.name}")
        sent = {name.upper(): [] for name in NAMES if name != machine.name}
        count = -(-self.options.messages // len(NAMES))
        began = time.monotonic()
        with self.open(machine) as bus:
            for number in range(count):
                reader = dice.choice(sorted(sent))
                body = f"{number} " + "x" * dice.choice([10] * 200 + [600_000])
                bus.send(reader, body)
                sent[reader].append(body[:20])
                time.sleep(max(0, began + self.options.seconds * number / count - time.monotonic()))
        return sent

    def read(self, machine, is_complete):
        """Return what has come from each sender, in order."""
        got = {name.upper(): [] for name in NAMES if name != machine.name}
        with self.open(machine) as bus:
            while not is_complete(machine, got):
                with suppress(WaitTimeout):
                    for message in bus.inbox(wait=1):
                        if message.kind == "message":
                            got[message.sender].append(message.body[:20])
        return got

    def work(self, machine):
        """Return the tasks that it was told it had added, and those that it had claimed."""
        added, claimed = [], []
        with self.open(machine) as bus:
            while not self.is_sent.wait(0.2):
                with suppress(TransportError, WaitTimeout, NotFound, Conflict):
                    added.append(bus.tasks.add(f"{machine.name} {time.time()}"))
                    claimed.append(bus.tasks.claim())
                    bus.tasks.done(claimed[-1].id)
        return added, claimed

    def harm(self):
        """Kill a link, or a server, which stays down for a while."""
        dice = random.Random(self.options.seed)
        while not self.is_sent.wait(dice.uniform(0.5, 3)):
            if dice.random() < 0.7:
                for process in dice.choice(self.machines).workers():
                    with suppress(psutil.Error):
                        process.kill()
                        self.kills["links"] += 1
                continue
            server = dice.choice(self.servers)
            server.kill()
            self.kills["servers"] += 1
            self.is_sent.wait(dice.uniform(0, 12))
            server.start()

    def boards(self):
        return [
            [unmarked(bus.tasks.show(task.id)) for task in bus.tasks.list()] for bus in self.buses
        ]

    def go(self):
        began = time.monotonic()
        deadline = began + self.options.seconds + self.options.patience
        sent = {}

        def is_complete(machine, got):
            me = machine.name.upper()
            has_all = sent and all(len(got[name]) >= len(sent[name][me]) for name in got)
            return has_all or time.monotonic() > deadline

        with ThreadPoolExecutor(12) as pool:
            harming = pool.submit(self.harm)
            reading = [pool.submit(self.read, each, is_complete) for each in self.machines]
            working = [pool.submit(self.work, each) for each in self.machines]
            try:
                sent |= dict(
                    zip(map(str.upper, NAMES), pool.map(self.send, self.machines), strict=True)
                )
            finally:
                self.is_sent.set()
            harming.result()
            got = dict(zip(map(str.upper, NAMES), (each.result() for each in reading), strict=True))
            work = [each.result() for each in working]
        with suppress(AssertionError):
            wait_for(self.is_settled, timeout=max(0, deadline - time.monotonic()))
        for bus, name in zip(self.buses, got, strict=True):  # a repeat would come last
            for message in bus.inbox():
                if message.kind == "message":
                    got[name][message.sender].append(message.body[:20])
        boards = self.boards()
        problems = mail_problems(sent, got) + task_problems(boards, work)
        problems += [each.log()[-3000:] for each in self.machines if "Traceback" in each.log()]
        problems += [
            line
            for each in self.machines
            for line in each.log().splitlines()
            if "dropped" in line or "differed" in line
        ]
        return {
            "messages": sum(len(bodies) for each in sent.values() for bodies in each.values()),
            "tasks": len(boards[0]),
            "kills": self.kills,
            "dropped": sum(machine.standing().dropped for machine in self.machines),
            "seconds": round(time.monotonic() - began),
            "problems": problems,
        }

    def is_settled(self):
        for machine in self.machines:
            with self.open(machine) as bus:  # closing it revives the link
                [link] = bus.links.list()
            if link.unconfirmed or link.unsent or not link.connected:
                return False
        return True


def mail_problems(sent, got):
    problems = []
    for sender, by_reader in sent.items():
        for reader, bodies in by_reader.items():
            came = got[reader][sender]
            faults = {
                "lost": set(bodies) - set(came),
                "repeated": len(came) > len(set(came)),
                "out of order": came != bodies and sorted(came) == sorted(bodies),
            }
            problems += [f"{fault}: {sender} to {reader}" for fault in faults if faults[fault]]
    return problems


def task_problems(boards, work):
    """`work` has, for each machine, the tasks that it has added and those that it has claimed."""
    problems = [] if all(board == boards[0] for board in boards) else ["the tasks differ"]
    stored = {task.id: task for task in boards[0]}
    for added, claimed in work:
        for task in added:
            if task.id not in stored or stored[task.id].title != task.title:
                problems.append(f"task {task.id} is lost")
        for task in claimed:
            if task.id in stored and stored[task.id].owner != task.owner:
                problems.append(f"task {task.id} had two owners")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=180, help="over which they are sent")
    parser.add_argument("--patience", type=float, default=180, help="for the last to arrive")
    parser.add_argument("--keep", help="a folder to copy the state folders to")
    options = parser.parse_args()
    world = World()
    try:
        os.environ.clear()
        os.environ.update(world.env)
        report = Run(world, options).go()
    finally:
        if options.keep:
            shutil.copytree(world.root, options.keep, dirs_exist_ok=True)
        world.close()
    print(json.dumps(report, indent=1))
    sys.exit(bool(report["problems"]))


if __name__ == "__main__":
    main()
