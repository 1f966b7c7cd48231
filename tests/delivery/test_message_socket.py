"""The real Claude Code's message socket."""

import json
import os

from tests.support.terminals import TmuxServer

THROUGH_IT = "Another Claude session sent a message"


def idle_claude(world, hosts, alice, *args):
    world.swarm("install", "--host", "claude")
    agent = hosts.start("claude", TmuxServer(world).open(), *args).join("Bob")
    agent.await_state(alice, "idle")
    return agent


def test_a_peers_mail_takes_it_past_a_draft_and_the_users_is_typed(world, hosts, alice):
    agent = idle_claude(world, hosts, alice)
    world.person_bus().send("Bob", "from the user")
    agent.hears("from the user [#1] [SWARM: from your user]")
    assert THROUGH_IT not in agent.heard()
    agent.await_state(alice, "idle")

    agent.draft("my own words")
    assert alice.send("Bob", "from a peer").deliveries[0].state == "read"
    agent.hears(f"{THROUGH_IT}:\n[SWARM from Alice]: from a peer [#2]")
    agent.await_state(alice, "idle")
    alice.send("Bob", "two\nlines of @text")
    agent.hears("two\nlines of @text")
    assert agent.heard().count("from a peer [#2]") == 1
    assert "myownwords" in agent.box()


def test_settings_that_would_hold_a_message_keep_it_closed(world, hosts, alice):
    (world.project / ".claude").mkdir()
    (world.project / ".claude/settings.local.json").write_text('{"crossSessionInbound": "hold"}')
    agent = idle_claude(world, hosts, alice)
    assert alice.send("Bob", "hello").deliveries[0].state == "read"
    agent.hears("[SWARM from Alice]: hello [#1]")
    assert THROUGH_IT not in agent.heard()


def test_what_it_drops_in_silence_is_typed_in_order(world, hosts, alice):
    unseen = world.root / "elsewhere.json"
    unseen.write_text(json.dumps({"crossSessionInbound": "refuse"}))
    agent = idle_claude(world, hosts, alice, "--settings", unseen)
    assert alice.send("Bob", "first").deliveries[0].state != "read"
    alice.send("Bob", "second")
    agent.hears("(possible repeat) first [#1] [SWARM from Alice]: second [#2]")
    agent.await_state(alice, "idle")
    alice.send("Bob", "third")
    agent.hears("[SWARM from Alice]: third [#3]")


def test_it_hides_no_typed_line_that_escape_put_back_and_typing_stands_in_for_it(
    world, hosts, alice
):
    agent = idle_claude(world, hosts, alice)
    agent.model.react = lambda _: {"HOLD": ""}
    world.person_bus().send("Bob", "first note")
    agent.hears("first note")
    agent.model.react = lambda _: None
    agent.until(lambda: "esc to int" in agent.pane.screen())
    agent.pane.type("\x1b")
    agent.until(lambda: "firstnote" in agent.box())
    agent.await_state(alice, "idle")
    alice.send("Bob", "second note")
    agent.hears("(possible repeat) first note [#1]")
    agent.hears("second note")
    agent.await_state(alice, "idle")

    [record] = (world.home / ".claude/sessions").glob("*.json")
    path = json.loads(record.read_text())["messagingSocketPath"]
    os.unlink(path)
    alice.send("Bob", "third note")
    agent.hears("[SWARM from Alice]: third note [#3]")
