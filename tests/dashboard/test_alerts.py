"""Dealing with alerts from the dashboard."""

import json

import pytest

from swarm_bus.dashboard import actions
from swarm_bus.errors import WaitTimeout
from swarm_bus.model import Alert, AlertKind, moment
from tests.support import wait_for
from tests.support.hooked import hook_call
from tests.support.puppet import Puppet
from tests.support.transcripts import append, line
from tests.support.viewer import watch


def ask(asker, text):
    with pytest.raises(WaitTimeout):
        asker.ask("Human", text, timeout=0)


def request(world, puppet, command):
    """Start the hook that waits for the verdict on a command."""
    world.swarm("install", "--host", "claude")
    puppet.set(mode="dialog")
    argv, payload = hook_call(puppet, "approval", tool_name="Bash", tool_input={"command": command})
    hook = world.start(*argv)
    hook.stdin.write(payload)
    hook.stdin.close()
    return hook


def decision(hook):
    return json.loads(hook.stdout.read())["hookSpecificOutput"]["decision"]


# A link or a pull request is mended elsewhere, and the end of a run is announced but never listed.
@pytest.mark.parametrize(
    "kind", sorted(set(AlertKind) - {AlertKind.LINK, AlertKind.FORGE, AlertKind.FINISHED})
)
def test_every_kind_of_alert_has_a_key(kind):
    agent = None if kind is AlertKind.BUDGET else "Dev"
    keys = actions.for_alert(Alert(1, "ridge", kind, agent, "text", moment(0), None, 1, None))
    assert keys
    assert set(keys) <= set(actions.KEYS)


def test_questions_from_every_swarm_come_first_and_are_answered(world, alice):
    far = world.member("Far", "other")
    ask(alice, "[b]which one?")
    ask(far, "red or blue?")

    async def script(viewer):
        await viewer.sees("Alerts (2)", "[b]which one?", "other: Far asks", "1 in other")
        assert viewer.text().index("Alerts (2)") < viewer.text().index("Members")
        await viewer.press("a", "a")
        await viewer.sees('Alert 2: question, in "other"', "m answer")
        await viewer.press("m", *"blue", "enter")
        await viewer.sees("Answered Far.", "Alerts (1)", "Members")

    watch(world, script)
    [answer] = far.inbox()
    assert (answer.body, answer.reply_to, answer.from_user) == ("blue", 2, True)


def test_a_key_meant_for_an_alert_that_has_cleared_hits_no_other(world, puppet, alice):
    ask(alice, "first")
    hook = request(world, puppet, "rm -r build")

    async def script(viewer):
        await viewer.sees("Alerts (2)")
        await viewer.press("a")
        await viewer.sees("Alert 1: question")
        world.person("reply", "1", "answered elsewhere")
        await viewer.sees("Alert 1 has cleared.", "Alerts (1)")
        await viewer.press("Y", "a", "y")
        await viewer.sees("command: rm -r build", "Y approve  N deny")
        assert hook.poll() is None
        await viewer.press("N", *"keep it", "enter")
        await viewer.sees("Denied.", absent=["Alerts"])

    watch(world, script)
    assert decision(hook)["message"].endswith("keep it")


def test_a_request_is_approved_only_once_its_end_has_been_seen(world, puppet):
    hook = request(world, puppet, "echo harmless\n" * 40 + "rm -r everything")

    async def script(viewer):
        await viewer.sees("Alerts (1)")
        await viewer.press("a", "Y")
        await viewer.sees("Scroll to its end first", absent=["everything"])
        await viewer.press("end")
        await viewer.sees("rm -r everything", "swarm approve 1")
        assert hook.poll() is None
        await viewer.press("Y")
        await viewer.sees("Approved.")

    watch(world, script)
    assert decision(hook) == {"behavior": "allow"}


def test_a_dead_member_shows_its_last_screen_and_is_restarted(world, stub, alice):
    world.swarm("spawn", "--name", "Dev")
    alice.tasks.add("migrate", to="Dev")
    program = world.process(f"{world.bin}/claude")
    program.kill()

    async def script(viewer):
        await viewer.sees("died", "gone")
        await viewer.press("a")
        await viewer.sees("The end of Dev's screen", "R restart")
        await viewer.press("R")
        await viewer.sees("Restarted Dev", absent=["Alerts"])

    watch(world, script)
    assert alice.member("Dev").tasks == (1,)


def test_a_task_that_nobody_takes_is_handed_off(world, tmux, alice):
    world.configure("stall_after = 1")
    puppet = Puppet(world, tmux.open()).join("Bob")
    alice.tasks.add("migrate")

    async def script(viewer):
        await viewer.sees("stalled")
        await viewer.press("a", "h", *"Bib", "enter")
        await viewer.sees('Did you mean "Bob"?')
        await viewer.press("backspace", "backspace", *"ob", "enter")
        await viewer.sees("Task 1 is now Bob's.")

    watch(world, script)
    puppet.hears("is assigned to you")


def test_more_tokens_are_allowed_and_the_mail_goes(world, puppet, alice):
    transcript = world.home / ".claude/projects/-project" / f"{puppet.session}.jsonl"
    append(transcript, line(puppet.session, "a"))
    alice.control.set_max_tokens(100)
    alice.send("Bob", "held back")

    async def script(viewer):
        await viewer.sees("budget", "107 tokens", "queued: the team has used")
        await viewer.press("a", "t", *"5,000,000", "enter")
        await viewer.sees("max_tokens is 5,000,000", absent=["Alerts"])

    watch(world, script)
    puppet.hears("held back")


def test_a_refusal_is_shown(world, alice):
    async def script(viewer):
        await viewer.sees("Alice")
        await viewer.press("I")
        await viewer.sees('"Alice" is not an agent')

    watch(world, script)


def test_fast_keys_answer_in_a_real_terminal(world, tmux, alice):
    ask(alice, "which one?")
    pane = tmux.open(size=(80, 24))
    pane.run("swarm", "watch")
    pane.shows("Alerts (1)")
    pane.type("amthe Right one\r")
    [answer] = wait_for(alice.inbox, explain=pane.screen)
    assert (answer.body, answer.from_user) == ("the Right one", True)
