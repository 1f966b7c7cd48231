"""Personas, models and read-only members in panes."""

import json

import pytest

from swarm_bus.hosts import HOSTS
from tests.launch.test_real_spawn import tab_of
from tests.support import wait_for
from tests.support.runs import write_team
from tests.support.terminals import TmuxServer

MODELS = {
    "claude": "claude-haiku-4-5",
    "codex": "gpt-6-sol",
    "gemini": "gemini-2.5-pro",
    "opencode": "mock/other",
    "copilot": "other",
}


@pytest.mark.parametrize("kind", HOSTS)
def test_a_role_holds_in_a_pane(world, hosts, alice, kind):
    hosts.claude_settings({"permissions": {"allow": ["Bash"]}, "env": {"OWN": "s3cret-value"}})
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    role = "--persona", "You are wary.", "--model", MODELS[kind], "--read-only", "--prompt=hello"
    world.swarm("spawn", "--name", "Bob", "--agent", kind, *role, env=tmux.outside)
    bob = hosts.running_in(kind, tab_of(tmux, "Bob"))
    bob.review_hooks()
    bob.hears("You are wary.")
    bob.await_rest()
    assert bob.model.turns()[-1].body["model"] == MODELS[kind].rpartition("/")[2]
    bob.run("touch made")
    bob.run(hosts.drivers[kind].call_to_write("made"), "TOOL")
    assert not (world.project / "made").exists()
    bob.run("swarm send Alice hello")
    assert [message.body for message in alice.inbox()] == ["hello"]
    assert world.processes("s3cret-value") == []
    bob.submit("/clear")
    bob.await_forgetting("/clear")
    alice.send("Bob", "still there?")
    bob.hears("still there?")
    assert "You are wary." in json.dumps(bob.model.turns()[-1].body)


@pytest.mark.parametrize(
    "args",
    [
        ["--autonomous"],
        ["--", "--dangerously-skip-permissions"],
        ["--", "--allowedTools=Bash"],
        ["--agent", "codex", "--", "--yolo"],
    ],
)
def test_read_only_is_refused_where_it_would_not_hold(world, stub, args):
    assert "read-only member" in world.swarm("spawn", "--read-only", *args, code=1)


def test_any_command_can_be_a_member_in_a_tab(world, tmux):
    echo = "swarm inbox --wait 60 > ~/got; sleep 600"
    write_team(world, {"name": "Echo", "command": ["sh", "-c", echo]})
    tmux.open()
    assert '"Echo" joined' in world.swarm("up", env=tmux.outside)
    world.member("Alice", "t").send("Echo", "hello")
    wait_for(lambda: (world.home / "got").exists() and "hello" in (world.home / "got").read_text())
    world.swarm("stop", "Echo")
    assert world.processes("sleep 600") == []
