"""What swarm refuses to push, and that it never passes for pushed."""

import pytest

from tests.forge.test_following import Followed, until
from tests.forge.test_opening import WORK, swarm_run, team


@pytest.mark.parametrize("kept", ["on a branch", "in a checkout"])
def test_commits_from_the_users_other_checkouts_stay_private(world, github, kept):
    other = world.root / "other"
    world.git("worktree", "add", *(["-b", "own"] if kept == "on a branch" else ["--detach"]), other)
    world.git("commit", "--allow-empty", "-m", "Private", cwd=other)
    private = world.git("rev-parse", "HEAD", cwd=other).strip()
    if kept == "on a branch":
        world.git("worktree", "remove", other)
    team(world, github, f"git merge -q {private}; {WORK}")
    assert private[:8] in swarm_run(world, "--open-pr", "--prompt", "go", code=1)["forge_error"]
    assert github.branches() == ["main"]


def test_a_members_own_commit_is_pushed_though_another_branch_has_it(world, github):
    team(world, github, f"{WORK}; git branch copy")
    assert swarm_run(world, "--open-pr", "--prompt", "go")["commit"] == github.pulls()[0].head


def test_a_merge_commit_that_would_close_another_issue_makes_a_draft(world, github):
    merge = "git commit-tree -p HEAD -p HEAD~ -m 'Merge; fixes #99' HEAD^{tree}"
    team(world, github, f"{WORK}; git merge -q --ff-only $({merge})")
    swarm_run(world, "--issue", github.open_issue("Own"))
    [pull] = github.pulls()
    assert pull.draft
    assert "- Merge" not in pull.body


def test_a_commit_that_was_removed_during_a_try_is_not_pushed_back(world, github):
    it = Followed(world, github)
    first = it.head
    swarm_run(world, "--resume", 1, "--prompt", "A check has failed")
    it.review("Wait a moment")
    until((world.home / "began").exists)
    github.git("update-ref", f"refs/heads/{it.branch}", first)
    (world.home / "go").touch()
    until(lambda: it.head != first or it.alerts())
    assert it.head == first
    [alert] = it.alerts()
    assert "rewritten" in alert
    assert "--resume" not in alert


def test_a_run_whose_branch_was_rewritten_is_not_resumed(world, github):
    it = Followed(world, github)
    github.git("update-ref", f"refs/heads/{it.branch}", github.push("other", {"other": "1"}))
    done = world.run("swarm", "run", "--resume", "1", "--prompt", "See the review by me")
    assert done.returncode == 1
    assert "rewritten" in done.stderr
    assert "See the review" not in it.heard


def test_a_resume_whose_work_cannot_be_pushed_says_so(world, github):
    it = Followed(world, github)
    (world.home / "go").touch()
    [folder] = world.project.glob(".swarm/worktrees/*/Dev")
    (folder / "late").write_text("in the way")
    theirs = github.push(it.branch, {"late": "theirs"})
    found = swarm_run(world, "--resume", 1, "--prompt", "Wait a moment", code=1)
    assert theirs in found["forge_error"]
    assert it.head == theirs
