"""What may and may not be typed into a pane, in real tmux."""

import re
import sys

import pytest

from swarm_bus import terminals
from swarm_bus.errors import TransportError
from swarm_bus.system.background import Worker
from tests.support import wait_for
from tests.support.puppet import Puppet

pytestmark = pytest.mark.usefixtures("unsupervised")

DIES_AT = """
import os, sys
from swarm_bus import Bus
from swarm_bus.terminals.tmux import Tmux

setattr(Tmux, sys.argv[1], lambda *_: os.kill(os.getpid(), 9))
Bus(name="Alice").send("Bob", "from the victim")
"""
DIES_AFTER_ENTER = """
import os
from swarm_bus import Bus
from swarm_bus.terminals.tmux import Tmux

def enter_and_die(*args, enter=Tmux.enter):
    enter(*args)
    os.kill(os.getpid(), 9)

Tmux.enter = enter_and_die
Bus(name="Alice").send("Bob", "taken")
"""


def outcome(receipt):
    return receipt.deliveries[0][1:3]


def test_a_pushed_message_is_not_read_again(puppet, alice):
    alice.send("Bob", "once")
    assert puppet.run("swarm", "inbox") == "No new messages.\n"


def test_dim_text_and_quoted_dialogs_do_not_get_in_the_way(puppet, alice):
    puppet.set(ghost="run the tests", history="Do you want to proceed?\n ❯ 1. Yes\n esc to cancel")
    assert outcome(alice.send("Bob", "hello")) == ("read", None)


@pytest.mark.parametrize(
    "body", ["a\x03b", "x\x1b[201~\rrm -rf", "one\ntwo", "see @secrets.txt", "$deploy", "x" * 2000]
)
def test_a_body_that_would_act_is_pointed_to_and_kept_whole(world, puppet, alice, body):
    assert outcome(alice.send("Bob", body))[0] == "sent"
    [prompt] = puppet.prompts()
    assert prompt.isprintable()
    assert body not in prompt
    assert prompt.endswith("(in full: `swarm show 1`) [#1]")
    assert [(m.body, m.repeat) for m in world.bus("Bob").inbox()] == [(body, False)]


def test_quiet_mail_goes_with_the_next_wake(world, puppet, alice):
    assert outcome(alice.send("Bob", "fyi", quiet=True))[0] == "queued"
    assert (puppet.keystrokes(), world.processes("courier")) == ("", [])
    alice.send("Bob", "now")
    assert puppet.prompts() == ["[SWARM from Alice]: fyi [#1] [SWARM from Alice]: now [#2]"]


def test_the_shell_of_an_exited_agent_runs_nothing(world, puppet, alice):
    puppet.quit()
    state, reason = outcome(alice.send("Bob", "x; touch marker"))
    assert (state, reason[:4]) == ("queued", "gone")
    puppet.pane.run("swarm", "inbox")
    puppet.pane.shows("x; touch marker [#1]")
    assert not (world.project / "marker").exists()


def test_a_suspended_agent_leaves_its_shell_alone(world, puppet, alice):
    for process in world.processes(str(puppet.control)):
        process.suspend()
    puppet.pane.shows("Stopped")
    assert outcome(alice.send("Bob", "touch marker")) == (
        "queued",
        "another program has the terminal",
    )
    assert "marker" not in puppet.pane.screen()


@pytest.mark.parametrize("step", ["paste", "enter"])
def test_ten_senders_and_one_killed_with_the_lock(world, puppet, alice, step):
    assert world.run(sys.executable, "-c", DIES_AT, step).returncode == -9
    send = ["swarm", "--as", "Alice", "send", "Bob"]
    senders = [world.start(*send, f"number {n}") for n in range(10)]
    assert [sender.wait() for sender in senders] == [0] * 10
    puppet.hears("[#11]")
    heard = " ".join(puppet.prompts())
    form = (
        r"\[SWARM from Alice\]: (?:\(possible repeat\) )?(number \d|from the victim) \[#(\d+)\] ?"
    )
    assert re.sub(form, "", heard) == ""
    assert [int(id) for _, id in re.findall(form, heard)] == list(range(1, 12))


def test_erasing_a_later_line_keeps_the_mark_of_a_repeat(world, puppet, alice):
    assert world.run(sys.executable, "-c", DIES_AFTER_ENTER).returncode == -9
    puppet.hears("taken")
    assert world.run(sys.executable, "-c", DIES_AT, "enter").returncode == -9
    alice.send("Bob", "last")
    puppet.hears("last")
    assert re.findall(r"\]: ([^[]*)taken", " ".join(puppet.prompts())) == ["", "(possible repeat) "]


def test_any_command_replaces_a_killed_courier(world, puppet, alice):
    puppet.set(mode="busy")
    alice.send("Bob", "one")
    alice.send("Bob", "two")
    courier = world.process("courier")
    courier.kill()
    wait_for(lambda: not world.processes("courier"))
    puppet.set(mode="idle")
    world.swarm("swarms")
    puppet.hears("two")


