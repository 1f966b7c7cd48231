"""Three machines do whatever the dice say, and must end with one state that lacks nothing.

Every text that a command is given is a word of its own, such as `w17w`, so whatever was accepted
can be looked for afterwards. Only the public API is used.
"""

import itertools
import json
import random
import re
import shutil
import sqlite3
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil

from swarm_bus import Bus
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError, WaitTimeout
from swarm_bus.model import to_json
from tests.support import wait_for
from tests.support.hubs import Machine, Server

MEMBERS = {"a": "Ann", "b": "Ben", "c": "Cy"}
KEYS = ["api", "plan"]
WORD = re.compile(r"w\d+w")
REPAIR = "differed from the team"
"""In the alert of a machine that has had to take the team's state."""
COPY = "copy"
"""In the trouble of a link whose folder is a copy of another that runs."""
STATE_AFTER = {
    "claimed": {"claimed"},
    "assigned": {"assigned"},
    "released": {"open"},
    "rejected": {"open"},
    "done": {"done"},
    "cancelled": {"cancelled"},
    "reopened": {"open", "assigned"},
}
COMMANDS = [
    *["add", "claim", "done", "mail"] * 3,
    *["edit", "comment", "after", "reject", "release", "handoff", "cancel", "reopen", "steal"],
    *["set_note", "set_note", "delete_note", "open_vote", "cast", "cast", "race", "race", "rejoin"],
]
CLASHING = ["claim", "done", "edit", "cancel", "handoff", "after", "reopen", "set_note", "cast"]
FAULTS = ["prune", "unlink", "sleep", "wipe", "copy", "twin", "crash", "flood", "overtake"]


class Player(Machine):
    """A machine with one member."""

    def __init__(self, world, name):
        super().__init__(world, name)
        self.me = MEMBERS[name]
        self.is_linked = True
        self.is_asleep = False
        self.saved = None

    def open(self, name=None):
        """As for a command, closing it starts whatever background process is missing."""
        return Bus(name=name or self.me, env=self.world.env | self.env)

    def standing(self):
        with self.open() as bus:
            [link] = bus.links.list()
        return link

    @contextmanager
    def between_writes(self):
        with closing(sqlite3.connect(self.state / "swarm.db", timeout=30)) as sql:
            sql.execute("BEGIN IMMEDIATE")
            yield

    def signal(self, action):
        for process in self.world.processes(str(self.state)):
            with suppress(psutil.Error):
                action(process)

    def fall_asleep(self):
        with self.between_writes():
            self.signal(psutil.Process.suspend)
        self.is_asleep = True

    def switch_off(self):
        """Its background processes start each other, so look until none is left."""
        wait_for(
            lambda: self.signal(psutil.Process.kill) or not self.world.processes(str(self.state))
        )

    def copy_to(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        with self.between_writes():
            assert self.world.run("cp", "-R", self.state, folder).returncode == 0

    def work(self):
        """Its tasks, notes and votes, without what depends on which machine reads them."""
        with self.open() as bus:
            tasks = [(bus.tasks.show(t.id), bus.tasks.history(t.id)) for t in bus.tasks.list()]
            notes = {}
            for key in KEYS:
                with suppress(NotFound):
                    notes[key] = to_json(bus.notes.history(key))
            found = {
                "tasks": [to_json(task) | {"earlier": to_json(old)} for task, old in tasks],
                "notes": notes,
                "votes": to_json(bus.votes.list()),
                "members": sorted(bus.member_names()),
            }
        text = re.sub("Human(?!@)", f"Human@{self.name}", json.dumps(found))
        return json.loads(
            text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k != "remote"}
        )


