"""What is particular to kitty, on the real program."""

import json
import re
import subprocess

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from tests.support import need, wait_for
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.kitty import KittyApp, kitty_command, start_display
from tests.support.puppet import Puppet


@pytest.fixture
def kitty(world):
    return KittyApp(world)


def doctor_in_kitty(world, config):
    """What `doctor` says of the terminal, in a kitty that has this kitty.conf."""
    path, said = world.home / ".config/kitty/kitty.conf", world.root / "said"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(config)
    command = ["sh", "-c", f"swarm doctor --json > {said}"]
    world.run(need("kitty"), *command, env=start_display(world))
    assert path.read_text() == config
    return next(check for check in json.loads(said.read_text()) if check["name"] == "terminal")


def test_doctor_says_how_to_switch_remote_control_on_and_that_works(world):
    closed = doctor_in_kitty(world, "")
    assert closed["health"] == "warn"
    lines = re.findall("`(.*?)`", closed["fix"])
    assert doctor_in_kitty(world, "\n".join(lines))["detail"] == "kitty is reachable"


def test_the_present_screen_is_seen_while_the_user_has_scrolled_back(world, kitty):
    pane = kitty.open()
    pane.type("seq 200; swarm join Pat\r")
    pane.shows('as "Pat"')
    pane.type("echo Do you want $((6 * 7))\r")
    pane.shows("Do you want 42")
    kitty.kitty("scroll-window", match=f"id:{pane.id}", amount=[-100, "l"])
    assert "Do you want" not in pane.screen()
    own = world.pane_of("Pat")
    assert "Do you want 42" in terminals.of(own).look([own])[own].text


def test_a_program_that_reads_lines_gets_no_paste_marks(world, kitty):
    pane, heard = kitty.open(), world.root / "heard"
    pane.type(f"swarm join Pat; cat > {heard}\r")
    wait_for(heard.exists)
    own = world.pane_of("Pat")
    terminals.of(own).paste(own, "plain")
    terminals.of(own).enter(own)
    assert wait_for(heard.read_text) == "plain\n"


def test_a_long_paste_arrives_whole_and_marked(world, kitty):
    bob, line = Puppet(world, kitty.open()).join("Bob"), "a \\n b " * 2000
    own = world.pane_of("Bob")
    terminals.of(own).paste(own, line)
    wait_for(lambda: bob.keystrokes() == f"\x1b[200~{line}\x1b[201~")


def test_a_title_that_the_user_gave_stays(world, kitty):
    pane = kitty.open()
    kitty.kitty("set-tab-title", match=f"window_id:{pane.id}", title="mine")
    Puppet(world, pane).join("Bob").run("swarm", "leave")
    assert pane.title() == "mine"


def test_a_later_kitty_on_the_same_socket_is_not_the_members(world, kitty):
    Puppet(world, kitty.open()).join("Bob")
    old = world.pane_of("Bob")
    server = terminals.of(old)
    kitty.process.terminate()
    kitty.process.wait()
    wait_for(lambda: not world.processes("bash --norc"))
    assert server.look([old]) == {}
    (world.root / "kitty").unlink(missing_ok=True)
    stranger = Puppet(world, KittyApp(world).open())
    assert stranger.pane.id == old.id
    assert server.look([old]) == {}
    for act in (server.enter, server.close):
        with pytest.raises(TransportError, match=r"gone|No matching"):
            act(old)
    assert stranger.keystrokes() == ""


def test_a_lost_socket_does_not_make_a_member_gone(world, kitty, alice):
    Puppet(world, kitty.open()).join("Bob")
    (world.root / "kitty").unlink()
    assert "Cannot reach kitty" in alice.send("Bob", "hello").deliveries[0].reason
    assert world.json("reap") == []


def test_an_abstract_socket(world):
    joined = world.root / "joined"
    kitty = [*kitty_command("allow_remote_control=socket-only"), f"--listen-on=unix:@{joined}"]
    command = ["sh", "-c", f"swarm join Pat; touch {joined}; cat"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    world.start(*kitty, *command, env=start_display(world), **quiet)
    wait_for(joined.exists)
    wait_for(lambda: 'as "Pat"' in world.swarm("read", "Pat"))


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.thorough
def test_a_real_agent_is_interrupted_and_its_draft_is_left_alone(world, hosts, alice, kind):
    hosts.allow_swarm()
    bob = hosts.start(kind, KittyApp(world).open(), *HOST_DRIVERS[kind].pane_args).join("Bob")
    bob.hold_a_turn(alice)
    world.swarm("interrupt", "Bob")
    bob.until(lambda: "esc to int" not in bob.pane.screen())
    bob.model.release()
    bob.draft("half typed")
    alice.send("Bob", "please review")
    assert "halftyped" in bob.box()
    assert "pleasereview" not in bob.box()
