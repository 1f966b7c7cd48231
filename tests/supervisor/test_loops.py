"""Members that keep waking each other, and other ways in which tokens run away."""

import os
import time

import pytest

from swarm_bus.delivery import budget
from swarm_bus.model import AlertKind
from swarm_bus.store import agent_table, alert_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.store.delivery_table import Undelivered
from swarm_bus.supervisor import rules
from swarm_bus.supervisor.records import Rows, StopTurn, SwarmFacts
from swarm_bus.supervisor.watch import Watch
from swarm_bus.system import processes
from swarm_bus.system.config import Config
from tests.supervisor.test_supervisor_rules import T, member
from tests.support import wait_for
from tests.support.hooked import fire
from tests.support.runs import report, write_team


def thanker(name, other, first="true"):
    script = f'cat >/dev/null; echo >> ~/turns; {first}; [ "$(wc -l < ~/turns)" -gt 12 ] || '
    return {"name": name, "command": ["sh", "-c", f"{script}swarm send {other} thanks"]}


def test_a_run_whose_members_thank_each_other_fails(world):
    world.configure("wakes = 2\nwake_period = 8")
    write_team(world, thanker("A", "B"), thanker("B", "A"))
    found = report(world, "--prompt", "go", code=1)
    assert "woken again and again" in found["error"]


@pytest.mark.thorough
def test_a_run_whose_members_commit_goes_on(world):
    world.configure("wakes = 2\nwake_period = 8")
    world.commit({"a": "a"})
    commit = "git commit -q --allow-empty -m more"
    write_team(world, thanker("A", "B", commit), thanker("B", "A"))
    assert report(world, "--prompt", "go")["state"] == "done"


@pytest.mark.parametrize("way_out", ["message", "task", "commit"])
def test_mail_is_held_after_two_spent_periods_until_work_moves(world, puppet, alice, way_out):
    world.swarm("install", "--host", "claude")
    world.configure("wakes = 2\nwake_period = 600")
    db = world.database()
    bob = agent_table.find(db, "default", "Bob")
    agent_table.set_cwd(db, bob, str(world.project))
    for _ in range(4):
        budget.spend(db, bob)
    alice.send("Bob", "thanks")
    [alert] = wait_for(alice.alerts.list)
    assert (alert.kind, alert.agent) == ("loop", "Bob")

    world.configure("wakes = 100")  # as when the period is over
    assert "no work moves" in alice.send("Bob", "thanks again").deliveries[0].reason
    assert fire(puppet, "stop") == ""
    assert alice.member("Bob").unread == 2

    if way_out == "message":
        world.person("send", "Bob", "go on")
    elif way_out == "task":
        alice.tasks.add("real work")
    else:
        wait_for(lambda: int(time.time()) > alert.since.timestamp())  # git counts whole seconds
        world.commit({"a": "a"})
    wait_for(lambda: not alice.alerts.list(), 40)
    assert not budget.is_held(db, bob)


def plan_for(dev, seconds=0, is_overspending=False, **rows):
    dev = dev._replace(agent=dev.agent._replace(joined_at=0))
    facts = SwarmFacts(Rows(**rows), [dev], Config(), is_overspending=is_overspending)
    return rules.decide(facts, T + seconds)


@pytest.mark.parametrize(
    ("count", "gap", "kinds"), [(60, 5, ["loop"]), (59, 5, []), (60, 25, [])], ids=str
)
def test_only_two_spent_budgets_make_a_loop(count, gap, kinds):
    wakes = {1: [T - gap * number for number in range(count, 0, -1)]}
    plan = plan_for(member("idle"), wakes=wakes, undelivered={1: Undelivered(T, "busy")})
    assert [concern.kind for concern in plan.concerns] == kinds


@pytest.mark.parametrize(("state", "actions"), [("busy", [StopTurn]), ("idle", [])])
def test_a_turn_that_no_hook_stops_is_stopped_by_the_supervisor(state, actions):
    plan = plan_for(member(state), is_overspending=True, max_tokens=1)
    assert [type(action) for action in plan.actions] == actions


def test_a_member_that_works_uncounted_is_named():
    dev = member("busy")
    assert plan_for(dev, 30, max_tokens=1000).concerns == []
    binding = dev.agent.binding._replace(session=None)
    dev = dev._replace(agent=dev.agent._replace(binding=binding))
    [concern] = plan_for(dev, 30, max_tokens=1000).concerns
    assert "max_tokens neither counts nor stops it" in concern.text


def test_a_dialog_that_was_just_answered_raises_no_alert(world, unsupervised, puppet):
    def kinds_at(seconds):
        now = time.time() + seconds
        return [concern.kind for concern in rules.decide(watch.facts(now), now).concerns]

    db = world.database()
    watch = Watch(db, 1)
    puppet.set(mode="dialog")
    wait_for(lambda: world.bus().member("Bob").state == "blocked")
    alert_table.raise_once(db, 1, Concern(AlertKind.APPROVAL, "1", "Bob asks", "Bob"))
    hook = processes.look(os.getpid()).key
    alert_table.add_approval(db, 1, hook, alert_table.Sameness("make", "1"), holds_back=False)
    assert kinds_at(0) == kinds_at(60) == []
    alert_table.clear(db, 1, AlertKind.APPROVAL, "1")
    assert kinds_at(62) == []
    assert kinds_at(90) == ["dialog"]


def test_a_custom_command_is_refused_under_max_tokens(world, tmux):
    write_team(world, {"name": "A", "command": ["touch", "began"]}, max_tokens=500)
    assert "cannot count" in world.run("swarm", "run", "--prompt", "go").stderr
    tmux.open()
    refused = world.run("swarm", "up", env=tmux.outside)
    assert (refused.returncode, "cannot count" in refused.stdout + refused.stderr) == (1, True)
    assert not (world.project / "began").exists()


def test_a_host_without_hooks_is_refused_under_max_tokens(world, tmux, stub):
    write_team(world, {"name": "A"}, max_tokens=500)
    tmux.open()
    refused = world.run("swarm", "up", env=tmux.outside)
    assert refused.returncode == 1
    assert "swarm install --host claude" in refused.stdout + refused.stderr
    assert not (world.root / "A").exists()
    world.swarm("install", "--host", "claude")
    world.swarm("up", env=tmux.outside)
