"""Where tmux's versions differ. Each test runs on the system's tmux and on a new one."""

import shlex

import pytest

from swarm_bus import terminals
from swarm_bus.members import panes
from swarm_bus.terminals.base import Tab
from tests.support import wait_for
from tests.support.puppet import Puppet

pytestmark = pytest.mark.parametrize("terminal", ["tmux", "new-tmux"], indirect=True)


def as_shown(terminal, title):
    """Version 3.7 alone allows no dot or colon in a name."""
    is_strict = terminal.tmux("-V") == "tmux 3.7\n"
    return title.replace(".", "_").replace(":", "_") if is_strict else title


def test_a_pane_moves_out_of_a_split_window(world, terminal):
    bob = Puppet(world, terminal.open()).join("Bob")
    other = terminal.tmux("split-window", "-dPF", "#{pane_id}", "-t", bob.pane.id, "cat").strip()
    home, target = terminal.workspace_of(other), terminal.workspace_of(terminal.open().id)
    pane = world.pane_of("Bob")
    terminals.of(pane).move(pane, target)
    assert [terminal.workspace_of(id) for id in (pane.id, other)] == [target, home]
    assert terminal.show(pane.id, "#{automatic-rename}") == "1"


def test_a_title_may_have_dots_and_colons(world, terminal):
    env = world.env | terminal.outside
    server, _ = panes.terminal_for_new_tab("tmux", env, None)
    for title in ("v1.2/Dev", "a:b"):
        server.open(Tab(["cat", "-"], title, None, "swarm-v1.2", env))
    titles = [pane.title() for pane in terminal.panes()]
    assert titles == [as_shown(terminal, "v1.2/Dev"), as_shown(terminal, "a:b")]


def test_a_label_with_a_dot_comes_and_goes(world, terminal):
    pane = terminal.open()
    terminal.tmux("rename-window", "-t", pane.id, "mine")
    bob = Puppet(world, pane).join("Bob.2")
    assert pane.title() == as_shown(terminal, "default/Bob.2")
    bob.run("swarm", "leave")
    assert pane.title() == "mine"


def test_the_command_to_attach_works_whatever_the_sessions_name(world, terminal):
    Puppet(world, terminal.open()).join("Bob")
    pane = world.pane_of("Bob")
    server = terminals.of(pane)
    server.rename_workspace(terminal.workspace_of(pane.id), "v1.2: fixes")
    attach = shlex.split(server.focus(pane))
    terminal.open("env", "-u", "TMUX", *attach)
    wait_for(lambda: server.is_watched(pane))
