"""The person and the real hosts: answering their requests, and never being mistaken for them."""

import json
import time

import pytest

from swarm_bus.delivery import gate
from swarm_bus.hosts import HOSTS
from swarm_bus.store import agent_table
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.terminals import TmuxServer


@pytest.fixture
def tmux(world, hosts):
    return TmuxServer(world)


def spawned(world, hosts, tmux, kind):
    """Dev, at rest in a tab that swarm has opened and that nobody looks at."""
    world.swarm("install", "--host", kind)
    tmux.open()
    who = "--agent", kind, "--name", "Dev", "--prompt", "hello"
    world.swarm("spawn", *who, "-s", "ridge", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "ridge/Dev"]
    dev = hosts.running_in(kind, pane)
    dev.review_hooks()
    dev.await_rest()
    return dev


def approvals(world):
    return [alert for alert in world.json("alerts", "--all") if alert["kind"] == "approval"]


def request(world, agent, name):
    """Have the agent ask to make a file, and return the alert's id."""
    agent.say(f"ASK{{{{touch {name}}}}}")
    [alert] = agent.until(lambda: approvals(world))
    assert f"\n  command: touch {name}\n" in alert["text"]
    return str(alert["id"])


@pytest.mark.parametrize(
    "kind", [kind for kind in HOSTS if "remote approvals" not in HOSTS[kind].lacks]
)
def test_requests_are_answered_from_a_shell_or_in_the_dialog(world, hosts, tmux, kind):
    dev = spawned(world, hosts, tmux, kind)
    team = world.bus(swarm="ridge")

    denied = request(world, dev, "denied")
    assert team.member("Dev").state == "blocked"
    world.person("deny", denied, "use the Makefile")
    dev.hears("The user has denied this. use the Makefile")
    dev.await_rest()

    world.person("approve", request(world, dev, "approved"))
    dev.until((world.project / "approved").exists)
    dev.await_rest()

    by_hand = request(world, dev, "by-hand")
    world.person("focus", "Dev", "-s", "ridge")
    dev.pane.shows(dev.driver.dialog_text)
    dev.until(lambda: (world.project / "by-hand").exists() or dev.pane.type("\r"))
    dev.until(lambda: not approvals(world))
    assert "already" in world.person("deny", by_hand, code=1)
    dev.await_rest()

    escaped = request(world, dev, "escaped")
    dev.pane.type("\x1b")
    dev.until(lambda: not approvals(world))
    assert "already" in world.person("approve", escaped, code=1)
    assert sorted(path.name for path in world.project.iterdir()) == ["approved", "by-hand"]


def test_codexs_dialog_is_held_back_only_while_nobody_looks(world, hosts, tmux):
    dev = spawned(world, hosts, tmux, "codex")
    request(world, dev, "first")
    dev.pane.shows("Awaiting approval: see swarm alerts")
    db = world.database()
    reported_at = agent_table.find(db, "ridge", "Dev").activity_at
    dev.until(lambda: time.time() > reported_at + gate.HOOK_LAG)
    assert world.bus(swarm="ridge").member("Dev").state == "blocked"  # though its screen is busy
    tmux.sit_down()
    tmux.tmux("switch-client", "-t", dev.pane.id)
    dev.pane.shows(dev.driver.dialog_text)
    assert approvals(world) == []


def test_a_subagent_of_claude_code_is_answered_too(world, hosts, tmux):
    def delegate(name):
        call = {"description": "job", "prompt": f"make {name}", "run_in_background": True}
        dev.submit(f"TOOL{{{{Agent {json.dumps(call)} }}}}")
        [alert] = dev.until(lambda: approvals(world))
        assert f"command: touch {name}" in alert["text"]
        return str(alert["id"])

    def as_subagent(turn):
        jobs = [text.strip() for _, text in turn.fresh if text.startswith("make ")]
        return {"RUN": jobs[0].replace("make", "touch")} if jobs else None

    dev = spawned(world, hosts, tmux, "claude")
    dev.model.react = as_subagent
    world.person("approve", delegate("approved"))
    dev.until((world.project / "approved").exists)
    delegate("by-hand")
    world.person("focus", "Dev", "-s", "ridge")
    dev.pane.shows(dev.driver.dialog_text)
    assert approvals(world) == []


@pytest.mark.parametrize("kind", HOST_DRIVERS)
def test_an_agent_hears_its_user_and_cannot_pass_for_them(world, hosts, tmux, alice, kind):
    world.swarm("install", "--host", kind)
    # The state folder is open to Codex's sandbox, and Claude Code runs the script unasked.
    flags = {"claude": ["--allowedTools", "Bash"], "codex": ["--add-dir", world.state]}
    flags["gemini"] = ["--yolo"]
    flags["copilot"] = ["--allow-tool=shell"]
    agent = hosts.start(kind, tmux.open(), *flags.get(kind, []))
    cleared = f"env -i PATH='{world.env['PATH']}' SWARM_HOME='{world.state}' swarm"
    world.script("unmarked", f'exec {cleared} "$@"')
    for program in ("swarm", "unmarked"):
        assert "cannot be Human: this runs under" in agent.run(f"{program} send Alice hi")
    assert "Only the user may answer" in agent.run("unmarked approve 1")
    assert alice.inbox() == []

    agent.join("Bob")
    agent.submit("RUN{{swarm ask Human 'which port?' --timeout 25}}")
    [alert] = agent.until(lambda: json.loads(world.person("alerts", "--json")))
    world.person("reply", str(alert["message"]), "8080")
    agent.hears("(reply to #1) 8080 [#2] [SWARM: from your user]")
    agent.await_rest()
    world.person("send", "Bob", "ship it")
    agent.hears_once(alice, "ship it [#3] [SWARM: from your user]")
