"""What a run says of the user's checkout, which it compares at its start and its end."""

import pytest

from tests.runs.test_passes import COMMIT, GO, NO_BUGS, dev
from tests.runs.test_running import member
from tests.support.runs import finish, notifications, report, write_team

WORK = f"echo c > c.txt; {COMMIT}"


@pytest.fixture(autouse=True)
def repository(world):
    world.commit({"a.txt": "a\n"})
    (world.project / "draft.txt").write_text("the user's\n")


def in_checkout(world, line):
    """A command that works there, and does not name the place."""
    script = world.home / "elsewhere.sh"
    script.write_text(f"cd {world.project}; {line}\n")
    return f"sh {script}"


def test_a_team_with_no_worktrees_that_changes_nothing_says_so(world):
    write_team(world, member("Lead", "echo I could not start."), check="touch made-by-the-check")
    told = notifications(world)
    assert "Run 1 has ended with nothing changed." in finish(world, *GO).stderr
    assert told()[0]["text"].startswith("Run 1 has ended with nothing changed.")
    page = world.swarm("report")
    assert "Run 1 has ended with nothing changed." in page
    assert "Any work is where" not in page
    assert world.json("runs")[0]["unchanged"]


def test_the_runs_own_log_is_no_change(world):
    write_team(world, member("Lead", "true"), check="true")
    world.run("sh", "-c", "swarm run --prompt go > run.log 2>&1")
    assert "nothing changed" in (world.project / "run.log").read_text()


@pytest.mark.parametrize("work", ["echo b > a.txt", "echo b > draft.txt", "rm draft.txt", COMMIT])
def test_a_change_in_the_teams_folder_is_checked_work(world, work):
    write_team(world, member("Lead", work), check=NO_BUGS)
    report(world, *GO)
    assert "Run 1 is done, and checked." in world.swarm("report")


def test_a_resume_does_not_disown_what_the_run_had_changed(world):
    write_team(world, member("Lead", "echo b > a.txt"), check=NO_BUGS)
    report(world, *GO)
    assert not report(world, "--resume", "1", "--prompt", "again")["unchanged"]


@pytest.mark.parametrize("place", ["../other", "inner", "ignored"])
def test_where_git_cannot_see_the_work_nothing_is_claimed(world, place):
    world.commit({".gitignore": "ignored\n"})
    (folder := world.project / place).mkdir()
    if place == "inner":
        world.commit({"a.txt": "a"}, folder)
    write_team(world, member("Lead", "echo b > b.txt", cwd=place))
    assert "Run 1 is done." in finish(world, *GO).stderr


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("echo bug > a.txt; echo bug > new.txt", ["a.txt", "new.txt"]),
        ("echo bug >> draft.txt; rm a.txt", ["a.txt", "draft.txt"]),
        ("git switch -qc aside; echo bug > a.txt; git commit -qam aside", ["a.txt"]),
        ("echo b > a.txt; git commit -qam which-the-merge-builds-on", []),
    ],
)
def test_changes_in_the_checkout_that_the_result_lacks_are_named(world, line, files):
    write_team(world, dev(f"{in_checkout(world, line)}; {WORK}"), check=NO_BUGS)
    told = notifications(world)
    found = report(world, *GO)
    page = world.swarm("report")
    assert ("Run 1 is done, and checked." in page) == (not files)
    for text in page, told()[0]["text"]:
        assert (f"neither merged nor checked: {', '.join(files)}." in text) == bool(files)
    assert (found["checked"], found["left_out"], found["checkout_changes"]) == (True, [], files)


def test_a_run_whose_only_change_is_in_the_checkout_does_not_say_nothing_changed(world):
    write_team(world, dev(in_checkout(world, "echo bug > a.txt")), check=NO_BUGS)
    said = finish(world, *GO).stderr
    assert "Run 1 has ended with nothing merged." in said
    assert "neither merged nor checked: a.txt." in said
