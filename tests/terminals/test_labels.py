"""A member's name on its tab, and the way back to the old title."""

import pytest

from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.terminals import CmuxTuiServer

AWKWARD = r"""C:\new "it's", #{pane_id} } $x 李雷;x"""
SETUPS = {
    "automatic": [],
    "named": ["rename-window", "--", AWKWARD.replace("#", "##")],
    "own format": ["set-option", "-w", "automatic-rename-format", "<#{pane_current_command}>"],
    "never automatic": ["set-option", "-gw", "automatic-rename", "off"],
}


def titled(pane, title):
    wait_for(lambda: pane.title() == title, explain=pane.title)


def window(tmux, pane):
    """All that swarm may change about a window."""
    return pane.title(), tmux.tmux("show-options", "-wH", "-t", pane.id)


def comes_back(tmux, pane, before):
    wait_for(lambda: window(tmux, pane) == before, explain=lambda: (window(tmux, pane), before))


def let_tmux_rename(tmux):
    """Wait out the pause that tmux keeps between two automatic names for a window."""
    clock = tmux.open("cat")
    for name in ("tick", "tock"):
        tmux.tmux("set-option", "-w", "-t", clock.id, "automatic-rename-format", name)
        clock.type("\r")
        titled(clock, name)


@pytest.fixture
def pane(tmux):
    pane = tmux.open()
    pane.run("echo")
    titled(pane, "bash")
    return pane


@pytest.mark.parametrize("ending", ["exit", "leave"])
@pytest.mark.parametrize("setup", SETUPS)
def test_a_tmux_window_is_left_as_it_was_found(world, tmux, pane, setup, ending):
    if SETUPS[setup]:
        tmux.tmux(*SETUPS[setup])
    if setup == "own format":
        pane.run("echo")
        titled(pane, "<bash>")
    before = window(tmux, pane)
    tmux.open()  # so that the member's window is not tmux's current one
    bob = Puppet(world, pane).join("Bob").join("李雷")
    assert pane.title() == "default/李雷"
    if ending == "leave":
        bob.run("swarm", "leave")
        assert not pane.title().startswith("default/")
    bob.quit()
    comes_back(tmux, pane, before)


@pytest.mark.parametrize("ending", ["exit", "leave"])
def test_a_name_that_the_user_sets_later_stays(world, tmux, pane, ending):
    bob = Puppet(world, pane).join("Bob")
    tmux.tmux("rename-window", "-t", pane.id, "mine")
    if ending == "leave":
        bob.run("swarm", "leave")
    bob.quit()
    world.swarm("reap")
    comes_back(tmux, pane, ("mine", "automatic-rename off\n"))


def test_a_reset_gives_the_name_back(world, pane):
    Puppet(world, pane).join("Bob")
    world.swarm("reset")
    assert pane.title() != "default/Bob"


def test_a_suspended_agent_gives_the_name_back(world, pane):
    bob = Puppet(world, pane).join("Bob")
    for process in world.processes(str(bob.control)):
        process.suspend()
    titled(pane, "bash")


def test_the_label_holds_while_the_user_works_in_a_split(world, tmux, pane):
    bob = Puppet(world, pane).join("Bob")
    tmux.tmux("split-window", "-t", pane.id, "cat")
    let_tmux_rename(tmux)
    assert pane.title() == "default/Bob"
    bob.pane.kill()
    split = tmux.panes()[0]
    split.type("\r")
    titled(split, "cat")


def test_a_persons_label_outlasts_their_commands(world, tmux, pane):
    before = window(tmux, pane)
    pane.type("swarm join Pat; cat\r")
    pane.shows("Joined")
    let_tmux_rename(tmux)
    assert pane.title() == "default/Pat"
    pane.type("\x04swarm leave\r")
    comes_back(tmux, pane, before)


def test_the_users_own_hooks_keep_running(world, tmux, pane):
    tmux.tmux("set-hook", "-g", "window-renamed", "set-option -gF @seen '#{window_name}'")
    bob = Puppet(world, pane).join("Bob")
    wait_for(lambda: tmux.show(pane.id, "#{@seen}") == "default/Bob")
    bob.quit()
    wait_for(lambda: tmux.show(pane.id, "#{@seen}") == "bash")


def test_the_name_returns_even_if_a_reloaded_config_drops_the_hook(world, tmux, pane):
    tmux.tmux("rename-window", "first")
    bob = Puppet(world, pane).join("Bob")
    tmux.tmux("set-hook", "-gu", "window-renamed")
    bob.quit()
    titled(pane, "first")
    tmux.tmux("rename-window", "second")
    Puppet(world, pane).join("Carol").quit()
    comes_back(tmux, pane, ("second", "automatic-rename off\n"))


def test_a_resumed_session_gets_its_label_again(world, pane):
    first = Puppet(world, pane).join("Bob")
    first.quit()
    titled(pane, "bash")
    resumed = Puppet(world, pane)
    resumed.session = first.session
    resumed.run("swarm", "whoami")
    assert pane.title() == "default/Bob"


def test_in_any_terminal_the_label_goes_with_the_member(world, terminal):
    pane = terminal.open()
    Puppet(world, pane).join("Bob").quit()
    carol = Puppet(world, pane).join("Carol")
    assert [member["name"] for member in world.json("reap")] == ["Bob"]
    assert pane.title() == "default/Carol"
    carol.run("swarm", "leave")
    assert not (pane.title() or "").startswith("default/")
    carol.join("Carol")
    world.swarm("rename", "Carol", "review")
    carol.run("swarm", "leave")
    assert pane.title() == "review"


def test_the_cmux_tui_keeps_a_title_that_the_user_gave(world):
    tui = CmuxTuiServer(world)
    pane = tui.open()
    tui.cmux("tab", tui.cmux("terminal", pane.id, "show")["tab_id"], "rename", "--name=mine")
    Puppet(world, pane).join("Bob")
    assert pane.title() == "mine"
