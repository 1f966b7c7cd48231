import os
import shlex
import time

import psutil
import pytest

from swarm_bus import terminals
from swarm_bus.members import roster
from swarm_bus.terminals.base import ArrangesWorkspaces
from tests.support import wait_for
from tests.support.drivers import drivers_with
from tests.support.puppet import Puppet
from tests.support.stubs import STUB, started, use_warp

NASTY = """a b 'c' "d" #{e} $(touch pwned) `touch pwned` {{x}} \\n 李雷;"""

pytestmark = pytest.mark.usefixtures("stub")
with_workspaces = pytest.mark.parametrize(
    "terminal", drivers_with(ArrangesWorkspaces), indirect=True
)


def test_spawning_beside_the_caller(world, terminal):
    lead = Puppet(world, terminal.open()).join("Lead")
    terminal.open()
    has_workspaces = isinstance(terminals.of(world.pane_of("Lead")), ArrangesWorkspaces)

    def arrangement():
        return terminal.focused(), has_workspaces and lead.run("swarm", "workspaces")

    before = arrangement()
    (folder := world.project / NASTY).mkdir()
    order = ["--name", "Dev", "--cwd", folder, "--prompt", NASTY, "--autonomous", "--", "-x", NASTY]
    assert '"Dev" joined swarm "default"' in lead.run("swarm", "spawn", *order)
    child = started(world, "Dev")
    assert child["argv"][0] == "--dangerously-skip-permissions"
    assert child["argv"][2:-1] == ["--allowedTools=mcp__swarm", "-x", NASTY, "--"]
    assert child["argv"][-1].endswith(f"\n{NASTY}")
    assert (child["cwd"], child["env"]["SWARM_HOME"]) == (str(folder), str(world.state))
    assert not [name for name in child["env"] if name.startswith("CLAUDE")]
    assert not list(world.root.rglob("pwned"))
    assert arrangement() == before
    [tab] = [pane for pane in terminal.panes() if pane.title() == "default/Dev"]
    tab.kill()
    assert [member["name"] for member in world.json("reap")] == ["Dev"]
    assert [member["name"] for member in world.json("members")] == ["Lead"]


@with_workspaces
def test_spawning_from_outside_makes_one_workspace(world, terminal):
    terminal.open()
    focus = terminal.focused()
    for name in ("One", "Two"):
        assert world.json("spawn", "--name", name, env=terminal.outside)["state"] == "joined"
    assert [w["title"] for w in world.json("workspaces")].count("swarm-default") == 1
    assert set(focus) <= set(terminal.focused())


def test_with_no_terminal_tmux_is_started_free_of_the_parents_identity(world):
    parent = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "p", "SWARM_NAME": "new.team"}
    said = world.swarm("spawn", env=parent)
    attach = shlex.split(said.rpartition("To see it: ")[2])
    assert '"Lead" joined swarm "new.team"' in said
    assert world.run(*attach[:3], "has-session", *attach[4:]).returncode == 0
    assert "CLAUDE" not in world.run(*attach[:3], "show-environment", "-g").stdout


@with_workspaces
def test_arranging_keeps_delivery_working(world, terminal, alice):
    bob = Puppet(world, terminal.open()).join("Bob")
    terminal.open()
    first, second = world.json("workspaces")
    title = "-r 'x' #{y} $(z);"
    assert world.json("rename-workspace", second["id"], title)["title"].replace("\\", "") == title
    world.swarm("move", "bob", "--workspace", second["id"])
    world.swarm("rename", "Bob", "code", "review")
    assert bob.pane.title() == "code review"
    assert alice.send("Bob", "still there?").deliveries[0].state == "read"
    assert "no workspace" in world.swarm("move", "Bob", "--workspace", "nowhere", code=1)
    assert "not in a pane" in world.swarm("rename", "Alice", "x", code=1)
    bob.run("swarm", "spawn", "--name", "Dev")
    assert terminal.workspace_of(bob.pane.id) == second["id"] != first["id"]
    [dev] = [pane for pane in terminal.panes() if pane.title() == "default/Dev"]
    assert terminal.workspace_of(dev.id) == second["id"]


def test_moving_takes_only_the_members_pane(world, tmux, puppet):
    tmux.tmux("split-window", "-t", puppet.pane.id, "sh")
    tmux.open()
    world.swarm("move", "Bob", "--workspace", "$1")
    assert sorted(tmux.workspace_of(pane.id) for pane in tmux.panes()) == ["$0", "$1", "$1"]


def test_a_failure_is_reported_with_its_reason_and_leaves_no_ghost(world):
    world.script("claude", "echo 'no licence for you' >&2; exit 1")
    assert "no licence for you" in world.swarm("spawn", "--name", "Dev", code=1)
    assert "not a folder" in world.swarm("spawn", "--cwd", "absent", code=1)
    (world.bin / "codex").unlink()
    assert "not on the PATH" in world.swarm("spawn", "--agent", "codex", code=1)
    assert "Cannot find cmux" in world.swarm("spawn", "--terminal", "cmux", code=1)
    assert world.json("members") == []


