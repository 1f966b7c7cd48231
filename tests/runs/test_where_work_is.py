"""A run says where its work is, and passes none that its check has not seen."""

import pytest

from tests.runs.test_passes import COMMIT, GO, NO_BUGS, assert_left_out, dev
from tests.runs.test_running import member
from tests.support.runs import finish, report, write_team


@pytest.fixture(autouse=True)
def repository(world):
    world.commit({"a.txt": "a\n"})


def far(world, script, folder):
    folder.mkdir()
    world.commit({"a.txt": "a\n"}, folder)
    return member("Far", script, cwd=str(folder), prompt="go")


@pytest.mark.parametrize(
    ("lead", "work"),
    [
        (member("Lead", "true"), "echo bug > a.txt"),
        (dev("true"), f"echo bug > b.txt; {COMMIT}"),
        (dev(f"echo c > c.txt; {COMMIT}"), "echo bug > b.txt"),
    ],
    ids=["folder checked", "base checked", "merge checked"],
)
def test_work_with_no_worktree_in_another_repository_has_not_passed(world, lead, work):
    write_team(world, lead, far(world, work, world.root / "other"), check=NO_BUGS)
    found = report(world, *GO, code=1)
    assert_left_out(found, "Far", "other_repository")
    assert str(world.root / "other") in found["error"]


def test_a_merge_does_not_pass_for_a_repository_inside_the_checkout(world):
    inner = far(world, "echo bug > a.txt", world.project / "inner")
    write_team(world, dev(f"echo c > c.txt; {COMMIT}"), inner, check=NO_BUGS)
    assert_left_out(report(world, *GO, code=1), "Far", "other_repository")


@pytest.mark.parametrize(("work", "place"), [("cat a.txt", "../other"), ("touch b.txt", "inner")])
def test_another_repository_is_no_obstacle_if_unchanged_or_in_the_checked_folder(
    world, work, place
):
    other = far(world, work, world.project / place)
    write_team(world, member("Lead", "true"), other, check=NO_BUGS)
    assert report(world, *GO)["checked"]


def test_a_run_that_merges_nothing_names_the_branches_with_work(world):
    idle = member("Idle", "true", worktree=True)
    write_team(world, dev(f"echo b > b.txt; {COMMIT}"), idle, name="shop")
    said = finish(world, *GO).stderr
    assert "The work is on swarm/shop/Dev. To gather it: swarm merge --swarm shop\n" in said
    assert world.git("show", "swarm/shop/Dev:b.txt").strip() == "b"


def test_a_plan_does_not_put_a_member_with_a_worktree_in_the_users_checkout(world):
    write_team(world, dev("true"), member("Lead", "true"))
    lines = [line.split(None, 1) for line in world.swarm("up", "--dry-run").splitlines()]
    places = [words[1] for words in lines if words[:1] == ["in"]]
    assert places == [f"a worktree of {world.project}", str(world.project)]
