"""The stress run itself. `scripts/stress` starts it. The seed fixes choices, though not timing."""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil

from swarm_bus.system import locks
from tests.stress.checker import check
from tests.support import wait_for
from tests.support.hooked import hook_call
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer
from tests.support.world import World

HERE = Path(__file__).parent
PANES = {"Hooked1": True, "Hooked2": True, "Bare1": False, "Bare2": False}
READERS = ["Inbox1", "Inbox2"]
SENDERS = 3
STEPS = [
    "delivery.mailbox.add",
    "delivery.mailbox.advance",
    "delivery.mailbox.explain",
    "terminals.tmux.Tmux.paste",
    "terminals.tmux.Tmux.enter",
    "delivery.routes._note_taken",
    "delivery.dispatch.start_courier",
]


class Run:
    def __init__(self, world, options):
        self.world, self.options, self.over = world, options, threading.Event()
        self.tally, self.problems, self.puppets = Counter(), [], {}
        self.turns = {name: threading.Lock() for name in PANES}
        self.ledger, self.clock = world.root / "ledger", world.root / "clock"
        for path in (self.ledger, self.clock, *map(self.seen, [*PANES, *READERS])):
            path.touch()
        self.faulty = {"PYTHONPATH": str(HERE / "faults"), "STRESS_SABOTAGE": options.sabotage}
        world.state.mkdir()
        if options.small_disk:
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "size=96m", "none", world.state], check=True
            )
            world.cleanup.callback(subprocess.run, ["umount", "--lazy", world.state])
        world.configure("wakes = 1000000")
        world.swarm("install", "--host", "claude")
        for name in ["Sender", *READERS]:
            world.swarm("join", name, "--headless", "--as", name)
        self.tmux = TmuxServer(world)
        for name in PANES:
            self.seat(name, self.tmux.open())
        self.ids = dict(world.database().rows("SELECT name, id FROM agents"))

    def seen(self, name):
        return self.world.root / f"seen-{name}"

    def accepted(self):
        return [line.split() for line in self.ledger.read_text().split("\n")[:-1]]

    def seat(self, name, pane):
        puppet = self.puppets[name] = Puppet(self.world, pane)
        puppet.set(works=True, seen=str(self.seen(name)))
        join = f"until swarm join {name} --force; do sleep 0.2; done"  # the disk may be full
        puppet.set(mode="busy")
        puppet.run("sh", "-c", join)

    def retire(self, name):
        for kind, keys in self.puppets[name].notes():
            if kind.startswith("keys while"):
                self.problems.append(f"stray key: {name} got {keys[:40]!r}, {kind}")

    @contextmanager
    def between_deliveries(self, name):
        """No program can look and type in one instant, so the user never acts in that instant."""
        with locks.holding(str(self.world.state / f"locks/mail-{self.ids[name]}"), 120):
            time.sleep(0.1)  # a killed sender's tmux command may still be on its way
            yield

    def finish(self, process, chance, odds):
        """Wait for a process, or with these odds kill it at a random moment."""
        if chance.random() < odds:
            time.sleep(chance.random() * 0.3)
            with suppress(psutil.Error):
                for victim in [*psutil.Process(process.pid).children(recursive=True), process]:
                    victim.kill()
        self.tally["kills"] += process.wait() == -9

    def show(self, name, *argv, input="", env=None):
        """Start a command whose output goes to the member's model."""
        with self.seen(name).open("a") as seen:
            options = {"stdout": seen, "stderr": subprocess.DEVNULL, "stdin": subprocess.PIPE}
            process = subprocess.Popen(argv, env=self.world.env | (env or {}), **options)
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(input.encode())
        return process

    def inbox(self, name):
        return self.show(name, "swarm", "inbox", "--all", "--as", name, env=self.faulty)

    # Each of these runs on a thread of its own.

    def send(self, chance):
        while not self.over.is_set():
            env = dict(self.faulty)
            if chance.random() < 0.5:
                step = f"{chance.choice(['before', 'after'])} swarm_bus.{chance.choice(STEPS)}"
                env["STRESS_DIE"] = f"{step} {chance.randrange(3)}"
            argv = [sys.executable, HERE / "sender.py", f"s{chance.getrandbits(40)}", self.ledger]
            sender = subprocess.Popen([*argv, *PANES, *READERS], env=self.world.env | env)
            with suppress(subprocess.TimeoutExpired):
                sender.wait(chance.uniform(0.5, 8))
                self.tally["kills at a step"] += 1
            sender.kill()
            assert sender.wait() == -9
            self.tally["kills"] += 1

    def read(self, chance):
        while not self.over.wait(chance.random()):
            self.finish(self.inbox(chance.choice(READERS)), chance, 0.3)

    def act(self, chance, name):
        while not self.over.wait(chance.random() * 0.3):
            with self.turns[name]:
                puppet = self.puppets[name]
                if puppet.state()["mode"] == "busy":
                    self.work(chance, name, puppet)
                elif chance.random() < 0.1:
                    self.intrude(chance, name, puppet)

    def work(self, chance, name, puppet):
        def hook(event, **data):
            if PANES[name]:
                argv, payload = hook_call(puppet, event, **data)
                self.finish(self.show(name, *argv, input=payload), chance, 0.1)

        hook("prompt", prompt=puppet.state()["prompt"])
        if chance.random() < 0.3:
            puppet.set(mode="dialog")
            time.sleep(chance.random())
            puppet.set(mode="busy")
        hook("tool")
        if chance.random() < 0.3:
            self.finish(self.inbox(name), chance, 0.2)
        hook("stop")
        puppet.set(mode="idle")

    def intrude(self, chance, name, puppet):
        """The user types a draft and thinks better of it, or quits to the shell for a while."""
        quitting = chance.random() < 0.2
        with self.between_deliveries(name):
            if puppet.state()["mode"] != "idle":
                return
            puppet.quit() if quitting else puppet.set(mode="drafting", draft="my own words")
        time.sleep(chance.random())
        self.tally["exits" if quitting else "drafts"] += 1
        if quitting:
            self.retire(name)
            puppet.pane.type("stty sane\n")
            self.seat(name, puppet.pane)
        else:
            puppet.set(mode="idle", draft="")

    def disturb(self, chance):
        faults = [self.kill_couriers, self.jump_clock, self.lock_database, self.restart_tmux]
        faults += [self.kill_couriers] + [self.fill_disk] * self.options.small_disk
        while not self.over.is_set():
            for fault in chance.sample(faults, len(faults)):
                if not self.over.wait(chance.uniform(0, self.options.calm)):
                    fault(chance)
                    self.tally[fault.__name__] += 1

    def kill_couriers(self, chance):
        for courier in self.world.processes("courier"):
            with suppress(psutil.Error):
                courier.kill()
                self.tally["kills"] += 1

    def jump_clock(self, chance):
        (draft := self.clock.with_suffix(".new")).write_text(str(chance.choice([0, -3600, 28800])))
        draft.replace(self.clock)

    def lock_database(self, chance):
        with closing(sqlite3.connect(self.world.state / "swarm.db", timeout=60)) as sql:
            sql.execute("BEGIN IMMEDIATE")
            time.sleep(chance.uniform(0, 4))

    def fill_disk(self, chance):
        ballast = self.world.state / "ballast"
        with suppress(OSError), ballast.open("wb", 0) as file:
            while True:
                file.write(bytes(2**20))
        time.sleep(chance.uniform(0, 2))
        ballast.unlink()

    def restart_tmux(self, chance):
        with ExitStack() as turns:
            for turn in self.turns.values():
                turns.enter_context(turn)
            self.tmux.stop()
            for name in chance.sample(list(PANES), len(PANES)):  # so that pane ids change hands
                self.retire(name)
                self.seat(name, self.tmux.open())

    def go(self):
        options, deadline = self.options, time.monotonic() + self.options.seconds
        jobs = [(self.send,)] * SENDERS + [(self.read,)] * 2 + [(self.disturb,)]
        jobs += [(self.act, name) for name in PANES]
        with ThreadPoolExecutor(len(jobs)) as threads:
            running = [
                threads.submit(job, random.Random(f"{options.seed} {n}"), *args)
                for n, (job, *args) in enumerate(jobs)
            ]
            while len(self.accepted()) < options.messages or self.tally["kills"] < options.kills:
                if time.monotonic() > deadline or any(job.done() for job in running):
                    self.problems.append("unfinished: the run ended early")
                    break
                time.sleep(0.5)
            self.over.set()
        for job in running:
            job.result()

    def judge(self):
        for name in [*PANES, *READERS]:
            assert self.inbox(name).wait() == 0
        for puppet in self.puppets.values():
            puppet.set(mode="idle")  # a courier may be waiting to erase a line
        if self.options.sabotage != "stray key":  # that piles up text which none can erase
            wait_for(lambda: not self.world.processes("courier"), 60)
        accepted = self.accepted()
        for name in [*PANES, *READERS]:
            seen = self.seen(name).read_text()
            self.problems += check(name, {token for token, *to in accepted if name in to}, seen)
            self.tally["marked repeats"] += seen.count("(possible repeat)")
            self.tally["lines typed"] += seen.count("typed: ")
        for name in PANES:
            self.retire(name)
        if (self.world.project / "marker").exists():
            self.problems.append("stray key: a shell ran a message")
        if (verdict := self.world.database().value("PRAGMA integrity_check")) != "ok":
            self.problems.append(f"corrupt: {verdict}")
        return {"messages": len(accepted), **self.tally, "problems": self.problems}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=3600, help="give up after this long")
    parser.add_argument("--calm", type=float, default=10, help="most seconds between two faults")
    parser.add_argument("--sabotage", default="", help="break the product, to test the checker")
    parser.add_argument("--small-disk", action="store_true", help="needs the right to mount")
    options, world = parser.parse_args(), World()
    os.environ.clear()
    try:
        run = Run(world, options)
        run.go()
        report = run.judge()
    finally:
        world.close()
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["problems"]))


if __name__ == "__main__":
    main()
