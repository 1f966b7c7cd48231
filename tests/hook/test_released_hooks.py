"""The hooks that a release installed keep working after an upgrade, with no reinstall."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_for
from tests.support.puppet import Puppet
from tests.support.released import INSTALLS, install_as_released

pytestmark = pytest.mark.usefixtures("unsupervised")

SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}


@pytest.fixture(autouse=True, params=INSTALLS)
def installed(request, world):
    install_as_released(world, request.param)


class Session:
    """Bob, whose host runs the commands in its settings and remembers which it has run."""

    def __init__(self, world, pane, host):
        self.puppet = Puppet(world, pane, host).join("Bob")
        hooks = json.loads((world.home / SETTINGS[host]).read_text())["hooks"]
        self.commands = {
            (trigger, handler["command"].split()[-1]): handler["command"]
            for trigger, groups in hooks.items()
            for group in groups
            for handler in group["hooks"]
        }
        self.unused = set(self.commands)

    def fire(self, trigger, event, code=0, **data):
        self.unused.discard((trigger, event))
        payload = {"session_id": self.puppet.session, "hook_event_name": trigger, **data}
        command = self.commands[trigger, event]
        return self.puppet.run("sh", "-c", command, input=json.dumps(payload), code=code)


def use_common_hooks(bob, alice):
    bob.puppet.session = "after-clear"
    assert "Bob" in bob.fire("SessionStart", "start", source="clear")
    alice.send("Bob", "with the prompt", quiet=True)
    assert "with the prompt" in bob.fire("UserPromptSubmit", "prompt", prompt="work")
    assert alice.member("Bob").state == "busy"
    [event] = (event for trigger, event in bob.commands if trigger == "PermissionRequest")
    bob.fire("PermissionRequest", event, tool_name="Bash", tool_input={"command": "make"})
    assert alice.member("Bob").state == "blocked"
    for trigger, event in (("PostToolUse", "tool"), ("Stop", "stop")):
        alice.send("Bob", f"at {trigger}")
        assert f"at {trigger}" in bob.fire(trigger, event)
    assert alice.member("Bob").unread == 0


@pytest.fixture
def pane(tmux):
    """One that swarm cannot see, so that only hooks bring mail and tell the state."""
    return tmux.open("env", "-u", "TMUX", "-u", "TMUX_PANE", "sh")


def test_every_hook_of_claude_code(world, pane, alice):
    bob = Session(world, pane, "claude")
    use_common_hooks(bob, alice)
    alice.send("Bob", "after a failure")
    assert "after a failure" in bob.fire("PostToolUseFailure", "tool")
    taking = {"agent_id": "a1", "tool_input": {"command": "swarm inbox"}}
    assert '"deny"' in bob.fire("PreToolUse", "shell", **taking)
    alice.lease("held.py")
    editing = {"cwd": str(world.project), "tool_input": {"file_path": "held.py"}}
    assert '"deny"' in bob.fire("PreToolUse", "edit", **editing)
    assert bob.fire("Stop", "stop") == ""
    if ("StopFailure", "fail") in bob.commands:
        bob.fire("StopFailure", "fail", error="rate_limit")
        assert alice.member("Bob").state == "failed"
    assert {event for _, event in bob.unused} == {"wait"}


def test_the_sleeping_hook_of_claude_code(world, pane, alice):
    bob = Session(world, pane, "claude")
    bob.fire("Stop", "stop")
    launcher = world.processes(str(bob.puppet.control))[0]
    sleeping = world.start(
        "sh", "-c", bob.commands["Stop", "wait"], env={"CLAUDE_PID": str(launcher.pid)}
    )
    with ThreadPoolExecutor() as pool:
        ended = pool.submit(
            sleeping.communicate, json.dumps({"session_id": bob.puppet.session}), 60
        )
        wait_for(lambda: list(world.state.glob("sessions/waiter.*.pid")))
        alice.send("Bob", "wake up")
        assert "New mail" in ended.result()[1]
    assert sleeping.returncode == 2


def test_every_hook_of_codex(world, pane, alice):
    bob = Session(world, pane, "codex")
    use_common_hooks(bob, alice)
    alice.lease("held.py")
    editing = {"cwd": str(world.project), "tool_input": {"command": "*** Update File: held.py"}}
    assert '"deny"' in bob.fire("PreToolUse", "edit", **editing)
    bob.fire("Interrupt", "rest")
    assert alice.member("Bob").state == "idle"
    assert bob.unused == set()


def test_a_typed_prompt_is_answered_by_the_script_and_confirmed(world, tmux, alice):
    bob = Session(world, tmux.open(), "claude")
    bob.fire("UserPromptSubmit", "prompt", prompt="work")
    bob.fire("Stop", "stop")
    alice.send("Bob", "typed")
    bob.puppet.hears("typed")
    assert "Bob" in bob.fire("UserPromptSubmit", "prompt", prompt=bob.puppet.prompts()[0])
    wait_for(lambda: alice.show(1).deliveries[0].state == "read")
