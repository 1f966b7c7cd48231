"""What becomes of a team's worktrees and its work once the base has moved on."""

import pytest

from swarm_bus.errors import Conflict
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.worktrees import renewal, setup
from tests.support import ROOT
from tests.support.runs import write_team
from tests.teams.test_merging import TARGET
from tests.teams.test_merging import team as team
from tests.worktrees.test_worktrees import branches, shell

LANDINGS = {
    "merge": f"git merge --no-edit {TARGET}",
    "squash": f"git merge --squash {TARGET}; git commit -m squashed",
    "rebase": f"git cherry-pick $(git rev-list --reverse --topo-order --no-merges ..{TARGET})",
}


def specs(world, **keys):
    cwd = str(world.project)
    return [MemberSpec(name=name, cwd=cwd, worktree=True, **keys) for name in ("Ann", "Ben", "Cy")]


def renew(world, **options):
    told = []
    renewal.renew("t", specs(world), told.append, **options)
    return "\n".join(told)


def head(world, cwd=None):
    return world.git("rev-parse", "HEAD", cwd=cwd).strip()


def earlier(world):
    return world.git("branch", "--format=%(refname:short)", "--list", "swarm-earlier/*").split()


def land(world, team, how):
    """Ben changes Ann's line, the user takes both, and then changes that line again."""
    team.commit("Ann", shared="ann\n")
    team.commit("Ann", ann="1")
    world.git("merge", "swarm/t/Ann", cwd=team.trees["Ben"])
    team.commit("Ben", shared="ben\n")
    assert team.merge().merged == ("Ann", "Ben")
    world.commit({"before.txt": "1"})
    shell(world, LANDINGS[how], world.project)
    world.commit({"shared.txt": "the user's\n"})


@pytest.mark.parametrize("how", LANDINGS)
def test_work_that_has_landed_in_any_way_counts_as_landed(world, team, how):
    land(world, team, how)
    merged = team.merge()
    assert (merged.merged, merged.conflicts, merged.failed, merged.astray) == ((), (), (), ())
    assert merged.commit == head(world)
    assert team.buses["Lead"].diff("Ann").files == ()
    assert not any(branch.unmerged for branch in team.buses["Lead"].report().branches)


@pytest.mark.parametrize("how", LANDINGS)
def test_landed_work_is_cleaned_up_and_other_work_is_not(world, team, how):
    land(world, team, how)
    team.commit("Cy", cy="1")
    for name in team.trees:
        team.buses[name].leave()
    world.swarm("down", "--clean")
    assert [name for name, tree in team.trees.items() if tree.exists()] == ["Cy"]
    assert branches(world) == ["swarm/t/Cy"]


def test_only_what_was_done_after_a_squash_is_merged(world, team):
    team.commit("Ann", shared="ann\n", gone="1")
    team.merge()
    shell(world, LANDINGS["squash"], world.project)
    (team.trees["Ann"] / "gone.txt").unlink()
    team.commit("Ann", shared="ann again\n")
    assert team.merge().merged == ("Ann",)
    assert (team.merged_file("shared"), team.merged_file("gone")) == ("ann again\n", "")


@pytest.mark.parametrize("how", LANDINGS)
def test_members_whose_work_has_landed_catch_up_with_their_changes(world, team, how):
    land(world, team, how)
    team.commit("Cy", cy="1")
    unlanded = head(world, team.trees["Cy"])
    (team.trees["Ann"] / "draft.txt").write_text("draft")
    assert "Cy: stays behind the base, as its work has not" in renew(world, only_landed=True)
    assert [head(world, tree) for tree in team.trees.values()] == [*[head(world)] * 2, unlanded]
    assert (team.trees["Ann"] / "draft.txt").read_text() == "draft"
    assert earlier(world) == []


def test_catching_up_overwrites_nothing(world, team):
    world.commit({"shared.txt": "the user's\n"})
    (file := team.trees["Ann"] / "shared.txt").write_text("draft")
    assert "Ann: stays behind" in renew(world, only_landed=True)
    assert file.read_text() == "draft"


