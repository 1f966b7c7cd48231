"""Work has landed when the team file's `base` has it, whatever is checked out."""

import pytest

from tests.runs.test_passes import COMMIT, GO, dev
from tests.support.runs import report, write_team
from tests.worktrees.test_worktrees import shell


def run_on(world, base):
    world.commit({"a.txt": "a\n"})
    world.git("branch", "develop")
    world.git("tag", "v1")
    write_team(world, dev(f"echo b > b.txt; {COMMIT}"), check="true", base=base)
    return report(world, *GO)


def branches(world):
    return world.git("branch", "--format=%(refname:short)", "--list", "swarm/*", "swarm-run/*")


CLEANING = pytest.mark.parametrize("clean", ["down --clean", "prune --older-than 0"])


@CLEANING
def test_work_that_the_base_has_taken_has_landed(world, clean):
    run = run_on(world, "develop")
    squash = f"git merge --squash {run['branch']}; git commit -m Squashed"
    shell(world, f"git switch develop; {squash}; git switch main", world.project)
    found = world.json("report")
    assert (found["runs"][0]["change"]["landed"], found["runs"][0]["take"]) == (True, None)
    assert [each["unmerged"] for each in found["branches"]] == [0]
    assert "develop has it." in world.swarm("report")
    world.swarm(*clean.split())
    assert branches(world).split() == ([run["branch"]] if "down" in clean else [])


@CLEANING
def test_work_that_is_only_tried_on_another_branch_has_not(world, clean):
    run = run_on(world, "develop")
    world.git("merge", run["branch"])
    assert "1 not in develop" in world.swarm("report")
    take = world.json("report", "--run", "1")["take"]
    world.swarm(*clean.split())
    assert branches(world).split() == [run["branch"], "swarm/t/Dev"]
    shell(world, take, world.project)
    assert world.git("show", "develop:b.txt") == "b\n"


def test_a_tag_takes_no_work_so_the_users_branch_counts(world):
    world.git("merge", run_on(world, "v1")["branch"])
    assert "Your branch has it." in world.swarm("report")
    world.swarm("prune", "--older-than", "0")
    assert branches(world) == ""
