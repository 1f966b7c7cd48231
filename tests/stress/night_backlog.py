"""The night's backlog: on a machine of its own, labelled issues become runs and pull requests.

They are on a real Gitea, where every third pull request has a red check until it is mended.
"""

import itertools
import random
import re
import subprocess
import time

from tests.stress import night_checker
from tests.stress.night_rig import acp_member
from tests.support import gitea
from tests.support.runs import write_team

FOLLOWED, TAKEN = "followed", "taken"
"""One label is followed in the background. The command is run for the other, as by cron."""
CRON = 10
PARALLEL = "--parallel", "3"
MOST_OPEN = 7
"""An issue is opened only when fewer are, so that they last for the night."""


class Backlog:
    def __init__(self, rig):
        self.rig = rig
        self.machine = machine = rig.add_machine("shop", has_small_disk=rig.options.small_disk)
        self.forge = gitea.Gitea(machine, rig.stack.enter_context(gitea.server()))
        dev = acp_member("Dev", "do_the_issue")
        write_team(machine, dev, name="shop", forge="gitea", check="true", auto_merge=True)
        self.dice = random.Random(rig.options.seed)
        self.issues = []
        self.done, self.closed_by_hand = set(), set()
        self.checks = {}
        """What each commit's check has said."""
        self.command, self.command_ran_at = None, 0

    def begin(self):
        for label in (FOLLOWED, TAKEN):
            self.forge.add_label(label)
        self.machine.swarm("backlog", "--label", FOLLOWED, "--follow", *PARALLEL)

    def faults(self):
        rig, here = self.rig, [self.machine]
        return [
            rig.killing("backlog commands", here, "backlog"),
            rig.killing("the forge's processes", here, ".forge.job", ".forge.step", most=9),
            rig.killing("runs' processes", here, "swarm_bus.runs"),
            rig.killing("runs' runners and agents", here, ".runner", "/acp_worker.py"),
            rig.killing("runs' supervisors", here, ".supervisor"),
            *rig.filling(self.machine),
        ]

    def look(self):
        """Play the people who open issues, the forge's checks, and cron."""
        opened = len(self.issues)
        if opened < self.rig.options.issues and opened - len(self.done) < MOST_OPEN:
            labels = self.dice.choice([[FOLLOWED], [TAKEN], [FOLLOWED, TAKEN]])
            self.issues.append(self.forge.open_issue(f"Job {opened}", "Do it.", labels=labels))
        for head in self.forge.git("for-each-ref", "--format=%(objectname)", "refs/pull").split():
            if head not in self.checks:
                self.check(head)
        for _, text in night_checker.entries(self.rig.ledger(), "forge alert"):
            for number in set(map(int, re.findall(r"/pulls/(\d+)", text))) - self.closed_by_hand:
                self.close_if_half_merged(number)
        self.done = set(self.issues) - {each["number"] for each in self.every("issues?state=open")}
        if self.command and self.command.poll() is None:
            self.command_ran_at = time.monotonic()
        elif self.work_left() and time.monotonic() > self.command_ran_at + CRON:
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            argv = "swarm", "backlog", "--label", TAKEN, *PARALLEL
            self.command = self.machine.start(*argv, **quiet)

    def check(self, head):
        files = self.forge.git("ls-tree", "--name-only", head).split()
        is_red = any(f"issue-{n}" in files and f"mended-{n}" not in files for n in self.issues[::3])
        self.checks[head] = "failure" if is_red else "success"
        self.forge.check(head, self.checks[head])

    def close_if_half_merged(self, number):
        """If its caller is killed, Gitea may move main and yet leave the pull request open."""
        pull = self.forge.api(None, "GET", f"pulls/{number}")
        if pull["state"] == "open" and pull["head"]["sha"] in self.forge.git("rev-list", "main"):
            self.forge.close(number)
            self.forge.close(int(re.search(r"Closes #(\d+)", pull["body"])[1]))
            self.closed_by_hand.add(number)

    def every(self, path):
        """As Gitea itself lists them, and not as swarm's client does."""
        pages = (self.forge.api(None, "GET", f"{path}&page={n}") for n in itertools.count(1))
        return [each for page in itertools.takewhile(bool, pages) for each in page]

    def work_left(self):
        return self.rig.options.issues - len(self.done)

    def unsettled(self):
        return night_checker.of_runs(self.runs(), self.rig.ledger())

    def runs(self):
        return self.machine.onlooker.runs.list()

    def judge(self):
        """This also stops following the label."""
        pulls = [
            night_checker.Pull(
                each["number"],
                each["body"],
                each["merged"] or each["number"] in self.closed_by_hand,
                self.checks.get(each["head"]["sha"]),
                self.forge.git("rev-list", each["head"]["sha"]).split(),
            )
            for each in self.every("pulls?state=all")
        ]
        merged = self.forge.git("rev-list", "main").split()
        problems = night_checker.of_pulls(self.issues, pulls, merged, self.rig.ledger())
        runs = self.runs()
        problems += night_checker.of_claims(self.issues, [run.issue.number for run in runs])
        self.machine.swarm("backlog", "--off")
        self.rig.figures.update(
            {
                "runs": len(runs),
                "pull requests merged": sum(pull.is_merged for pull in pulls),
                "of those, closed by hand after an alert": len(self.closed_by_hand),
                "red checks": list(self.checks.values()).count("failure"),
            }
        )
        return problems