def test_a_new_job_starts_from_the_base_and_loses_nothing(world, team):
    setup.prepare_all("t", specs(world, setup="echo 1 >> built; echo made > lock.txt"), print)
    ann = team.trees["Ann"]
    (ann / "ann.txt").write_text("committed")
    shell(world, "git add ann.txt; git commit -m one", ann)
    team.merge()
    shell(world, "echo stashed > shared.txt; git stash; git switch -c side", ann)
    shell(world, "echo side > side.txt; git add side.txt; git commit -m side; git switch -", ann)
    shell(world, "echo staged > shared.txt; git add shared.txt; echo edited > shared.txt", ann)
    (ann / "*new.txt").write_text("new")
    world.commit({"shared.txt": "today\n", "lock.txt": "the user's"})

    told = renew(world)
    [kept] = earlier(world)
    assert f"Ann: its earlier work is on {kept}" in told
    files = f"{kept}:ann.txt", f"{kept}:*new.txt", f"{kept}:shared.txt", f"{kept}~:shared.txt"
    assert world.git("show", *files) == "committednewedited\nstaged\n"
    for name, tree in team.trees.items():
        assert world.git("status", "-sb", cwd=tree) == f"## swarm/t/{name}\n"
        assert (head(world, tree), (tree / "built").read_text()) == (head(world), "1\n")

    team.commit("Ben", ben="1")
    merged = team.merge("Ben")
    assert (merged.merged, merged.earlier_only) == (("Ben",), ())
    merged = team.merge()
    assert (merged.uncommitted, merged.astray) == ((), ())


def test_a_merge_that_was_left_in_conflict_is_set_aside(world, team):
    team.commit("Ann", shared="ann\n")
    world.commit({"shared.txt": "today\n"})
    shell(world, "! git merge main; echo half > shared.txt", team.trees["Ann"])
    renew(world)
    assert world.git("show", f"{earlier(world)[0]}:shared.txt") == "half\n"
    assert world.run("git", "rev-parse", "MERGE_HEAD", cwd=team.trees["Ann"]).returncode


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo mine > .env", r"\.env"), ("git bisect start; echo mine > built", "a bisection")],
)
def test_a_worktree_that_cannot_move_is_an_error(world, team, script, words):
    shell(world, script, team.trees["Ann"])
    before = head(world)
    shell(world, "echo today > .env; git add -f .env; git commit -m env", world.project)
    with pytest.raises(Conflict, match=f"Ann cannot start from the base.*{words}"):
        renew(world)
    assert head(world, team.trees["Ann"]) == before
    assert (team.trees["Ann"] / script.split()[-1]).read_text() == "mine\n"


def test_a_base_that_the_user_has_left_is_not_the_members_work(world, team):
    world.git("switch", "-c", "experiment")
    world.commit({"experiment.txt": "1"})
    renew(world, in_use=["cy"])
    assert not (team.trees["Cy"] / "experiment.txt").exists()
    team.commit("Ann", ann="1")
    world.git("switch", "main")
    assert team.merge().merged == ("Ann",)
    assert team.merged_file("experiment") == ""


def test_submodules_follow_the_base(world, team):
    (library := world.root / "library").mkdir()
    world.commit({"lib.txt": "1"}, library)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    world.commit({})
    renew(world)
    world.commit({"lib.txt": "2"}, world.project / "lib")
    world.commit({})
    renew(world)
    assert (team.trees["Ann"] / "lib/lib.txt").read_text() == "2"
    assert team.merge().uncommitted == ()


def test_up_moves_landed_work_on_and_fresh_sets_the_rest_aside(world, stub):
    world.commit({"a.txt": "1"})
    write_team(world, {"name": "Ann", "worktree": True}, {"name": "Ben", "worktree": True})
    world.swarm("up")
    ann, ben = (world.project / ".swarm/worktrees/t" / name for name in ("Ann", "Ben"))
    world.commit({"ann.txt": "1"}, ann)
    world.commit({"ben.txt": "1"}, ben)
    world.swarm("down")
    shell(world, "git merge --squash swarm/t/Ann; git commit -m squashed", world.project)
    world.swarm("up")
    assert head(world, ann) == head(world) != head(world, ben)
    world.swarm("down")
    world.swarm("up", "--fresh")
    assert head(world, ben) == head(world)
    assert world.git("show", f"{earlier(world)[0]}:ben.txt") == "1"


@pytest.mark.parametrize(
    ("runner", "settings"), [("vitest", "vite.config.ts"), ("jest", "jest.config.js")]
)
def test_a_runner_that_collects_worktrees_gets_the_line_that_excludes_them(world, runner, settings):
    def advice():
        told = []
        setup.prepare_all("t", specs(world), told.append)
        return told

    world.commit({"package.json": "{}"})
    assert advice() == []
    world.commit({"package.json": f'{{"devDependencies": {{"{runner}": "*"}}}}'})
    [said] = advice()
    line = said.partition(": ")[2]
    assert said.startswith(runner)
    assert f"`{line}`" in (ROOT / "docs/guides/worktrees.md").read_text()
    (world.project / settings).write_text(line)
    assert advice() == []
