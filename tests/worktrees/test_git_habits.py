"""Repositories as people have them: hooks, filters, partial checkouts and other owners."""

import os
import shutil

import pytest

from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.commands import Options
from swarm_bus.worktrees import Worktrees, commit_access
from tests.support import CACHE, need
from tests.support.players import Players, run
from tests.support.runs import report, write_team
from tests.worktrees.test_setup import team
from tests.worktrees.test_worktrees import TAG, provide, shell


@pytest.fixture(autouse=True)
def project(world, request):
    if "hosts" not in request.fixturenames:
        request.getfixturevalue("stub")
    world.commit({".gitignore": "ignored/\nswarm.toml\n", "a.txt": "base\n"})


def hook(world, text, folder=".git/hooks"):
    (world.project / folder).mkdir(exist_ok=True)
    shutil.copy(world.script("hook", text), world.project / folder / "post-checkout")


def is_dirty(world):
    return Worktrees(str(world.project), "t").of("Dev").is_dirty()


@pytest.mark.parametrize("command", ["spawn --name New --worktree", "merge", "down --clean"])
@pytest.mark.parametrize("fault", ["owner", "settings"])
def test_git_gives_its_own_reason(world, command, fault):
    team(world)
    world.swarm("up")
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"} if fault == "owner" else {}
    if fault == "settings":
        (world.project / ".git/config").write_text("[broken")
    reason = "safe.directory" if fault == "owner" else "bad config line"
    assert reason in world.swarm(*command.split(), env=env, code=1)


def test_setup_may_need_what_the_checkout_hook_makes(world):
    hook(world, 'echo "$@" >> hooked')
    folder = team(world, setup="test -e hooked")
    world.swarm("up")
    commit = world.git("rev-parse", "HEAD").strip()
    assert (folder / "hooked").read_text() == f"{'0' * 40} {commit} 1\n"
    assert world.json("down", "--clean")["worktrees_removed"] == ["Dev"]


def test_a_checkout_hook_that_fails_is_named_and_tried_again(world):
    hook(world, 'cat "$HOME/needed" > hooked')
    folder = team(world)
    for _ in range(2):
        done = world.run("swarm", "up")
        assert done.returncode == 1
        assert "the post-checkout hook exited with status 1" in done.stdout + done.stderr
    (world.home / "needed").write_text("1")
    world.swarm("up")
    assert (folder / "hooked").read_text() == "1"


def test_each_cache_that_goes_is_named(world):
    folder = team(world)
    world.swarm("up")
    shell(world, f"mkdir -p ignored/out/__pycache__; {TAG} ignored/out/CACHEDIR.TAG", folder)
    shell(
        world, "touch ignored/out/results.csv; mkdir __pycache__; touch __pycache__/a.pyc", folder
    )
    said = world.swarm("down", "--clean").splitlines()
    assert [line for line in said if "cache" in line] == [
        f"Deleted the cache {folder}/__pycache__",
        f"Deleted the cache {folder}/ignored/out",
    ]


def test_commits_that_a_member_dropped_outlast_its_worktree(world):
    folder = team(world)
    world.swarm("up")
    for text in ("first", "second"):
        world.commit({"a.txt": text}, folder)
        world.git("reset", "--hard", "HEAD~", cwd=folder)
    assert world.json("down", "--clean")["branches_deleted"] == ["swarm/t/Dev"]
    world.git("gc", "--prune=now")
    kept = world.git("rev-list", "--walk-reflogs", "refs/swarm/dropped").split()
    assert {world.git("show", f"{commit}:a.txt") for commit in kept} >= {"first", "second"}
    assert world.git("rev-list", "--all", "^main") == ""


@pytest.mark.parametrize("command", ["diff Dev", "merge", "report", "down --clean"])
def test_looking_at_a_worktree_runs_the_users_copy_of_a_filter(world, command):
    world.commit({"tidy.sh": "tr -d '#'", ".gitattributes": "a.txt filter=tidy\n"})
    world.git("config", "filter.tidy.clean", "sh tidy.sh %f")
    folder = team(world)
    world.swarm("up")
    world.commit({"tidy.sh": 'touch "$TEST_WORLD/ran"; cat'}, folder)
    world.swarm("merge")
    (world.root / "ran").unlink(missing_ok=True)
    os.utime(folder / "a.txt", (1, 1))  # git will want to read it
    world.swarm(*command.split())
    assert not (world.root / "ran").exists()
    assert folder.exists() == (command != "down --clean")


def test_a_tracked_file_that_setup_rewrites_is_nobodys_work(world):
    folder = team(world, setup="echo more >> a.txt")
    world.swarm("up")
    assert not is_dirty(world)
    (folder / "a.txt").write_text("the member's")
    assert is_dirty(world)
    (folder / "a.txt").write_text("base\nmore\n")
    assert world.json("down", "--clean")["worktrees_removed"] == ["Dev"]


@pytest.mark.parametrize("script", ["echo edit > lib.txt", "touch new.txt", "rm lib.txt"])
def test_a_change_in_a_submodule_counts_as_uncommitted(world, script):
    (library := world.root / "library").mkdir()
    world.commit({"lib.txt": "1", ".gitignore": "built\n"}, library)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    world.commit({})
    folder = team(world, setup="touch lib/made")
    world.swarm("up")
    (folder / "lib/built").touch()
    assert not is_dirty(world)
    shell(world, script, folder / "lib")
    assert world.json("merge")["uncommitted"] == ["Dev"]


def use_lfs(world):
    need("git-lfs")
    world.git("lfs", "install")
    world.git("lfs", "track", "*.bin")
    world.commit({"old.bin": "old"})