class Game:
    def __init__(self, world, seed, patience=60):
        self.world, self.dice, self.patience = world, random.Random(seed), patience
        self.hub = Server(world)
        self.players = [Player(world, name).link(self.hub) for name in MEMBERS]
        for player in self.players:
            with player.open() as bus:
                bus.join(headless=True)
        self.words = (f"w{number}w" for number in itertools.count())
        self.story, self.problems = [], []
        self.owed = defaultdict(set)
        """What must be found, by the first title of its task, or by its note's key or question."""
        self.finished = set()
        self.sent, self.came = defaultdict(list), defaultdict(set)
        self.alerts = set()
        self.departed = set()
        self.has_copied = self.favours_first = False
        self.commands = self.shuffled(COMMANDS)
        self.settle()

    def play(self, rounds, faults=FAULTS):
        """Every command and every fault comes up once before any comes up again."""
        harms = self.shuffled(faults)
        for _ in range(rounds):
            self.work_on(self.players)
            self.do(next(harms), self.dice.choice(self.players))
            for player in self.players:
                if self.dice.random() < 0.35:
                    self.bring_back(player)
        return self.end()

    def work_on(self, players):
        for _ in range(self.dice.randint(4, 10)):
            self.do(next(self.commands), self.dice.choice(players))

    def clash(self, players):
        """Machines that are apart each change the first unfinished task, and a note."""
        self.favours_first = True
        for player in players:
            for command in self.dice.sample(CLASHING, 5):
                self.do(command, player)
        self.favours_first = False

    def shuffled(self, names):
        while True:
            yield from self.dice.sample(names, len(names))

    def do(self, name, player, *args):
        if player.is_asleep and name != "mail":
            player = next(each for each in self.players if not each.is_asleep)
        self.story.append(f"{player.name}: {name}")
        line = len(self.story) - 1
        try:
            with player.open() as bus:
                outcome = getattr(self, name)(player, bus, *args)
        except (Conflict, Invalid, NotFound, TransportError, WaitTimeout) as error:
            outcome = repr(error)
        self.story[line] += f" -> {outcome}"
        self.note_alerts()

    def note_alerts(self):
        for player in self.players:
            with player.open() as bus:
                self.alerts |= {(player.name, each.text) for each in bus.alerts.list()}

    # Tasks. A command mostly picks one that it suits, and now and then any.

    def pick(self, bus, *states, mine=False):
        suited = bus.tasks.list(state=states, mine=mine)
        tasks = suited if suited and self.dice.random() < 0.9 else bus.tasks.list()
        ids = sorted(task.id for task in tasks) or [1]
        return ids[0] if self.favours_first else self.dice.choice(ids)

    def unfinished(self, bus, mine=False):
        return self.pick(bus, "open", "assigned", "claimed", mine=mine)

    def owe(self, player, task, *words, action=None):
        """A task is known by its body, since a merge may give it another id."""
        steps = [step for step in task.history if (step.action, step.by) == (action, player.me)]
        self.owed[task.body] |= {*words, *(step_of(to_json(step)) for step in steps[-1:])}
        if task.state in ("done", "cancelled"):
            self.finished.add(task.body)
        return f"task {task.id} ({task.body}) is {task.state}, {task.owner}'s {words}"

    def add(self, player, bus):
        title, dice = next(self.words), self.dice
        more = dice.choice(
            [{}, {}, {"to": self.anyone()}, {"after": [self.pick(bus)]}, {"skill": "sql"}]
        )
        if "skill" in more:
            bus.set_profile(skills=["sql"], capacity=dice.choice([0, 3]))
        adder = player.person() if dice.random() < 0.15 else bus
        task = adder.tasks.add(title, body=title, priority=dice.randrange(3), **more)
        return self.owe(player, task, title)

    def edit(self, player, bus):
        title = next(self.words)
        task = bus.tasks.edit(self.unfinished(bus), title=title, deadline=86400)
        return self.owe(player, task, title)

    def comment(self, player, bus):
        text = next(self.words)
        return self.owe(player, bus.tasks.comment(self.pick(bus), text), text)

    def after(self, player, bus):
        later = bus.tasks.show(self.unfinished(bus))
        earlier = later.after[0] if later.after else self.pick(bus)
        return bus.tasks.after(later.id, earlier, drop=bool(later.after)).after

    def claim(self, player, bus):
        task = bus.tasks.claim(self.dice.choice([None, self.pick(bus, "open")]))
        return self.owe(player, task, action="claimed")

    def steal(self, player, bus):
        task = bus.tasks.claim(self.unfinished(bus), steal=True)
        return self.owe(player, task, action="claimed")

    def reject(self, player, bus):
        reason = next(self.words)
        return self.owe(player, bus.tasks.reject(self.unfinished(bus, mine=True), reason), reason)

    def release(self, player, bus):
        task = bus.tasks.release(self.unfinished(bus, mine=True))
        return self.owe(player, task, action="released")

    def handoff(self, player, bus):
        task = bus.tasks.handoff(self.unfinished(bus), self.anyone())
        return self.owe(player, task, action="assigned")

    def done(self, player, bus):
        note = next(self.words)
        task = bus.tasks.done(self.unfinished(bus, mine=True), note=note)
        return self.owe(player, task, note, action="done")

    def cancel(self, player, bus):
        return self.owe(player, bus.tasks.cancel(self.unfinished(bus)), action="cancelled")

    def reopen(self, player, bus):
        reason = next(self.words)
        task = bus.tasks.reopen(self.pick(bus, "done", "cancelled"), reason)
        return self.owe(player, task, reason)

    def race(self, _, bus, task_id=None):
        """Every machine that can reach the hub claims one task at the same moment."""
        task_id = task_id or self.pick(bus, "open")

        def claim(player):
            with player.open() as its, suppress(Conflict, NotFound, TransportError):
                return player, its.tasks.claim(task_id)

        with ThreadPoolExecutor() as pool:
            winners = list(filter(None, pool.map(claim, self.present())))
        if len(winners) > 1:
            self.problems.append(f"two winners: task {task_id}")
        return [self.owe(*winner, action="claimed") for winner in winners]

    # Notes, votes, mail and members

    def anyone(self):
        return self.dice.choice(sorted(MEMBERS.values()))

    def set_note(self, _, bus):
        key, text = self.dice.choice(KEYS), next(self.words)
        seen = {note.key: note.version for note in bus.notes.list()}.get(key, 0)
        note = bus.notes.set(key, text, if_version=self.dice.choice([None, seen]))
        self.owed[key].add(text)
        return f"{key} {note.version} {text}"

    def delete_note(self, _, bus):
        return bus.notes.delete(self.dice.choice(KEYS)).key

    def open_vote(self, _, bus):
        question = next(self.words)
        vote = bus.votes.open(question, ["yes", "no"], timeout=self.dice.choice([1, 3600, 3600]))
        self.owed[question].add(question)
        return f"vote {vote.id} {question}"

    def cast(self, player, bus):
        ids = [vote.id for vote in bus.votes.list(closed=False)]
        vote = bus.votes.cast(self.dice.choice(ids or [1]), self.dice.choice(["yes", "no"]))
        self.owed[vote.question].add(f"ballot of {player.me} in {vote.question}")
        return f"vote {vote.id} ({vote.question}) is {vote.state}"

    def mail(self, player, bus):
        reader, body = self.anyone(), next(self.words)
        bus.send(reader, body)
        self.sent[reader].append(body)
        return f"{body} to {reader}"

    def rejoin(self, player, bus):
        self.departed.add(player.me)
        bus.leave()

        def join():
            with player.open() as again, suppress(TransportError):
                return again.join(headless=True)

        wait_for(join)

    # Faults

    def present(self):
        return [each for each in self.players if each.is_linked and not each.is_asleep]

    def prune(self, _, bus):
        """It may take any task that has been finished, and any text of a note but the last."""
        counts = bus.cleanup.prune(0)
        for subject in self.finished:
            self.owed.pop(subject, None)
        for key in KEYS:
            self.owed.pop(key, None)
        return counts

    def unlink(self, player, bus):
        if player.is_linked:
            self.departed.add(player.me)
            bus.links.unlink()
            player.is_linked = False
            self.clash(self.dice.sample(self.players, len(self.players)))

    def sleep(self, player, _):
        if sum(each.is_asleep for each in self.players) < len(self.players) - 1:
            player.fall_asleep()

    def crash(self, player, _):
        player.signal(psutil.Process.kill)

    def flood(self, player, bus):
        """Enough for the log to be trimmed behind a snapshot."""
        title = next(self.words)
        task = bus.tasks.add(title, body=title)
        bus.tasks.comment(task.id, "x" * 300_000)
        return self.owe(player, task, title)

    def overtake(self, player, _):
        """The hub is wiped, and a machine that is behind is the first to return."""
        others = [each for each in self.present() if each is not player]
        if not others or not player.is_linked:
            return
        player.fall_asleep()
        self.clash(others)
        for each in others:
            each.fall_asleep()
        self.wipe(waking=player)
        self.clash([player])
        self.work_on([player])

    def wipe(self, *_, waking=None):
        self.hub.kill()
        shutil.rmtree(self.hub.folder / "jetstream")
        if waking:
            self.bring_back(waking)
        self.await_all(lambda link: not link.connected)
        self.hub.start()
        self.await_all(lambda link: link.connected)

    def copy(self, player, _):
        """`bring_back` puts the copy in the folder's place."""
        if player.is_linked:
            player.saved = self.world.root / f"copy of {player.name}"
            player.copy_to(player.saved)

    def twin(self, player, _):
        """A copy of the folder runs beside it. It must say so, and spoil nothing meanwhile."""
        if not player.is_linked:
            return None
        self.await_all(lambda link: link.connected)
        twin = Player(self.world, player.name)
        twin.state = self.world.root / f"twin {next(self.words)}"
        twin.env["SWARM_HOME"] = str(twin.state)
        player.copy_to(twin.state)
        with twin.open() as bus:
            bus.send(self.anyone(), f"from {twin.state.name}")
            with suppress(NotFound, TransportError, WaitTimeout):
                self.comment(twin, bus)
        try:
            return wait_for(lambda: COPY in (twin.standing().trouble or ""), timeout=self.patience)
        except AssertionError:
            return self.problems.append(f"unnoticed twin: {twin.standing()}")
        finally:
            twin.switch_off()

    def bring_back(self, player):
        if player.is_asleep:
            self.story.append(f"{player.name} wakes")
            player.signal(psutil.Process.resume)
            player.is_asleep = False
        elif not player.is_linked:
            self.story.append(f"{player.name} links again")
            player.link(self.hub)
            player.is_linked = True
        elif player.saved and len(self.present()) == len(self.players):
            self.story.append(f"{player.name} is restored from its copy")
            self.restore(player)

    def restore(self, player):
        """Only once the others have all that it did, since the test itself would destroy that."""
        self.settle()
        self.came[player.me] |= set(self.inbox(player))
        self.has_copied = True
        player.switch_off()
        player.state.rename(self.world.root / f"lost {next(self.words)}")
        player.saved.rename(player.state)
        player.saved = None

    # The end

    def await_all(self, check):
        def links():
            return [each.standing() for each in self.present()]

        wait_for(lambda: all(map(check, links())), explain=lambda: f"{links()}\n{self.told()}")

    def settle(self):
        """Wait until nothing is on its way, and the machines agree."""
        self.await_all(lambda link: link.connected and not link.unsent)
        with suppress(AssertionError):
            wait_for(lambda: not self.differences(), timeout=self.patience)
        self.problems += self.differences()
        self.note_alerts()

    def differences(self):
        try:
            first, *others = (player.work() for player in self.players)
        except NotFound as error:  # a task went as it was read
            return [f"still changing: {error}"]
        return [
            f"states differ: {part}: {unlike(first[part], other[part])}"
            for other in others
            for part in first
            if first[part] != other[part]
        ]

    def inbox(self, player):
        with player.open() as bus:
            return [each.body for each in bus.inbox(peek=True) if each.kind == "message"]

    def mail_problems(self):
        problems = []
        for player in self.players:
            came = self.inbox(player)
            lost = set(self.sent[player.me]) - self.came[player.me] - set(came)
            problems += [f"lost mail: {body} to {player.me}" for body in sorted(lost)]
            problems += [f"repeated mail: {body}" for body, n in Counter(came).items() if n > 1]
        return problems

    def end(self):
        """Return what is wrong."""
        for _ in range(4):
            for player in self.dice.sample(self.players, len(self.players)):
                self.bring_back(player)
        self.settle()
        for task in self.players[0].work()["tasks"]:
            if task["state"] == "open" and not task["blocked_by"]:
                self.do("race", self.players[0], task["id"])
        self.settle()
        with suppress(AssertionError):
            wait_for(lambda: not self.mail_problems(), timeout=self.patience)
        work = self.players[0].work()
        self.problems += self.mail_problems() + self.losses(work) + self.misjudged(work)
        if work["members"] != sorted(MEMBERS.values()):
            self.problems.append(f"lost member: only {work['members']} are left")
        if not self.has_copied:
            self.problems += [f"repair: {each}" for each in self.alerts if REPAIR in each[1]]
        self.problems += [f"crash: {p.log()}" for p in self.players if "Traceback" in p.log()]
        return self.problems

    def losses(self, work):
        """A text must be there. A step or a ballot may instead have lost, if an alert says so."""
        found = set(WORD.findall(json.dumps(work)))
        alerts = " ".join(text for _, text in self.alerts).lower()
        announced = set()
        for task in work["tasks"]:
            found |= set(map(step_of, task["history"]))
            if re.search(rf"task {task['id']}\b", alerts):
                announced.add(task["body"])
        for vote in work["votes"]:
            found |= {f"ballot of {name} in {vote['question']}" for name in vote["ballots"]}
            if re.search(rf"vote {vote['id']}\b", alerts):
                announced.add(vote["question"])
        return [
            f"lost change: {each} of {subject}"
            for subject, owed in self.owed.items()
            for each in sorted(owed - found)
            if WORD.fullmatch(each) or subject not in announced
        ]

    def misjudged(self, work):
        bodies = Counter(task["body"] for task in work["tasks"])
        problems = [f"doubled: task {body}" for body, count in bodies.items() if count > 1]
        for task in work["tasks"]:
            moves = [step for step in task["history"] if step["action"] in STATE_AFTER]
            if moves and task["state"] not in STATE_AFTER[moves[-1]["action"]]:
                problems.append(f"undone: {task}")
            # To a machine that has unlinked all others are gone, and it may take a task over.
            is_taken_over = any(f"Task {task['id']} was " in text for _, text in self.alerts)
            doubtful = [step for step in moves if "(unlinked)" not in (step["note"] or "")]
            gone = re.findall(r"(\w+) is gone", json.dumps(doubtful if is_taken_over else moves))
            problems += [f"taken for gone: {name}: {task}" for name in set(gone) - self.departed]
        return problems

    def told(self):
        alerts = [f"alert on {name}: {text}" for name, text in sorted(self.alerts)]
        logs = [f"log of {each.name}:\n{each.log()}" for each in self.players]
        return "\n".join([*self.story, *alerts, *logs, *self.problems])


def step_of(step):
    return f"{step['action']} by {step['by']} at {step['at']}"


def unlike(one, other):
    """What each has that the other lacks."""
    one, other = (list(each.items()) if isinstance(each, dict) else each for each in (one, other))
    return [each for each in one if each not in other], [each for each in other if each not in one]
