"""The morning page."""

import json
import time

import pytest

from swarm_bus.model import AlertKind
from swarm_bus.runs import commits
from swarm_bus.store import alert_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.system.git import Repository
from tests.support import wait_for


def reasons(tasks):
    return {task.id: task.why for task in tasks}


def subjects(commits):
    return [commit.subject for commit in commits]


def next_second():
    """Git's times are no finer."""
    second = int(time.time())
    wait_for(lambda: int(time.time()) > second)


def commit(world, folder, subject, *options):
    next_second()
    (folder / f"{subject}.txt").write_text(subject)
    world.git("add", ".", cwd=folder)
    world.git("commit", "-m", subject, *options, cwd=folder)


def test_an_empty_swarm_has_a_short_report(world):
    assert world.swarm("report").splitlines()[1:] == ["0 tasks done. No alert or mail for you."]
    assert world.json("report")["usage"] is None
    assert json.loads(world.swarm("report", "--format", "JSON"))["finished"] == []
    assert "not both" in world.run("swarm", "report", "--json", "--format", "text").stderr


def test_a_task_is_not_stuck_while_its_idle_owner_is_yet_to_be_woken(world, puppet, alice):
    puppet.set(mode="idle", draft="half a")
    alice.tasks.add("with Bob", to="Bob")
    assert reasons(alice.report().under_way) == {1: "Bob is idle, and is to be woken for mail"}


def test_each_unfinished_task_says_what_it_waits_for(world, puppet, alice):
    carol = world.member("Carol")
    tasks = alice.tasks
    puppet.set(mode="busy")
    tasks.add("with Bob", to="Bob")
    tasks.add("after Bob's", after=[1])
    tasks.add("turned down", to="Carol")
    carol.tasks.reject(3, "no access")
    tasks.cancel(tasks.add("dropped").id)
    tasks.add("after the dropped one", after=[4])
    tasks.add("with Carol", to="Carol", deadline=0)
    report = alice.report()
    assert reasons(report.stuck) == {
        3: "nobody has taken it since Carol rejected it: no access",
        5: "waits for task 4, which was cancelled. To free it: swarm task after 5 4 --drop",
    }
    assert reasons(report.under_way) == {
        1: "Bob is at work",
        2: "waits for task 1",
        6: "Carol has it, and swarm cannot see what they are doing",
    }
    assert 'Task 6 "with Carol" (overdue)' in world.swarm("report")

    puppet.set(mode="dialog")
    assert reasons(alice.report().stuck)[1] == "Bob waits on a dialog"
    puppet.quit()
    stuck = reasons(alice.report().stuck)
    assert (stuck[1], stuck[2]) == ("Bob is gone", "waits for task 1, which is stuck")


def test_what_needs_the_person_comes_first_and_stays_unread(world, alice, bob):
    human = world.member("Human")
    human.tasks.add("migrate", to="Bob")
    bob.tasks.done(1, note="Tests pass.\nSee the log.")
    bob.tasks.add("deploy", to="Bob")
    bob.send("Human", "All done.\n" + "x" * 3000)
    db, swarm_id = world.database(), alice.swarm().id
    alert_table.raise_once(db, swarm_id, Concern(AlertKind.APPROVAL, "1", "rm a\nrm b", "Bob"))
    alert_table.raise_once(db, swarm_id, Concern(AlertKind.FAILED, "2", "Bob hit a limit.", "Bob"))
    alert_table.clear(db, swarm_id, AlertKind.FAILED, "2")
    unread = human.unread()
    page = world.swarm("report")
    expected = [
        "1 task done, 1 stuck. 1 alert and 1 message for you.",
        "| rm a\n      | rm b",
        "| All done.",
        "For the rest: swarm show 3",
        'Task 2 "deploy": Bob waits for your approval',
        'Task 1 "migrate": done by Bob',
        "| Tests pass.\n      | See the log.",
        "failed: Bob hit a limit.",
        "unknown",
    ]
    assert sorted(expected, key=page.index) == expected
    assert human.unread() == unread


def test_since_leaves_out_what_was_over_and_keeps_what_is_not(world, alice):
    for title in ("old", "new"):
        alice.tasks.done(alice.tasks.add(title, to="Alice").id)
    alice.tasks.add("open")
    world.database().run("UPDATE task_steps SET at = at - 7200 WHERE task_id != 2")
    report = world.json("report", "--since", "1h")
    assert [task["title"] for task in report["finished"] + report["stuck"]] == ["new", "open"]
    assert len(world.json("report")["finished"]) == 2


