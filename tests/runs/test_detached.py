"""Runs in the background: awaiting and cancelling them, and going on after any death."""

from contextlib import suppress

import psutil
import pytest

from tests.runs.test_running import HANG, hanging, member, on
from tests.support import wait_for
from tests.support.runs import awaited, finish, notifications, report, write_team

COMMIT = "git add -A; git commit -qm work"
GO = "--prompt", "go"
AFTER_GO = "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done"


def detach(world, *args, **options):
    return world.json("run", "--detach", *args, **options)


def nothing_runs(world):
    wait_for(lambda: not world.processes())


def test_it_returns_at_once_is_merged_and_tells_once(world):
    world.commit({"a": "a"})
    base = world.git("rev-parse", "HEAD").strip()
    told = notifications(world)
    script = f"{AFTER_GO}; echo b > b; {COMMIT}; echo Built."
    write_team(world, member("Dev", script, worktree=True))
    started = detach(world, *GO)
    assert (started["state"], started["prompt"], started["base"]) == ("running", "go", base)
    assert "goes on" in world.swarm("run", "--wait", "1", "--timeout", "0.2", code=3)
    (world.home / "go").touch()
    found = awaited(world, 1)
    assert (found["state"], found["result"], found["checked"]) == ("done", "Built.", False)
    assert world.git("show", f"{found['branch']}:b") == "b\n"
    assert world.swarm("run", "--wait", "1") == "Built.\n"
    nothing_runs(world)
    [news] = told()
    assert (news["run"], news["state"], news["swarm"]) == (1, "done", "t")
    assert "Built." in news["text"]
    assert world.json("alerts") == []


def test_a_run_in_the_foreground_that_changes_nothing_tells_too(world):
    world.commit({"a": "a"})
    told = notifications(world)
    write_team(world, member("Dev", "echo I could not start.", worktree=True), check="true")
    finish(world, *GO)
    [news] = told()
    assert news["text"].startswith("Run 1 has ended with nothing changed.")
    assert "Nobody has added anything" in news["text"]
    assert "I could not start." in news["text"]


@pytest.mark.parametrize(
    ("keys", "flags", "turns"),
    [
        ({}, [], 3),
        ({"max_iterations": 2}, [], 2),
        ({"max_iterations": 2}, ["--max-iterations=1"], 1),
    ],
)
def test_a_failure_is_handed_back_up_to_max_iterations(world, keys, flags, turns):
    write_team(world, member("A", "echo turn >> ~/turns"), check="false", **keys)
    detach(world, *GO, *flags)
    assert awaited(world, 1, code=1)["state"] == "failed"
    assert (world.home / "turns").read_text() == "turn\n" * turns


def test_the_files_max_iterations_holds_in_the_foreground(world):
    lead = member("A", on({"not finished": "touch mended"}))
    write_team(world, lead, check="[ -e mended ]", max_iterations=2)
    assert report(world, *GO)["checked"]


def test_several_go_on_at_once_in_one_repository(world):
    world.commit({"a": "a"})
    script = "n=${heard##* }; touch ~/$n; until [ -e ~/one -a -e ~/two ]; do sleep 0.05; done"
    dev = member("Dev", f"{script}; touch $n; {COMMIT}", worktree=True)
    write_team(world, dev, check="[ -e a ]")
    for word in ("one", "two"):
        detach(world, "--prompt", f"make {word}")
    for run_id, word in enumerate(("one", "two"), 1):
        found = awaited(world, run_id)
        assert found["checked"]
        assert world.git("ls-tree", "--name-only", found["branch"]).split() == ["a", word]


@pytest.mark.parametrize("victim", ["swarm_bus.runs", "swarm_bus.supervisor", "launch.runner"])
def test_it_survives_the_death_of_any_process(world, victim):
    told = notifications(world)
    write_team(world, member("A", f"{AFTER_GO}; echo Done."))
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    process = world.process(victim)
    process.kill()
    wait_for(lambda: set(world.processes(victim)) - {process})  # with no command
    (world.home / "go").touch()
    wait_for(told, 60)
    assert awaited(world, 1)["result"] == "Done."
    nothing_runs(world)
    assert len((world.home / "notified").read_text().splitlines()) == 1


def reboot(world):
    for process in world.processes("swarm_bus"):
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    while left := world.processes():
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: not set(left) & set(world.processes()))


def test_it_goes_on_after_a_reboot_with_its_own_environment(world):
    told = notifications(world)
    write_team(world, member("A", f"{AFTER_GO}; echo ${{#COLOUR}}"))
    detach(world, *GO, env={"COLOUR": "ultramarine"})
    wait_for((world.home / "began").exists)
    reboot(world)
    [kept] = [
        each for each in world.state.glob("environments/*") if "ultramarine" in each.read_text()
    ]
    assert kept.stat().st_mode & 0o777 == 0o600
    (world.home / "go").touch()
    assert world.json("runs", cwd="/")[0]["state"] == "running"
    wait_for(told, 60)
    assert awaited(world, 1)["result"] == "11"
    nothing_runs(world)
    assert not world.state_files_with("ultramarine")


def test_a_check_that_is_changed_meanwhile_is_not_taken_up_after_a_reboot(world):
    write_team(world, member("A", AFTER_GO), check="false")
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    write_team(world, member("A", "true"), check="true")
    reboot(world)
    assert "began with the check" in awaited(world, 1, code=1)["error"]


