"""Following a pull request: on a real Gitea and on the stand-in for GitHub, with script members."""

import json
import time
from contextlib import ExitStack, closing
from unittest.mock import MagicMock

import pytest

from swarm_bus.errors import Conflict
from swarm_bus.forge import claim_table, follow, job
from swarm_bus.forge.access import Refused
from swarm_bus.store import Database, run_table
from swarm_bus.system.paths import Home
from tests.runs.test_running import member, on
from tests.support import wait_for
from tests.support.runs import write_team

COMMIT = "git add -A; git commit -qm work"
MERGE = (
    """git merge $(echo "$heard" | sed -n 's/.*`git merge \\([0-9a-f]*\\)`.*/\\1/p' | head -1)"""
)
HOLD = "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done"
TURNS = {
    "in conflict with the base": f"{MERGE}; echo both > README; {COMMIT}; echo Resolved.",
    "Wait a moment": f"{HOLD}; echo late > late; {COMMIT}; echo Waited.",
    "Why so": "echo Because.",
    "Give up": "exit 1",
    "A check has failed": f"echo $COLOUR >> mended; {COMMIT}; echo Mended.",
    "the review by": f"ls > seen; {COMMIT}; echo Renamed.",
    "has added commits": "echo Still right.",
    "": f"echo ours > README; {COMMIT}; echo Built it.",
}
JOB = "swarm_bus.forge.job"


def until(condition):
    return wait_for(condition, timeout=90)


class Followed:
    """A run in the foreground that has opened a pull request for an issue."""

    def __init__(self, world, forge, others=(), **top):
        self.world, self.forge = world, forge
        world.env["SWARM_TEST_PACE"] = "0.05"
        dev = member("Dev", f'echo "$heard" >> ~/heard; {on(TURNS)}', worktree=True)
        write_team(world, dev, *others, **{"forge": forge.kind, "check": "true"} | top)
        self.issue = forge.open_issue("Build it")
        done = world.run("env", "COLOUR=red", "swarm", "run", "--issue", str(self.issue), "--json")
        assert done.returncode == 0, done.stderr
        self.number = json.loads(done.stdout)["pr"]["number"]
        self.branch = self.pull.branch

    @property
    def pull(self):
        return self.forge.pulls()[-1]

    @property
    def head(self):
        return self.forge.head(self.branch)

    @property
    def heard(self):
        return (self.world.home / "heard").read_text()

    def answers(self, count):
        until(lambda: len(self.forge.comments(self.number)) >= count)
        found = self.forge.comments(self.number)
        assert len(found) == count
        return found

    def alerts(self):
        return [each.text for each in self.world.bus().alerts.list(every_swarm=True)]

    def has(self, commit):
        return commit in self.forge.git("rev-list", self.branch)

    def review(self, body, **options):
        self.forge.review(self.number, "request_changes", body, **options)

    def ends(self):
        until(lambda: not self.world.processes("swarm_bus."))
        assert self.world.state_files_with(self.forge.token) == []
        assert "Traceback" not in self.world.log()
        return self.world.json("report", "--run", "1")


def test_a_check_a_review_and_a_conflict_are_mended_and_it_is_merged(world, forge):
    it = Followed(world, forge, [member("Idle", "true", worktree=True)], auto_merge=True)
    first = it.head
    forge.check(first, "failure", description="2 tests failed", log="boom in cart.py")
    assert "Mended." in it.answers(1)[0]
    assert "2 tests failed" in it.heard
    assert ("boom in cart.py" in it.heard) is (forge.kind == "github")
    assert it.has(first)

    it.review("STRANGER", lines=[("README", 1, "STRANGER")], by=forge.stranger)
    it.review("Rename it<!-- HIDDEN -->", lines=[("README", 1, "Too curt")], by=forge.writer)
    assert "Renamed." in it.answers(2)[1]
    assert all(text in it.heard for text in ("Rename it", "README, line 1", "Too curt"))
    later = it.heard.partition("which needs more")[2]
    assert "Too curt" in later
    assert [text for text in ("STRANGER", "HIDDEN", "from your user") if text in later] == []

    before = it.head
    theirs = forge.push("main", {"README": "theirs\n"})
    assert "Resolved." in it.answers(3)[2]
    assert it.has(theirs)
    assert it.has(before)
    assert forge.read(it.branch, "README") == "both\n"
    assert f"passed on {it.head}" in it.pull.body
    assert "Built it." in it.pull.body

    checked = it.head
    forge.check(checked, "success")
    forge.review(it.number, "approve", "Fine", by=forge.writer)
    assert it.ends()["pr"]["state"] == "merged"
    assert checked in forge.git("rev-list", "main")
    assert forge.branches() == ["main"]
    assert world.git("branch", "--format=%(refname:short)").split() == ["main"]
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_a_merge_that_was_cut_short_is_told_from_one_that_is_refused(world, gitea):
    head = gitea.push("work", {"file": "1"})
    client = gitea.client()
    pull = client.pull(gitea.open_pull("work"))
    client.merge = MagicMock(side_effect=Refused("Please try again later.", 405))
    with pytest.raises(Refused, match="try again later"):
        follow.merge(client, str(world.project), pull)
    gitea.git("update-ref", "refs/heads/main", head)
    with pytest.raises(Conflict, match="in main already"):
        follow.merge(client, str(world.project), pull)