def test_a_long_list_is_cut_and_says_so(world, alice):
    for number in range(60):
        alice.tasks.done(alice.tasks.add(f"job {number}", to="Alice").id)
    page = world.swarm("report")
    assert ('"job 9"' in page, '"job 10"' in page, "And 10 earlier" in page) == (False, True, True)


@pytest.fixture
def trees(world, stub):
    """The worktrees of a team of two."""
    members = "".join(f'[[agents]]\nname = "{name}"\nworktree = true\n' for name in ("Dev", "QA"))
    world.commit({"swarm.toml": members})
    world.swarm("up")
    return [world.project / ".swarm/worktrees/default" / name for name in ("Dev", "QA")]


def test_commits_go_under_their_tasks_through_amends_merges_and_down(world, trees):
    dev_tree, qa_tree = trees
    dev = world.bus("Dev")
    dev.tasks.add("first", to="Dev")
    dev.tasks.add("second", to="Dev")
    commit(world, dev_tree, "draft")
    commit(world, dev_tree, "one", "--amend")
    dev.tasks.done(1)
    commit(world, dev_tree, "two")
    dev.tasks.done(2)
    world.git("merge", "swarm/default/Dev", cwd=qa_tree)
    commit(world, qa_tree, "check")
    (qa_tree / "notes.txt").write_text("not committed")

    def seen():
        report = world.bus().report()
        assert [subjects(task.commits) for task in report.finished] == [["one"], ["two"]]
        return [
            (b.members, subjects(b.commits), b.unmerged, b.uncommitted) for b in report.branches
        ]

    assert seen() == [(("Dev",), ["one", "two"], 2, False), (("QA",), ["check"], 1, True)]
    page = world.swarm("report")
    assert (page.count(" one\n"), page.count(" check\n")) == (1, 1)
    assert "swarm/default/QA (QA): 1 commit, 1 not in your branch, uncommitted changes" in page
    world.swarm("down")
    world.git("merge", "swarm/default/QA")
    assert seen() == [(("Dev",), ["one", "two"], 0, False), (("QA",), ["check"], 0, True)]


def test_a_commit_of_a_task_that_the_page_leaves_out_is_still_that_tasks(world, trees):
    dev = world.bus("Dev")
    dev.tasks.add("first", to="Dev")
    commit(world, trees[0], "one")
    dev.tasks.done(1)
    for _ in range(51):
        dev.tasks.cancel(dev.tasks.add("dropped").id)
    assert subjects(dev.report(brief=True).finished[0].commits) == ["one"]
    assert " one\n" not in world.swarm("report")


def test_git_is_asked_once_about_a_checkout_that_swarms_share(world, monkeypatch):
    def calls_after_adding(*swarms):
        for swarm in swarms:
            world.member("Alice", swarm)
        calls.clear()
        world.bus().reports()
        return len(calls)

    world.commit({"a.txt": "1"})
    calls, attempt = [], Repository.attempt
    monkeypatch.setattr(
        Repository, "attempt", lambda *args, **more: calls.append(args) or attempt(*args, **more)
    )
    monkeypatch.setattr(commits, "worktree_branches", lambda *_: [])  # which are each swarm's own
    assert 0 < calls_after_adding("one") == calls_after_adding("two", "three")


def test_a_rebase_brings_in_none_of_the_users_commits(world, trees):
    commit(world, trees[0], "own")
    commit(world, world.project, "the user's")
    world.git("rebase", "main", cwd=trees[0])
    assert [subjects(branch.commits) for branch in world.bus().report().branches] == [["own"]]


def test_a_shared_checkouts_commits_are_nobodys_in_particular(world):
    world.commit({"a.txt": "1"})
    next_second()
    alice = world.member("Alice")
    alice.tasks.add("job", to="Alice")
    commit(world, world.project, "work")
    alice.tasks.done(1)
    assert subjects(alice.report().finished[0].commits) == ["work"]
    alice.leave()
    commit(world, world.project, "the user's")
    next_second()
    alice.join(headless=True)
    world.member("Bob")
    report = alice.report()
    assert report.finished[0].commits == ()
    [branch] = report.branches
    assert (branch.name, branch.members) == ("main", ("Alice", "Bob"))
    assert subjects(branch.commits) == ["work"]


def test_restarts_are_listed(world, stub):
    world.swarm("spawn", "--name", "Dev")
    world.swarm("restart", "Dev")
    assert "Dev was restarted on request, afresh" in world.swarm("report")
