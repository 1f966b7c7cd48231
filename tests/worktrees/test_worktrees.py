import os
import shutil
import signal
from pathlib import Path

import pytest

from swarm_bus.worktrees import Worktrees
from tests.support import wait_for
from tests.support.puppet import Puppet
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


@pytest.fixture
def dev(world):
    """The worktree of a member who has gone, with a commit that has been merged."""
    world.commit({"a.txt": "base\n", ".gitignore": "ignored/\n.env\n"})
    world.swarm("create", "t", "--root", world.project)
    folder = provide(world.project)
    world.commit({"dev.txt": "work\n"}, folder)
    world.swarm("merge")
    return folder


def provide(project, name="Dev"):
    return Path(Worktrees(str(project), "t").provide(name, str(project)))


def shell(world, script, cwd):
    done = world.run("sh", "-ec", script, cwd=cwd)
    assert done.returncode == 0, done.stderr


def branches(world, cwd=None):
    return world.git("branch", "--format=%(refname:short)", "--list", "swarm/*", cwd=cwd).split()


@pytest.mark.parametrize(
    "review", [["swarm-merged/t"], ["--detach", "swarm/t/Dev"], ["--detach", "swarm-merged/t"]]
)
def test_reviewing_is_not_merging(world, dev, review):
    world.git("checkout", *review)
    assert world.json("down", "--clean")["branches_deleted"] == []
    world.git("checkout", "main")
    assert world.json("merge")["merged"] == ["Dev"]
    world.git("merge", "swarm-merged/t")
    assert "Deleted swarm/t/Dev" in world.swarm("down", "--clean")
    assert branches(world) == []


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo key > .env", "only there: .env"),
        ("git worktree add --detach ignored/inner", "ignored/inner/.git"),
        ("git init ignored/own", "ignored/own/.git/HEAD"),
        ("git update-index --skip-worktree a.txt; echo mine > a.txt", "only there: a.txt"),
        ("git update-index --assume-unchanged a.txt; echo b > a.txt", "only there: a.txt"),
        ("git update-index --assume-unchanged a.txt; : > a.txt", "only there: a.txt"),
        ("echo key > .env; ln -s $PWD/.env ../../../../.env", "only there: .env"),
        ("git -c sequence.editor='echo break >' rebase -i HEAD", "a rebase is in progress"),
        ("git bisect start", "a bisection is in progress"),
        ("git worktree lock .", "it is locked"),
        ("git update-ref refs/worktree/x HEAD", "refs/worktree/x"),
        ("git switch -d; git commit --allow-empty -m x; git switch -", "is on no branch"),
        ("git branch -m feature", "there is no branch swarm/t/Dev"),
    ],
)
def test_cleaning_sees_what_git_status_does_not(world, dev, script, reason):
    shell(world, script, dev)
    assert world.git("status", "--porcelain", cwd=dev) == ""
    before = sorted(dev.rglob("*"))
    [kept] = world.json("down", "--clean")["worktrees_kept"]
    assert reason in kept["reason"]
    assert sorted(dev.rglob("*")) == before


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo notes > lib/notes.txt", "lib/notes.txt"),
        ("git -c protocol.file.allow=always submodule update --init", "it has submodules"),
        ("true", None),
    ],
)
def test_a_submodules_folder(world, script, reason):
    (library := world.root / "library").mkdir()
    world.commit({"lib.txt": "1"}, library)
    world.commit({"a.txt": "1"})
    world.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    world.commit({})
    folder = provide(world.project)
    shell(world, script, folder)
    world.swarm("create", "t")
    said = world.swarm("down", "--clean", "-s", "t")
    assert (reason or "Removed Dev's worktree") in said
    assert folder.exists() == bool(reason)


def test_copies_of_the_users_files_and_sparse_checkouts_keep_nothing(world, dev):
    for folder in (world.project, dev):
        (folder / ".env").write_text("key")
    world.git("sparse-checkout", "set", "--no-cone", "/dev.txt", "/.gitignore", cwd=dev)
    assert world.json("down", "--clean")["worktrees_removed"] == ["Dev"]
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_the_record_of_a_deleted_folder_may_hold_the_last_of_a_commit(world, dev):
    shell(world, "git switch --detach; git commit --allow-empty -m stray", dev)
    stray = world.git("rev-parse", "HEAD", cwd=dev).strip()
    shutil.rmtree(dev)
    world.git("merge", "swarm/t/Dev")
    assert world.json("down", "--clean")["worktrees_removed"] == []
    assert stray[:12] in world.swarm("spawn", "--name", "Dev", "--worktree", code=1)
    world.git("branch", "rescued", stray)
    world.swarm("spawn", "--name", "Dev", "--worktree")
    assert (dev / "dev.txt").exists()