def test_racing_spawns_respect_the_cap(world):
    world.configure("max_agents = 2")
    world.swarm("create", "default")
    spawns = [world.start("swarm", "spawn") for _ in range(4)]
    assert sorted(spawn.wait() for spawn in spawns) == [0, 0, 1, 1]
    assert "max_agents" in "".join(spawn.stderr.read() for spawn in spawns)


@pytest.mark.parametrize(
    "build", [{"WARP_TERMINAL_SESSION_UUID": "ab" * 16}, {}], ids=["new", "old"]
)
def test_warp(world, build):
    engine = use_warp(world)
    world.env["SWARM_HOME"] = str(world.home / "{{state}} 'x'")
    (sessions := world.home / ".claude/sessions").mkdir(parents=True)
    report = f"""echo '{{"status": "busy"}}' > {sessions}/$$.json"""
    world.script("claude", f"{report}; {STUB}")
    env = {"TERM_PROGRAM": "WarpTerminal", **build}
    assert world.json("spawn", "--name", "Dev", "--prompt", NASTY, env=env)["state"] == "joined"
    assert started(world, "Dev")["argv"][-1].endswith(NASTY)
    assert engine.panes()[0].title() == "default/Dev"
    assert world.json("members")[0]["transport"] == "warp"
    assert not [*world.home.rglob("*.toml"), *world.home.rglob("*.yaml")]
    assert "no way to read" in world.swarm("read", "Dev", code=1)


def age(world, seconds):
    world.database().run("UPDATE agents SET heartbeat = ?", time.time() - seconds)


def test_reaping_needs_proof(world, tmux, puppet, alice):
    Puppet(world, tmux.open()).join("Carol", "--swarm", "other").quit()
    assert world.json("reap") == []
    assert "--force" in world.swarm("reap", "--name", "Alice", code=1)
    assert "--name" in world.swarm("reap", "--force", code=1)
    assert [member["name"] for member in world.json("reap", "--all")] == ["Carol"]
    world.swarm("reap", "--name", "alice", "--force")
    assert [member["name"] for member in world.json("members")] == ["Bob"]


def test_after_eight_hours_asleep_only_the_dead_go(world, tmux, puppet, alice):
    Puppet(world, tmux.open()).join("Carol").quit()
    age(world, roster.GRACE - 60)
    assert len(alice.members()) == 3
    age(world, 8 * 3600)
    world.swarm("--as", "Alice", "send", "Carol", "hello")
    assert alice.member("Carol").state == "gone"
    assert [member.name for member in alice.members()] == ["Bob", "Alice"]


@pytest.mark.parametrize("fault", ["echo 'Permission denied' >&2; exit 1", "exec sleep 60"])
def test_a_probe_that_fails_reaps_nobody(world, puppet, fault):
    age(world, 8 * 3600)
    broken = world.script("tmux", fault)
    assert world.json("members")[0]["state"] == "unknown"
    assert world.json("reap") == []
    broken.unlink()


def test_a_deleted_socket_is_no_death(world, tmux, puppet):
    os.rename(tmux.socket, f"{tmux.socket}.away")
    assert world.json("reap") == []


def test_the_sender_is_told_and_the_next_joiner_inherits(world, tmux, puppet, alice):
    puppet.set(mode="busy")
    alice.send("Bob", "unfinished business")
    puppet.quit()
    [notice] = alice.inbox(wait=30)
    assert notice.body.startswith("Bob has not read your #1 (gone")
    Puppet(world, tmux.open()).join("bob").hears("unfinished business")


def test_spawning_under_a_dead_members_name_is_joining_again(world, puppet, alice):
    alice.tasks.add("half done")
    puppet.run("swarm", "task", "claim")
    puppet.run("swarm", "lease", "a.txt")
    puppet.quit()
    sent = alice.send("Bob", "unfinished business")
    assert "gone" in sent.deliveries[0].reason
    world.swarm("spawn", "--name", "bob")
    assert "tasks came with the name: 1." in started(world, "bob")["argv"][-1]
    assert alice.tasks.show(1).owner == "bob"
    assert world.database().rows("SELECT * FROM leases") == []
    wait_for(lambda: alice.show(sent.id).deliveries[0].reason == "busy")


def test_all_of_a_tab_is_in_the_members_folder(world, tmux):
    tmux.open()
    (folder := world.root / "elsewhere").mkdir()
    world.swarm("spawn", "--name", "Dev", "--cwd", folder, env=tmux.outside)
    pane = world.pane_of("Dev").id
    assert psutil.Process(int(tmux.show(pane, "#{pane_pid}"))).cwd() == str(folder)
    assert tmux.show(pane, "#{pane_current_path}") == str(folder)
