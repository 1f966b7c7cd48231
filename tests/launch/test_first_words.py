"""What a member has at its start: its prompt, its mail, and no more freedom than it is given."""

import json

import pytest

from swarm_bus.delivery import mailbox
from swarm_bus.store import agent_table
from tests.launch.test_real_spawn import tab_of
from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS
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
    member = {"name": "Bob", "agent": "copilot", "prompt": "hello"}
    world.swarm("install", "--host", "copilot")
    tmux = TmuxServer(world)
    tmux.open()
    write_team(world, member | {"autonomous": True}, name="default")
    world.swarm("up", env=tmux.outside)
    hosts.running_in("copilot", tab_of(tmux, "Bob")).await_rest()
    world.swarm("down")
    write_team(world, member, name="default")
    world.swarm("up", env=tmux.outside)
    bob = hosts.running_in("copilot", tab_of(tmux, "Bob"))
    bob.await_rest()
    bob.submit("RUN{{touch made}}")
    bob.until(lambda: bob.results() or world.bus().member("Bob").state == "blocked")
    assert not (world.project / "made").exists()


@pytest.mark.parametrize("kind", HOST_DRIVERS)
def test_its_first_turn_is_for_a_task_that_is_ready(world, hosts, alice, kind):
    world.swarm("install", "--host", kind)
    tmux = TmuxServer(world)
    first = tmux.open()
    if kind == "codex":
        hosts.start(kind, first, "--no-daemon").submit("/exit")  # the hooks are trusted now
    who = "--name", "Bob", "--agent", kind, "--persona", "You are wary."
    assert world.json("spawn", *who, env=tmux.outside)["state"] == "joined"
    bob = hosts.running_in(kind, tab_of(tmux, "Bob"))
    alice.tasks.add("earlier", to="Alice")
    alice.tasks.add("later", to="Bob", after=[1])
    bob.await_state(alice, "idle")
    assert bob.model.turns() == []
    alice.tasks.done(1)
    bob.hears("is ready")
    bob.await_rest()
    [turn] = bob.model.turns()
    assert json.dumps(turn.body).count("You are wary.") == 1
    bob.await_state(alice, "idle")


def test_news_that_a_task_has_to_wait_wakes_nobody(world, alice):
    def wakes():
        is_woken = mailbox.wants_waking(bob._db, agent_table.find(bob._db, "default", "Bob"))
        assert bob.inbox()
        return is_woken

    bob = world.member("Bob")
    alice.tasks.add("earlier", to="Alice")
    alice.tasks.add("later", to="Bob", after=[1])
    alice.tasks.edit(2, body="more")
    assert not wakes()
    alice.tasks.done(1)
    assert wakes()
    alice.tasks.reopen(1, "not yet")
    assert not wakes()