def test_the_users_gitignore_is_not_overwritten(world, dev):
    ignores = [dev.parent / ".gitignore", dev.parent.parent / ".gitignore"]
    for ignore in ignores:
        ignore.write_text("*\n# mine\n")
    provide(world.project, "Other")
    assert [ignore.read_text() for ignore in ignores] == ["*\n# mine\n"] * 2


def test_only_branches_that_swarm_made_are_deleted_or_merged(world, dev):
    provide(world.project, "Old")
    world.swarm("down", "--clean")
    world.git("branch", "--move", "swarm/t/Dev", "swarm/t/renamed")
    world.git("switch", "--create", "swarm/t/release")
    world.commit({"release.txt": "1"})
    world.git("switch", "main")
    world.git("branch", "swarm/t/++/++")
    provide(world.project, "New")
    merged = world.json("merge")
    assert merged["merged"] == []
    assert merged["other_branches"] == ["swarm/t/release", "swarm/t/renamed"]
    world.git("merge", "--no-edit", "swarm/t/release", "swarm/t/renamed")
    assert world.json("down", "--clean")["branches_deleted"] == ["swarm/t/New"]
    assert branches(world) == ["swarm/t/++/++", "swarm/t/release", "swarm/t/renamed"]


def test_a_live_members_worktree_is_in_use_in_any_letter_case(world, dev, tmux):
    member = Puppet(world, tmux.open()).join("dev")
    world.git("merge", "swarm/t/Dev")
    assert "Kept Dev's worktree: it is in use" in world.swarm("down", "--clean")
    member.quit()
    assert "Removed Dev's worktree" in world.swarm("down", "--clean")


@pytest.mark.parametrize("signed", [True, False])
def test_worktrees_of_the_first_release_keep_working(world, signed):
    """It made both in one step, as swarm unless the environment named a committer."""
    world.commit({"a.txt": "1"})
    env = {"GIT_COMMITTER_EMAIL": "swarm@localhost"} if signed else {}
    for name in ("Ann", "Ben"):
        folder = world.project / ".swarm/worktrees/t" / name
        world.run("git", "worktree", "add", "-b", f"swarm/t/{name}", folder, env=env)
        world.commit({f"{name}.txt": "1"}, folder)
        world.member(name, "t").leave()
    world.git("worktree", "remove", folder)
    assert world.json("merge", "-s", "t")["merged"] == ["Ann", "Ben"]
    for name in ("Ann", "Ben"):
        cwd = world.json("spawn", "-s", "t", "--name", name, "--worktree")["cwd"]
        assert Path(cwd, f"{name}.txt").exists()
    world.git("merge", "swarm-merged/t")
    assert world.json("down", "-s", "t", "--clean")["worktrees_removed"] == ["Ann", "Ben"]
    assert branches(world) == ([] if signed else ["swarm/t/Ann", "swarm/t/Ben"])


def test_a_merge_saves_the_commits_that_only_the_old_one_held(world, dev):
    world.commit({"user.txt": "1"})
    assert world.json("merge")["saved"] is None
    assert world.json("merge")["saved"] is None
    dropped = world.git("rev-parse", "HEAD", cwd=dev).strip()
    world.git("reset", "--hard", "main", cwd=dev)
    saved = world.json("merge")["saved"]
    assert world.git("for-each-ref", "--format=%(refname)", "--contains", dropped) == f"{saved}\n"


def test_a_merge_does_not_move_the_users_work_or_branch(world, dev):
    world.git("switch", "swarm-merged/t")
    world.commit({"review.txt": "1"})
    world.git("switch", "--detach")
    assert "swarm did not put there" in world.swarm("merge", code=1)
    world.git("switch", "main")
    world.git("branch", "-D", "swarm-merged/t")
    world.git("branch", "swarm-merged/t")
    assert "not a branch that swarm made" in world.swarm("merge", code=1)


def test_the_variables_of_a_git_hook_redirect_nothing(world, dev):
    git_dir = world.project / ".git"
    env = {"GIT_DIR": str(git_dir), "GIT_INDEX_FILE": str(git_dir / "index")}
    assert world.json("merge", env=env)["uncommitted"] == []


@pytest.mark.parametrize("blocker", ["swarm", "swarm/t", "swarm/t/Dev/fix"])
def test_a_branch_in_the_way_is_named(world, blocker):
    world.commit({"a.txt": "1"})
    world.git("branch", blocker)
    error = world.swarm("spawn", "-s", "t", "--name", "Dev", "--worktree", code=1)
    assert f"git branch -m {blocker} " in error
    assert world.json("members", "-s", "t") == []


