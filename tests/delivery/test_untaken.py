"""A line that is typed but not taken is not called delivered, piles up nowhere, blocks nothing."""

import json

import pytest

from swarm_bus.delivery import probes
from swarm_bus.hosts.base.sessions import View
from swarm_bus.model import State
from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.terminals import TmuxServer

pytestmark = pytest.mark.usefixtures("unsupervised")

LINE = "[SWARM from Alice]: hello [#1]"

TYPE_FIRST = {"crossSessionInbound": "accept"}


def state(bus, message_id=1):
    return bus.show(message_id).deliveries[0].state


def end_the_rest(world):
    world.database().run("UPDATE agents SET typing_paused_until = 0")


def test_enter_is_held_back_when_a_dialog_opens_after_the_paste(puppet, alice):
    puppet.set(on_paste="dialog")
    assert alice.send("Bob", "hello").deliveries[0].state == "queued"
    assert "\r" not in puppet.keystrokes()
    puppet.set(mode="idle")
    puppet.hears("hello")
    assert puppet.prompts() == [LINE]


def test_a_dialog_that_opens_just_as_enter_is_pressed(world, puppet, alice):
    puppet.set(enter="dialog")
    assert alice.send("Bob", "hello").deliveries[0].state == "sent"
    assert alice.member("Bob").unread == 1
    puppet.set(mode="idle")
    wait_for(lambda: state(alice) == "queued")
    assert puppet.state()["draft"] == ""
    end_the_rest(world)
    puppet.hears("hello")
    assert len(puppet.prompts()) == 1


def test_an_enter_that_only_breaks_the_line(world, terminal, alice):
    puppet = Puppet(world, terminal.open()).join("Bob")
    puppet.set(enter="newline")
    assert alice.send("Bob", "hello").deliveries[0].state != "read"
    wait_for(lambda: "did not take" in alice.show(1).deliveries[0].reason)
    assert (puppet.keystrokes().count("\r"), puppet.state()["draft"]) == (1, "")


@pytest.mark.parametrize("draft", ["mine", "привет", "你好", "🐝"])
def test_a_draft_added_to_a_line_that_was_left_is_untouched(puppet, alice, draft):
    puppet.set(on_paste="dialog")
    alice.send("Bob", "hello")
    puppet.set(mode="idle", draft=f"{LINE} {draft}")
    wait_for(lambda: alice.show(1).deliveries[0].reason == "draft in the input box")
    assert (puppet.prompts(), puppet.state()["draft"]) == ([], f"{LINE} {draft}")


@pytest.mark.parametrize(
    ("box", "ours"),
    [("a 李\n雷 é [#1]", True), ("a 李 e\u0301 [#1]", True), ("a 李雷 é [#1]李", False)],
)
def test_a_terminal_may_drop_a_character_but_adds_none(box, ours):
    assert probes.shows(View(State.IDLE, box), "a 李雷 é [#1]") is ours


def test_pastes_that_show_late_leave_nothing_behind(world, puppet, alice):
    program = world.process("puppet_main")
    program.suspend()  # its launcher goes on, so it seems only slow
    for body in ("hello", "again"):
        end_the_rest(world)
        assert alice.send("Bob", body).deliveries[0].state == "queued"
    program.resume()
    puppet.hears("again")
    assert puppet.prompts() == [f"{LINE} [SWARM from Alice]: again [#2]"]


def test_what_the_user_types_into_a_stalled_agent_is_kept(world, puppet, alice):
    program = world.process("puppet_main")
    program.suspend()
    alice.send("Bob", "hello")
    puppet.pane.type("my own words")
    program.resume()
    wait_for(lambda: alice.show(1).deliveries[0].reason == "draft in the input box")
    assert puppet.state()["draft"] == f"{LINE}my own words"


