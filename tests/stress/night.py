"""The fault run for a night's work: a team on linked machines, a backlog of issues, and a phone.

Members and every kind of background process are killed, the model fails, and disks fill. The person
acts on alerts and on nothing else, so a run that ends has had every stop mended or alerted.
"""

import argparse
import json
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from tests.stress import night_checker
from tests.stress.night_backlog import Backlog
from tests.stress.night_person import Person, PersonWithPhone
from tests.stress.night_rig import Rig
from tests.stress.night_team import Team


class Night:
    """Each of its parts has `faults`, can `look` after its own, and is judged in the morning."""

    def __init__(self, rig):
        self.rig, self.options = rig, rig.options
        self.team = Team(rig)
        self.parts = [self.team, *([Backlog(rig)] if rig.options.issues else [])]
        self.parts.append(PersonWithPhone(rig) if rig.options.asking else Person(rig))
        self.is_over = Event()

    def go(self):
        for part in reversed(self.parts):
            part.begin()
        with ThreadPoolExecutor(2 * len(self.parts)) as threads:
            faults = [threads.submit(self.disturb, part.faults()) for part in self.parts]
            looks = [threads.submit(self.keep_looking, part) for part in self.parts]
            try:
                self.sit_up([*faults, *looks])
                self.rig.is_calm.set()
                for job in faults:
                    job.result()
                unsettled = self.await_none(lambda: [x for p in self.parts for x in p.unsettled()])
            finally:
                self.rig.is_calm.set()
                self.is_over.set()
        for job in looks:
            job.result()
        return [f"unsettled: {each}" for each in unsettled] + self.judge()

    def disturb(self, faults):
        """The first round goes in the given order, so that even a short night has the first."""
        dice = random.Random(self.options.seed)
        while not self.rig.is_calm.wait(0 if faults else None):
            for fault in faults:
                if not self.rig.is_calm.wait(dice.uniform(0, self.options.calm)):
                    fault(dice)
            faults = dice.sample(faults, len(faults))

    def keep_looking(self, part):
        while not self.is_over.wait(1.5):
            part.look()

    def sit_up(self, jobs):
        """Until all the work is done, or none has been for too long."""
        left, moved_at = None, time.monotonic()
        while left != 0 and time.monotonic() < moved_at + self.options.patience:
            time.sleep(1)
            now_left = sum(part.work_left() for part in self.parts)
            if now_left != left:
                left, moved_at = now_left, time.monotonic()
            if any(job.done() for job in jobs):
                return

    def await_none(self, find):
        """What `find` still finds when patience has run out."""
        deadline = time.monotonic() + self.options.patience
        while (found := find()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return found

    def judge(self):
        problems = [problem for part in self.parts for problem in part.judge()]
        machines = self.rig.machines
        left = self.await_none(lambda: [x for each in machines for x in each.left_running()])
        problems += night_checker.of_processes(left)
        for machine in machines:
            verdict = machine.database().value("PRAGMA integrity_check")
            problems += night_checker.of_state(machine.name, verdict, machine.log())
        return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--machines", type=int, default=3)
    parser.add_argument("--members", type=int, default=12)
    parser.add_argument("--acp", type=int, default=4, help="how many of them speak ACP")
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--issues", type=int, default=16, help="these need the phone")
    parser.add_argument(
        "--asking", type=float, default=0.1, help="how often a member asks. 0 is for no phone."
    )
    parser.add_argument("--pause", type=float, default=30, help="most seconds that a task takes")
    parser.add_argument("--calm", type=float, default=10, help="most seconds between two faults")
    parser.add_argument("--stall-after", type=int, default=60)
    parser.add_argument("--patience", type=float, default=300, help="for the next work to be done")
    parser.add_argument("--sabotage", default="", help="break the product, to test the checker")
    parser.add_argument("--small-disk", action="store_true", help="needs the right to mount")
    parser.add_argument("--keep", help="a folder to copy the logs and databases to")
    options = parser.parse_args()
    if options.issues and not options.asking:
        parser.error("A run's end is told on the phone, so --asking 0 needs --issues 0.")
    began = time.monotonic()
    with ExitStack() as stack:
        rig = Rig(stack, options)
        night = Night(rig)
        if options.keep:
            stack.callback(keep, rig, Path(options.keep))
        problems = night.go()
    report = {
        "minutes": round((time.monotonic() - began) / 60, 1),
        **dict(sorted(rig.figures.items())),
        "faults": rig.faults,
        "never struck": [name for name, count in rig.faults.items() if not count],
        "first and last third": night_checker.peaks(night.team.samples),
        "problems": problems,
    }
    print(json.dumps(report, indent=1))
    sys.exit(bool(problems or report["never struck"]))


def keep(rig, folder):
    shutil.copytree(rig.folder, folder, dirs_exist_ok=True)
    for machine in rig.machines:
        for path in machine.state.glob("swarm.*"):
            shutil.copy(path, folder / f"{machine.name}-{path.name}")


if __name__ == "__main__":
    main()