def test_a_branch_in_the_way_of_a_merge_is_named(world, dev):
    world.git("branch", "-D", "swarm-merged/t")
    world.git("branch", "swarm-merged")
    assert "git branch -m swarm-merged " in world.swarm("merge", code=1)


TEAM = 'name = "t"\n[[agents]]\nname = "Dev"\nworktree = true\n'


@pytest.mark.parametrize(
    "script",
    [
        "cp -a project 'new place'",
        "cp -a project 'new place'; rm -r 'new place/.swarm'",
        "mv project 'new place'; mkdir project",
    ],
)
def test_a_copied_or_moved_repository_gets_its_own_commits(world, dev, script):
    (world.project / "swarm.toml").write_text(TEAM)
    shell(world, script, world.root)
    new = world.root / "new place"
    original = {path: path.read_bytes() for path in world.project.rglob("*") if path.is_file()}
    folder = Path(world.json("up", cwd=new)[0]["cwd"])
    assert folder == new / ".swarm/worktrees/t/Dev"
    world.commit({"new.txt": "1"}, folder)
    assert world.git("show", "swarm/t/Dev:new.txt", cwd=new) == "1"
    assert world.json("merge", cwd=new)["merged"] == ["Dev"]
    assert world.json("down", "--clean", cwd=new)["worktrees_removed"] == ["Dev"]
    assert {path: path.read_bytes() for path in original} == original


def test_a_folder_that_is_no_worktree_of_this_repository_is_refused(world, dev):
    shutil.rmtree(world.project / ".git/worktrees")
    assert "is not a worktree of" in world.swarm("spawn", "--name", "Dev", "--worktree", code=1)
    world.swarm("down", "--clean")
    assert (dev / "dev.txt").exists()


def stalled_up(world, stage):
    """Start `up`, and hold git in the middle of the files or in its hook while `held` exists."""
    world.commit({"swarm.toml": TEAM, "a.txt": "first", "m.txt": "middle", "z.txt": "last"})
    held, reached = world.root / "held", world.root / "reached"
    held.touch()
    stall = world.script("stall", f"touch {reached}; while [ -e {held} ]; do sleep 0.05; done")
    hook = world.project / ".git/hooks/post-checkout"
    in_hook = f"echo 1 > half-built; {stall}" if stage == "hook" else ""
    shutil.copy(world.script("hook", f"{in_hook}\ntouch built"), hook)
    if stage == "files":
        world.git("config", "filter.stall.smudge", f"{stall}; cat")
        (world.project / ".git/info/attributes").write_text("m.txt filter=stall\n")
    up = world.start("swarm", "up", start_new_session=True)
    wait_for(reached.exists)
    return up, held


@pytest.mark.parametrize("stage", ["files", "hook"])
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGKILL)],
    ids=["ctrl-c", "kill-all", "kill-swarm"],
)
def test_the_next_up_mends_an_interrupted_one(world, stage, send, number):
    up, held = stalled_up(world, stage)
    send(up.pid, number)
    assert up.wait(20)
    assert {member["state"] for member in world.json("members")} <= {"gone"}
    again = world.start("swarm", "up")
    held.unlink()
    assert '"Dev" joined' in again.communicate()[0]
    folder = Path(started(world, "Dev")["cwd"])
    assert world.git("status", "--porcelain", "--untracked-files=no", cwd=folder) == ""
    assert (folder / "built").exists()
    assert "locked" not in world.git("worktree", "list")


def test_mending_spares_what_was_put_in_a_half_made_worktree(world):
    up, held = stalled_up(world, "files")
    os.killpg(up.pid, signal.SIGKILL)
    up.wait()
    held.unlink()
    folder = world.project / ".swarm/worktrees/t/Dev"
    (folder / "m.txt").write_text("mid")  # as far as git had got
    (folder / "a.txt").write_text("the user's edit")
    assert "exist only there: a.txt." in world.run("swarm", "up").stdout
    (folder / "a.txt").rename(world.root / "saved")
    world.swarm("up")
    assert (folder / "m.txt").read_text() == "middle"


def test_two_ups_at_once_both_succeed(world):
    members = "".join(f'[[agents]]\nname = "{name}"\nworktree = true\n' for name in "ABC")
    world.commit({"swarm.toml": members})
    ups = [world.start("swarm", "up") for _ in range(2)]
    said = "".join(up.communicate()[0] for up in ups)
    assert [up.returncode for up in ups] == [0, 0]
    assert (said.count("joined swarm"), said.count("already there")) == (3, 3)