def test_after_three_tries_the_person_is_alerted_once(world, github):
    it = Followed(world, github)
    for count in (1, 2, 3):
        github.check(it.head, "failure")
        it.answers(count)
    github.check(it.head, "failure")
    [alert] = until(it.alerts)
    assert "After 3 tries" in alert
    assert "swarm run --resume 1" in alert
    it.review("And this")
    github.close(it.number)
    assert it.ends()["pr"]["state"] == "closed"
    assert it.heard.count("which needs more") == 3
    assert it.alerts() == []
    assert it.branch in github.branches()


def test_a_persons_commits_are_kept_even_if_they_come_during_a_try(world, forge):
    it = Followed(world, forge)
    theirs = forge.push(it.branch, {"theirs": "1"})
    until(lambda: it.pull.head == theirs)
    it.review("Look")
    it.answers(1)
    assert it.has(theirs)
    assert "theirs" in forge.read(it.branch, "seen")

    it.review("Wait a moment")
    until((world.home / "began").exists)
    later = forge.push(it.branch, {"later": "2"})
    (world.home / "go").touch()
    it.answers(2)
    assert it.has(later)
    assert forge.read(it.branch, "late") == "late\n"


def test_an_answer_that_changes_nothing_pushes_nothing(world, github):
    it = Followed(world, github)
    before = it.head
    it.review("Why so?")
    assert "Because." in it.answers(1)[0]
    assert it.head == before


def test_a_try_that_fails_is_told_on_the_pull_request_and_to_the_person(world, github):
    it = Followed(world, github)
    it.review("Give up")
    assert "did not finish" in it.answers(1)[0]
    until(lambda: any("needs you" in each for each in it.alerts()))


def test_a_branch_that_was_rewritten_is_left_to_the_person(world, github):
    it = Followed(world, github)
    other = github.push("other", {"other": "1"})
    github.git("update-ref", f"refs/heads/{it.branch}", other)
    it.review("Look")
    [alert] = until(it.alerts)
    assert "rewritten" in alert
    assert "--resume" not in alert
    assert it.head == other


def test_it_survives_a_kill_and_resumes_with_the_runs_own_variables(world, github):
    it = Followed(world, github)
    world.process(JOB).kill()
    until(lambda: not world.processes("swarm_bus."))
    github.check(it.head, "failure")
    elsewhere = "-u", "GH_TOKEN", "-u", "GH_ENTERPRISE_TOKEN", "COLOUR=blue"
    world.run("env", *elsewhere, "swarm", "runs", cwd=world.home)
    it.answers(1)
    assert github.read(it.branch, "mended") == "red\n"


def test_closing_the_issue_cancels_the_run(world, forge):
    it = Followed(world, forge)
    it.review("Wait a moment")
    until((world.home / "began").exists)
    forge.close(it.issue)
    assert it.ends()["state"] == "cancelled"


def test_a_merge_by_a_person_leaves_work_that_has_not_landed(world, github):
    it = Followed(world, github)
    [folder] = world.project.glob(".swarm/worktrees/*/Dev")
    (folder / "notes").write_text("mine")
    github.merge(it.number)
    assert it.ends()["pr"]["state"] == "merged"
    assert (folder / "notes").read_text() == "mine"


def test_an_outage_is_told_once_and_clears(world, github):
    Followed(world, github)
    it = Followed(world, github)
    github.down = down = MagicMock()  # which is true, and counts the requests that ask
    until(lambda: down.__bool__.call_count >= 8 and it.alerts())
    [alert] = it.alerts()
    assert "does not answer" in alert
    github.down = False
    until(lambda: not it.alerts())
    it.review("Look")
    it.answers(1)