def test_large_files_are_checked_out_checked_merged_and_cleared(world):
    use_lfs(world)
    folder = team(world, check="grep -q old old.bin && grep -q large new.bin")
    world.swarm("up")
    world.commit({"old.bin": "old" * 5000, "new.bin": "large" * 5000}, folder)
    os.utime(folder / "old.bin", (1, 1))
    merged = world.json("merge")
    assert (merged["merged"], merged["uncommitted"]) == (["Dev"], [])
    assert "git-lfs" in world.git("show", "swarm-merged/t:new.bin")
    assert world.json("down", "--clean")["worktrees_removed"] == ["Dev"]
    world.git("merge", "swarm-merged/t")
    assert (world.project / "new.bin").read_text() == "large" * 5000
    assert world.git("status", "--porcelain") == ""


def in_codex_sandbox(world, folder, script):
    access = commit_access.open_access(Worktrees(str(world.project), "t"), "Dev")
    options = Options(None, False, (), access=access, folder=str(folder), env=os.environ)
    given = HOSTS["codex"].commands.interactive(options).arguments[1:-1]
    done = world.run("codex", "sandbox", *given, "--", "sh", "-ec", script, cwd=folder)
    assert done.returncode == 0, done.stderr


def test_codex_commits_a_large_file(world, hosts):
    use_lfs(world)
    in_codex_sandbox(world, provide(world.project), "echo 1 > new.bin; git add .; git commit -m x")
    world.git("merge", "swarm/t/Dev")
    assert "git-lfs" in world.git("show", "HEAD:new.bin")
    assert (world.project / "new.bin").read_text() == "1\n"


def test_codex_resolves_a_conflict_where_git_records_resolutions(world, hosts):
    folder = provide(world.project)
    world.commit({"a.txt": "the user's\n"})
    world.git("config", "rerere.enabled", "true")
    script = "echo 1 > a.txt; git commit -am x; ! git merge main; echo 2 > a.txt; git commit -am y"
    in_codex_sandbox(world, folder, script)
    assert world.git("rev-parse", "swarm/t/Dev^2") == world.git("rev-parse", "main")
    assert not (world.project / ".git/rr-cache").exists()


def test_codex_signs_with_a_key_file(world, hosts):
    sign_with_ssh(world)
    in_codex_sandbox(world, provide(world.project), "echo 1 > a.txt; git commit -am x")
    assert "gpgsig" in world.git("cat-file", "commit", "swarm/t/Dev")


def sign_with_ssh(world):
    need("ssh-keygen")
    shell(world, "ssh-keygen -q -t ed25519 -N '' -f ~/key", world.project)
    world.git("config", "user.signingkey", world.home / "key")
    world.git("config", "gpg.format", "ssh")
    world.git("config", "commit.gpgsign", "true")


@pytest.mark.parametrize("needs", ["./ignored/helper", "$(dirname $0)/ignored/helper"])
def test_a_checkout_hook_may_need_what_setup_makes(world, needs):
    hook(world, f'. "{needs}"; touch ignored/hooked', ".husky")
    world.commit({})
    world.git("config", "core.hooksPath", ".husky")
    setup = "mkdir ignored .husky/ignored; touch ignored/helper .husky/ignored/helper"
    folder = team(world, setup=setup, check="test -e ignored/hooked")
    world.swarm("up")
    assert (folder / "ignored/hooked").exists()
    world.commit({"a.txt": "work"}, folder)
    merged = world.json("merge")
    assert (merged["merged"], merged["checked"]) == (["Dev"], True)


@pytest.mark.parametrize("clone", ["--filter=blob:none --sparse", "--depth=1"])
def test_a_partial_checkout_is_checked_whole_and_cleared(world, clone):
    for part in ("near", "far"):
        (world.project / part).mkdir()
        world.commit({f"{part}/code": part})
    world.git("config", "uploadpack.allowFilter", "true")
    shell(world, "mkdir ../origin; mv .git .gitignore * ../origin", world.project)
    shell(world, f"git clone {clone} file://{world.root}/origin .", world.project)
    shell(world, "git sparse-checkout set near", world.project)
    folder = team(world, check="grep far far/code && grep work near/code")
    world.swarm("up")
    assert not (folder / "far").exists()
    world.commit({"near/code": "work"}, folder)
    assert world.json("diff", "Dev")["files"] == ["near/code"]
    assert world.json("merge")["checked"]
    assert world.json("down", "--clean")["worktrees_removed"] == ["Dev"]
    assert not (world.project / "far").exists()


def test_a_report_says_why_it_has_no_branches(world):
    team(world)
    world.swarm("up")
    assert "safe.directory" in world.swarm("report", env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})


@pytest.mark.parametrize("flag", ["", "--no-stash"])
def test_codex_commits_under_lint_staged_or_the_run_says_why_not(world, hosts, flag):
    program = need("lint-staged", CACHE / "node_modules/.bin")
    world.commit({".lintstagedrc": '{"*.txt": "true"}'})
    shutil.copy(world.script("hook", f"{program} {flag}"), world.project / ".git/hooks/pre-commit")
    shell(world, "echo mine > a.txt; git stash", world.project)
    stash = world.git("stash", "list")
    write_team(world, {"name": "Dev", "agent": "codex", "worktree": True}, check="true")
    Players(hosts, {"Dev": {"go": run("echo work > a.txt; git commit -am work")}})
    found = report(world, "--prompt", "go", code=0 if flag else 1)
    if flag:
        assert world.git("show", f"{found['commit']}:a.txt") == "work\n"
    else:
        assert "lint-staged cannot use your stash" in found["error"]
    assert world.git("stash", "list") == stash