def test_a_courier_outlasts_an_hour_of_work(world, puppet, alice, monkeypatch):
    from swarm_bus.delivery import courier, dispatch

    monkeypatch.setattr(dispatch, "start_courier", lambda *_: None)
    puppet.set(mode="busy")
    alice.send("Bob", "still wanted")

    class FastClock:
        now = 0

        def monotonic(self):
            return self.now

        def sleep(self, _):
            self.now += 600
            if self.now > 3600:
                puppet.set(mode="idle")

    monkeypatch.setattr(courier, "time", FastClock())
    courier.run(Worker.begin(world.database().home, dispatch.courier_for(1)))
    assert puppet.prompts() == ["[SWARM from Alice]: still wanted [#1]"]


@pytest.mark.parametrize("count", [2, 3])
def test_agents_that_answer_everything_stop_being_woken(world, tmux, count):
    world.configure("wakes = 3")
    ring = [Puppet(world, tmux.open()).join(f"A{n}") for n in range(count)]
    for turn in range(3 * count):
        ring[turn % count].run("swarm", "send", f"A{(turn + 1) % count}", f"thanks {turn}")
        ring[(turn + 1) % count].hears(f"thanks {turn}")
    wait_for(lambda: not world.processes("courier"))
    assert "woken too often" in ring[0].run("swarm", "send", "A1", "thanks again")
    assert "woken too often" in ring[0].run("swarm", "send", "A1", "and again")
    world.configure("wakes = 4")
    ring[1].hears("and again")
    assert "thanks again" in ring[1].prompts()[-1]


def test_a_restarted_servers_pane_is_not_the_old_one(world, tmux, puppet, alice):
    old = world.pane_of("Bob")
    tmux.stop()
    stranger = Puppet(world, tmux.open())
    assert stranger.pane.id == old.id
    assert outcome(alice.send("Bob", "for the old Bob"))[0] == "queued"
    with pytest.raises(TransportError):
        terminals.of(old).paste(old, "stray")
    assert stranger.keystrokes() == ""
    assert "have not joined" in stranger.run("swarm", "whoami", code=1)


def test_a_dead_pane_does_not_crash_the_server(world, tmux, puppet):
    pane = world.pane_of("Bob")
    tmux.tmux("set", "-g", "remain-on-exit", "on")
    puppet.quit()
    puppet.pane.run("exit")
    wait_for(lambda: tmux.show(pane.id, "#{pane_dead}") == "1")
    with pytest.raises(TransportError):
        terminals.of(pane).paste(pane, "boom")
    assert tmux.tmux("list-buffers") == ""


def test_copy_mode_is_not_disturbed(tmux, puppet, alice):
    tmux.tmux("copy-mode", "-t", puppet.pane.id)
    assert outcome(alice.send("Bob", "hello")) == ("queued", "its pane is scrolled back")
    assert tmux.show(puppet.pane.id, "#{pane_in_mode}") == "1"
    tmux.tmux("copy-mode", "-q", "-t", puppet.pane.id)
    puppet.hears("hello")


def test_synchronized_panes_get_nothing(world, tmux, puppet, alice):
    tmux.tmux("split-window", "-h", "-t", puppet.pane.id, "sh")
    neighbour = Puppet(world, tmux.panes()[1])
    tmux.tmux("set", "-w", "-t", puppet.pane.id, "synchronize-panes", "on")
    alice.send("Bob", "private")
    puppet.hears("private")
    assert neighbour.keystrokes() == ""


def test_one_pane_in_two_swarms_gets_whole_lines(world, puppet, alice):
    puppet.join("Bob", "--swarm", "other")
    world.member("Alice", "other")
    for swarm in ("default", "other"):
        world.start("swarm", "-s", swarm, "--as", "Alice", "send", "Bob", f"in {swarm}")
    wait_for(lambda: len(puppet.prompts()) == 2)
    assert all(prompt.count("[SWARM") == 1 for prompt in puppet.prompts())


@pytest.mark.parametrize("flags", ["", "--push"])
def test_a_person_gets_output_and_never_input(world, tmux, alice, flags):
    pane = tmux.open()
    pane.type(f"swarm join Pat {flags}\r")
    wait_for(lambda: [member.state for member in alice.members()][1:] == ["idle"])
    pane.type("echo my dra")
    assert outcome(alice.send("Pat", "x; touch marker"))[0] == "sent"
    pane.shows("[SWARM from Alice]: x; touch marker [#1]")
    pane.type("ft > out; swarm inbox --json > mail\r")
    mail = world.project / "mail"
    wait_for(lambda: mail.exists() and "touch marker" in mail.read_text())
    assert (world.project / "out").read_text() == "my draft\n"
    assert not (world.project / "marker").exists()


def test_push_follows_one_process(world, tmux, alice):
    pane = tmux.open()
    pane.run("sh", "-c", "swarm join Cat --push; head -n 1 > got; exec sh")
    pane.shows("Joined")
    assert outcome(alice.send("Cat", "meow"))[0] == "read"
    got = world.project / "got"
    wait_for(lambda: got.exists() and got.read_text() == "[SWARM from Alice]: meow [#1]\n")
    wait_for(lambda: not world.processes("head -n"))
    assert outcome(alice.send("Cat", "x; touch marker"))[0] != "read"


def test_an_agent_started_in_a_members_shell_is_typed_to(world, tmux, alice):
    pane = tmux.open()
    pane.run("swarm", "join", "Pat")
    pane.shows("Joined")
    agent = Puppet(world, pane)
    assert outcome(alice.send("Pat", "hello")) == ("queued", "starting up")
    agent.hears("hello")
    assert '"Pat"' in agent.run("swarm", "whoami")
