"""`stop`, `interrupt` and `focus`."""

import shlex

import pytest

from swarm_bus import terminals
from swarm_bus.errors import WaitTimeout
from swarm_bus.launch import control
from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.terminals import NO_MULTIPLEXER


def test_stop_closes_one_spawned_tab_and_restart_undoes_it(world, terminal, stub, alice):
    for name in ("Dev", "Other"):
        world.swarm("spawn", "--name", name, "--terminal", terminal.tag, env=terminal.outside)
    alice.tasks.add("work", to="Dev")
    assert world.swarm("stop", "dev").splitlines() == [
        'Stopped "Dev" in swarm "default"',
        "Task 1 is open again",
    ]
    assert [pane.title() for pane in terminal.panes()] == ["default/Other"]
    assert "has left" in world.swarm("stop", "Dev", code=1)
    assert alice.control.restart("Dev").state == "joined"
    assert alice.tasks.show(1).owner == "Dev"


def test_stop_ends_an_agent_that_the_user_started_and_leaves_their_tab(world, tmux, puppet):
    other = Puppet(world, tmux.open()).join("Carol")
    assert world.json("stop", "Bob") == {"name": "Bob", "swarm": "default", "tasks": []}
    assert not world.processes(str(puppet.control))
    assert len(tmux.panes()) == 2
    assert puppet.pane.title() != "default/Bob"
    assert tmux.show(puppet.pane.id, "#{alternate_on}") == "0"
    assert other.state()


def test_stop_ends_nothing_that_may_not_be_the_member(world, tmux, puppet, alice):
    shell = tmux.open()
    shell.run("swarm", "join", "Pat")
    shell.shows("Joined")
    for name in ("Alice", "Pat"):
        assert "not an agent" in world.swarm("stop", name, code=1)
    db = world.database()
    key = db.value("SELECT process FROM agents WHERE name = 'Bob'")
    for process, refusal in {f"{key}1": "another sandbox", None: "shares its process"}.items():
        db.run("UPDATE agents SET process = ? WHERE name = 'Bob'", process)
        assert refusal in world.swarm("stop", "Bob", code=1)
    assert "empty" in world.swarm("-s", "", "stop", "Bob", code=1)
    db.run("UPDATE agents SET process = ? WHERE name = 'Bob'", key.replace("@", "@1"))
    world.swarm("stop", "Bob")  # its pid has passed to another process
    assert puppet.state()


@pytest.mark.parametrize(
    ("mode", "said"), [("dialog", "waiting on a dialog"), ("strange", "shows no turn")]
)
def test_interrupt_presses_no_key_unless_it_sees_a_turn(world, puppet, mode, said):
    assert world.json("interrupt", "Bob") == {"name": "Bob", "interrupted": False}
    puppet.set(mode=mode)
    assert said in world.swarm("interrupt", "Bob", code=1)
    assert puppet.keystrokes() == ""


def test_interrupt_presses_escape_once_and_waits_for_the_turn_to_end(world, puppet, monkeypatch):
    puppet.set(mode="busy")
    interrupt = world.start("swarm", "interrupt", "Bob")
    assert wait_for(puppet.keystrokes) == "\x1b"
    puppet.set(mode="idle")
    assert interrupt.communicate()[0] == "Interrupted Bob\n"
    puppet.set(mode="busy")
    monkeypatch.setattr(control, "_INTERRUPT_WAIT", 0)
    with pytest.raises(WaitTimeout, match="swarm restart Bob"):
        world.bus().control.interrupt("Bob")


def test_a_member_with_no_pane_or_no_program_is_refused_in_words(world, tmux, puppet, alice):
    Puppet(world, tmux.open(*NO_MULTIPLEXER)).join("Far").set(mode="busy")
    for command in ("interrupt", "focus"):
        assert "not in a pane" in world.swarm(command, "Far", code=1)
    assert "no turn to interrupt" in world.swarm("interrupt", "Alice", code=1)
    puppet.quit()
    assert "not running" in world.swarm("interrupt", "Bob", code=1)


def test_focus_finds_a_pane_behind_a_zoomed_one_in_another_window(world, tmux, puppet):
    pane = world.pane_of("Bob")
    tmux.tmux("split-window", "-t", pane.id, ";", "resize-pane", "-Z", ";", "new-window")
    attach = shlex.split(world.json("focus", "Bob")["attach"])
    assert world.run(*attach[:3], "has-session", *attach[4:]).returncode == 0
    assert tmux.focused() == [pane.id]
    tmux.sit_down()
    assert terminals.of(pane).is_watched(pane)
    tmux.tmux("split-window", "-t", pane.id, ";", "resize-pane", "-Z")
    assert not terminals.of(pane).is_watched(pane)
