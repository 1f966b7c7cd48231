"""Spawning the real Claude Code and Codex."""

import pytest

from tests.support import wait_for
from tests.support.drivers import DRIVERS
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.stubs import use_warp
from tests.support.terminals import TmuxServer


def tab_of(terminal, name, swarm="default"):
    [pane] = [pane for pane in terminal.panes() if pane.title() == f"{swarm}/{name}"]
    return pane


@pytest.mark.parametrize("name", ["tmux", "cmux-tui"])
def test_claude_spawns_codex_and_they_talk(world, hosts, name):
    world.swarm("install")
    _, start = DRIVERS[name]
    terminal = start(world)
    lead = hosts.start("claude", terminal.open(), "--allowedTools", "Bash(swarm spawn *)")
    said = lead.join("Lead").run("swarm spawn --agent codex --name Dev --prompt 'write the tests'")
    assert '"Dev" is waiting on a dialog' in said  # Codex's review of the new hooks
    assert "dialog open" in lead.run("swarm send Dev 'are you there?'")
    dev = hosts.running_in("codex", tab_of(terminal, "Dev"))
    dev.review_hooks()
    dev.hears("write the tests")
    dev.hears("[SWARM from Lead]: are you there?")
    dev.await_rest()
    dev.run("swarm send Lead 'tests are written'")
    lead.hears("[SWARM from Dev]: tests are written")
    assert world.json("spawn", "--agent", "codex", env=terminal.outside)["state"] == "joined"
    dev.pane.kill()
    assert [member["name"] for member in world.json("reap")] == ["Dev"]


@pytest.mark.parametrize("kind", HOST_DRIVERS)
def test_after_ctrl_z_the_person_can_type_again(world, hosts, kind):
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("spawn", "--agent", kind, "--name", "Dev", env=tmux.outside)
    dev = hosts.running_in(kind, tab_of(tmux, "Dev"))
    dev.await_rest()
    output = world.root / "output"
    output.touch()
    tmux.tmux("pipe-pane", "-t", dev.pane.id, f"cat >> {output}")
    dev.pane.type(dev.driver.suspend_keys)
    gave_up_keyboard, took_it_back = b"\x1b[?2004l", b"\x1b[?2004h"
    dev.until(lambda: took_it_back in output.read_bytes().partition(gave_up_keyboard)[2])
    dev.until(lambda: "z" in dev.box() or dev.pane.type("z"))  # it drops the first keys
    dev.say("still here")


def test_a_folder_trust_dialog_is_left_to_the_user(world, hosts, alice):
    (stranger := world.root / "stranger").mkdir()
    assert alice.spawn("Dev", cwd=str(stranger)).state == "dialog"
    assert alice.send("Dev", "1 y").deliveries[0].reason == "dialog open"
    assert "trust this folder" in alice.read("Dev")


def test_an_agent_in_warp_is_woken_natively(world, hosts, alice):
    world.swarm("install")
    engine = use_warp(world)
    env = {"TERM_PROGRAM": "WarpTerminal", "WARP_TERMINAL_SESSION_UUID": "ab" * 16}
    assert world.json("spawn", "--name", "Dev", env=env)["state"] == "joined"
    dev = hosts.running_in("claude", engine.panes()[0])
    dev.await_rest()
    alice.send("Dev", "wake up")
    dev.hears("[SWARM from Alice]: wake up")


TEAM = """
name = "ridge"
[[agents]]
name = "Lead"
prompt = "Split the work and review it."
[[agents]]
name = "One"
worktree = true
args = ["--allowedTools", "Bash"]
prompt = "RUN{{echo 1 > one.txt && git add . && git commit -m one && swarm send Lead 'one is in'}}"
[[agents]]
name = "Two"
agent = "codex"
worktree = true
autonomous = true
prompt = "RUN{{echo 2 > two.txt && git add . && git commit -m two && swarm send Lead 'two is in'}}"
"""


def test_a_team_comes_up_commits_merges_and_goes_down(world, hosts):
    world.commit({"swarm.toml": TEAM})
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    before = {process.pid for process in world.processes()}
    states = {each["name"]: each["state"] for each in world.json("up", env=tmux.outside)}
    assert states == {"Lead": "joined", "One": "joined", "Two": "dialog"}
    hosts.running_in("codex", tab_of(tmux, "Two", "ridge")).review_hooks()
    lead = hosts.running_in("claude", tab_of(tmux, "Lead", "ridge"))
    lead.hears("[SWARM from One]: one is in")
    lead.hears("[SWARM from Two]: two is in")
    branch = world.json("merge")["branch"]
    assert world.git("ls-tree", "--name-only", branch).split() == [
        "one.txt",
        "swarm.toml",
        "two.txt",
    ]
    assert world.git("status", "--porcelain") == ""
    assert len(world.json("down")["tabs"]) == 3
    wait_for(lambda: {process.pid for process in world.processes()} == before, 10, world.processes)
    assert len(world.json("log")) >= 2
