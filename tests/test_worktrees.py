import shutil
from pathlib import Path

import pytest

from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")


@pytest.fixture
def trees(world):
    world.commit({"shared file.txt": "base\n"})
    for name in ("Ann", "Ben", "v1.lock"):
        world.swarm("spawn", "-s", "ridge", "--name", name, "--worktree")
    return [Path(started(world, name)["cwd"]) for name in ("Ann", "Ben", "v1.lock")]


def test_merging_leaves_the_checkout_alone_and_a_conflict_recoverable(world, trees):
    ann, ben, third = trees
    world.commit({"shared file.txt": "ann\n"}, ann)
    world.commit({"shared file.txt": "ben\n"}, ben)
    world.commit({"third.txt": "3"}, third)
    (third / "draft.txt").write_text("uncommitted")
    (world.project / "shared file.txt").write_text("the user's edit\n")
    checkout = world.git("status", "--porcelain=2", "--branch")
    error = world.swarm("merge", cwd=ben, code=1)
    assert "Ben is left out, in conflict with Ann over shared file.txt" in error
    assert world.git("show", "swarm-merged/ridge:third.txt") == "3"
    assert world.run("git", "merge", "swarm-merged/ridge", cwd=ben).returncode == 1
    world.commit({"shared file.txt": "both\n"}, ben)
    merged = world.json("merge", "-s", "ridge")
    assert (merged["merged"], merged["uncommitted"]) == (["Ann", "Ben", "v1.lock"], ["v1.lock"])
    assert world.git("show", "swarm-merged/ridge:shared file.txt") == "both\n"
    assert world.git("status", "--porcelain=2", "--branch") == checkout
    world.git("checkout", "--force", "swarm-merged/ridge")
    assert "is checked out" in world.swarm("merge", "-s", "ridge", code=1)


def test_cleaning_keeps_whatever_exists_nowhere_else(world, trees):
    ann, ben, third = trees
    world.commit({"merged.txt": "1"}, ann)
    world.swarm("merge", "-s", "ridge")
    world.commit({"unmerged.txt": "2"}, ben)
    (third / "untracked.txt").write_text("3")
    assert world.swarm("down", "-s", "ridge", "--clean").splitlines()[1:] == [
        "Removed Ann's worktree",
        "Kept Ben's worktree: it has commits that are not merged",
        "Kept v1.lock's worktree: it has uncommitted changes",
    ]
    assert [tree.exists() for tree in trees] == [False, True, True]
    shutil.rmtree(ben)
    assert world.json("spawn", "-s", "ridge", "--name", "ben", "--worktree")["cwd"] == str(ben)
    assert (ben / "unmerged.txt").exists()


def files(world, branch="swarm-merged/ridge"):
    return set(world.git("ls-tree", "--name-only", branch).splitlines()) - {"shared file.txt"}


def test_work_on_a_branch_of_the_members_own_is_merged_or_named(world, trees):
    ann, ben, _ = trees
    assert "Nobody has committed anything" in world.swarm("merge", "-s", "ridge")
    world.git("switch", "-c", "feature", cwd=ann)
    world.commit({"ann.txt": "1"}, ann)
    world.commit({"ben.txt": "2"}, ben)
    world.git("switch", "--detach", "main", cwd=ben)
    world.commit({"stray.txt": "3"}, ben)
    merged = world.json("merge", "-s", "ridge")
    assert (merged["merged"], merged["astray"]) == (["Ann", "Ben"], ["Ben"])
    assert files(world) == {"ann.txt", "ben.txt"}
    assert world.json("down", "-s", "ridge", "--clean")["worktrees_removed"] == ["v1.lock"]


def test_each_merge_starts_afresh_and_drops_nobodys_work(world, trees):
    ann, ben, _ = trees
    world.commit({"ann.txt": "wrong"}, ann)
    world.commit({"ben.txt": "2"}, ben)
    world.swarm("merge", "-s", "ridge")
    world.git("reset", "--hard", "main", cwd=ann)
    world.commit({"ann.txt": "right"}, ann)
    world.swarm("merge", "-s", "ridge")
    assert len(world.json("down", "-s", "ridge", "--clean")["worktrees_removed"]) == 3
    world.commit({"user.txt": "3"})
    world.swarm("merge", "-s", "ridge")
    assert files(world) == {"ann.txt", "ben.txt", "user.txt"}
    assert world.git("show", "swarm-merged/ridge:ann.txt") == "right"
    world.git("switch", "swarm-merged/ridge")
    world.commit({"review.txt": "4"})
    world.git("switch", "main")
    assert "swarm did not put there" in world.swarm("merge", "-s", "ridge", code=1)
    world.git("merge", "swarm-merged/ridge")
    world.swarm("down", "-s", "ridge", "--clean")
    assert world.git("branch", "--list", "swarm/*") == ""


def test_merging_takes_the_repository_that_it_is_run_in(world, trees):
    (other := world.root / "other").mkdir()
    world.commit({"a.txt": "1"}, other)
    (other / "new").mkdir()
    world.swarm("create", "ridge", "--root", world.project)
    cwd = world.json("spawn", "-s", "ridge", "--worktree", "--name", "Cy", "--cwd", other / "new")[
        "cwd"
    ]
    assert cwd.endswith("/Cy/new")
    world.commit({"b.txt": "2"}, Path(cwd).parent)
    assert world.json("merge", "-s", "ridge", cwd=other)["merged"] == ["Cy"]
