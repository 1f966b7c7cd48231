"""The dashboard reads what it shows, however much the swarm has stored."""

from queue import SimpleQueue

from swarm_bus.dashboard import render
from swarm_bus.dashboard.feed import MAX_ROWS, Feed, Focus, Viewer
from swarm_bus.model import RunState
from swarm_bus.runs import records
from swarm_bus.store import run_table
from swarm_bus.store.run_table import RunRequest, RunResult


def first_picture():
    pictures = SimpleQueue()
    feed = Feed(Focus("default"), Viewer(None, None), pictures.put)
    feed.requests.put(None)
    feed.run()
    return pictures.get_nowait()


def test_an_old_run_that_goes_on_is_shown_and_old_ones_that_have_ended_are_not_read(
    alice, monkeypatch
):
    db = alice._db
    with db.write():
        for number in range(1, 21):
            run_table.add(db, alice.swarm().id, RunRequest(""), "A", "")
            if number not in (2, 19):
                run_table.end(db, number, RunResult(RunState.DONE))
    read, in_brief = set(), records.in_brief
    monkeypatch.setattr(records, "in_brief", lambda db, run: read.add(run.id) or in_brief(db, run))
    assert [run.id for run in first_picture().runs] == [2, 19, 20, 18, 17]
    assert read == {2, 16, 17, 18, 19, 20}
    assert [run.id for run in alice.runs.list(finished=False, limit=1)] == [19]
    assert [run.id for run in alice.runs.list(finished=False, skip=1)] == [2]


def test_a_long_list_is_read_only_as_far_as_it_is_shown(alice):
    with alice._db.write():
        for number in range(MAX_ROWS + 20):
            alice.notes.set(f"key{number}", "text")
            alice.tasks.add(f"title {number}")
    picture = first_picture()
    assert len(picture.notes) == len(picture.tasks) == MAX_ROWS + 1
    lines = render.work(*picture.work).plain.splitlines()
    assert lines[MAX_ROWS :: MAX_ROWS + 1] == [
        "There are more: see swarm task list",
        "There are more: see swarm note list",
    ]
