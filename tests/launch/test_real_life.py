"""Resuming, restarting and briefing the real Claude Code and Codex."""

import json
import os
import signal
import time

import pytest

from swarm_bus.launch import exits
from swarm_bus.launch.conversation import CARRY_ON
from swarm_bus.store import agent_table
from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.terminals import TmuxServer

ROLE = "You test the ridge module."
TEAM = """
[[agents]]
name = "Bob"
agent = "{kind}"
description = "the tester"
prompt = "{role}"
worktree = true
restart = false
"""


class Team:
    """Bob, whom `up` has started, and who has had his first turn."""

    def __init__(self, world, hosts, kind):
        self.world, self.hosts, self.kind = world, hosts, kind
        self.model = hosts.models[kind]
        world.commit({"swarm.toml": TEAM.format(kind=kind, role=ROLE)})
        world.swarm("install", "--host", kind)
        self.tmux = TmuxServer(world)
        self.alice = world.member("Alice")
        self.up()
        self.bob.review_hooks()
        self.bob.hears(ROLE)
        self.rest()

    @property
    def bob(self):
        [pane] = [pane for pane in self.tmux.panes() if pane.title() == "default/Bob"]
        return self.hosts.running_in(self.kind, pane)

    def up(self, *flags):
        [spawned] = self.world.json("up", *flags, env=self.tmux.outside)
        return spawned

    def rest(self):
        self.bob.await_state(self.alice, "idle")

    def next_request(self, words):
        """All that the model is sent, once it has been sent these words."""
        self.bob.hears(words)
        return json.dumps(self.model.turns()[-1].body, ensure_ascii=False)

    def ending(self):
        wait_for(lambda: self.alice.member("Bob").state == "gone")
        db = self.world.database()
        return exits.of(db, agent_table.find(db, "default", "Bob"))


@pytest.fixture(params=HOST_DRIVERS)
def team(request, world, hosts):
    return Team(world, hosts, request.param)


def test_up_goes_on_where_down_stopped(world, team):
    team.bob.say("the password is otter")
    team.rest()
    turns = len(team.model.turns())
    world.swarm("down")
    assert team.up()["resumed"]
    team.rest()
    team.alice.send("Bob", "what is it?")
    request = team.next_request("what is it?")
    assert (request.count("the password is otter") > 0, request.count(ROLE)) == (True, 1)
    assert len(team.model.turns()) == turns + 1  # coming back cost none

    team.rest()
    team.alice.tasks.add("Check the edge cases")
    team.bob.run("swarm task claim")
    pid = team.alice.member("Bob").pid
    team.tmux.stop()  # as in a reboot
    wait_for(lambda: pid not in [process.pid for process in world.processes()], 15)
    assert team.ending().cause == "closed"
    world.swarm("reap")
    assert team.up()["resumed"]
    assert r"1 \"Check the edge cases\" (claimed)" in team.next_request(CARRY_ON)
    assert team.alice.tasks.show(1).owner == "Bob"

    team.rest()
    world.swarm("down")
    team.hosts.drivers[team.kind].forget_conversations()
    assert team.up()["note"] == "its conversation was empty, or no longer exists"
    assert "otter" not in team.next_request("tasks came with the name: 1.")


def test_a_turn_is_taken_up_after_a_crash_and_not_after_an_interrupt(world, team):
    tab = team.bob.pane
    team.bob.hold_a_turn(team.alice)
    os.kill(team.alice.member("Bob").pid, signal.SIGKILL)
    assert team.ending()[:2] == ("crashed", "was killed by signal 9")
    tab.shows("swarm restart Bob")
    assert "HOLD{{}}" in world.swarm("read", "Bob")
    tab.type("typed at a dead tab\r")
    assert world.json("restart", "Bob")["resumed"]
    assert "dead tab" not in team.next_request(CARRY_ON)
    assert team.bob.pane.id == tab.id
    team.model.gate.release(2)  # the stream that was cut, and the one that takes it up
    team.rest()
    assert "dead tab" not in tab.screen()

    team.bob.run("swarm whoami")
    while team.model.gate.acquire(blocking=False):
        pass
    team.bob.hold_a_turn(team.alice)
    assert world.json("interrupt", "Bob")["interrupted"]
    assert team.alice.member("Bob").state == "idle"
    turns = len(team.model.turns())
    world.swarm("restart", "Bob")
    team.alice.send("Bob", "SAY{{here}}")
    team.bob.hears("SAY{{here}}")
    assert len(team.model.turns()) == turns + 1

    team.rest()
    team.bob.submit(team.bob.driver.exit_command)
    assert team.ending().cause == "exited"
    wait_for(lambda: not world.processes("swarm_bus.launch.keeper"))


def test_a_turn_that_the_user_ended_is_not_taken_up(world, team):
    team.bob.hold_a_turn(team.alice)
    team.bob.driver.interrupt(team.bob.pane)
    team.rest()
    world.swarm("down")
    team.up()
    team.alice.send("Bob", "SAY{{here}}")
    assert CARRY_ON not in team.next_request("SAY{{here}}")


def test_no_mail_is_typed_into_a_dialog_that_precedes_a_resume(world, hosts):
    team = Team(world, hosts, "codex")
    team.alice.send("Bob", "t 1 y", quiet=True)
    world.swarm("down")
    world.database().run("UPDATE deliveries SET quiet = 0")
    config = hosts.drivers["codex"].folder / "config.toml"
    config.write_text(config.read_text().partition("[hooks.state")[0])
    assert team.up()["state"] == "dialog"
    wait_for(lambda: team.alice.show(1).deliveries[0].reason == "dialog open")
    assert "trusted_hash" not in config.read_text()
    team.bob.review_hooks()
    team.bob.hears_once(team.alice, "t 1 y")


def test_an_agent_that_forgets_is_briefed(world, team):
    team.alice.tasks.add("Check the edge cases")
    team.bob.run("swarm task claim && swarm lease notes.txt")
    facts = ['You are "Bob"', "Alice", "the tester", ROLE, "Check the edge cases", "notes.txt"]
    facts.append("branch: swarm/default/Bob")
    for command in ("/compact", "/clear"):
        team.bob.submit(command)
        team.bob.await_forgetting(command)
        team.rest()
        team.bob.say(f"after {command}")
        fresh = [text for _, text in team.model.turns()[-1].fresh]
        [briefing] = [text for text in fresh if "You were started with" in text]
        assert [fact for fact in facts if fact not in briefing] == []
        team.bob.await_rest()


def test_saying_no_at_a_first_dialog_is_no_crash(world, hosts, alice):
    tmux = TmuxServer(world)
    (stranger := world.root / "stranger").mkdir()
    world.swarm("spawn", "--name", "Bob", "--restart", "--cwd", stranger, env=tmux.outside)
    [tab] = tmux.panes()
    tab.shows("No, exit")

    def has_quit():
        tab.type("\r")
        time.sleep(1)  # the dialog ignores a key that follows another, or its own opening
        return alice.member("Bob").state == "gone"

    wait_for(has_quit, explain=tab.screen)
    db = world.database()
    ending = exits.of(db, agent_table.find(db, "default", "Bob"))
    assert (ending.cause, ending.should_restart) == ("exited", False)
