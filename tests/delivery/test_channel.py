"""The real Claude Code's own channel."""

import json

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