def test_cancelling_ends_its_members_and_it_can_be_resumed(world):
    told = notifications(world)
    write_team(world, member("A", on({"again": "echo Back.", "go": HANG})))
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    assert world.json("run", "--cancel", "1")["state"] == "cancelled"
    assert world.processes("sleep 600") == []
    nothing_runs(world)
    assert [each["state"] for each in told()] == ["cancelled"]
    assert awaited(world, 1, code=1)["state"] == "cancelled"
    assert "has ended already" in world.swarm("run", "--cancel", "1", code=1)
    detach(world, "--resume", "1", "--prompt", "again")
    assert awaited(world, 1)["result"] == "Back."


def test_a_run_in_the_foreground_can_be_cancelled_from_elsewhere(world):
    running = hanging(world)
    world.swarm("run", "--cancel", "1")
    assert running.wait(30) == 1
    assert "Run 1 was cancelled" in running.stderr.read()


def test_its_timeout_holds_in_the_background(world):
    write_team(world, member("A", "sleep 600"))
    detach(world, *GO, "--timeout", "1")
    assert awaited(world, 1, code=3)["state"] == "timeout"
    nothing_runs(world)


@pytest.mark.parametrize(
    ("args", "keys", "words"),
    [
        (["run", "--wait", "7"], {}, "There is no run 7"),
        (["run", "--cancel", "7"], {}, "There is no run 7"),
        (["run", "--detach", "--prompt", " "], {}, "prompt is empty"),
        (["run", "--detach", "--set", "prompt="], {}, "prompt is empty"),
        (["up", "--prompt", " "], {}, "prompt is empty"),
        (["up", "--set", "prompt="], {}, "prompt is empty"),
        (["run", "--detach", *GO], {"base": "nowhere"}, "nowhere"),
        (["up", *GO], {"base": "nowhere"}, "nowhere"),
        (["up", *GO], {"max_iterations": 0}, "above 0"),
    ],
)
def test_bad_input_starts_nothing(world, args, keys, words):
    world.commit({"a": "a"})
    write_team(world, member("A", "true", worktree=True), **keys)
    assert words in world.swarm(*args, code=1)
    assert (world.json("runs"), world.processes()) == ([], [])


@pytest.mark.parametrize(
    "args", [["--wait", "1", "--cancel", "1"], ["--wait", "1", *GO], ["--cancel", "1", "--detach"]]
)
def test_waiting_and_cancelling_take_no_job(world, args):
    assert "cannot be combined" in world.swarm("run", *args, code=2)


def test_a_run_in_tabs_that_is_cancelled_during_setup_starts_nobody(world):
    world.commit({"a": "a"})
    write_team(world, member("A", "true", worktree=True), setup="touch ~/began; sleep 600")
    starting = world.start("swarm", "up", *GO)
    wait_for((world.home / "began").exists)
    world.swarm("run", "--cancel", "1")
    assert starting.wait(30) == 1
    assert world.json("members") == []
    assert [each["state"] for each in world.json("runs")] == ["cancelled"]


def test_down_names_the_runs_that_it_ends(world):
    write_team(world, member("A", AFTER_GO))
    for job in ("first", "second"):
        world.swarm("up", "--terminal", "none", "--prompt", job)
    wait_for((world.home / "began").exists)
    assert "no answer" not in world.swarm("report")
    assert world.swarm("down").splitlines()[1:] == [
        "Ended run 1. To go on with it: swarm up",
        "Cancelled run 2, which was queued",
    ]
    page = world.swarm("report", "--run", "2")
    assert [words for words in ("no answer", "Any work", "transcript") if words in page] == []


def test_a_branch_that_you_switch_to_meanwhile_stays_out_of_the_result(world):
    dev = member("Dev", f"{AFTER_GO}; touch b; {COMMIT}", worktree=True)
    write_team(world, dev, check="[ ! -e unfinished ]")
    world.commit({"a": "a"})
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    world.commit({"a": "newer"})
    world.git("switch", "-c", "mine")
    world.commit({"unfinished": ""})
    (world.home / "go").touch()
    assert world.git("diff", "--name-only", "main", awaited(world, 1)["branch"]) == "b\n"


def test_deleting_its_swarm_leaves_no_tab_to_close(world):
    write_team(world, member("A", AFTER_GO))
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    assert "stays open" not in world.swarm("delete", "t", "--yes")
    nothing_runs(world)


@pytest.mark.parametrize("command", [["run", "--detach"], ["up"]])
def test_its_error_has_what_a_failed_setup_said(world, command):
    world.commit({"a": "a"})
    write_team(world, member("A", "true", worktree=True), setup="echo no space left; false")
    world.run("swarm", *command, *GO)
    assert awaited(world, 1, code=1)["error"].endswith("It said: no space left")


@pytest.mark.parametrize("command", [["delete", "t"], ["reset", "--swarm", "t"]])
def test_removing_its_swarm_tells_once(world, command):
    told = notifications(world)
    write_team(world, member("A", AFTER_GO))
    detach(world, *GO)
    wait_for((world.home / "began").exists)
    world.swarm(*command, "--yes")
    nothing_runs(world)
    [news] = told()
    assert (news["run"], news["state"]) == (1, "cancelled")
    assert "was reset or deleted" in news["text"]
