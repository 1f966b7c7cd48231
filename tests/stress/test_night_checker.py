"""The night's checker passes a good night, and fails each doctored copy of it."""

from datetime import UTC, datetime
from types import SimpleNamespace as Record

import pytest

from tests.stress import night_checker as checker

MAIL, QUESTION, ALLOWED, DENIED, CUT_OFF = (f"Ax{number:019}" for number in range(5))
LETTER = f"[SWARM from A]: {MAIL}: I have finished a task. [#1]\n"
ANSWER = f"[SWARM from Human]: (reply to #2) left-{QUESTION} [#3]\n"
TRACEBACK = '2027-01-01T00:00:00Z [1] x: {}\nTraceback (most recent call last):\n  File "a.'
FULL_DISK = TRACEBACK.format("OSError: [Errno 28] No space left on device")


def task(number, owner, after):
    history = [Record(action="done", at=number)]
    fields = {"state": "done", "commit": f"c{number}", "after": after, "history": history}
    return Record(id=number, title="step", owner=owner, **fields)


class Evidence:
    def __init__(self):
        self.boards = [[task(1, "A", ()), task(2, "B", (1,))] for _ in range(2)]
        self.ledger = [
            ["Human", "added", 1, []],
            ["Human", "added", 2, [1]],
            ["A", "start"],
            ["A", "began", 1],
            ["A", "asked", QUESTION],
            ["Human", "chose", QUESTION, f"left-{QUESTION}"],
            ["A", "commit", 1, "c1"],
            ["A", "done", 1],
            ["A", "sending", "B", MAIL],
            ["A", "sent", "B", MAIL],
            ["A", "requested", CUT_OFF],
            ["A", "killed"],
            ["A", "start"],
            ["A", "requested", ALLOWED],
            ["Human", "chose", ALLOWED, "Allow"],
            ["A", "ran", ALLOWED],
            ["A", "requested", DENIED],
            ["Human", "chose", DENIED, "Deny"],
            ["A", "refused", DENIED],
            ["B", "began", 2],
            ["B", "commit", 2, "c2"],
            ["shop", "solved", 7, "c7"],
            ["Human", "told", 1, "is done"],
        ]
        self.seen = {"A": ANSWER, "B": LETTER + LETTER.replace("]: ", "]: (possible repeat) ")}
        self.merged = ["c1", "c2", "c7"]
        self.samples = [dict.fromkeys(checker.MEASURED, 20) for _ in range(3)]
        self.pulls = [checker.Pull(8, "Closes #7", True, "success", ["c7"])]
        self.taken = [7]
        self.runs = [Record(id=1, state="done")]
        self.open_for = {("m0", 1): 3}
        self.left, self.integrity, self.log = [], "ok", FULL_DISK * 2

    def problems(self):
        ledger, board = self.ledger, self.boards[0]
        found = [
            checker.of_tasks(self.boards, ledger),
            checker.of_work(board, ledger),
            *(checker.of_mail(name, seen, ledger) for name, seen in self.seen.items()),
            *(checker.of_answers(name, seen, ledger) for name, seen in self.seen.items()),
            checker.of_sends(ledger),
            checker.of_commits(["A", "B"], self.merged, board, ledger),
            checker.of_keys(ledger),
            checker.of_prompts(ledger),
            checker.of_starts(["A", "B"], ledger),
            checker.of_creep(self.samples),
            checker.of_pulls([7], self.pulls, self.merged, ledger),
            checker.of_claims([7], self.taken),
            checker.of_runs(self.runs, ledger),
            checker.of_alerts(self.open_for, patience=60),
            checker.of_questions(ledger),
            checker.of_approvals(ledger),
            checker.of_processes(self.left),
            checker.of_state("m0", self.integrity, self.log),
        ]
        return {problem.partition(":")[0] for problems in found for problem in problems}

    def set(self, **fields):
        vars(self).update(fields)

    def add(self, *entry, before=None):
        self.ledger.insert(self.ledger.index(before) if before else len(self.ledger), list(entry))

    def drop(self, *start):
        self.ledger = [entry for entry in self.ledger if entry[: len(start)] != list(start)]

    def swap(self, old, new):
        self.ledger[self.ledger.index(old)] = new

    def change_task(self, **fields):
        for board in self.boards:
            vars(board[1]).update(fields)

    def change_pull(self, **fields):
        self.pulls = [self.pulls[0]._replace(**fields)]


