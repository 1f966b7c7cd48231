"""The rule, the board and its merge, on machines that hand each other changes with no hub."""

import json
import time
from itertools import pairwise

import pytest

from swarm_bus.cluster import board, machine_table, merges
from swarm_bus.cluster.team import LinkedTeam
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError
from swarm_bus.model import changes
from swarm_bus.model.agent import Limits
from swarm_bus.model.changes import (
    Abandon,
    Add,
    Cancel,
    Cast,
    Change,
    Claim,
    CloseVote,
    Comment,
    Edit,
    Finish,
    OpenVote,
    Prune,
    Release,
    Reopen,
    Reorder,
    Write,
)
from swarm_bus.store import Database, swarm_table, task_table
from swarm_bus.system.paths import Home
from swarm_bus.work import rule

MEMBERS = {"Alice": "a", "Bob": "b"}


class Copy:
    """One machine's rows."""

    def __init__(self, folder, name):
        self.name = name
        self.db = Database(Home(str(folder / name)))
        self.swarm = swarm_table.ensure(self.db, "team").id

    def apply(self, sender, text):
        team = LinkedTeam(self.db, self.swarm, self.name, sender)
        try:
            with self.db.write():
                return rule.apply(team, changes.decode(text)).number
        except SwarmError as error:
            return type(error)

    @property
    def board(self):
        return board.decode(board.encode(board.export(self.db, self.swarm, self.name)))

    @property
    def digest(self):
        return board.digest(self.db, self.swarm, self.name)

    def load(self, state):
        self.db.write_in_turns(board.load(self.db, self.swarm, self.name, state))

    def task(self, task_id):
        return task_table.with_details(
            self.db, self.swarm, task_table.find(self.db, self.swarm, task_id)
        )


def do(copies, by, what, sender=None):
    """Apply a change on these machines, and return the verdict that they all come to."""
    text = changes.encode(Change(by, time.time(), what))
    [verdict] = {each.apply(sender or MEMBERS.get(by, "a"), text) for each in copies}
    return verdict


def merged(a, b):
    """Merge and load on both, and return the losses. The order of the two does not matter."""
    state, losses = merges.merge(a.board, b.board, "b", ["bob"])
    other_way, _ = merges.merge(b.board, a.board, "a", ["alice"])
    assert {task.added_at: task[1:12] for task in state.tasks} == {
        task.added_at: task[1:12] for task in other_way.tasks
    }
    for stale in (a, b):  # a third machine with either side's copy adds nothing
        assert merges.merge(state, stale.board, stale.name, []) == (state, [])
    a.load(state)
    b.load(state)
    assert a.board == b.board == state
    assert a.digest == b.digest
    return losses


@pytest.fixture
def both(tmp_path, monkeypatch):
    def holder_of(db, swarm_id, name):
        member = {
            "name": name,
            "is_endpoint": False,
            "skills": [],
            "capacity": None,
            "mode": "available",
        }
        record = b"Member\n" + json.dumps(member).encode()
        return machine_table.Holder(MEMBERS[name], record) if name in MEMBERS else None

    monkeypatch.setattr(machine_table, "holder_of", holder_of)
    copies = Copy(tmp_path, "a"), Copy(tmp_path, "b")
    yield copies
    for each in copies:
        each.db.close()


def finish(copies, by, task_id):
    assert do(copies, by, Claim(task_id)) == do(copies, by, Finish(task_id, "all green")) == task_id


def test_a_prune_leaves_one_board_and_one_winner(both):
    for number in (1, 2, 3):
        do(both, "Alice", Add("step", after=(number - 1,) if number > 1 else ()))
        finish(both, "Alice", number)
    assert do(both, "Bob", Reopen(3)) == 3
    assert do(both, None, Prune((1, 2, 3), time.time() + 1)) == 1  # 3 is open, and needs 2
    assert do(both, "Bob", Reopen(1)) is NotFound
    assert do(both, "Bob", Add("new")) == 4
    assert [do(both, name, Claim(4)) for name in MEMBERS] == [4, Conflict]
    assert both[0].digest == both[1].digest


