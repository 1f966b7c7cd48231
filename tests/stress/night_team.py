"""The night's team: members on linked machines work through dependent tasks in worktrees."""

import json
import os
import random
import shlex
from contextlib import suppress

import psutil

from tests.stress import night_checker
from tests.stress.night_rig import HERE, PYTHON, acp_member
from tests.support.hubs import TOKEN, Server, unmarked
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer

BACKGROUND = {"supervisor": "swarm_bus.supervisor", "link": "swarm_bus.cluster"}


class Team:
    def __init__(self, rig):
        self.rig, self.options = rig, rig.options
        options = rig.options
        self.names = [f"M{number}" for number in range(options.members)]
        self.in_tabs = self.names[: options.members - options.acp]
        plan = {"seed": options.seed, "names": self.names, "pause": options.pause}
        (rig.folder / "plan").write_text(json.dumps(plan | {"asking": options.asking}))
        self.samples = []
        self.machines = {}
        """The names of each one's members."""
        hub = Server(rig.servers)
        for number in range(options.machines):
            has_small_disk = options.small_disk and number == options.machines - 1
            machine = rig.add_machine(f"m{number}", has_small_disk=has_small_disk)
            self.machines[machine] = self.names[number :: options.machines]
            self.set_up(machine, hub, is_trusting=not number)
        self.buses = {machine: machine.as_person("t") for machine in self.machines}
        self.first = next(iter(self.machines))

    def set_up(self, machine, hub, *, is_trusting):
        machine.script("claude", f'{shlex.join(PYTHON)} {HERE / "worker.py"} "$@"\nexit')
        machine.swarm("install", "--host", "claude")
        members = [
            {"name": name, "worktree": True}
            if name in self.in_tabs
            else acp_member(name, "do_a_task")
            for name in self.machines[machine]
        ]
        write_team(machine, *members, coordination="autonomous")
        machine.commit({"README": machine.name})
        tmux = TmuxServer(machine)
        tmux.open()
        machine.rigs_own |= set(map(int, tmux.tmux("display", "-p", "#{pid} #{pane_pid}").split()))
        link = "link", hub.url, "-s", "t", "--machine", machine.name, "--token-env", "TOKEN"
        machine.swarm(*link, *["--trust"] * is_trusting, env={"TOKEN": TOKEN})
        machine.swarm("up", env=tmux.outside)

    def begin(self):
        dice = random.Random(self.options.seed)
        ids = []
        with self.first.as_person("t") as bus:
            for number in range(self.options.tasks):
                recent = ids[-3 * self.options.members : -self.options.members // 2]
                after = dice.sample(recent, min(len(recent), dice.choice([0, 1, 1, 2])))
                ids.append(bus.tasks.add(f"step {number}", after=after).id)
                self.rig.note("Human", "added", ids[-1], after)

    def faults(self):
        """The first machine's supervisor and link are spared, so that any creep would show."""
        rig, machines = self.rig, list(self.machines)
        faults = [rig.killing("members in tabs", machines, "/worker.py")] * 2
        faults.append(rig.killing("couriers", machines, ".courier", most=len(self.names)))
        faults += [rig.killing(f"{n}s", machines[1:], module) for n, module in BACKGROUND.items()]
        faults += [rig.fault("model outages", self.fail_model), *rig.filling(machines[-1])]
        if self.options.acp:
            faults.append(rig.killing("ACP agents", machines, "/acp_worker.py"))
            faults.append(rig.killing("runners", machines, ".runner"))
            faults.append(rig.killing("keepers", machines, ".runner_keeper"))
        return faults

    def fail_model(self, dice):
        """It counts only if some turn has met it."""
        before = len(self.rig.ledger())
        (self.rig.folder / "outage").touch()
        self.rig.is_calm.wait(dice.uniform(0, 5))
        (self.rig.folder / "outage").unlink()
        return bool(night_checker.entries(self.rig.ledger()[before:], "failed"))

    def look(self):
        with suppress(psutil.Error):
            if not self.rig.is_calm.is_set():
                self.samples.append(self.sample())

    def sample(self):
        found = {
            "processes": sum(len(machine.processes()) for machine in self.machines),
            "files": sum(len(files) for _, _, files in os.walk(self.first.state)),
        }
        for name, module in BACKGROUND.items():
            for process in self.first.running(module)[:1]:
                found[f"{name}'s MB"] = round(process.memory_info().rss / 2**20, 1)
                found[f"{name}'s descriptors"] = process.num_fds()
        return found

    def work_left(self):
        return len(self.buses[self.first].tasks.list(finished=False))

    def unsettled(self):
        """What has yet to come to rest."""
        found, ledger = [], self.rig.ledger()
        for machine, bus in self.buses.items():
            [link] = bus.links.list()
            if link.unsent or link.unconfirmed or not link.connected:
                found.append(f"the link of {machine.name}")
            for member in map(bus.member, self.machines[machine]):
                if member.state != "idle":
                    found.append(f"{member.name} is {member.state}")
                elif member.unread and self.of_mail(member.name, ledger):
                    found.append(f"{member.name} has mail")
        return found

    def of_mail(self, name, ledger):
        seen = self.rig.seen_by(name)
        return night_checker.of_mail(name, seen, ledger) + night_checker.of_answers(
            name, seen, ledger
        )

    def judge(self):
        """This also ends the team."""
        ledger = self.rig.ledger()
        boards = [
            [unmarked(bus.tasks.show(task.id)) for task in bus.tasks.list()]
            for bus in self.buses.values()
        ]
        problems = night_checker.of_tasks(boards, ledger) + night_checker.of_work(boards[0], ledger)
        problems += night_checker.of_creep(self.samples) + night_checker.of_keys(ledger)
        problems += night_checker.of_starts(self.in_tabs, ledger) + night_checker.of_sends(ledger)
        problems += night_checker.of_prompts(ledger)
        for machine, names in self.machines.items():
            for name in names:
                problems += self.of_mail(name, ledger)
            machine.swarm("merge", "-s", "t")
            machine.swarm("down", "--clean", "-s", "t")
            merged = machine.git("rev-list", "main", "--branches=swarm-merged").split()
            problems += night_checker.of_commits(names, merged, boards[0], ledger)
        for machine in self.machines:
            machine.swarm("unlink", "-s", "t")
        self.rig.figures.update(
            {
                "tasks done": sum(task.state == "done" for task in boards[0]),
                "messages": len(night_checker.entries(ledger, "sent")),
                "marked repeats": sum(
                    night_checker.repeats(self.rig.seen_by(n)) for n in self.names
                ),
                "failed turns": len(night_checker.entries(ledger, "failed")),
            }
        )
        return problems
