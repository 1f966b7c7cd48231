"""What a person changes under a pull request that is followed, on the stand-in for GitHub."""

from tests.forge import test_following
from tests.forge.test_following import Followed, until


def retarget(github, number, base):
    github._issues[number] |= {"_base": base, "updated_at": "2099-01-01T00:00:00Z"}


def test_turning_auto_merge_off_stops_the_merge(world, github):
    it = Followed(world, github, auto_merge=True)
    file = world.project / "swarm.toml"
    file.write_text(file.read_text().replace("auto_merge = true", "auto_merge = false"))
    github.check(it.head, "success")
    db = world.bus()._db
    until(lambda: not db.row("SELECT 1 FROM claims WHERE auto_merge AND state = 'open'"))
    assert it.pull.state == "open"


def test_a_new_base_is_merged_in_and_cleaned_up_after(world, github):
    it = Followed(world, github)
    theirs = github.push("release", {"README": "release\n"})
    retarget(github, it.number, "release")
    assert "Resolved." in it.answers(1)[0]
    assert it.has(theirs)
    github.merge(it.number)
    assert it.ends()["pr"]["state"] == "merged"
    assert world.git("branch", "--format=%(refname:short)").split() == ["main"]


def test_the_persons_resume_follows_a_renamed_base(world, github):
    it = Followed(world, github)
    news = github.push("trunk", {"news": "1"})
    retarget(github, it.number, "trunk")
    github.git("update-ref", "-d", "refs/heads/main")
    world.git("update-ref", "-d", "refs/remotes/origin/main")
    world.swarm("run", "--resume", "1", "--prompt", "See the review by me")
    assert it.has(news)


def test_a_resume_takes_a_reopened_pull_request_up_again(world, github):
    it = Followed(world, github)
    github.close(it.number)
    assert it.ends()["pr"]["state"] == "closed"
    github._issues[it.number] |= {"state": "open", "closed_at": None}
    found = world.json("run", "--resume", "1", "--prompt", "Why so?")
    assert found["pr"]["state"] == "open"
    github.check(it.head, "failure")
    assert "Mended." in it.answers(1)[0]


def test_a_closed_issue_leaves_its_pull_request_open(world, github):
    it = Followed(world, github)
    github.close(it.issue)
    found = it.ends()
    assert (found["issue"]["state"], found["pr"]["state"]) == ("closed", "open")


def test_an_answer_does_not_tell_where_the_checkout_is(world, github, monkeypatch):
    turns = {"Where": "echo In $PWD/README."} | test_following.TURNS
    monkeypatch.setattr(test_following, "TURNS", turns)
    it = Followed(world, github)
    it.review("Where?")
    assert "In ./.swarm/worktrees/" in it.answers(1)[0]


def test_a_backlog_says_that_an_open_issues_pull_request_was_merged(world, github):
    it = Followed(world, github)
    github.label(it.issue, "swarm")
    github.merge(it.number)
    github._issues[it.issue] |= {"state": "open", "closed_at": None}
    github._issues[it.number]["closed_at"] = "2099-01-01T00:00:00Z"
    [found] = world.bus().backlogs.take(label="swarm", dry_run=True)
    assert f"#{it.number} has been merged" in found.reason


def test_a_check_that_did_not_run_has_not_passed(github):
    head = github.head("main")
    for result in ("skipped", "neutral", "success"):
        github.check(head, result, name=result, log="…")
    found = {each.name: each.state for each in github.client().checks(head)}
    assert found == {"skipped": "neutral", "neutral": "neutral", "success": "passed"}