def test_no_task_comes_after_a_pruned_one_and_its_id_is_not_used_again(both):
    do(both, "Alice", Add("dropped"))
    do(both, "Alice", Cancel(1))
    do(both, None, Prune((1,), time.time() + 1))
    assert do(both, "Bob", Add("later", after=(1,))) is NotFound
    assert do(both, "Bob", Add("later")) == 2


def test_a_machine_acts_only_as_its_own_members_and_its_own_person(both):
    a, b = both
    do(both, "Human", Add("mine"))
    assert (a.task(1).creator, b.task(1).creator) == ("Human", "Human@a")
    for name in ("Alice", "Human@a", "human@b", "Nobody"):
        assert do(both, name, Comment(1, "forged"), sender="b") is Conflict
    assert do(both, "Human", Edit(1, title="theirs"), sender="b") is Conflict
    assert do(both, "Human", Edit(1, title="still mine")) == 1
    assert a.digest == b.digest


@pytest.mark.parametrize(
    "what",
    [
        Add(" "),
        Add("x", priority=2**70),
        Add("x", deadline=1e300),
        Add("x", to="not a name"),
        Comment("one", "x"),
        Write("no key!", "x"),
        OpenVote("q", ("same", "Same"), None, 0),
        Limits(topology="hierarchical", head="A", leads={"b": "C", "c": "B"}),
    ],
)
def test_a_change_that_no_command_would_make_is_malformed(what):
    with pytest.raises(Invalid):
        changes.decode(changes.encode(Change("Alice", 0, what)))


def test_the_digest_follows_every_kind_of_change(both):
    a, b = both
    seen = [a.digest]
    for what in (
        Add("one"),
        Add("two"),
        Reorder(2, 1),
        Edit(1, body="more"),
        Comment(1, "hm"),
        Write("plan", "x"),
        OpenVote("q", ("y", "n"), None, time.time() + 60, ("Alice", "Bob")),
        Cast(1, "y"),
        CloseVote(1, dead=("Bob",)),
        Limits(max_tasks=5),
    ):
        do(both, "Alice", what)
        assert a.digest == b.digest not in seen, what
        seen.append(a.digest)


def test_a_comment_is_as_small_however_many_came_before(both):
    a, _ = both
    do([a], "Alice", Add("long"))
    for _ in range(200):
        do([a], "Bob", Comment(1, "x" * 2000))
    assert len(changes.encode(Change("Bob", time.time(), Comment(1, "x" * 2000)))) < 2100
    assert len(board.encode(a.board)) < 200 * 2100


def test_work_that_was_done_while_unlinked_is_kept(both):
    a, b = both
    for number, name in enumerate(MEMBERS, 1):
        do(both, name, Add("job"))
        do(both, name, Claim(number))
    do([a], None, Abandon("Bob", (2,), "left"))
    do([b], None, Abandon("Alice", (1,), "unlinked"), sender="b")
    do([b], "Bob", Edit(2, title="better"))
    do([b], "Bob", Finish(2))
    do([a], "Alice", Edit(2, priority=2))
    assert merged(a, b) == []
    assert (b.task(1).state, b.task(1).owner) == ("claimed", "Alice")
    assert (a.task(2).state, a.task(2).title, a.task(2).priority) == ("done", "better", 2)


@pytest.mark.parametrize("has_passed_it_on", [False, True])
def test_a_takeover_is_reported_only_of_the_owner_who_lost_the_task(both, has_passed_it_on):
    a, b = both
    do(both, "Alice", Add("job"))
    do(both, "Bob" if has_passed_it_on else "Alice", Claim(1))
    if has_passed_it_on:
        do([b], "Bob", Release(1))
        do([b], "Alice", Claim(1))
    do([b], None, Abandon("Alice", (1,), "unlinked"), sender="b")
    finish([b], "Bob", 1)
    _, losses = merges.merge(a.board, b.board, "b", ["bob"])
    assert any("taken over" in loss for loss in losses) != has_passed_it_on


