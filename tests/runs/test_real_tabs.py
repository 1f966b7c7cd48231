"""Runs in tabs, with the real Claude Code."""

import json

import pytest

from tests.launch.test_real_spawn import tab_of
from tests.runs.test_detached import reboot
from tests.support import wait_for
from tests.support.players import Players, commit, run, say
from tests.support.runs import awaited, notifications, write_team

GIT = ["Bash(git add *)", "Bash(git commit *)", "Bash(touch *)"]
HOLD = [{"HOLD": ""}]


@pytest.fixture
def up(world, hosts, tmux):
    world.swarm("install", "--host", "claude")
    world.commit({"a": "a"})
    tmux.open()
    return lambda *args: world.swarm("up", *args, env=tmux.outside)


def states(world):
    return [each["state"] for each in world.json("runs")]


def test_a_busy_team_queues_the_next_run_which_starts_anew(world, hosts, tmux, up):
    told = notifications(world)
    builder = {"name": "A", "worktree": True, "allowed_tools": GIT}
    check = "until [ -e ~/go ]; do sleep 0.05; done; [ ! -e bug ]"
    write_team(world, builder, check=check, name="default")
    cues = {
        "First job": [*run("touch one bug"), *commit("One"), *say("Built.")],
        "not finished": [*run("git commit -m Mend --allow-empty"), *say("Tried.")],
        "Second job": [*run("touch two"), *commit("Two"), *say("Built two.")],
    }
    players = Players(hosts, {"A": cues})
    assert "Run 1 has started" in up("--prompt", "First job")
    assert "Run 2 is queued" in up("--set", "prompt=Second job")
    assert "Run 2 is queued" in up("--prompt", "Second job")
    assert "Run 3 is queued" in up("--prompt", "Third job")
    world.swarm("run", "--cancel", "3")
    assert states(world) == ["running", "queued", "cancelled"]
    pane = world.pane_of("A")
    (world.home / "go").touch()

    second = awaited(world, 2, timeout=150)
    assert (second["result"], second["checked"]) == ("Built two.", True)
    assert world.git("ls-tree", "--name-only", second["branch"]).split() == ["a", "two"]
    assert "First job" not in players.conversation("A")
    assert world.pane_of("A") == pane
    first = awaited(world, 1, code=1)
    assert first["left_out"] == [{"name": "A", "reason": "check"}]
    wait_for(lambda: len(told()) == 3)
    assert [(each["run"], each["state"]) for each in told()] == [
        (3, "cancelled"),
        (1, "failed"),
        (2, "done"),
    ]


def test_the_files_prompt_is_one_run_whose_report_outlasts_down(world, hosts, up):
    write_team(world, {"name": "A", "prompt": "You lead."}, prompt="The job")
    players = Players(hosts, {"A": {"The job": say("I could not start.")}})
    up()
    assert awaited(world, 1)["result"] == "I could not start."
    up()
    world.swarm("down")
    up()
    assert states(world) == ["done"]
    assert "I could not start." in world.swarm("report", "--run", "1")
    assert world.json("members")[0]["state"] in ("idle", "unknown")
    assert len(players.requests["A"]) == 1


@pytest.mark.parametrize("end", ["reboot", "terminal", "down"])
def test_it_goes_on_after_its_tabs_have_gone(world, hosts, tmux, up, end):
    told = notifications(world)
    write_team(world, {"name": "A"})
    players = Players(hosts, {"A": {"The job": [*run("ls"), *HOLD], "started again": say("Done.")}})
    up("--prompt", "The job")
    wait_for(lambda: len(players.requests["A"]) == 2)
    if end == "reboot":
        reboot(world)
        world.swarm("swarms")
    elif end == "terminal":
        tmux.stop()
    else:
        world.swarm("down")
        assert states(world) == ["failed"]
        assert "Run 1 goes on" in up("--prompt", "The job")
    wait_for(lambda: any(each["state"] == "done" for each in told()), 90, world.log)
    assert awaited(world, 1)["result"] == "Done."
    assert states(world) == ["done"]


def test_cancelling_stops_the_work_and_keeps_the_tabs(world, hosts, up):
    write_team(world, {"name": "A"})
    players = Players(hosts, {"A": {"The job": [*run("swarm task add Part --to A"), *HOLD]}})
    up("--prompt", "The job")
    wait_for(lambda: len(players.requests["A"]) == 2)
    assert world.json("run", "--cancel", "1")["state"] == "cancelled"
    assert [each["state"] for each in world.json("task", "list", "--all")] == ["cancelled"]
    wait_for(lambda: world.bus().member("A").state == "idle")


def test_a_cleared_lead_is_briefed_with_the_request(world, hosts, tmux, up):
    write_team(world, {"name": "A"})
    model = hosts.models["claude"]
    up("--prompt", "Mend the roof.")
    awaited(world, 1)
    world.swarm("task", "add", "Keep the run going", "--to", "A")
    world.swarm("run", "--resume", "1", "--detach", "--prompt", "Use slate.")
    lead = hosts.running_in("claude", tab_of(tmux, "A", "t"))
    lead.hears("Use slate.")
    lead.await_rest()
    lead.submit("/clear")
    lead.await_forgetting("/clear")
    lead.say("Where were we?")
    conversation = json.dumps(model.turns()[-1].body)
    assert "Mend the roof." in conversation
    assert "Use slate." in conversation
