"""Codex puts a slow command in the background, and its model may never read the output."""

import json

import pytest

from tests.support.terminals import TmuxServer


@pytest.mark.parametrize("command", ["swarm ask Alice which", "swarm inbox --wait 90s"])
def test_what_a_command_in_the_background_awaited_comes_as_mail(world, hosts, alice, command):
    world.swarm("install", "--host", "codex")
    bob = hosts.start("codex", TmuxServer(world).open(), "--no-daemon").join("Bob")
    call = json.dumps({"cmd": command, "yield_time_ms": 4000})
    assert "running" in bob.run(f"exec_command {call} ", "TOOL")
    if "ask" in command:
        [question] = alice.inbox(wait=30)
        alice.reply(question.id, "the blue one")
    else:
        alice.send("Bob", "the blue one")
    bob.hears_once(alice, "the blue one")
