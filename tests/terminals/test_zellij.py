"""What is particular to Zellij, on the real 0.43."""

import json
import shlex

import pytest

from swarm_bus import terminals
from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.runs import write_team
from tests.support.terminals import NO_MULTIPLEXER, TmuxServer
from tests.support.zellij import ZellijSession


@pytest.fixture
def zellij(world):
    return ZellijSession(world)


def test_a_member_is_bound_to_its_pane_and_never_typed_to(world, zellij, alice):
    bob = Puppet(world, zellij.open()).join("Bob")
    assert [world.pane_of("Bob").id] == zellij.focused()
    assert alice.member("Bob").transport == "zellij"
    assert alice.send("Bob", "hello").deliveries[0].state == "queued"
    assert bob.keystrokes() == ""
    assert "Run tmux inside Zellij" in world.swarm("read", "Bob", code=1)
    checks = json.loads(bob.run("sh", "-c", "swarm doctor --json || true"))
    assert [check for check in checks if "swarm does not read or type" in check["detail"]]


def test_a_spawned_tab_has_its_bars_leaves_the_focus_and_goes_with_its_agent(world, zellij):
    lead = Puppet(world, zellij.open()).join("Lead")
    focus = zellij.focused()
    write_team(world, {"name": "Dev", "command": ["cat"]}, name="default")
    lead.run("swarm", "up")
    assert zellij.focused() == focus
    world.swarm("focus", "Dev")
    assert zellij.focused() == [world.pane_of("Dev").id]
    zellij.window.shows("Tab #1")
    world.swarm("stop", "Dev")
    wait_for(lambda: [tab.id for tab in zellij.panes()] == [lead.pane.id])


def test_focus_finds_a_pane_in_a_split_tab(world, zellij):
    bob = Puppet(world, zellij.open()).join("Bob")
    pane = world.pane_of("Bob")
    server = terminals.of(pane)
    zellij.action("new-pane")
    wait_for(lambda: zellij.focused() != [pane.id])
    zellij.open()
    assert server.is_watched(pane) is None
    assert world.json("focus", "Bob")["attach"] is None
    assert (zellij.focused(), server.is_watched(pane)) == ([pane.id], True)
    assert bob.keystrokes() == ""


def test_a_detached_session_gets_a_tab_and_the_user_a_way_in(world, zellij):
    TmuxServer(world, "zellij-desk").open()
    zellij.detach()
    write_team(world, {"name": "Dev", "command": ["cat"]}, name="default")
    said = world.swarm("up", env=zellij.outside)
    pane = world.pane_of("Dev")
    assert terminals.of(pane).is_watched(pane) is False
    window = TmuxServer(world).open(*NO_MULTIPLEXER)
    window.run(*shlex.split(said.rpartition("To see them: ")[2].splitlines()[0]))
    window.shows("default/Dev")
    world.swarm("focus", "Dev")
    assert zellij.focused() == [pane.id]


def test_a_session_that_is_gone_is_named(world, zellij, stub):
    env = zellij.outside | {"ZELLIJ_SESSION_NAME": "old"}
    assert 'No Zellij session is called "old"' in world.swarm("spawn", env=env, code=1)


def test_a_real_agent_is_woken_natively_and_keeps_its_draft(world, hosts, alice):
    world.swarm("install")
    zellij = ZellijSession(world)
    bob = hosts.start("claude", zellij.open()).join("Bob")
    assert alice.member("Bob").transport == "zellij"
    bob.draft("half typed")
    alice.send("Bob", "please review the auth PR")
    bob.hears("[SWARM from Alice]: please review the auth PR")
    bob.until(lambda: "halftyped" in bob.box())
    assert world.json("spawn", "--name", "Dev", env=zellij.outside)["state"] == "joined"


def test_a_session_that_has_been_renamed_is_told_by_its_socket(world, zellij):
    Puppet(world, zellij.open()).join("Bob")
    zellij.action("rename-session", "other")
    wait_for(lambda: list(world.root.glob("zellij*/*/other")))
    assert '"my work" has been renamed' in world.swarm("focus", "Bob", code=1)