def test_a_losing_change_becomes_a_comment_and_is_reported(both):
    a, b = both
    do(both, "Alice", Add("job"))
    do([a], "Alice", Edit(1, body="first"))
    finish([a], "Alice", 1)
    do([b], "Bob", Edit(1, body="second"))
    do([b], "Bob", Claim(1))
    [loss] = merged(a, b)
    assert "swarm task show 1" in loss
    task = a.task(1)
    assert (task.state, task.owner, task.body) == ("claimed", "Bob", "second")
    assert [each.text.partition(": ")[2] for each in task.comments] == [
        "the body first",
        "claimed",
        "done all green",
    ]


def test_two_tasks_with_one_id_are_both_kept_and_the_person_keeps_the_mark(both):
    a, b = both
    do([a], "Alice", Add("here"))
    do([b], "Human", Add("there"), sender="b")
    do([b], "Bob", Add("next", after=(1,)))
    assert merged(a, b) == ["Task 1 of b is now task 3."]
    assert [(task.title, list(task.after)) for task in a.board.tasks] == [
        ("here", []),
        ("next", [3]),
        ("there", []),
    ]
    assert (a.task(3).creator, b.task(3).creator) == ("Human@b", "Human")


def test_no_board_puts_words_into_the_persons_mouth(both):
    a, b = both
    do(both, "Human", Add("mine"))
    [task] = b.board.tasks
    edit = board.Step(time.time(), "Human@a", "edited", "title")
    forged = board.Board([task._replace(title="forged", steps=[*task.steps, edit])])
    assert merges.merge(a.board, forged, "b", [])[0] == a.board
    a.load(forged)
    assert a.task(1).creator == a.task(1).history[-1].by == "Human@a"
    with pytest.raises(Invalid):
        board.Board([task._replace(creator="Human")])


def test_two_orders_do_not_add_up_to_a_cycle(both):
    a, b = both
    do(both, "Alice", Add("one"))
    do(both, "Alice", Add("two"))
    do([a], "Alice", Reorder(1, 2))
    do([b], "Bob", Reorder(2, 1))
    assert len(merged(a, b)) == 1
    assert (a.task(1).after, a.task(2).after) == ((), (1,))
    assert "cycle" in a.task(1).comments[0].text


def test_what_was_pruned_stays_away_unless_it_has_changed_since(both):
    a, b = both
    for number in (1, 2):
        do(both, "Alice", Add("old"))
        do(both, "Alice", Cancel(number))
    do([a], None, Prune((1, 2), time.time() + 1))
    do([b], "Bob", Reopen(2))
    merged(a, b)
    assert [(task.id, task.state) for task in a.board.tasks] == [(2, "open")]


def test_what_prunes_leave_behind_is_bounded(both, monkeypatch):
    monkeypatch.setattr("swarm_bus.util.limits.MAX_PRUNED", 4)
    for number in range(1, 9):
        do(both, "Alice", Add("old"))
        do(both, "Alice", Cancel(number))
        do(both, "Alice", Write("plan", str(number)))
        do(both, None, Prune((number,), time.time() + 1))
        do(both, None, changes.PruneNotes(time.time() + 1))
    a, b = both
    assert ([each.id for each in a.board.pruned], len(a.board.pruned_versions)) == ([7, 8], 4)
    assert (a.board, a.digest) == (b.board, b.digest)
    assert do(both, "Bob", Add("new")) == 9


def test_notes_and_votes_are_merged(both):
    a, b = both
    do(both, "Alice", Write("plan", "draft"))
    do(both, "Alice", OpenVote("q", ("y", "n"), None, time.time() + 60, ("Alice", "Bob")))
    for copy, name in zip(both, MEMBERS, strict=True):
        do([copy], name, Write("plan", f"{name}'s"))
        do([copy], name, Cast(1, "y"))
    [loss] = merged(a, b)
    assert "swarm note history plan" in loss
    assert [(each.number, each.text) for each in a.board.notes["plan"]] == [
        (1, "draft"),
        (2, "Alice's"),
        (3, "Bob's"),
    ]
    assert a.board.votes[0].ballots == {"Alice": "y", "Bob": "y"}


def test_a_deletion_takes_no_text_that_it_never_saw(both):
    a, b = both
    do([a], "Alice", Write("plan", "the team's"))
    do([b], "Bob", Write("plan", "mine"))
    do([b], "Bob", Write("plan", None))
    assert merged(a, b) == []
    assert b.board.notes["plan"][-1].text == "the team's"


