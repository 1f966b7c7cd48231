"""The night's person, who acts on alerts and on nothing else: at a computer, or through a phone."""

import copy
import random
import re
import time
from contextlib import suppress

import httpx

from swarm_bus.errors import SwarmError
from tests.stress import night_checker
from tests.stress.night_checker import TOKEN
from tests.support.ntfy import Ntfy, labels


class Person:
    """One who reads `swarm alerts`."""

    def __init__(self, rig):
        self.rig = rig
        self.answered = set()

    def begin(self):
        """Nothing has to be set up."""

    def faults(self):
        return []

    def work_left(self):
        return 0

    def alerts(self, machine):
        return [each for each in machine.onlooker.alerts.list(every_swarm=True) if not each.machine]

    def look(self):
        for machine in self.rig.machines:
            with suppress(SwarmError, httpx.TransportError):  # a full disk, or ntfy is down
                self.attend(machine)

    def attend(self, machine):
        for alert in self.alerts(machine):
            if alert.kind == "died" and (machine, alert.id) not in self.answered:
                machine.run("swarm", "restart", alert.agent, "-s", alert.swarm)
            self.answer(machine, alert)

    def answer(self, machine, alert):
        """Do what no button does."""
        if (machine, alert.id) in self.answered:
            return
        if alert.kind in ("stalled", "failed") and alert.swarm == "t":
            with machine.as_person("t") as bus:
                bus.send(alert.agent or "M0", "Go on.")
        if alert.kind == "forge":  # which the person then looks at there
            self.rig.note("Human", "forge alert", alert.text)
        self.answered.add((machine, alert.id))
        self.rig.figures[f"{alert.kind} alerts"] += 1

    def unsettled(self):
        alerts = [alert for machine in self.rig.machines for alert in self.alerts(machine)]
        return [f"the alert {alert.text[:200]!r}" for alert in alerts]

    def judge(self):
        return []


class PersonWithPhone(Person):
    """One who knows only what a real ntfy has brought, and presses its buttons."""

    def __init__(self, rig):
        super().__init__(rig)
        self.ntfy = Ntfy(rig.servers)
        self.phones = {}
        self.handled = set()
        self.open_for = {}
        """By machine and alert, the seconds for which one was open and not on the phone."""

    def begin(self):
        for machine in self.rig.machines:
            self.phones[machine] = phone = copy.copy(self.ntfy)
            phone.world = machine
            phone.pair()

    def faults(self):
        rig = self.rig
        kill_phone = rig.killing("the phone's processes", rig.machines, ".phone.relay")
        return [kill_phone, kill_phone, rig.fault("ntfy servers killed", self.kill_ntfy)]

    def kill_ntfy(self, dice):
        self.ntfy.stop()
        self.rig.is_calm.wait(dice.uniform(0, 4))
        self.ntfy.start()
        self.rig.is_calm.wait(dice.uniform(0, 20))  # or swarm would mostly be backing off
        return 1

    def attend(self, machine):
        phone = self.phones[machine]
        alerts, events = self.alerts(machine), phone.events()
        for alert in alerts:
            if night_checker.is_on_phone(alert, events):
                self.answer(machine, alert)
            else:
                self.open_for[machine.name, alert.id] = time.time() - alert.since.timestamp()
        for notification in phone.shown():
            if notification["id"] not in self.handled:
                self.press(phone, notification)
                self.read_news(machine, notification)
                self.handled.add(notification["id"])

    def press(self, phone, notification):
        """A thumb may slip on to another button afterwards, which has to change nothing."""
        if not (buttons := labels(notification)):
            return
        token = re.search(TOKEN, notification["message"])
        is_asked = token and len(buttons) == 2
        dice = random.Random(token[0] if is_asked else notification["id"])
        first, slip = dice.choice(buttons), dice.choice([None, *buttons])
        if is_asked:  # beforehand, as the member may be quicker than the server's reply
            self.rig.note("Human", "chose", token[0], first)
        for label in filter(None, [first, slip]):
            phone.tap(notification, label)
            self.rig.figures["taps"] += 1

    def read_news(self, machine, notification):
        for run, words in re.findall(r"\bRun (\d+) (is done|has \w+)", notification["message"]):
            self.rig.note("Human", "told", int(run), words)
            advice = f"To try again, use `swarm run --resume {run}`"
            if words != "is done" or advice in notification["message"]:
                self.resume(machine, run, notification["message"])

    def resume(self, machine, run, why):
        self.rig.note("Human", "resumed", int(run), why)
        self.rig.figures["runs resumed by the person"] += 1
        for _ in range(10):  # which outlasts a full disk
            if not machine.run("swarm", "run", "--resume", run, "--detach").returncode:
                return
            time.sleep(1)

    def judge(self):
        """This also unpairs the phones."""
        ledger = self.rig.ledger()
        for machine in self.rig.machines:
            machine.person("phone", "--off")
        kinds = {"asked": "questions", "ran": "requests allowed", "refused": "requests denied"}
        for kind, figure in kinds.items():
            self.rig.figures[figure] = len(night_checker.entries(ledger, kind))
        longest = max(self.open_for.values(), default=0)
        self.rig.figures["most seconds from an alert to the phone"] = round(longest)
        return (
            night_checker.of_alerts(self.open_for, self.rig.options.patience)
            + night_checker.of_questions(ledger)
            + night_checker.of_approvals(ledger)
        )
