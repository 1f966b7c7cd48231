"""What the parts of the night share: its machines, its ledger, and the ways to do them harm."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from threading import Event, local

import psutil

from swarm_bus import Bus
from tests.support.world import World

HERE = Path(__file__).parent
PYTHON = [sys.executable, "-ES"]


def acp_member(name, work, **keys):
    command = [*PYTHON, str(HERE / "acp_worker.py"), work]
    return {"name": name, "worktree": True, "agent": "acp", "command": command, **keys}


class Machine(World):
    def __init__(self, rig, name, *, has_small_disk):
        super().__init__()
        rig.stack.callback(self.close)
        self.name, options = name, rig.options
        self.state.mkdir()
        if has_small_disk:
            subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "size=96m", "none", self.state], check=True
            )
            self.cleanup.callback(subprocess.run, ["umount", "--lazy", self.state])
        self.env["NIGHT"] = str(rig.folder)
        if options.sabotage:
            (self.root / "clock").touch()
            self.env |= {"PYTHONPATH": str(HERE / "faults"), "STRESS_SABOTAGE": options.sabotage}
        self.configure(f"wakes = 1000000\nretry_after = 1\nstall_after = {options.stall_after}")
        self._person = self.orphan()
        self.rigs_own = {self._person}
        """The ids of the processes here that swarm has not started."""
        self._threads_own = local()

    @property
    def onlooker(self):
        """Only closing a bus revives anything, so this one, which stays open, just looks on."""
        if not hasattr(self._threads_own, "bus"):
            self._threads_own.bus = self.as_person()
        return self._threads_own.bus

    def as_person(self, swarm=None):
        return Bus(swarm=swarm, name="Human", env=self.env, pid=self._person)

    def running(self, *endings):
        """The processes of these modules or scripts."""
        found = []
        for process in self.processes(endings[0] if len(endings) == 1 else " "):
            with suppress(psutil.Error):
                if any(word.endswith(endings) for word in process.cmdline()[1:4]):
                    found.append(process)
        return found

    def left_running(self):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += [] if process.pid in self.rigs_own else [" ".join(process.cmdline())]
        return found


class Rig:
    def __init__(self, stack, options):
        self.stack, self.options = stack, options
        self.servers = World()
        """Where the hub and ntfy run, which are no machine's."""
        stack.callback(self.servers.close)
        os.environ.clear()
        os.environ.update(self.servers.env)
        self.folder = self.servers.root / "night"
        self.folder.mkdir()
        (self.folder / "ledger").touch()
        self.machines = []
        self.is_calm = Event()
        """The faults have ended."""
        self.faults = Counter()
        """How often each has struck. One that is only planned has a count of 0."""
        self.figures = Counter()

    def add_machine(self, name, *, has_small_disk=False):
        self.machines.append(Machine(self, name, has_small_disk=has_small_disk))
        return self.machines[-1]

    def note(self, *words):
        with (self.folder / "ledger").open("a") as file:
            file.write(f"{json.dumps(words)}\n")

    def ledger(self):
        return [json.loads(line) for line in (self.folder / "ledger").read_text().split("\n")[:-1]]

    def seen_by(self, name):
        path = self.folder / f"seen-{name}"
        return path.read_text(errors="replace") if path.exists() else ""

    # A fault is a function of some dice.

    def fault(self, name, strike):
        """`strike` returns how often it has really struck."""
        self.faults[name] += 0
        return lambda dice: self.faults.update({name: strike(dice)})

    def killing(self, what, machines, *endings, most=1):
        """Kill processes of one kind, on one of the machines that has any."""

        def strike(dice):
            for machine in dice.sample(machines, len(machines)):
                if found := machine.running(*endings):
                    return sum(map(self._kill, dice.sample(found, min(most, len(found)))))
            return 0

        return self.fault(f"{what} killed", strike)

    def _kill(self, process):
        with suppress(psutil.Error):
            name = process.environ().get("SWARM_AGENT_NAME")
            is_member = any(word.endswith("/worker.py") for word in process.cmdline())
            process.kill()
            if is_member:
                self.note(name, "killed")
            return True
        return False

    def filling(self, machine):
        def strike(dice):
            ballast = machine.state / "ballast"
            with suppress(OSError), ballast.open("wb", 0) as file:
                while True:
                    file.write(bytes(2**20))
            disk = os.statvfs(machine.state)
            self.is_calm.wait(dice.uniform(0, 4))
            ballast.unlink()
            return disk.f_bavail * disk.f_frsize < 2**20

        return [self.fault("full disks", strike)] if self.options.small_disk else []
