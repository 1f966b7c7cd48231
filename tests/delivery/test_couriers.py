"""The processes that keep trying, and what happens when they cannot."""

import json

import pytest

from swarm_bus.delivery import dispatch, router
from swarm_bus.system import locks
from tests.support import wait_for
from tests.support.world import VENV_BIN

pytestmark = pytest.mark.usefixtures("unsupervised")


def test_a_courier_that_has_no_tmux_is_replaced(world, puppet, alice):
    said = world.swarm("--as", "Alice", "send", "Bob", "hello", env={"PATH": str(VENV_BIN)})
    assert "Cannot run tmux" in said
    wait_for(lambda: world.swarm("swarms") and puppet.prompts())
    wait_for(lambda: not world.processes("courier"))


def test_a_courier_of_the_first_release_is_replaced(world, puppet, alice):
    puppet.set(mode="busy")
    with locks.holding(dispatch.courier_lock(world.database().home, 1)):  # and writes nothing
        alice.send("Bob", "hello")
        puppet.set(mode="idle")
        puppet.hears("hello")


def test_a_fit_courier_is_left_in_peace(world, puppet, alice):
    puppet.set(mode="busy")
    alice.send("Bob", "one")
    courier = world.process("courier")
    world.swarm("--as", "Alice", "send", "Bob", "two")
    assert world.processes("courier") == [courier]


def test_the_sender_is_told_of_a_typo_in_the_settings(world, puppet, alice):
    world.configure("wakse = 5")
    said = world.swarm("--as", "Alice", "send", "Bob", "hello")
    assert 'config.toml: unknown setting "wakse"' in said
    world.configure("wakes = 5")
    puppet.hears("hello")


def test_a_member_that_leaves_during_a_delivery_is_not_due(world, puppet, alice, monkeypatch):
    puppet.set(mode="busy")
    survey = router.survey

    def leave_meanwhile(*args):
        world.swarm("leave", "--as", "Bob")
        return survey(*args)

    monkeypatch.setattr(router, "survey", leave_meanwhile)
    alice.send("Bob", "hello")
    assert world.database().value("SELECT sum(due) FROM agents") == 0


def test_a_member_in_another_container_is_unknown(world, puppet, alice):
    db, pane = world.database(), world.pane_of("Bob")._replace(server="/only/there")
    db.update("agents", 1, process="7@100/4026539999", pane=json.dumps(pane), heartbeat=0)
    assert [member.state for member in alice.members()] == ["unknown", "unknown"]
    assert alice.reap() == []


def test_a_host_or_terminal_of_a_later_release_is_listed(world, puppet, alice):
    pane = world.pane_of("Bob")._replace(terminal="novel")
    world.database().update("agents", 1, host="newcomer", pane=json.dumps(pane))
    assert "[novel] newcomer" in world.swarm("members")
    assert "does not know" in world.swarm("--as", "Alice", "send", "Bob", "hello")
    world.database().update("agents", 1, process=None)
    assert "Queued" in world.swarm("--as", "Alice", "send", "Bob", "again")
