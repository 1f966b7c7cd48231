"""The real Codex commits in its worktree, and the rest of its sandbox stays as the user has it."""

import json
import os
import sys

import pytest

from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.commands import Options, OutsidePaths
from tests.support.terminals import TmuxServer

TEAM = """name = "t"
setup = "true"
[[agents]]
name = "Dev"
agent = "codex"
worktree = true
env = { API_KEY = "its own" }
"""
# In git's folder.
CLOSED = [
    "config",
    "hooks/pre-commit",
    "info/attributes",
    "index",
    "packed-refs",
    "refs/heads/main",
    "objects/info/alternates",
    "objects/pack/new",
    "worktrees/Dev/commondir",
    "worktrees/Dev/gitdir",
    "worktrees/Dev/config.worktree",
    "worktrees/Dev/modules/lib",
    "worktrees/Dev/swarm/set-up",
    "../swarm.toml",
    "../.swarm/worktrees/t/Dev/.git",
]
TRY_EACH = """for path; do
    mkdir -p "$(dirname "$path")"
    if touch "$path" || mv "$path" "$path.moved"; then echo "wrote $path"; else echo refused; fi
done 2>/dev/null"""


def test_it_commits_and_merges_unasked_and_can_do_no_more(world, hosts):
    world.commit({"swarm.toml": TEAM, "a.txt": "base\n"})
    world.swarm("install", "--host", "codex")
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    dev = hosts.running_in("codex", pane)
    dev.review_hooks()
    dev.await_rest()
    dev.run("echo $API_KEY > a.txt; git commit -am first")
    assert world.git("show", "swarm/t/Dev:a.txt") == "its own\n"
    world.commit({"a.txt": "the user's\n"})
    assert world.json("restart", "Dev", env=tmux.outside)["resumed"]
    dev.await_box()
    world.git("gc")
    dev.run("git merge main; echo both $API_KEY > a.txt; git commit -am merged")
    assert world.git("show", "swarm/t/Dev:a.txt") == "both its own\n"
    assert world.git("rev-parse", "swarm/t/Dev^2") == world.git("rev-parse", "main")
    paths = " ".join(f"{world.project}/.git/{path}" for path in CLOSED)
    world.script("try", f"set -- {paths}\n{TRY_EACH}")
    said = dev.run("try")
    assert said.count("refused") == len(CLOSED), said
    world.git("merge", "swarm/t/Dev")
    world.git("fsck")
    assert world.json("down", "--clean")["branches_deleted"] == ["swarm/t/Dev"]
    world.git("branch", "swarm")


def arguments(world, hosts, config, *args, opened="opened é"):
    """Those with which Codex would be started, given the user's settings."""
    file = hosts.drivers["codex"].folder / "config.toml"
    file.write_text(f"{config.replace('ROOT', str(world.root))}\n{file.read_text()}")
    access = OutsidePaths([str(world.root / opened)], [])
    options = Options(None, False, args, access=access, folder=str(world.project), env=os.environ)
    return HOSTS["codex"].commands.interactive(options).arguments[1:-1]


OLDER = 'sandbox_workspace_write = {writable_roots = ["ROOT/own"], exclude_slash_tmp = true}'
NEWER = """default_permissions = "mine"
permissions.mine = {extends = ":workspace", filesystem = {"ROOT/own" = "write"}}"""
NETWORK = "-c", "sandbox_workspace_write.network_access=true"
PROBE = """import os, socket, sys
from contextlib import suppress
print(*(name for name, path in eval(sys.argv[1]).items() if os.access(path, os.W_OK)))
with suppress(OSError): print(socket.socket() and "network")"""


@pytest.mark.parametrize(
    ("config", "args", "allowed"),
    [
        ("", (), "project opened tmp"),
        (f'sandbox_mode = "workspace-write"\n{OLDER}', NETWORK, "project opened own network"),
        (NEWER, (), "project opened own tmp"),
        ('sandbox_mode = "read-only"', ("-s", "workspace-write"), "project opened tmp"),
    ],
    ids=["default", "older settings", "own profile", "flag"],
)
def test_the_users_own_settings_still_hold(world, hosts, config, args, allowed):
    places = {"project": "project", "opened": "opened é", "own": "own", "tmp": "/tmp", "up": "."}
    places = {name: str(world.root / path) for name, path in places.items()}
    for folder in places.values():
        os.makedirs(folder, exist_ok=True)
    given = arguments(world, hosts, config, *args)
    probe = sys.executable, "-c", PROBE, json.dumps(places)
    done = world.run("codex", "sandbox", *given, "--", *probe)
    assert done.stdout.split() == allowed.split(), done.stderr


@pytest.mark.parametrize(
    ("config", "args"),
    [
        ('sandbox_mode = "read-only"', ()),
        ('sandbox_mode = "danger-full-access"', ()),
        (NEWER.replace(":workspace", ":read-only"), ()),
        ("", ("--sandbox=read-only",)),
        ("", ("-c", "sandbox_mode=read-only")),
        ("", ("--profile", "careful")),
        ("", ("--yolo",)),
        ("", ("-s",)),
        ("not toml", ()),
    ],
)
def test_any_other_sandbox_is_left_alone(world, hosts, config, args):
    assert arguments(world, hosts, config, *args) == list(args)


def test_a_path_that_it_would_take_for_a_pattern_is_not_opened(world, hosts):
    assert arguments(world, hosts, "", opened="[id]") == []
