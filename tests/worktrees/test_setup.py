"""A team's `base` and `setup`, and what `down --clean` makes of a prepared worktree."""

import json
import os
import signal

import pytest

from swarm_bus.worktrees import setup
from tests.support import wait_for
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")
BUILD = "mkdir -p deps/bin; cat .env > deps/lib; ln -sfn ../lib deps/bin/x; echo 1 > made.lock"


def team(world, names=("Dev",), more="", **top):
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in top.items())
    members = "".join(f'[[agents]]\nname = "{name}"\nworktree = true\n' for name in names)
    (world.project / "swarm.toml").write_text(f'name = "t"\n{keys}{members}{more}')
    return world.project / ".swarm/worktrees/t" / names[0]


@pytest.fixture(autouse=True)
def project(world):
    world.commit({".gitignore": ".env\ndeps/\nswarm.toml\n", ".worktreeinclude": ".env\n"})
    (world.project / ".env").write_text("key")


def test_setups_run_side_by_side_and_once_and_before_anyone_starts(world):
    meet = f"touch {world.root}/at-$(basename $PWD); until ls {world.root}/at-A {world.root}/at-B"
    setup = f"{BUILD}; {meet}; do sleep 0.05; done; echo >> ../runs; test ! -e {world.root}/Lead"
    folder = team(world, "AB", '[[agents]]\nname = "Lead"\n', setup=setup)
    said = world.swarm("up")
    assert said.startswith("A: running setup\nB: running setup\n")
    assert (said.count(": setup took"), said.count("joined swarm")) == (2, 3)
    assert (folder / "deps/bin/x").read_text() == "key"
    assert not (world.project / "deps").exists()
    world.swarm("restart", "A")
    world.swarm("down")
    assert "setup" not in world.swarm("up")
    assert (folder.parent / "runs").read_text() == "\n\n"


def test_a_long_setup_says_how_far_it_is(world, monkeypatch):
    monkeypatch.setattr(setup, "_REPORT_EVERY", 0.05)
    folder = team(world, setup="echo a; echo fetching; until test -e seen; do sleep 0.05; done")
    lines = []

    def news(line):
        lines.append(line)
        if line.endswith(" s. fetching"):
            (folder / "seen").touch()

    assert world.bus().up(news=news)[0].state == "joined"
    assert lines[-1].startswith("Dev: setup took")


def test_nobody_starts_where_setup_failed_and_the_next_up_tries_again(world):
    setup = 'test -n "$OK" || { echo "no $TOKEN for $PORT"; cat .env >&2; grep -q good .env; }'
    others = (
        'env = {TOKEN = "s3cret-value", PORT = 1}\n[[agents]]\nname="B"\nworktree=true\nenv.OK="1"'
    )
    folder = team(world, more=others, setup=setup)
    done = world.run("swarm", "up")
    shown = (
        f'"Dev" failed: setup exited with status 1, in {folder}.\n    no [TOKEN] for 1\n    key\n'
    )
    assert (done.returncode, shown in done.stdout) == (1, True)
    assert [member["name"] for member in world.json("members")] == ["B"]
    again = json.loads(world.run("swarm", "--json", "up").stdout)
    assert (again[0]["state"], again[0]["output"]) == ("failed", "no [TOKEN] for 1\nkey")
    (world.project / ".env").write_text("good")
    assert '"Dev" joined' in world.swarm("up")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_setup_that_is_cut_short_ends_and_runs_again(world, number):
    held = world.root / "held"
    held.touch()
    folder = team(world, setup=f"touch begun; test ! -e {held} || sleep 4321; {BUILD}")
    up = world.start("swarm", "up")
    wait_for((folder / "begun").exists)
    assert "still preparing" in world.swarm("spawn", "--name", "Dev", "--worktree", code=1)
    (folder / "begun").unlink()
    assert "it is being prepared" in world.swarm("down", "--clean")
    up.send_signal(number)
    assert up.wait(20)
    wait_for(lambda: not world.processes("sleep 4321"))
    held.unlink()
    assert '"Dev" joined' in world.swarm("up")
    assert (folder / "deps/lib").exists()
    assert "Removed Dev's worktree" in world.swarm("down", "--clean")


def test_a_member_cannot_have_setup_run_on_its_own_commits(world):
    """A sandbox lets it delete its index, and a crash has it restarted."""
    folder = team(world, setup="cat build.sh >> ~/ran || true")
    world.swarm("up")
    world.commit({"build.sh": "the member's"}, folder)
    (world.project / ".git/worktrees/Dev/index").unlink()
    world.swarm("restart", "Dev")
    assert (world.home / "ran").read_text() == ""


