"""The fault run for a team: members on linked machines work through dependent tasks in worktrees.

Members, couriers, supervisors and links are killed, the model fails, and a disk fills. The person
acts on alerts and on nothing else, so a run that ends has had every stop mended or alerted.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event

import psutil

from swarm_bus import Bus
from swarm_bus.errors import SwarmError
from tests.stress import night_checker
from tests.support import wait_for
from tests.support.hubs import TOKEN, Server, unmarked
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer
from tests.support.world import World

HERE = Path(__file__).parent
BACKGROUND = {"supervisor": "swarm_bus.supervisor", "link": "swarm_bus.cluster"}


class Night:
    def __init__(self, worlds, options):
        self.worlds, self.options = worlds, options
        self.folder = worlds[0].root / "night"
        self.folder.mkdir()
        self.names = [f"M{number}" for number in range(options.members)]
        plan = {"seed": options.seed, "names": self.names, "pause": options.pause}
        (self.folder / "plan").write_text(json.dumps(plan))
        self.is_over = Event()
        self.tally = Counter()
        self.samples = []
        hub = Server(worlds[0])
        for number, world in enumerate(worlds):
            self.set_up(world, f"m{number}", hub, self.names[number :: len(worlds)])
        self.persons = [world.orphan() for world in worlds]

    def set_up(self, world, machine, hub, names):
        world.state.mkdir()
        if self.options.small_disk and world is self.worlds[-1]:
            mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "none", world.state]
            subprocess.run(mount, check=True)
            world.cleanup.callback(subprocess.run, ["umount", "--lazy", world.state])
        world.env["NIGHT"] = str(self.folder)
        if self.options.sabotage:
            (world.root / "clock").touch()
            world.env |= {
                "PYTHONPATH": str(HERE / "faults"),
                "STRESS_SABOTAGE": self.options.sabotage,
            }
        world.script("claude", f'{sys.executable} -IS {HERE / "worker.py"} "$@"\nexit')
        world.configure(
            f"wakes = 1000000\nretry_after = 1\nstall_after = {self.options.stall_after}"
        )
        world.swarm("install", "--host", "claude")
        members = [{"name": name, "worktree": True} for name in names]
        write_team(world, *members, coordination="autonomous")
        world.commit({"README": machine})
        world.git("config", "user.name", machine), world.git("config", "user.email", "a@b.invalid")
        trust = ["--trust"] if world is self.worlds[0] else []
        link = "link", hub.url, "-s", "t", "--machine", machine, "--token-env", "TOKEN", *trust
        world.swarm(*link, env={"TOKEN": TOKEN})
        tmux = TmuxServer(world)
        tmux.open()
        world.swarm("up", env=tmux.outside)

    def person(self, world):
        """Only closing it revives anything, so one that stays open just looks on."""
        pid = self.persons[self.worlds.index(world)]
        return Bus(swarm="t", name="Human", env=world.env, pid=pid)

    def add_tasks(self):
        dice = random.Random(self.options.seed)
        ids = []
        with self.person(self.worlds[0]) as bus:
            for number in range(self.options.tasks):
                recent = ids[-3 * self.options.members : -self.options.members // 2]
                after = dice.sample(recent, min(len(recent), dice.choice([0, 1, 1, 2])))
                ids.append(bus.tasks.add(f"step {number}", after=after).id)

    # Each of these runs on a thread of its own.

    def disturb(self):
        dice = random.Random(self.options.seed)
        faults = [self.kill_member] * 2 + [self.kill_couriers, self.kill_supervisor, self.kill_link]
        faults += [self.fail_model] + [self.fill_disk] * self.options.small_disk
        while not self.is_over.is_set():
            for fault in dice.sample(faults, len(faults)):
                if not self.is_over.wait(dice.uniform(0, self.options.calm)):
                    fault(dice)

    def kill(self, what, processes):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
                self.tally[f"{what} killed"] += 1

    def kill_member(self, dice):
        workers = dice.choice(self.worlds).processes("worker.py")
        self.kill("members", dice.sample(workers, min(1, len(workers))))

    def kill_couriers(self, dice):
        self.kill("couriers", dice.choice(self.worlds).processes("courier"))

    def kill_supervisor(self, dice):
        """Those of the first machine are spared, like its link, so that any creep would show."""
        self.kill("supervisors", dice.choice(self.worlds[1:]).processes(BACKGROUND["supervisor"]))

    def kill_link(self, dice):
        self.kill("links", dice.choice(self.worlds[1:]).processes(BACKGROUND["link"]))

    def fail_model(self, dice):
        (self.folder / "outage").touch()
        self.is_over.wait(dice.uniform(0, 5))
        (self.folder / "outage").unlink()

    def fill_disk(self, dice):
        ballast = self.worlds[-1].state / "ballast"
        with suppress(OSError), ballast.open("wb", 0) as file:
            while True:
                file.write(bytes(2**20))
        self.tally["full disks"] += 1
        self.is_over.wait(dice.uniform(0, 4))
        ballast.unlink()

    def measure(self):
        while not self.is_over.wait(2):
            with suppress(psutil.Error):
                self.samples.append(self.sample())

    def sample(self):
        first = self.worlds[0]
        found = {
            "processes": sum(len(world.processes()) for world in self.worlds),
            "files": sum(len(files) for _, _, files in os.walk(first.state)),
        }
        for name, module in BACKGROUND.items():
            for process in first.processes(module)[:1]:
                found[f"{name}'s MB"] = round(process.memory_info().rss / 2**20, 1)
                found[f"{name}'s descriptors"] = process.num_fds()
        return found

    def go(self):
        self.add_tasks()
        with ThreadPoolExecutor() as threads:
            jobs = [threads.submit(job) for job in (self.disturb, self.measure)]
            try:
                self.sit_up(jobs)
            finally:
                self.is_over.set()
        for job in jobs:
            job.result()

    def sit_up(self, jobs):
        """Answer alerts until all tasks are done, or none has been for too long."""
        buses = {world: self.person(world) for world in self.worlds}
        answered = set()
        left, moved_at = None, time.monotonic()
        while left != 0 and time.monotonic() < moved_at + self.options.patience:
            time.sleep(1)
            for world, bus in buses.items():
                with suppress(SwarmError):
                    for alert in bus.alerts.list():
                        if not alert.machine and (world, alert.id) not in answered:
                            self.answer(world, bus, alert)
                            answered.add((world, alert.id))
            now_left = len(buses[self.worlds[0]].tasks.list(finished=False))
            if now_left != left:
                left, moved_at = now_left, time.monotonic()
            if any(job.done() for job in jobs):
                return

    def answer(self, world, bus, alert):
        if alert.kind == "died":
            world.run("swarm", "restart", alert.agent, "-s", "t")
        elif alert.kind in ("stalled", "failed"):
            bus.send(alert.agent or self.names[0], "Go on.")
        self.tally[f"{alert.kind} alerts"] += 1

    def judge(self):
        boards = self.morning()
        ledger = [json.loads(line) for line in (self.folder / "ledger").read_text().splitlines()]
        kinds = Counter(kind for _, kind, *_ in ledger)
        self.tally.update({"messages": kinds["sent"], "failed turns": kinds["failed"]})
        problems = night_checker.of_tasks(boards, ledger) + night_checker.of_creep(self.samples)
        problems += night_checker.of_keys(ledger)
        for number, world in enumerate(self.worlds):
            names = self.names[number :: len(self.worlds)]
            for name in names:
                seen = (self.folder / f"seen-{name}").read_text(errors="replace")
                seen += world.swarm("inbox", "--all", "--as", name, "-s", "t")
                problems += night_checker.of_mail(name, seen, ledger)
            world.swarm("merge", "-s", "t")
            world.swarm("down", "--clean", "-s", "t")
            reachable = world.git("rev-list", "--branches").split()
            problems += night_checker.of_commits(names, reachable, boards[0], ledger)
            if (verdict := world.database().value("PRAGMA integrity_check")) != "ok":
                problems.append(f"corrupt: {verdict}")
        return {
            "tasks done": sum(task.state == "done" for task in boards[0]),
            **dict(sorted(self.tally.items())),
            "first and last third": night_checker.peaks(self.samples),
            "problems": problems,
        }

    def morning(self):
        """Each machine's tasks, once the links have had their say."""

        def is_settled():
            for world in self.worlds:
                with self.person(world) as bus:
                    [link] = bus.links.list()
                    is_busy = any(member.state == "busy" for member in bus.members())
                if is_busy or link.unsent or link.unconfirmed or not link.connected:
                    return False
            return True

        with suppress(AssertionError):
            wait_for(is_settled, self.options.patience)
        buses = map(self.person, self.worlds)
        return [[unmarked(bus.tasks.show(task.id)) for task in bus.tasks.list()] for bus in buses]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--machines", type=int, default=3)
    parser.add_argument("--members", type=int, default=12)
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--pause", type=float, default=30, help="most seconds that a task takes")
    parser.add_argument("--calm", type=float, default=10, help="most seconds between two faults")
    parser.add_argument("--stall-after", type=int, default=60)
    parser.add_argument("--patience", type=float, default=300, help="for the next task to be done")
    parser.add_argument("--sabotage", default="", help="break the product, to test the checker")
    parser.add_argument("--small-disk", action="store_true", help="needs the right to mount")
    parser.add_argument("--keep", help="a folder to copy the logs and databases to")
    options = parser.parse_args()
    began = time.monotonic()
    with ExitStack() as stack:
        worlds = [World() for _ in range(options.machines)]
        for world in worlds:
            stack.callback(world.close)
        if options.keep:
            stack.callback(keep, worlds, Path(options.keep))
        os.environ.clear()
        os.environ.update(worlds[0].env)
        night = Night(worlds, options)
        night.go()
        report = night.judge()
    print(json.dumps({"minutes": round((time.monotonic() - began) / 60, 1), **report}, indent=1))
    sys.exit(bool(report["problems"]))


def keep(worlds, folder):
    shutil.copytree(worlds[0].root / "night", folder, dirs_exist_ok=True)
    for number, world in enumerate(worlds):
        for path in world.state.glob("swarm.*"):
            shutil.copy(path, folder / f"m{number}-{path.name}")


if __name__ == "__main__":
    main()
