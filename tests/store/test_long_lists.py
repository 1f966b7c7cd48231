"""A part of a long list is the same as in the whole list, and the rest is not read."""

import time

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.runs import texts
from swarm_bus.store import message_table, run_table
from swarm_bus.store.run_table import RunRequest


def grow(bus, count):
    """Add so many finished tasks, notes, closed votes, ended runs and cleared alerts."""
    db, folder = bus._db, bus._db.home.root
    with db.write():
        for number in range(count):
            task = bus.tasks.add("old", priority=number % 3)
            if number % 4:
                bus.tasks.done(bus.tasks.claim(task.id).id)
            else:
                bus.tasks.cancel(task.id)
            bus.notes.set(f"note{task.id}", "text")
            vote = {"number": task.id, "question": "which", "options": '["a"]', "quorum": 1}
            db.insert("votes", swarm_id=1, opener_id=1, deadline=1, state="undecided", **vote)
            run_id = run_table.add(db, 1, RunRequest(folder), "Alice", "")
            run_table.add_members(db, run_id, ["Alice"])
            alert = {"kind": "died", "cause": "", "text": f"alert {task.id}", "since": 1}
            db.insert("alerts", swarm_id=1, cleared_at=time.time(), **alert)
        db.run("UPDATE runs SET state = 'done', ended_at = started_at")


def cost(bus, look, monkeypatch):
    """How many statements a look runs, and how many rows they return."""
    sizes, rows = [], bus._db.rows

    def counted(*args):
        found = rows(*args)
        sizes.append(len(found))
        return found

    with monkeypatch.context() as patch:
        patch.setattr(bus._db, "rows", counted)
        look(bus)
    return len(sizes), sum(sizes)


def steps(bus, look):
    """How much work SQLite does for a look."""
    counted = []
    bus._db._sql.set_progress_handler(lambda: counted.append(1), 1)
    look(bus)
    bus._db._sql.set_progress_handler(None, 0)
    return len(counted)


def test_the_parts_of_a_list_make_up_the_whole(alice):
    grow(alice, 7)
    for priority in (0, 2, 1, 0):
        alice.tasks.add("new", priority=priority)
    assert [task.id for task in alice.tasks.list()] == [9, 10, 8, 11, 3, 6, 2, 5, 1, 4, 7]
    for listed in (alice.tasks.list, alice.notes.list, alice.votes.list):
        whole = listed()
        for skip in range(12):
            assert listed(limit=3, skip=skip) == whole[skip : skip + 3]
            assert listed(skip=skip) == whole[skip:]
        for wrong in ({"limit": 0}, {"skip": -1}):
            with pytest.raises(Invalid):
                listed(**wrong)
    assert [task.id for task in alice.tasks.list(state="done", limit=2, skip=1)] == [6, 2]
    assert [run.id for run in alice.runs.list(limit=2, skip=1)] == [5, 6]


LOOKS = {
    "tasks": lambda bus: bus.tasks.list(limit=2, skip=1),
    "the end of a wait": lambda bus: bus.tasks.wait(limit=2),
    "notes": lambda bus: bus.notes.list(limit=2, skip=1),
    "votes": lambda bus: bus.votes.list(limit=2, skip=1),
    "runs": lambda bus: bus.runs.list(limit=2, skip=1),
    "teams": lambda bus: bus.runs.teams(),
    "a run": lambda bus: bus.runs.get(1),
}


@pytest.mark.parametrize("look", LOOKS)
def test_only_what_is_shown_is_read(alice, look, monkeypatch):
    grow(alice, 4)
    few = cost(alice, LOOKS[look], monkeypatch)
    grow(alice, 20)
    assert cost(alice, LOOKS[look], monkeypatch) == few


def test_finished_tasks_are_not_sorted_for_a_page_of_unfinished_ones(alice):
    for _ in range(3):
        alice.tasks.add("new")
    few = steps(alice, lambda bus: bus.tasks.list(limit=3))
    grow(alice, 50)
    assert steps(alice, lambda bus: bus.tasks.list(limit=3)) <= 1.5 * few


def test_a_report_runs_no_statement_for_each_task(alice, monkeypatch):
    def statements_after_adding(count):
        for _ in range(count):
            alice.tasks.release(alice.tasks.claim(alice.tasks.add("dropped").id).id)
        return cost(alice, lambda bus: bus.report(), monkeypatch)[0]

    assert statements_after_adding(1) == statements_after_adding(10)


def test_a_brief_report_makes_the_same_page(alice):
    grow(alice, 58)
    whole, brief = alice.report(), alice.report(brief=True)
    assert (len(whole.finished), len(whole.cleared)) == (58, 58)
    assert (brief.finished, brief.cleared) == (whole.finished[8:], whole.cleared[8:])
    assert (brief.earlier_done, brief.earlier_cancelled, brief.earlier_cleared) == (6, 2, 8)
    assert texts.page_of(brief._replace(at=whole.at)) == texts.page_of(whole)


def test_a_search_in_a_members_mail_reads_no_other_match(world, alice, bob):
    def steps_after_adding(count):
        with alice._db.write():
            for _ in range(count):
                alice.send("Carol", "review this")
        return steps(alice, lambda bus: bus.log(party="Bob", search="review"))

    world.member("Carol")
    alice.send("Bob", "review that")
    few = steps_after_adding(10)
    assert steps_after_adding(300) <= few + 3 * 300  # the index still passes over them


@pytest.mark.parametrize("few", [1, 2000])
def test_a_narrowed_search_finds_the_same_in_little_mail_and_in_much(
    world, alice, bob, few, monkeypatch
):
    def bodies(search, **narrowed):
        return [each.body for each in alice.log(search=search, **narrowed)]

    monkeypatch.setattr(message_table, "_FEW", few)
    world.member("Carol"), world.member("Dave", "other")
    first = alice.send("Bob", "review one ???")
    alice.send("Carol", "review two")
    bob.reply(first.id, "reviewed three")
    bob.send("Carol", "four")
    bob.send("Dave@other", "review five")
    alice.channels.post("news", "review six")

    assert bodies("review", party="Bob") == ["review one ???", "reviewed three", "review five"]
    assert bodies("review", party="Bob", limit=2) == ["reviewed three", "review five"]
    assert bodies("review ???", party="Bob") == bodies("???", party="Bob") == ["review one ???"]
    assert bodies("review", thread=first.id) == ["review one ???", "reviewed three"]
    assert bodies("review", channel="news") == ["review six"]
    assert bodies("four", party="Alice") == []
