"""What `members` says of where each one works, and on what."""

import os

import pytest

from swarm_bus.system.checkouts import branch_at
from tests.support import wait_for
from tests.support.hooked import fire


def test_a_member_shows_its_place_process_and_tasks(world, puppet, alice):
    world.commit({"a.txt": "1"})
    world.git("worktree", "add", "-b", "fix/login", world.root / "a tree")
    world.swarm("install", "--host", "claude")
    for title in ("one", "two", "three"):
        alice.tasks.add(title, to="Bob")
    alice.tasks.cancel(2)
    bob = alice.member("Bob")
    assert (bob.cwd, bob.branch, bob.tasks) == (str(world.project), "main", (1, 3))
    assert bob.pid in [process.pid for process in world.processes(str(puppet.control))]
    assert "task 1, 3" in world.swarm("members")
    fire(puppet, "prompt", cwd=str(world.root / "a tree"))
    assert alice.member("Bob").branch == "fix/login"
    puppet.quit()
    wait_for(lambda: alice.member("Bob").state == "gone")
    assert alice.member("Bob").pid is None


def test_since_is_when_the_state_began(world, puppet, alice):
    world.swarm("install", "--host", "claude")
    assert alice.member("Bob").since is None
    fire(puppet, "prompt")
    began = alice.member("Bob").since
    fire(puppet, "prompt")
    assert alice.member("Bob").since == began
    fire(puppet, "stop")
    assert alice.member("Bob").since > began


def test_a_folder_whose_name_is_not_utf8_does_not_stop_a_join(world):
    folder = world.project / os.fsdecode(b"caf\xe9")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this file system has no such names")
    assert world.json("join", "Ann", "-s", "x", cwd=folder)["cwd"].endswith("caf?")


def test_a_branch_is_given_only_where_one_is_checked_out(world):
    assert branch_at(str(world.project)) is None
    world.commit({"a.txt": "1"})
    (world.project / "src").mkdir()
    assert branch_at(str(world.project / "src")) == "main"
    assert branch_at(str(world.project / "deleted")) is None
    world.git("switch", "--detach")
    assert branch_at(str(world.project)) is None
