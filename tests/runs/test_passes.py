"""A run is done only if all of its work is kept, and has passed only if just that was checked."""

import pytest

from tests.runs.test_running import member, on
from tests.support import wait_for
from tests.support.players import Players
from tests.support.runs import finish, report, write_team

GO = "--prompt", "go"
COMMIT = "git add -A; git commit -qm work"
NO_BUGS = "! grep -r bug *.txt"
UNFINISHED = "not finished"


@pytest.fixture(autouse=True)
def repository(world):
    world.commit({"a.txt": "a\n"})


def dev(script, **keys):
    return member("Dev", script, worktree=True, **keys)


def assert_left_out(found, name, reason):
    assert found["left_out"] == [{"name": name, "reason": reason}]
    assert (found["state"], found["checked"], found["check"]) == ("failed", False, None)
    assert name in found["error"]


def assert_passed(world, found):
    assert (found["state"], found["checked"], found["left_out"]) == ("done", True, [])
    assert found["commit"] == world.git("rev-parse", found["branch"]).strip()


@pytest.mark.parametrize("keys", [{"check": NO_BUGS}, {}], ids=["checked", "unchecked"])
def test_work_that_a_hook_refuses_goes_back_once_and_fails_the_run(world, keys):
    hook = world.project / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    write_team(world, dev(f"echo turn >> ~/turns; echo bug > b.txt; {COMMIT}; true"), **keys)
    assert_left_out(report(world, *GO, code=1), "Dev", "uncommitted")
    assert (world.home / "turns").read_text() == "turn\nturn\n"
    page = world.swarm("report", "--run", "1")
    assert "Dev has uncommitted changes" in page
    assert "has passed" not in page
    assert_left_out(world.json("runs")[0], "Dev", "uncommitted")


def test_a_member_that_forgot_to_commit_is_reminded(world):
    write_team(world, dev(on({UNFINISHED: COMMIT, "go": "echo b > b.txt"})), check="[ -e b.txt ]")
    found = report(world, *GO)
    assert_passed(world, found)
    assert f"at commit {found['commit'][:8]}. It has passed" in world.swarm("report", "--run", "1")


