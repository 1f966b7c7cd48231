"""Mail that was handed over, but that its reader did not get, stays unread."""

import pytest

from tests.support.terminals import TmuxServer


def test_mail_on_a_prompt_that_a_hook_of_the_users_blocks_comes_again(world, hosts, alice):
    refuse = {"type": "command", "command": "! grep -q forbidden || exit 2"}
    hosts.claude_settings({"hooks": {"UserPromptSubmit": [{"hooks": [refuse]}]}})
    world.swarm("install", "--host", "claude")
    bob = hosts.start("claude", TmuxServer(world).open()).join("Bob")
    sent = alice.send("Bob", "the port is 8080", quiet=True)
    bob.submit("forbidden")
    bob.until(lambda: "blocked" in world.swarm("show", sent.id, "--as", "Alice"))
    assert alice.member("Bob").unread == 1
    bob.pane.type("\x15")  # the prompt is back in the box
    bob.until(lambda: "forbidden" not in bob.box())
    bob.say("hello")
    bob.hears_once(alice, "the port is 8080")


@pytest.mark.parametrize(("reader", "left"), [("head -n 1", 2), ("head -n 2", 0), ("cat", 0)])
def test_mail_that_a_pipe_cuts_off_stays_unread(world, alice, bob, reader, left):
    alice.send("Bob", "one")
    alice.send("Bob", "two")
    assert "one" in world.run("sh", "-c", f"swarm inbox --as Bob | {reader}").stdout
    assert bob.unread() == left
