"""A run's own branch, from the run's end until it is pruned."""

import pytest

from swarm_bus.errors import NotFound
from tests.runs.test_running import member
from tests.support.runs import finish, notifications, report, write_team
from tests.worktrees.test_worktrees import shell

WORK = 'f=$(echo "$heard" | tail -n 1); echo 1 > "$f"; git add -A; git commit -qm work'


@pytest.fixture(autouse=True)
def team(world):
    world.commit({"a": "a"})
    write_team(world, member("A", WORK, worktree=True), member("B", "true"), check="true")


def run(world, file, *args):
    return report(world, "--prompt", file, *args)


def tip(world, branch):
    return world.git("rev-parse", branch).strip()


def swarms_branches(world):
    return world.git("branch", "--format=%(refname:short)", "--list", "swarm[-/]*").split()


def test_no_later_run_moves_a_runs_branch_or_its_diff(world):
    first = run(world, "one", "--swarm", "t")
    assert first["branch"] == "swarm-run/t/1"
    assert tip(world, "swarm-merged/t") == first["commit"]
    shell(world, "git merge swarm-run/t/1", world.project)
    second = run(world, "two", "--swarm", "t")
    assert tip(world, first["branch"]) == first["commit"]
    assert tip(world, second["branch"]) == tip(world, "swarm-merged/t") == second["commit"]
    world.swarm("down", "--clean")
    assert "+++ b/one" in world.swarm("diff", "--run", "1")
    runs = world.bus().runs
    assert [runs.diff(2, name).files for name in (None, "a", "B")] == [("two",), ("two",), ()]
    with pytest.raises(NotFound, match="It had: A, B"):
        runs.diff(2, "C")
    assert "Name a member" in world.swarm("diff", code=2)


def test_a_branch_that_the_run_did_not_make_is_not_moved(world):
    world.git("branch", "swarm-run/t/1")
    assert run(world, "one")["branch"] == "swarm-run/t/1-2"
    assert tip(world, "swarm-run/t/1") == tip(world, "main")
    world.swarm("prune", "--older-than", "0")
    assert "swarm-run/t/1" in swarms_branches(world)


def test_prune_takes_old_runs_and_only_what_has_landed(world):
    landed, kept = run(world, "one"), run(world, "two")
    shell(world, f"git merge --squash {landed['branch']}; git commit -m squashed", world.project)
    assert "runs" not in world.json("prune", "--older-than", "1d")
    assert world.bus().cleanup.prune(0, dry_run=True)["runs"] == len(world.json("runs")) == 2
    assert "2 runs, 1 worktree, 2 branches" in world.swarm("prune", "--older-than", "0")
    assert world.json("runs") == []
    left = {"swarm-merged/t", "swarm-merged/t-2", "swarm/t-2/A", kept["branch"]}
    assert set(swarms_branches(world)) == left
    assert [each.parent.name for each in world.project.glob(".swarm/worktrees/*/A")] == ["t-2"]
    assert tip(world, "swarm-merged/t") == landed["commit"]


def test_prune_leaves_a_run_that_is_at_work(world):
    write_team(world, member("A", "swarm prune --all --older-than 0 --json"))
    assert '"runs"' not in finish(world, "--prompt", "go").stdout
    assert len(world.json("runs")) == 1


def test_a_resumed_run_that_fails_still_shows_what_it_had_merged(world):
    run(world, "one")
    write_team(world, member("A", "sleep 600", worktree=True), member("B", "true"), check="true")
    found = report(world, "--resume", "1", "--prompt", "two", "--timeout", "1", code=3)
    assert (found["earlier_branch"], found["take"]) == ("swarm-run/t/1", None)
    page = world.swarm("report")
    assert "What it had merged earlier is on swarm-run/t/1." in page
    assert "Nothing was merged" not in page
    assert "+++ b/one" in world.swarm("diff", "--run", "1")


def test_resuming_a_run_that_has_landed_does_not_disown_its_work(world):
    shell(world, f"git merge {run(world, 'one')['branch']}", world.project)
    told = notifications(world)
    assert "Nobody has added" not in finish(world, "--resume", "1").stderr
    assert "What it had merged earlier" in told()[-1]["text"]
    page = world.swarm("report")
    assert "Run 1 is done, and checked." in page
    assert "Your branch has it." in page
    assert world.bus().runs.diff(1).files == ("one",)