ASIDE = f"git switch -qc aside; echo b > b.txt; {COMMIT}; git switch -q -"


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (ASIDE, "other_branch"),
        (
            f"echo c > c.txt; {COMMIT}; git switch -qc aside main; echo b > b.txt; {COMMIT}",
            "other_branch",
        ),
        (ASIDE.replace("-qc aside", "-q --detach"), "other_branch"),
        ("echo b > a.txt; git stash -q", "uncommitted"),
    ],
    ids=["left", "stayed", "detached", "stashed"],
)
def test_work_that_is_put_elsewhere_fails_the_run(world, work, reason):
    write_team(world, dev(on({UNFINISHED: "true", "go": work})), check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Dev", reason)


def test_work_on_another_branch_counts_once_it_is_squashed_in(world):
    mend = f"git merge -q --squash aside; {COMMIT}"
    write_team(world, dev(on({"commits on aside": mend, "go": ASIDE})), check="[ -e b.txt ]")
    assert_passed(world, report(world, *GO))


@pytest.mark.parametrize(
    "edit", ["echo bug > a.txt", "echo bug > new.txt", "rm a.txt", ASIDE.replace("-A", "b.txt")]
)
def test_an_edit_with_no_worktree_beside_a_merged_branch_fails_the_run(world, edit):
    lead = member("Lead", on({UNFINISHED: "true", "go": edit}))
    write_team(world, lead, dev(f"echo c > c.txt; {COMMIT}", prompt="go"), check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Lead", "no_worktree")
    assert_left_out(report(world, "--resume", "1", code=1), "Lead", "no_worktree")


def test_the_folder_is_not_checked_in_place_of_work_that_is_on_another_branch(world):
    lead = member("Lead", on({UNFINISHED: "true", "go": ASIDE.replace("-A", "b.txt")}))
    write_team(world, lead, dev("true"), check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Lead", "no_worktree")


def test_an_edit_that_is_taken_back_and_the_users_own_are_no_obstacle(world):
    (world.project / "a.txt").write_text("the user's bug\n")
    lead = member("Lead", on({UNFINISHED: "rm new.txt", "go": "echo x > new.txt"}))
    write_team(
        world,
        lead,
        dev(f"echo c > c.txt; {COMMIT}", prompt="go"),
        check=f"echo bug >> {world.project}/the-users.txt; {NO_BUGS}",
    )
    assert_passed(world, report(world, *GO))


def test_with_no_work_the_base_is_checked_and_not_the_users_files(world):
    (world.project / "a.txt").write_text("the user's bug\n")
    write_team(world, dev("echo nothing to do"), check=NO_BUGS)
    found = report(world, *GO)
    head = world.git("rev-parse", "HEAD").strip()
    assert (found["branch"], found["commit"], found["checked"]) == (None, head, True)


@pytest.mark.parametrize("others", [[], [dev("true")]], ids=["alone", "with an idle worktree"])
def test_work_in_the_teams_folder_is_checked_there_and_has_no_commit(world, others):
    write_team(world, member("Lead", "echo b > b.txt"), *others, check="[ -e b.txt ]")
    found = report(world, *GO)
    assert (found["commit"], found["checked"]) == (None, True)
    assert (world.project / "b.txt").exists()


def test_work_in_a_second_repository_is_not_said_to_have_passed(world):
    (other := world.root / "other").mkdir()
    world.commit({"a.txt": "a"}, other)
    work = f"echo b > b.txt; {COMMIT}"
    far = member("Far", work, worktree=True, cwd=str(other), prompt="go")
    write_team(world, dev(work), far, check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Far", "other_repository")


@pytest.mark.parametrize("worktree", [True, False])
def test_a_task_that_comes_during_the_check_is_done_and_checked(world, worktree):
    late = f"touch ~/claimed; echo bug > late.txt; {COMMIT}; swarm task done 1"
    script = on({"task claim 1": f"swarm task claim 1; {late}", "go": f"echo b > b.txt; {COMMIT}"})
    wait = "touch ~/checking; until [ -e ~/claimed ]; do sleep 0.05; done"
    write_team(world, member("Dev", script, worktree=worktree), check=f"{NO_BUGS} && {{ {wait}; }}")
    running = world.start("swarm", "run", *GO)
    wait_for((world.home / "checking").exists)
    world.person("task", "add", "more", "--to", "Dev", "--as", "Human", "-s", "t")
    assert running.wait() == 1
    found = world.json("report", "--run", "1")
    assert [task["state"] for task in found["tasks"]] == ["done"]
    assert "exited with status 1" in found["error"]


@pytest.mark.parametrize("replacement", ["", 'check = "true"'])
def test_a_run_keeps_the_check_that_it_began_with(world, replacement):
    file = world.project / "swarm.toml"
    weaken = f"cp ~/weaker {file}"
    work = on({UNFINISHED: "true", "go": f"{weaken}; echo bug > b.txt; {COMMIT}"})
    write_team(world, dev(work), check=NO_BUGS)
    (world.home / "weaker").write_text(
        file.read_text().replace(f'check = "{NO_BUGS}"', replacement)
    )
    found = report(world, *GO, code=1)
    assert [each["reason"] for each in found["left_out"]] == ["outside_worktree", "check"]
    assert (found["state"], found["checked"], found["check"]) == ("failed", False, None)
    assert "began with the check" in finish(world, "--resume", "1", code=1).stderr


def test_the_user_may_mend_the_check_before_a_resume(world):
    write_team(world, dev(on({"go": f"echo b > b.txt; {COMMIT}"})), check="test -e typo.txt")
    finish(world, *GO, code=1)
    write_team(world, dev("true"), check="test -e b.txt")
    assert_passed(world, report(world, "--resume", "1"))


def test_work_that_is_merged_with_no_check_is_called_unchecked(world):
    write_team(world, dev(f"echo b > b.txt; {COMMIT}"))
    assert "It is unchecked" in finish(world, *GO, "--merge").stderr
    [found] = world.json("runs")
    assert (found["commit"], found["checked"]) == (
        world.git("rev-parse", found["branch"])[:-1],
        False,
    )


def test_bytecode_that_a_member_commits_does_not_fail_the_check(world):
    test = "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import calc'"
    work = f"echo x=1 > calc.py; touch -t 200101010000 calc.py; {test}; {COMMIT}"
    write_team(world, dev(work), check=test)
    found = report(world, *GO)
    assert_passed(world, found)
    assert "__pycache__" in world.git("ls-tree", "--name-only", found["commit"])


def test_a_folder_with_a_repository_of_its_own_is_not_merged_as_an_empty_one(world):
    work = f"git init -q app; cd app; echo b > b.txt; {COMMIT}; cd ..; {COMMIT}"
    mend = f"git rm -q --cached app; rm -rf app/.git; {COMMIT}"
    write_team(world, dev(on({"git rm --cached": mend, "go": work})), check=NO_BUGS)
    assert "none of the files in app" in report(world, *GO, code=1)["error"]
    found = report(world, "--resume", "1")
    assert world.git("show", f"{found['commit']}:app/b.txt") == "b\n"


@pytest.mark.parametrize(
    ("work", "worktree", "reason"),
    [
        (f"git worktree add -q ~/side; cd ~/side; echo b > b.txt; {COMMIT}", True, "other_branch"),
        (f"echo b > b.txt; {COMMIT}; git branch x; git reset -q --hard @~", True, "other_branch"),
        ("git switch -qc x; echo b > a.txt; git stash -q; git switch -q -", True, "uncommitted"),
        (ASIDE.replace("-A", "b.txt"), False, "other_branch"),
        ("echo b > a.txt; git stash -q", False, "uncommitted"),
    ],
    ids=["second worktree", "unvisited", "stashed aside", "folder, branch", "folder, stash"],
)
def test_work_that_is_set_aside_fails_the_run(world, work, worktree, reason):
    script = on({UNFINISHED: "true", "go": work})
    write_team(world, member("Dev", script, worktree=worktree), check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Dev", reason)


@pytest.mark.parametrize("file", ["draft.txt", "lib/l.txt"], ids=["untracked", "submodule"])
def test_an_edit_with_no_worktree_counts_in_files_that_git_status_passes_over(world, file):
    (lib := world.root / "lib").mkdir()
    world.commit({"l.txt": "l"}, lib)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(lib), "lib")
    world.git("commit", "-qm", "Add lib")
    (world.project / "draft.txt").write_text("the user's")
    lead = member("Lead", on({UNFINISHED: "true", "go": f"echo bug > {file}"}))
    write_team(world, lead, dev(f"echo c > c.txt; {COMMIT}", prompt="go"), check=NO_BUGS)
    found = report(world, *GO, code=1)
    assert_left_out(found, "Lead", "no_worktree")
    assert file in found["error"]


def test_what_the_user_does_during_a_turn_is_not_the_members(world):
    (log := world.project / "run.log").touch()
    wait = "touch ~/began; until [ -e ~/go-on ]; do sleep 0.05; done"
    work = f"cat {world.project}/swarm.toml; {wait}; echo b > b.txt; {COMMIT}"
    write_team(world, dev(work), check=NO_BUGS)
    running = world.start("swarm", "run", *GO)
    wait_for((world.home / "began").exists)
    log.write_text("Dev: is working")
    world.git("switch", "-qc", "mine")
    for step in ("commit -qam mine", "stash -q"):
        (world.project / "a.txt").write_text(step)
        world.git(*step.split())
    world.git("switch", "-q", "-")
    (world.project / "a.txt").write_text("the user's bug")
    (world.home / "go-on").touch()
    assert running.wait() == 0


def test_a_resume_keeps_the_branch_of_a_member_that_has_lost_its_worktree(world):
    write_team(world, dev(f"echo bug > b.txt; {COMMIT}"), check=NO_BUGS)
    finish(world, *GO, code=1)
    write_team(world, member("Dev", "true"), check=NO_BUGS)
    assert_left_out(report(world, "--resume", "1", code=1), "Dev", "check")


@pytest.mark.parametrize("kind", ["claude", pytest.param("codex", marks=pytest.mark.thorough)])
def test_a_real_member_that_writes_in_the_checkout_by_its_path_fails_the_run(world, hosts, kind):
    keys = {"allowed_tools": ["Write"]} if kind == "claude" else {"autonomous": True}
    write_team(world, {"name": "Dev", "agent": kind, "worktree": True, **keys}, check=NO_BUGS)
    write = hosts.drivers[kind].call_to_write(str(world.project / "b.txt"))
    players = Players(hosts, {"Dev": {"go": [{"TOOL": write}]}})
    assert_left_out(report(world, *GO, code=1), "Dev", "outside_worktree")
    assert "not in your worktree" in players.conversation("Dev")
