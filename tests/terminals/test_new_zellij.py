"""What is particular to Zellij 0.44, on a stand-in."""

import json
import os
import socket
import time

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from swarm_bus.system import processes
from swarm_bus.terminals.base import Refused
from tests.support import wait_for
from tests.support.new_zellij import NewZellijSession
from tests.support.puppet import Puppet


@pytest.fixture
def zellij(world):
    return NewZellijSession(world)


@pytest.fixture
def seated(world, zellij):
    return Puppet(world, zellij.open()).join("Bob")


def test_a_plugin_does_not_pass_for_the_pane_that_had_its_id(world, seated):
    gone = world.pane_of("Bob")._replace(id="7")
    server = terminals.of(gone)
    assert server.look([gone]) == {}
    with pytest.raises(Refused, match="pane 7 is gone"):
        server.paste(gone, "stray")


def test_an_empty_answer_does_not_mean_that_the_panes_are_gone(world, zellij, seated):
    pane = world.pane_of("Bob")
    (zellij.folder / "mute").touch()
    with pytest.raises(TransportError, match="does not list its panes"):
        terminals.of(pane).look([pane])


def test_no_key_goes_to_a_pane_where_enter_would_run_the_command_again(world, zellij, seated):
    pane = world.pane_of("Bob")
    server = terminals.of(pane)
    (zellij.folder / f"held{pane.id}").touch()
    assert server.look([pane])[pane].hold == "the pane's command has ended"
    with pytest.raises(Refused, match="has ended"):
        server.enter(pane)
    assert seated.keystrokes() == ""


def test_a_paste_may_look_like_an_option(world, seated):
    pane = world.pane_of("Bob")
    terminals.of(pane).paste(pane, "--help")
    seated.pane.shows("--help")


def test_a_label_comes_off_and_never_covers_the_users_title(world, seated):
    seated.run("swarm", "leave")
    assert seated.pane.title() == "Tab #2"
    seated.join("Bob")
    pane = world.pane_of("Bob")
    terminals.of(pane).rename(pane, "-mine")
    seated.run("swarm", "leave")
    seated.join("Bob")
    assert seated.pane.title() == "-mine"


def test_a_session_that_takes_over_a_name_gets_no_key_meant_for_the_last(world, zellij, seated):
    pane = world.pane_of("Bob")
    sockets = zellij.folder / "contract_version_1"
    started = time.time() - processes.find(pane.instance).age
    (sockets / "my work").unlink()
    for name, made in {"renamed": started, "my work": started + 60}.items():
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(sockets / name))
        os.utime(sockets / name, (made, made))
    server = terminals.of(pane)
    assert "renamed" in server.look([pane])[pane].hold
    for act in (server.enter, server.close):
        with pytest.raises(Refused, match="has been renamed"):
            act(pane)
    assert seated.keystrokes() == ""


def test_no_key_goes_to_a_pane_that_is_scrolled_back(world, zellij):
    user = zellij.open("sh", "-c", "seq 100; exec env PS1='$ ' bash --norc")
    user.run("swarm", "join", "Pat")
    user.shows("Pat")
    user.run("cat")
    wait_for(lambda: user.screen().rstrip().endswith("$ cat"))
    pane = world.pane_of("Pat")
    server = terminals.of(pane)

    def act(action):
        return world.run("zellij", "--session=my work", "action", action, "--pane-id", pane.id)

    for _ in range(2):
        act("scroll-up")
    view = act("dump-screen").stdout
    with pytest.raises(Refused, match="scrolled back"):
        server.paste(pane, "too early")
    with pytest.raises(Refused, match="scrolled back"):
        server.escape(pane)
    assert act("dump-screen").stdout == view
    for _ in range(2):
        act("scroll-down")
    server.paste(pane, "in time")
    user.shows("$ cat\nin time")


def test_mail_waits_while_an_old_view_hides_a_dialog(world, zellij, seated, alice):
    pane = world.pane_of("Bob")
    rows = zellij.tmux("capture-pane", "-pe", "-t", seated.pane.id).splitlines()
    rows = ["earlier"] * 3 + rows + [""] * 3
    view = {"plain": rows, "styled": rows, "height": len(rows) - 6, "back": 3}
    scrolled = zellij.folder / f"scrolled%{pane.id}"
    scrolled.write_text(json.dumps(view))
    seated.set(mode="dialog")
    [delivery] = alice.send("Bob", "hey 1").deliveries
    assert (delivery.state, seated.keystrokes()) == ("queued", "")
    assert "scrolled back" in delivery.reason