@pytest.mark.parametrize(
    ("clean", "smudge", "script", "is_kept"),
    [
        ("grep -v ^OUT", "cat", "echo 'OUT of a night' >> 'my book.nb'; git add -A", True),
        ("grep -v ^OUT", "cat", "true", False),
        ("tr a-z A-Z", "tr A-Z a-z", "true", False),
        ("tr a-z A-Z", "tr A-Z a-z", "echo CODE > 'my book.nb'; git add -A", False),
    ],
    ids=["stripped", "nothing stripped", "as checked out", "as stored"],
)
def test_what_a_clean_filter_strips_exists_only_there(world, dev, clean, smudge, script, is_kept):
    world.git("config", "filter.nb.clean", clean)
    world.git("config", "filter.nb.smudge", smudge)
    world.commit({".gitattributes": "*.nb filter=nb\n", "my book.nb": "code\n"}, dev)
    shell(world, script, dev)
    assert world.git("status", "--porcelain", cwd=dev) == ""
    world.swarm("merge")
    said = world.swarm("down", "--clean")
    assert ("only there: my book.nb" in said, dev.exists()) == (is_kept, is_kept)


TAG = "echo 'Signature: 8a477f597d28d172789f06886806bc55' >"
CACHE = f"mkdir -p ignored/deep; {TAG} ignored/CACHEDIR.TAG; touch ignored/deep/x"
BYTECODE = "mkdir -p {0}/__pycache__; touch {0}/__pycache__/a.pyc"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (CACHE, None),
        (BYTECODE.format("ignored"), None),
        (f"{BYTECODE.format('.')}; mkdir build; {TAG} build/CACHEDIR.TAG", None),
        (f"{CACHE}; echo key > .env", "only there: .env"),
        (f"{CACHE}; echo wrong > ignored/CACHEDIR.TAG", "ignored/deep/x"),
        (f"{CACHE}; git init ignored/own", "ignored/own/.git/"),
        (f"{CACHE}; git add -f ignored/deep/x", "uncommitted changes"),
        (f"{BYTECODE.format('ignored')}; touch ignored/__pycache__/notes", "__pycache__/notes"),
        ("mkdir ignored; touch ignored/a.pyc", "ignored/a.pyc"),
        (f"{TAG} CACHEDIR.TAG", "uncommitted changes"),
    ],
)
def test_caches_go_and_nothing_else(world, dev, script, reason):
    shell(world, script, dev)
    assert (reason or "Removed Dev's worktree") in world.swarm("down", "--clean")
    assert dev.exists() == bool(reason)


def test_the_worktree_of_another_checkout_that_moved_is_left_to_it(world):
    world.commit({"swarm.toml": TEAM})
    second, third = world.root / "second", world.root / "third"
    world.git("worktree", "add", second, "-b", "other")
    (provide(second) / "draft").write_text("x")
    second.rename(third)
    world.git("worktree", "repair", third)
    world.swarm("create", "t")
    closed = world.json("down", "--clean", "-s", "t")
    assert (closed["worktrees_removed"], closed["branches_deleted"]) == ([], [])
    assert "which is not there now" in world.run("swarm", "up").stdout
    assert world.git("status", "--porcelain", cwd=provide(third)) == "?? draft\n"


def test_a_worktree_that_the_user_made_in_swarms_place_stays(world, dev):
    world.git("worktree", "add", "-b", "swarm/t/mine", dev.parent / "mine")
    closed = world.json("down", "--clean")
    assert closed["worktrees_removed"] == ["Dev"]
    assert closed["worktrees_kept"] == [
        {"name": "mine", "reason": "nothing shows that swarm made it"}
    ]


def test_the_next_cleaning_finishes_an_interrupted_one(world, dev):
    (dev.parent / ".Dev.unfinished").touch()
    (dev / "a.txt").unlink()
    (dev / "dev.txt").write_text("edited since")
    assert "only there: dev.txt" in world.swarm("down", "--clean")
    (dev / "dev.txt").unlink()
    assert "Removed Dev's worktree" in world.swarm("down", "--clean")
    assert os.listdir(dev.parent) == [".gitignore"]


def test_merging_in_a_moved_project_names_the_swarm_to_choose(world, dev):
    moved = world.project.rename(world.root / "moved")
    error = world.swarm("merge", cwd=moved, code=1)
    assert error == f'No member of swarm "default" has a branch in {moved}. Try --swarm t.\n'
    assert world.json("merge", "--swarm", "t", cwd=moved)["merged"] == ["Dev"]
