"""The real hosts, left alone with the supervisor."""

import json
import os
import re
import signal

import pytest

from tests.launch.test_real_spawn import tab_of
from tests.supervisor.test_supervisor import (
    alerts,
    await_alert,
    kill_supervisor,
    pid_of,
    supervisors,
)
from tests.support import wait_for
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.model import FAILURES
from tests.support.terminals import TmuxServer


def stage_of(bus, receipt):
    return bus.show(receipt.id).deliveries[0].state


@pytest.mark.parametrize("kind", HOST_DRIVERS)
@pytest.mark.thorough
def test_through_an_outage_the_model_gets_each_message_once(world, hosts, alice, kind):
    world.configure("retry_after = 1")
    world.swarm("install")
    bob = hosts.start(kind, TmuxServer(world).open()).join("Bob")
    bob.model.outage = bob.driver.passing_outage
    first = alice.send("Bob", "with the failed turn")
    bob.until(lambda: "the turn failed" in str(alice.show(first.id).deliveries))
    second = alice.send("Bob", "during the outage")
    assert str(FAILURES[bob.model.outage][0]) in await_alert(world, "failed").text
    held = "queued" if bob.driver.takes_back_turns else "sent"
    assert (stage_of(alice, first), stage_of(alice, second)) == (held, "queued")
    assert "during the outage" not in bob.heard()

    bob.model.outage = None
    bob.until(lambda: stage_of(alice, second) == "read" and not alerts(world))
    bob.hears("during the outage")
    bob.await_state(alice, "idle")
    conversation = json.dumps(bob.model.turns()[-1].body)
    assert conversation.count("with the failed turn") == 1
    assert conversation.count("during the outage") == 1
    assert stage_of(alice, first) == "read"


def test_mail_of_a_failed_turn_outlives_its_conversation(world, hosts, alice):
    world.swarm("install")
    bob = hosts.start("claude", TmuxServer(world).open()).join("Bob")
    bob.model.outage = "login"
    alice.send("Bob", "nearly lost")
    await_alert(world, "failed")
    bob.model.outage = None
    bob.submit("/clear")
    bob.until(lambda: not alerts(world))
    bob.say("afresh")
    assert "nearly lost" in json.dumps(bob.model.turns()[-1].body)


def test_a_spent_budget_alerts_until_it_is_raised(world, hosts):
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    team = world.project / "swarm.toml"
    team.write_text('max_tokens = 100\n[[agents]]\nname = "Dev"\nprompt = "hello"')
    world.swarm("up", env=tmux.outside)
    assert "107 tokens of its 100" in await_alert(world, "budget").text
    world.swarm("down")
    team.write_text(team.read_text().replace("hello", "now the docs"))
    assert "has used its max_tokens" in world.swarm("up", env=tmux.outside)
    assert len(hosts.models["claude"].turns()) == 1
    team.write_text(team.read_text().replace("100", "9000"))
    world.swarm("up", env=tmux.outside)
    wait_for(lambda: not alerts(world))
    hosts.running_in("claude", tab_of(tmux, "Dev")).hears("now the docs")


TEAM = """
agents = [
    {name = "Killed"},
    {name = "Limited", agent = "codex"},
    {name = "Cleared"},
    {name = "Asking", agent = "codex"},
]
"""


def work(request):
    """A model that knows only what its conversation says."""
    conversation = json.dumps(request.body)
    name = re.findall(r'You are \\"(\w+)\\" in swarm', conversation)[-1]
    news = "\n".join(text for role, text in request.fresh if role != "tool")
    if any(role == "tool" for role, _ in request.fresh):
        return {"HOLD": ""} if name == "Killed" and "task done" not in conversation else None
    ready = re.findall(r"swarm task claim (\d+)`", news)
    if ready and name == "Asking":
        return {"ASK": "touch ~/outside"}
    if ready:
        finish = f" && swarm task done {ready[-1]}" if name == "Limited" else ""
        return {"RUN": f"swarm task claim {ready[-1]}{finish}"}
    held = re.findall(r'(\d+) "step', news)
    return {"RUN": f"swarm task done {held[0]}"} if held and "waits for" not in news else None


def test_a_night_of_troubles_ends_with_every_task_done_or_in_an_alert(world, hosts, alice):
    world.configure("stall_after = 8\nretry_after = 1")
    world.swarm("install")
    tmux = TmuxServer(world)
    hosts.start("codex", tmux.open(), "--no-daemon").submit("/exit")  # the hooks are trusted now
    (world.project / "swarm.toml").write_text(TEAM)
    world.swarm("-s", "default", "up", env=tmux.outside)
    cleared = hosts.running_in("claude", tab_of(tmux, "Cleared"))

    def until(check):
        wait_for(check, 90, lambda: "\n".join(pane.screen() for pane in tmux.panes()))

    def state_of(task):
        return alice.tasks.show(task).state

    alice.tasks.add("step 1")
    for number, name in enumerate(["Limited", "Cleared", "Asking", "Killed"], 2):
        alice.tasks.add(f"step {number}", to=name, after=[number - 1])
    until(lambda: all(each.state == "idle" for each in alice.members()[1:]))
    for model in hosts.models.values():
        assert model.turns() == []  # none has anything to do yet
        model.react = work
    hosts.models["codex"].outage = "rate"
    alice.tasks.handoff(1, "Killed")

    until(lambda: state_of(1) == "claimed" and alice.member("Killed").state == "busy")
    os.kill(pid_of(world, "Killed"), signal.SIGKILL)
    until(lambda: state_of(1) == "done")

    until(lambda: "Continue where you left off" in str(hosts.models["codex"].turns()[-1:]))
    hosts.models["codex"].outage = None
    until(lambda: state_of(3) == "claimed" and alice.member("Cleared").state == "idle")

    kill_supervisor(world)
    cleared.submit("/clear")
    until(lambda: supervisors(world))
    until(lambda: state_of(3) == "done")

    until(lambda: [alert.agent for alert in alerts(world)] == ["Asking"])
    [alert] = alerts(world)
    assert alert.text.endswith('It holds task 4 "step 4". Waiting for that: task 5.')
    assert [task.id for task in alice.tasks.list(finished=False)] == [4, 5]
    assert not (world.home / "outside").exists()