def test_a_restart_prepares_a_worktree_that_has_been_removed(world):
    folder = team(world, setup=f"{BUILD}; echo oh no; test ! -e {world.root}/broken")
    world.swarm("up")
    world.swarm("down", "--clean")
    (world.root / "broken").touch()
    assert "It said: oh no" in world.swarm("restart", "Dev", code=1)
    (world.root / "broken").unlink()
    world.swarm("restart", "Dev")
    assert (folder / "deps/lib").exists()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo rotated > ../../../../.env; rm deps/bin/x", None),
        ("cp -p deps/lib old; printf KEY > deps/lib; touch -r old deps/lib; rm old", "deps/lib"),
        ("echo mine >> .env", "only there: .env"),
        ("echo mine > deps/notes", "only there: deps/notes"),
        ("ln -sfn elsewhere deps/bin/x", "only there: deps/bin/x"),
        ("echo 2 > made.lock", "uncommitted changes"),
    ],
)
def test_what_was_copied_or_set_up_goes_unless_it_has_changed(world, script, reason):
    folder = team(world, setup=BUILD)
    world.swarm("up")
    assert world.run("sh", "-ec", script, cwd=folder).returncode == 0
    assert (reason or "Removed Dev's worktree") in world.swarm("down", "--clean")
    assert folder.exists() == bool(reason)


def test_what_was_there_before_setup_is_not_setups(world):
    folder = team(world)
    world.swarm("up")
    world.swarm("down")
    (folder / "deps").mkdir()
    (folder / "deps/mine").write_text("the member's")
    team(world, setup=f"{BUILD}; echo more >> deps/mine")
    world.swarm("up")
    assert "only there: deps/mine\n" in world.swarm("down", "--clean")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("touch lib.txt; git status", None),
        ("echo edit > lib.txt", "it has uncommitted changes"),
        ("echo edit > lib.txt; git stash", "it has submodules"),
        ("git switch -c mine; git commit --allow-empty -m x; git switch -d -", "it has submodules"),
    ],
)
def test_a_spawned_member_has_submodules_which_go_unless_they_hold_work(world, script, reason):
    (library := world.root / "library").mkdir()
    world.commit({"lib.txt": "1"}, library)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    world.commit({})
    folder = team(world)
    world.swarm("spawn", "-s", "t", "--name", "Dev", "--worktree")
    assert ((folder / "lib/lib.txt").read_text(), (folder / ".env").read_text()) == ("1", "key")
    assert world.run("sh", "-ec", script, cwd=folder / "lib").returncode == 0
    assert (reason or "Removed Dev's worktree") in world.swarm("down", "--clean", "-s", "t")
    assert world.git("status", "--porcelain") == ""


def test_swarm_runs_nothing_that_a_repository_inside_a_worktree_names(world):
    folder = team(world)
    world.swarm("up")
    (inner := folder / "inner").mkdir()
    world.commit({"a.txt": "1"}, inner)
    world.commit({".gitmodules": '[submodule "inner"]\npath = inner\nurl = ./inner\n'}, folder)
    world.git("config", "core.fsmonitor", f"touch {world.root}/ran; false", cwd=inner)
    world.swarm("merge")
    (folder / "draft").touch()
    world.swarm("diff", "Dev")
    (folder / "draft").unlink()
    assert "only there: inner/" in world.swarm("down", "--clean")
    assert not (world.root / "ran").exists()


def test_branches_start_from_the_base_and_go_if_they_stay_there(world):
    world.git("switch", "-c", "develop")
    world.commit({"next.txt": "1"})
    world.git("switch", "main")
    world.git("clone", "--bare", world.project, world.root / "origin")
    world.git("remote", "add", "--fetch", "origin", world.root / "origin")
    world.git("branch", "-D", "develop")
    team(world, base="develop")
    assert 'Did you mean "origin/develop"?' in world.swarm("up", code=1)
    folder = team(world, "AB", base="origin/develop")
    world.swarm("up")
    assert "next.txt" in os.listdir(started(world, "B")["cwd"])
    assert "swarm/t" not in (world.project / ".git/config").read_text()
    world.commit({"a.txt": "1"}, folder)
    closed = world.json("down", "--clean")
    assert (closed["worktrees_removed"], closed["branches_deleted"]) == (["B"], ["swarm/t/B"])


@pytest.mark.parametrize(
    "top", [{"base": "--all"}, {"base": "^main"}, {"base": "a\0"}, {"setup": "a\0"}, {"setup": []}]
)
def test_a_bad_base_or_setup_changes_nothing(world, top):
    team(world, **top)
    assert "Line 2: " in world.swarm("up", code=1)
    assert not (world.project / ".swarm").exists()
