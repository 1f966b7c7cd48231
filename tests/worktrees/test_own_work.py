"""Only what a member did is merged or shown, and not what it was given."""

import pytest

from tests.teams.test_merging import TARGET, Team
from tests.worktrees.test_git_habits import sign_with_ssh
from tests.worktrees.test_setup import team as team_file
from tests.worktrees.test_worktrees import provide, shell


def amend(world, script="git rm -q key.txt"):
    shell(world, f"{script}; git commit -qa --amend --allow-empty -m amended", world.project)


def history(world, revision=TARGET):
    """Each file that any commit has added or changed."""
    return set(world.git("log", "--format=", "--name-only", "-m", revision).split())


@pytest.fixture
def team(world):
    """Its members began from a commit with a key."""
    world.commit({"first.txt": "1\n"})
    (world.project / "key.txt").write_text("secret\n")
    return Team(world)


@pytest.mark.parametrize("when", ["before a merge", "after a merge", "after another's merge"])
def test_what_the_user_amends_away_does_not_come_back(world, team, when):
    team.commit("Ann", ann="1\n")
    team.commit("Ann", ann="2\n")
    tip = world.git("rev-parse", "swarm/t/Ann")
    if when != "before a merge":
        team.merge()
    amend(world)
    assert team.buses["Lead"].diff("Ann").files == ("ann.txt",)
    assert team.buses["Lead"].diff("Ben").files == ()
    # These members joined in the user's checkout, so main may be listed as theirs too.
    [branch] = [each for each in world.json("report")["branches"] if each["name"] != "main"]
    assert [each["subject"] for each in branch["commits"]] == ["change", "change"]
    merged = team.merge("Ben") if when == "after another's merge" else team.merge()
    assert (merged.merged, merged.failed, merged.astray) == (("Ann",), (), ())
    assert "key.txt" not in history(world)
    assert team.merged_file("ann") == "2\n"
    own = world.git("log", "--no-merges", "--format=%an %s", f"main..{TARGET}")
    assert own == "test change\n" * 2
    assert world.git("rev-parse", "swarm/t/Ann") == tip


def test_the_first_commit_may_be_amended(world):
    (world.project / "key.txt").write_text("secret\n")
    team = Team(world)
    team.commit("Ann", ann="1\n")
    amend(world)
    assert team.buses["Lead"].diff("Ann").files == ("ann.txt",)
    assert team.merge().merged == ("Ann",)
    assert "key.txt" not in history(world)


def test_a_commit_that_a_member_merged_later_may_be_amended(world):
    team = Team(world)
    team.commit("Ann", ann="1\n")
    world.commit({"key.txt": "secret\n", "later.txt": "1\n"})
    world.git("merge", "main", cwd=team.trees["Ann"])
    amend(world)
    assert team.merge().merged == ("Ann",)
    assert "key.txt" not in history(world)


def test_work_goes_on_after_its_copy_has_landed(world, team):
    sign_with_ssh(world)
    team.commit("Ann", shared="one\n")
    amend(world)
    team.merge()
    assert "gpgsig" in world.git("cat-file", "commit", f"{TARGET}^2")
    world.git("merge", TARGET)
    world.commit({"later.txt": "1\n"})
    team.commit("Ann", shared="two\n")
    assert team.buses["Lead"].diff("Ann").patch.endswith("-one\n+two\n")
    assert (team.merge().merged, team.merged_file("shared")) == (("Ann",), "two\n")
    world.git("merge", TARGET)
    assert "key.txt" not in history(world, "main")
    team.buses["Ann"].leave()
    assert world.json("down", "--clean")["branches_deleted"] == ["swarm/t/Ann"]


def test_a_conflict_with_the_amendment_goes_to_the_member(world, team):
    team.commit("Ann", shared="ann\n")
    amend(world, "git rm -q key.txt; echo amended > shared.txt")
    assert team.merge().merged == ()
    assert "changes to shared.txt build on commits that the base no" in team.mail("Ann")[0]
    assert "+ann" in team.buses["Lead"].diff("Ann").patch
    assert world.run("git", "merge", TARGET, cwd=team.trees["Ann"]).returncode == 1
    team.commit("Ann", shared="both\n")
    assert (team.merge().merged, team.merged_file("shared")) == (("Ann",), "both\n")
    assert "key.txt" not in history(world)


def test_an_edit_does_not_bring_the_key_back(world, team):
    team.commit("Ann", key="secret\nmore\n", ann="1\n")
    amend(world)
    assert "key.txt" in world.swarm("merge", code=1)
    shell(world, f"git merge --no-edit {TARGET}", team.trees["Ann"])
    assert team.merge().merged == ()
    shell(world, "git rm -q key.txt; git commit -m gone", team.trees["Ann"])
    assert team.merge().merged == ("Ann",)
    assert "key.txt" not in history(world)


def test_work_that_the_user_took_and_stepped_back_from_is_still_the_members(world, team):
    team.commit("Ann", ann="1\n")
    team.merge()
    world.git("merge", TARGET)
    world.git("merge", "main", cwd=team.trees["Ann"])
    world.git("reset", "--hard", "main@{1}")
    assert (team.merge().merged, team.merged_file("ann")) == (("Ann",), "1\n")


def test_a_members_commits_before_its_worktree_was_made_anew_are_its_own(world, team):
    team.commit("Ann", ann="1\n")
    world.git("worktree", "remove", team.trees["Ann"])
    provide(world.project, "Ann")
    amend(world)
    assert (team.merge().merged, team.merged_file("ann")) == (("Ann",), "1\n")


@pytest.fixture
def project(world, stub):
    ignored = "node_modules/\n.env\nswarm.toml\n"
    world.commit({".gitignore": ignored, ".worktreeinclude": ".env\n", "deps.lock": "1\n"})
    shell(world, "mkdir node_modules; touch node_modules/dep; echo key > .env", world.project)


@pytest.mark.parametrize("maker", ["setup", "the member"])
def test_a_link_to_the_users_folder_is_not_merged(world, project, maker):
    link = f"ln -s {world.project}/node_modules"
    folder = team_file(world, setup=link if maker == "setup" else "true")
    world.swarm("up")
    shell(world, "true" if maker == "setup" else link, folder)
    world.commit({"work.txt": "1"}, folder)
    assert "only a worktree needs: node_modules" in world.swarm("merge", code=1)
    world.git("merge", "swarm-merged/t")
    assert (world.project / "node_modules/dep").exists()
    shell(world, "git rm --cached node_modules; git commit -m unlink", folder)
    assert world.json("merge")["merged"] == ["Dev"]


def test_a_copied_file_is_not_merged_even_in_the_history(world, project):
    folder = team_file(world)
    world.swarm("up")
    shell(world, "echo more >> .env; touch work; git add -f .env work; git commit -m x", folder)
    shell(world, "git rm --cached .env; git commit -m y", folder)
    assert "only a worktree needs: .env" in world.swarm("merge", code=1)
    shell(world, "git reset --soft HEAD~2; git commit -m z", folder)
    assert world.json("merge")["merged"] == ["Dev"]
    assert ".env" not in history(world, "swarm-merged/t")


def test_other_files_of_setups_are_merged_and_named(world, project):
    folder = team_file(world, setup="echo 2 > deps.lock; echo 1 > made; echo 1 > edited")
    world.swarm("up")
    world.commit({"edited": "2", "work.txt": "1"}, folder)
    assert "setup made, and no member wrote: deps.lock, made\n" in world.swarm("merge")
    assert world.json("merge")["from_setup"] == ["deps.lock", "made"]