def test_a_paste_that_is_swallowed_blocks_nothing(puppet, alice):
    puppet.set(deaf=True)
    assert alice.send("Bob", "hello").deliveries[0].state == "queued"
    puppet.set(deaf=False)
    puppet.hears("hello")


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_claude_with_another_key_for_submit(world, hosts, alice, hooks):
    hosts.claude_settings(TYPE_FIRST)
    world.swarm("install") if hooks else hosts.allow_swarm()
    keys = {"context": "Chat", "bindings": {"enter": "chat:newline", "ctrl+k": "chat:submit"}}
    (world.home / ".claude/keybindings.json").write_text(json.dumps({"bindings": [keys]}))
    agent = hosts.start("claude", TmuxServer(world).open())
    agent.submit_key = "\x0b"
    agent.join("Bob").run("swarm status --set 'a changelog has links such as [#1]'")
    agent.until(lambda: alice.member("Bob").state == "idle")
    for number, body in enumerate(["first note", "second note"], 1):
        receipt = alice.send("Bob", body)
        assert receipt.deliveries[0].state != "read" or number == 2
        agent.hears(f"[SWARM from Alice]: {body} [#{number}]")
        agent.until(lambda: not alice.member("Bob").unread)
        agent.await_rest()
    assert "SWARM" not in agent.box()
    assert agent.heard().count("first note") == 1


@pytest.mark.parametrize("delay", [0, 4])
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_prompt_that_a_hook_of_the_users_blocks(world, hosts, alice, kind, delay):
    objection = f"sleep {delay} && echo no >&2 && exit 2"
    blocker = world.script("blocker", f"grep -q forbidden && {objection}; exit 0")
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": str(blocker)}]}]}
    hosts.claude_settings({"hooks": hooks})
    (world.home / ".codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
    world.swarm("install")
    args = ["--no-daemon"] if kind == "codex" else []
    agent = hosts.start(kind, TmuxServer(world).open(), *args).join("Bob")
    agent.until(lambda: alice.member("Bob").state == "idle")
    alice.send("Bob", "a forbidden word")
    agent.until(lambda: "blocked" in str(alice.show(1).deliveries[0].reason))
    agent.until(lambda: "SWARM" not in agent.box())
    assert (state(alice), "forbidden word" in agent.heard()) == ("sent", False)
    alice.send("Bob", "later mail")
    agent.hears("later mail")


def test_mail_reaches_claude_past_its_limit_on_continued_turns(world, hosts, alice):
    world.swarm("install")
    agent = hosts.start("claude", TmuxServer(world).open()).join("Bob")
    agent.model.react = lambda _: {"HOLD": ""}
    agent.say("go")
    for number in range(11):
        alice.send("Bob", f"note {number};")
        agent.model.release()
        agent.hears(f"note {number};")
    assert [agent.heard().count(f"note {number};") for number in range(11)] == [1] * 11


def test_a_prompt_that_escape_puts_back_in_the_box(world, hosts, alice):
    hosts.claude_settings(TYPE_FIRST)
    world.swarm("install")
    agent = hosts.start("claude", TmuxServer(world).open()).join("Bob")
    agent.model.react = lambda _: {"HOLD": ""}
    alice.send("Bob", "first note")
    agent.hears("first note")
    agent.model.react = lambda _: None
    agent.until(lambda: state(alice) == "read" and "esc to int" in agent.pane.screen())
    agent.pane.type("\x1b")
    agent.until(lambda: "firstnote" in agent.box())
    alice.send("Bob", "second note")
    agent.hears("(possible repeat) first note [#1] [SWARM from Alice]: second note")


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_codex_after_clear(world, hosts, alice, hooks):
    world.swarm("install") if hooks else hosts.allow_swarm()
    agent = hosts.start("codex", TmuxServer(world).open(), "--no-daemon").join("Bob")
    agent.submit("/clear")
    agent.until(lambda: "ack" not in agent.pane.screen() and "AskCodex" in agent.box())
    agent.until(lambda: alice.member("Bob").state == "idle")
    assert "blocked" not in str(alice.send("Bob", "a note"))
    agent.hears("a note")
    agent.until(lambda: state(alice) == "read")