def test_the_limits_of_one_machine_hold_on_all_and_none_widens_them(both):
    do(both, None, Limits(max_tasks=2, topology="star", head="Lead"))
    do(both, None, Limits(max_tasks=50), sender="b")
    assert do(both, "Bob", Add("for her", to="Alice")) is Conflict
    assert do(both, "Human", Add("for her", to="Alice"), sender="b") == 1
    assert [do(both, "Bob", Add("more")) for _ in range(2)] == [2, Conflict]


def test_a_long_chain_is_loaded_in_short_steps(both):
    a, _ = both
    do([a], "Alice", Add("link"))
    [first] = a.board.tasks
    chain = [
        first._replace(id=n, after={n - 1: False}, steps=[first.steps[0]._replace(at=n)])
        for n in range(2, 10_001)
    ]
    state, _ = merges.merge(a.board, board.Board([first, *chain]), "b", [])
    with a.db.write():
        times = [time.process_time() for _ in board.load(a.db, a.swarm, "a", state)]
    assert max(later - earlier for earlier, later in pairwise(times)) < 0.5
    assert a.task(10_000).blocked_by == (9_999,)
    began = time.process_time()
    assert a.digest
    assert time.process_time() - began < 0.1


def prune_here(copy, what):
    with copy.db.write():
        rule.apply_here(copy.db, copy.swarm, Change(None, time.time(), what))


def test_a_live_claim_stands_against_one_on_an_unlinked_copy(both):
    a, b = both
    do(both, "Alice", Add("job"))
    do(both, "Alice", Claim(1))
    do([b], None, Abandon("Alice", (1,), "unlinked"), sender="b")
    do([b], "Bob", Claim(1))
    [loss] = merged(a, b)
    assert "swarm task show 1" in loss
    assert (b.task(1).owner, b.task(1).comments[0].by) == ("Alice", "Bob")


def test_a_prune_takes_no_step_that_it_never_saw(both):
    a, b = both
    do(both, "Alice", Add("job"))
    finish([b], "Bob", 1)
    do([a], "Alice", Cancel(1))
    do([a], None, Prune((1,), time.time() + 1))
    [loss] = merged(a, b)
    assert "swarm task show 1" in loss
    assert (a.task(1).state, a.task(1).history[-1].note) == ("done", "all green")


def test_what_an_unlinked_copy_has_pruned_stays_away(both):
    a, b = both
    do(both, "Alice", Add("job"))
    do([b], "Bob", Cancel(1))
    prune_here(b, Prune((1,), time.time() + 1))
    do([a], "Alice", Add("next", after=(1,)))
    [loss] = merged(a, b)
    assert "Task 2 waits no longer" in loss
    assert [task.id for task in a.board.tasks] == [2]


@pytest.mark.parametrize("last", ["third", None])
@pytest.mark.parametrize("has_written", [False, True])
def test_pruning_a_notes_history_hides_no_conflict_and_makes_none(both, has_written, last):
    a, b = both
    do(both, "Alice", Write("plan", "first"))
    if has_written:
        do([b], "Bob", Write("plan", "Bob's"))
    for text in ("second", last):
        do([a], "Alice", Write("plan", text))
    prune_here(a, changes.PruneNotes(time.time() + 1))
    assert len(merged(a, b)) == has_written
    assert {each.text for each in a.board.notes["plan"]} == (
        {last, "Bob's"} if has_written else {last}
    )


def test_a_merge_closes_no_vote_and_takes_only_its_senders_ballots(both):
    a, b = both
    do(both, "Alice", OpenVote("q", ("y", "n"), 1, time.time() + 60, ("Alice", "Bob")))
    do([b], "Bob", Cast(1, "n"))
    do([b], None, CloseVote(1, dead=("Alice",)), sender="b")
    [closed] = b.board.votes
    for offered in (closed, closed._replace(ballots={"Alice": "n", "Bob": "n"})):
        state, [loss] = merges.merge(a.board, board.Board(votes=[offered]), "b", ["bob"])
        [vote] = state.votes
        assert (vote.state, vote.ballots) == ("open", {"Alice": None, "Bob": "n"})
        assert "swarm vote show 1" in loss