def test_one_pull_requests_trouble_holds_up_no_other(world, github):
    broken, sound = Followed(world, github), Followed(world, github)
    with Database(Home(str(world.state))) as db:
        (world.state / "environments" / claim_table.live(db)[0].env_file).unlink()
    broken.review("Look")
    sound.review("Look")
    sound.answers(1)
    [alert] = until(sound.alerts)
    assert "no longer kept" in alert
    assert "swarm delete t" in alert


def test_a_deleted_run_is_no_longer_followed(world, github):
    Followed(world, github)
    world.swarm("delete", "t", "--yes")
    until(lambda: not world.processes("swarm_bus."))
    assert world.state_files_with(github.token) == []


@pytest.mark.parametrize(
    "count", [2, pytest.param(50, marks=[pytest.mark.thorough, pytest.mark.timeout(1800)])]
)
def test_fifty_cost_under_a_thousand_requests_an_hour(world, github, monkeypatch, count):
    """The first hour is the dearest. Each has a check and a review, and the base keeps moving."""
    it = Followed(world, github)
    world.process(JOB).kill()
    until(lambda: not world.processes("swarm_bus."))
    monkeypatch.setattr(job.step, "take", lambda *_: pytest.fail("No step was due."))
    with Database(Home(str(world.state))) as db, ExitStack() as stack:
        [first] = claim_table.live(db)
        claims = [first]
        run = run_table.get(db, first.run_id)
        for number in range(count - 1):
            name = f"work-{number}"
            made = "commit-tree", "-p", "main", "-m", name, f"{it.head}^{{tree}}"
            github.git("update-ref", f"refs/heads/{name}", github.git(*made).strip())
            with db.write():
                run_id = run_table.add(db, run.swarm_id, run.request, run.entry, run.process)
                run_table.end(db, run_id, run.outcome._replace(commit=github.head(name)))
            claim = first._replace(
                run_id=run_id,
                reported=run_table.get(db, run_id).ended_at,
                issue=github.open_issue(name),
                pr=github.open_pull(name),
                branch=name,
                pushed=github.head(name),
            )
            claims.append(claim_table.add(db, claim))
        for claim in claims:
            github.check(claim.pushed, "success")
            github.review(claim.pr, "approve", "Fine", by=github.writer)
        followers = [stack.enter_context(closing(job.Follower(db, each))) for each in claims]
        clock = [time.monotonic()]
        monkeypatch.setattr("swarm_bus.forge.client.time", FakeTime(clock))
        before, hour, polls = github.counted, 0.0, 0
        while hour < 3600:
            if polls % 10 == 9:
                github.push("main", {f"news-{polls}": "1"})
            with monkeypatch.context() as patch:  # or the stand-in reads every branch each time
                patch.setattr(github, "_tips", github._tips().copy)
                wait = min([each.poll() for each in followers])
            assert wait <= 60
            hour, clock[0], polls = hour + wait, clock[0] + wait, polls + 1
        cost = github.counted - before
    print(f"{cost} counted requests in {polls} polls of each")
    assert "following run" not in world.log()
    assert count < cost < count * 1000 / 50


class FakeTime:
    """The client's clock, which says when it reads a pull request again in any case."""

    def __init__(self, clock):
        self.monotonic = lambda: clock[0]

    def __getattr__(self, name):
        return getattr(time, name)


def test_the_persons_own_resume_builds_on_the_branch_too(world, github):
    it = Followed(world, github)
    theirs = github.push(it.branch, {"theirs": "1"})
    github.push("main", {"news": "1"})
    github.client().edit_pull(it.number, body=f"Before.\n{it.pull.body}\nAfter.")
    world.swarm("run", "--resume", "1", "--prompt", "See the review by me")
    assert it.has(theirs)
    assert "theirs" in github.read(it.branch, "seen")
    assert f"passed on {it.head}" in it.pull.body
    assert it.pull.body.startswith("Before.")
    assert it.pull.body.endswith("After.")


def test_the_report_counts_each_commit_of_a_pull_request_and_offers_no_merge(world, github):
    run = Followed(world, github)
    run.review("Rename it.")
    run.answers(1)
    own = world.git("rev-list", "--no-merges", "origin/main..swarm/t/Dev").split()
    page = world.swarm("report")
    assert len(own) == 2
    assert "swarm/t/Dev (Dev): 2 commits, 2 not in origin/main\n" in page
    assert "swarm merge" not in page
