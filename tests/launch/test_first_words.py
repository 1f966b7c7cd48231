"""What a member has at its start: its prompt, its mail, and no more freedom than it is given."""

import json

import pytest

from tests.launch.test_real_spawn import tab_of
from tests.support import wait_for
from tests.support.players import Players, say
from tests.support.runs import finish, write_team
from tests.support.terminals import TmuxServer


def test_a_custom_command_in_a_tab_gets_its_job_as_mail(world):
    write_team(world, {"name": "A", "command": "cat"})
    world.swarm("up", "--set", "prompt=Count the files.")
    world.swarm("restart", "A")
    assert [each["body"] for each in world.json("inbox", "--as", "A")] == ["Count the files."]


@pytest.mark.thorough
def test_mail_of_a_turn_that_gemini_takes_back_comes_again(world, hosts):
    write_team(world, {"name": "A", "agent": "gemini"})
    players = Players(hosts, {"A": {"first job": say("One."), "second job": [{"HOLD": ""}]}})
    finish(world, "--prompt", "first job")
    running = world.start("swarm", "run", "--resume", "1", "--prompt", "second job")
    wait_for(lambda: "second job" in players.conversation("A"), 60)
    running.terminate()
    running.wait()
    held = len(players.requests["A"])
    finish(world, "--resume", "1")
    assert "second job" in json.dumps([each.body for each in players.requests["A"][held:]])


@pytest.mark.thorough
def test_copilot_does_not_stay_autonomous_once_that_is_taken_away(world, hosts):
    world.swarm("install", "--host", "copilot")
    tmux = TmuxServer(world)
    tmux.open()
    write_team(world, {"name": "Bob", "agent": "copilot", "autonomous": True}, name="default")
    world.swarm("up", env=tmux.outside)
    hosts.running_in("copilot", tab_of(tmux, "Bob")).await_rest()
    world.swarm("down")
    write_team(world, {"name": "Bob", "agent": "copilot"}, name="default")
    world.swarm("up", env=tmux.outside)
    bob = hosts.running_in("copilot", tab_of(tmux, "Bob"))
    bob.await_rest()
    bob.submit("RUN{{touch made}}")
    bob.until(lambda: bob.results() or world.bus().member("Bob").state == "blocked")
    assert not (world.project / "made").exists()