DOCTORED = [
    ("lost task", lambda it: [board.pop() for board in it.boards]),
    ("lost task", lambda it: it.change_task(after=())),
    ("lost task", lambda it: it.set(boards=[[], []], ledger=[])),
    ("the tasks differ", lambda it: vars(it.boards[1][0]).update(title="another")),
    ("silent stop", lambda it: it.change_task(state="claimed")),
    ("finished twice", lambda it: it.add("B", "done", 1)),
    ("out of order", lambda it: it.change_task(history=[Record(action="done", at=0.5)])),
    ("begun too early", lambda it: it.add("B", "began", 2, before=["A", "commit", 1, "c1"])),
    ("two owners", lambda it: it.add("B", "began", 1, before=["A", "commit", 1, "c1"])),
    ("done with no work", lambda it: it.drop("B", "commit")),
    ("lost message", lambda it: it.seen.update(B="")),
    ("lost message", lambda it: it.seen.update(B=LETTER.replace(" a task.", ""))),
    ("wrong reader", lambda it: it.seen.update(A=ANSWER + LETTER)),
    ("unmarked repeat", lambda it: it.seen.update(B=LETTER * 2)),
    ("refused mail", lambda it: it.drop("A", "sent")),
    ("lost commit", lambda it: it.merged.remove("c2")),
    ("stray key", lambda it: it.add("A", "stray", "y")),
    ("untrusted prompt", lambda it: it.add("A", "untrusted")),
    ("needless restart", lambda it: it.add("A", "start")),
    ("creep", lambda it: it.samples[2].update(files=99)),
    ("not measured", lambda it: it.samples.clear()),
    ("not measured", lambda it: it.samples[2].pop("link's MB")),
    ("not one pull request", lambda it: it.pulls.clear()),
    ("not one pull request", lambda it: it.set(pulls=it.pulls * 2)),
    ("pull request for no issue", lambda it: it.change_pull(body="Closes #70")),
    ("lost work", lambda it: it.change_pull(commits=["c0"])),
    ("lost work", lambda it: it.drop("shop", "solved")),
    ("merged unchecked", lambda it: it.change_pull(check="failure")),
    ("never merged", lambda it: it.change_pull(is_merged=False)),
    ("never merged", lambda it: it.merged.remove("c7")),
    ("not one run", lambda it: it.taken.append(7)),
    ("not one run", lambda it: it.taken.clear()),
    ("unfinished run", lambda it: it.set(runs=[Record(id=1, state="running")])),
    ("untold end", lambda it: it.drop("Human", "told")),
    ("untold end", lambda it: it.add("Human", "told", 1, "has failed")),
    ("not on the phone", lambda it: it.set(open_for={("m0", 1): 31})),
    ("not on the phone", lambda it: it.drop("Human", "chose", QUESTION)),
    ("lost answer", lambda it: it.seen.update(A="")),
    ("wrong answer", lambda it: it.seen.update(A=ANSWER + ANSWER.replace("left", "right"))),
    ("wrong answer", lambda it: it.seen.update(B=LETTER + ANSWER)),
    ("unmarked repeat", lambda it: it.seen.update(A=ANSWER * 2)),
    ("wrong verdict", lambda it: it.add("A", "ran", ALLOWED)),
    ("wrong verdict", lambda it: it.swap(["A", "refused", DENIED], ["A", "ran", DENIED])),
    ("wrong verdict", lambda it: it.swap(["A", "ran", ALLOWED], ["A", "refused", ALLOWED])),
    ("wrong verdict", lambda it: it.drop("Human", "chose", ALLOWED)),
    ("lost verdict", lambda it: it.drop("A", "ran")),
    ("process left", lambda it: it.left.append("python -m swarm_bus.runs")),
    ("corrupt", lambda it: it.set(integrity="page 4 is never used")),
    ("traceback", lambda it: it.set(log=FULL_DISK + TRACEBACK.format("KeyError: 1"))),
]


def test_a_good_night_passes():
    assert Evidence().problems() == set()


def test_each_doctored_night_fails():
    missed = []
    for place, (problem, doctor) in enumerate(DOCTORED):
        evidence = Evidence()
        doctor(evidence)
        if problem not in evidence.problems():
            missed.append((place, problem))
    assert missed == []


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({}, True),
        ({"time": 99}, False),
        ({"message": "M10 has crashed."}, False),
        ({"title": "swarm: 6 alerts for you"}, False),
    ],
)
def test_only_its_own_notification_brings_an_alert_to_the_phone(change, counts):
    since = datetime.fromtimestamp(100.5, UTC)
    alert = Record(swarm="t", kind="died", agent="M1", text="M1 has crashed.", since=since)
    event = {"title": "swarm t: died", "time": 100, "message": alert.text}
    assert checker.is_on_phone(alert, [event | change]) is counts
