"""The runs in `report`, and the swarms other than one's own."""

import shlex
import time

import pytest

from swarm_bus.runs import texts
from tests.runs.test_passes import COMMIT, GO, NO_BUGS, dev
from tests.runs.test_running import member
from tests.support.players import Players, say
from tests.support.runs import report, write_team
from tests.support.viewer import watch

WORK = f"printf 'b\\nc\\n' > a.txt; echo d > d.txt; {COMMIT}; echo Both are in."


@pytest.fixture
def repository(world):
    world.commit({"a.txt": "a\n"})


def test_it_leads_with_the_run_and_the_command_that_takes_it(world, repository):
    write_team(world, dev(WORK), check=NO_BUGS)
    run = report(world, "--prompt", "Add the letters")
    page = world.swarm("report")
    expected = [
        "Run 1 is done, and checked. 0 tasks done.",
        "RUNS",
        "Add the letters",
        "| Both are in.",
        f"It has passed: {NO_BUGS}",
        "The cost is unknown.",
        "The change: 2 files, +3 -1. To read it: swarm diff --run 1",
        f"To take it: git merge {run['branch']}\n",
    ]
    assert sorted(expected, key=(page + "\n").index) == expected
    assert world.json("report")["runs"] == [world.json("report", "--run", "1")]
    assert f"To take it: git merge {run['branch']}" in world.swarm("report", "--run", "1")
    assert world.json("report", "--since", "0s")["runs"] == []
    assert texts.for_others(world.bus(swarm="t").report()).runs == ()

    take = world.json("report", "--run", "1", cwd=world.home)["take"]
    world.git(*shlex.split(take)[1:], cwd=world.home)
    assert (world.project / "d.txt").exists()
    [taken] = world.json("report")["runs"]
    assert (taken["take"], taken["change"]["landed"], taken["change"]["added"]) == (None, True, 3)
    assert "Your branch has it." in world.swarm("report")
    assert f"The work is on {run['branch']}" in world.swarm("report")
    world.git("branch", "--delete", run["branch"])
    assert f"The work is commit {run['commit'][:8]}." in world.swarm("report")


def test_a_run_that_did_nothing_does_not_look_fine_from_any_swarm_here(world, repository):
    write_team(world, dev("echo I could not start."), check=NO_BUGS)
    report(world, *GO)
    write_team(world, dev(f"echo bug > a.txt; {COMMIT}"), check=NO_BUGS)
    report(world, *GO, code=1)
    page = world.swarm("report")
    assert page.splitlines()[1].startswith(
        "Run 2 has failed. Run 1 has ended with nothing changed."
    )
    assert "| I could not start." in page
    assert "To see what happened: swarm transcript Dev --run 1" in page
    assert "To take it" not in page
    assert [run["id"] for run in world.json("report", "--swarm", "t")["runs"]] == [1]
    assert world.json("report", cwd=world.home)["runs"] == []

    async def script(viewer):
        await viewer.sees("Runs", "run 2 failed", "run 1 done", "nothing changed")

    watch(world, script)


def test_work_that_was_not_merged_is_taken_with_merge(world, repository):
    write_team(world, dev(WORK))
    report(world, *GO)
    page = world.swarm("report")
    assert "Run 1 is done, but unchecked." in page
    assert "To take it: swarm merge --swarm t" in page


def test_it_says_when_another_swarm_waits_for_the_person(world, alice):
    world.member("Idle", "calm")
    assert "No alert or mail for you." in world.swarm("report", "--swarm", "default")
    world.member("Dev", "shop").send("Human", "Which port?")
    page = world.swarm("report", "--swarm", "default")
    assert 'No alert or mail for you here. You are needed in "shop".' in page
    assert '"shop" has 1 message: swarm report --swarm shop' in page
    found = world.bus(swarm="default").report()
    assert (found.elsewhere, texts.for_others(found).elsewhere) == ((("shop", 0, 1),), ())

    first, *others = (each["swarm"] for each in world.json("report", "--all"))
    assert (first, sorted(others)) == ("shop", ["calm", "default"])
    assert "| Which port?" in world.swarm("report", "--all")
    assert world.run("swarm", "report", "--all", "--run", "1").returncode == 2


def test_it_says_what_else_the_merge_would_add(world, repository):
    world.commit({"regretted": ""})
    write_team(world, dev(WORK), check="true")
    assert report(world, *GO)["change"]["other_commits"] == 0
    world.git("reset", "--hard", "HEAD~")
    assert "built on 1 commit that your branch lacks" in world.swarm("report")
    assert "It has passed: true\n" in world.swarm("report", "--run", "1")


def test_it_offers_to_gather_only_what_the_run_has_not_merged(world, repository):
    write_team(world, dev(WORK), check="true")
    report(world, *GO)
    assert "swarm merge" not in world.swarm("report")
    later = "commit", "--allow-empty", "-m", "later", "--date", f"@{int(time.time()) + 1}"
    world.git(*later, cwd=world.project / ".swarm/worktrees/t/Dev")
    assert "To gather them for review: swarm merge" in world.swarm("report")


def test_it_does_not_say_that_there_is_no_mail_while_a_notice_is_unread(world, alice):
    dev = world.member("Dev", "shop")
    world.person("task", "add", "Paint it", "--to", "Dev", "--swarm", "shop")
    dev.tasks.done(1)
    assert "1 unread message for you" in world.swarm("alerts")
    notices = 'You have unread notices in "shop": swarm alerts'
    page = world.swarm("report", "--swarm", "default")
    assert f"No alert or mail for you here. {notices}" in page
    assert f"No alert for you. {notices}" in world.swarm("report", "--swarm", "shop")
    assert texts.for_others(world.bus(swarm="default").report()).notices_elsewhere == ()


def test_a_review_has_nothing_to_merge_or_check(world, repository, hosts):
    Players(hosts, {"Editor": {"the job": [say("All is well.")]}})
    assert report(world, "--team", "review", "--prompt", "the job")["read_only"]
    page = world.swarm("report")
    assert page.splitlines()[1].startswith("Run 1 is done. ")
    pages = page + world.swarm("report", "--run", "1", "--format", "markdown")
    assert [each for each in ("unchecked", "merged", "what happened") if each in pages] == []
    assert "Its team is read-only" in world.swarm("diff", "--run", "1", code=1)


def test_diff_offers_a_members_branch_only_if_there_is_one(world, repository):
    for number, who in enumerate([member("Dev", "true"), dev(WORK)], 1):
        write_team(world, who)
        assert not report(world, *GO)["read_only"]
        said = world.swarm("diff", "--run", str(number), code=1)
        assert ("own branch" in said) == ("worktree" in who)


def test_a_member_that_had_no_turn_has_used_nothing(world, hosts):
    write_team(world, member("Lead", "echo Done."), {"name": "Spare", "agent": "claude"})
    lead, spare = (each["usage"] for each in report(world, *GO)["agents"])
    assert (lead, spare) == (None, {"input": 0, "output": 0, "cached": 0, "cost": 0})
    assert world.swarm("report", "--run", "1").split()[-5:] == ["Spare", "0", "0", "0", "$0.00"]
    assert "Spare has had no turn." in world.swarm("transcript", "Spare", "--run", "1", code=1)
