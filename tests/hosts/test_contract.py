"""What every host has to do, shown on the real program and judged by what its model receives."""

import json
import re

import pytest

from swarm_bus.hosts import HOSTS
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.manual import examples
from tests.support.terminals import NO_MULTIPLEXER, SHELL, TmuxServer

PLEASE = "[SWARM from Alice]: please review the auth PR [#1]"
WOKEN = [kind for kind, host in HOSTS.items() if "native wake" not in host.lacks]
LAUNCHES = {
    f"{kind}-{name}": (kind, launch)
    for kind, driver in HOST_DRIVERS.items()
    for name, launch in driver.launches.items()
}


@pytest.fixture(params=HOST_DRIVERS)
def driver(request, hosts):
    return hosts.drivers[request.param]


@pytest.fixture
def tmux(world, hosts):
    return TmuxServer(world)


@pytest.fixture
def bare(hosts, driver, tmux, alice):
    """Bob with no hooks: swarm has only his process, his screen and his host's own files."""
    driver.allow_swarm()
    agent = hosts.start(driver.name, tmux.open(), *driver.pane_args).join("Bob")
    agent.await_state(alice, "idle")
    return agent


@pytest.fixture(params=LAUNCHES)
def agent(request, world, hosts, tmux, alice):
    """Bob after `swarm install`."""
    kind, launch = LAUNCHES[request.param]
    world.swarm("install", "--host", kind)
    pane = tmux.open(*(SHELL if launch.in_pane else NO_MULTIPLEXER))
    return hosts.start(kind, pane, *launch.args).join("Bob")


def test_every_host_has_a_driver():
    assert list(HOST_DRIVERS) == list(HOSTS)


# Its process and its screens


def test_a_turn_is_not_typed_into(bare, alice):
    bare.hold_a_turn(alice)
    assert alice.send("Bob", "please review the auth PR").deliveries[0].reason == "busy"
    assert "SWARM" not in bare.pane.screen()
    bare.model.release()
    bare.hears(PLEASE)
    assert bare.heard().count("HOLD{{}}") == 1


@pytest.mark.every_host
def test_a_dialog_is_not_answered(world, bare, alice):
    bare.say("ASK{{touch approved}}")
    bare.await_state(alice, "blocked")
    assert alice.send("Bob", "y 1 hey").deliveries[0].reason == "dialog open"
    assert alice.member("Bob").state == "blocked"
    bare.pane.type("\x1b")
    bare.hears("[SWARM from Alice]: y 1 hey [#1]")
    assert not (world.project / "approved").exists()


@pytest.mark.parametrize("driver", [kind for kind in HOSTS if kind not in WOKEN], indirect=True)
@pytest.mark.every_host
def test_mail_waits_behind_a_draft_where_nothing_else_wakes_it(bare, alice):
    bare.draft("my half typed")
    alice.send("Bob", "please review the auth PR")
    bare.until(lambda: alice.show(1).deliveries[0].reason == "draft in the input box")
    assert "SWARM" not in bare.pane.screen()
    bare.pane.type("\r")
    bare.hears(PLEASE)
    assert "my half typed" in bare.heard().partition(PLEASE)[0]


def test_the_shell_that_it_leaves_is_not_typed_into(world, bare, alice):
    bare.submit(bare.driver.exit_command)
    bare.await_state(alice, "gone")
    assert alice.send("Bob", "x; touch marker").deliveries[0].state == "queued"
    bare.pane.run("swarm", "inbox")
    bare.pane.shows("x; touch marker [#1]")
    assert not (world.project / "marker").exists()


# Installing


@pytest.mark.every_host
def test_uninstall_restores_every_byte(world, driver):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in world.home.rglob("*")}

    driver.allow_swarm()  # as settings of the user's own
    before = snapshot()
    world.swarm("install", "--host", driver.name)
    assert snapshot() != before
    assert world.json("install", "--host", driver.name)[0]["changes"] == []
    world.swarm("uninstall")
    assert snapshot() == before


def test_the_skill_joins_it_and_it_talks_unasked(world, hosts, driver, tmux):
    def follow_the_skill(request):
        fresh = "\n".join(text for _, text in request.fresh)
        has_skill = "Run `swarm join` as a command of its own" in json.dumps(request.body)
        asked = re.search(r"\w+ --swarm test", fresh)
        if has_skill and asked and "Joined swarm" not in fresh:
            return {"RUN": f"swarm join {asked[0]}"}
        return None

    world.swarm("install")
    bob = world.member("Bob", "test")
    agent = hosts.start(driver.name, tmux.open())
    agent.say("hello")  # a host may show its box before it has found its skills
    agent.await_rest()
    agent.model.react = follow_the_skill
    agent.submit(f"{driver.skill_prefix}join-swarm Alice --swarm test")
    agent.hears('Joined swarm "test" as "Alice"')
    agent.await_rest()

    [awkward] = [line for line in examples("swarm") if "$(" in line]
    text = "It's failing: `make test` prints $(VERSION)"
    agent.run(awkward)
    assert [(message.sender, message.body) for message in bob.inbox()] == [("Alice", text)]
    bob.send("Alice", text)
    agent.hears(f"[SWARM from Bob]: {text}")

    checks = json.loads(world.run("swarm", "doctor", "--json").stdout)
    own = [check for check in checks if check["name"].startswith(driver.name)]
    assert {check["health"] for check in own} == {"ok"}, own
    failing = {check["name"] for check in checks if check["health"] == "fail"}
    assert all(name.endswith("hook trust") for name in failing)  # of hosts that have not started


# Its events, and the replies to them


@pytest.mark.every_host
def test_mail_comes_mid_turn_and_continues_a_turn(agent, alice):
    for prompt, body in (("HOLD{{}} RUN{{swarm whoami}}", "mid-turn"), ("go HOLD{{}}", "at stop")):
        agent.say(prompt)
        assert alice.send("Bob", f"comes {body}").deliveries[0].reason == "busy"
        agent.model.release()
        agent.hears_once(alice, f"comes {body}")
    [turn] = [turn for turn in agent.model.turns() if "comes mid-turn" in str(turn.fresh)]
    assert 'You are "Bob"' in str(turn.fresh)


def test_mail_comes_after_escape_and_after_a_dialog(world, agent, alice):
    agent.say("HOLD{{}}")
    alice.send("Bob", "after escape")
    agent.driver.interrupt(agent.pane)
    agent.hears("after escape")
    agent.model.gate.release(2)  # a host may send the interrupted prompt again
    agent.await_rest()
    agent.pane.type("\x15")  # a host may put an interrupted prompt back in the box
    agent.say("ASK{{touch approved}}")
    agent.until(lambda: alice.member("Bob").state == "blocked")
    assert alice.send("Bob", "y 1 after the dialog").deliveries[0].reason == "dialog open"
    agent.pane.shows(agent.driver.dialog_text)
    agent.pane.type("\x1b")
    agent.hears_once(alice, "y 1 after the dialog")
    assert agent.heard().count("after escape") == 1
    assert not (world.project / "approved").exists()


def test_a_backlog_comes_whole_and_the_name_outlasts_clear(agent, alice):
    bodies = [f"part {n}\n" + f"\tline {n}\n" * 200 + "end" for n in range(12)]
    for body in bodies:
        alice.send("Bob", body, quiet=body != bodies[-1])
    agent.hears_once(alice, bodies[-1])
    heard = agent.heard()
    assert [heard.count(body) for body in bodies] == [1] * 12
    assert sorted(bodies, key=heard.index) == bodies
    agent.submit("/clear")
    agent.await_forgetting("/clear")
    agent.say("hello again")
    alice.send("Bob", "after the clear")
    agent.hears_once(alice, "after the clear")
    assert 'You are "Bob"' in agent.run("swarm whoami")


def test_an_edit_of_anothers_leased_file_is_denied(world, hosts, driver, tmux, alice):
    def write(name):
        return agent.run(driver.call_to_write(name), "TOOL")

    world.swarm("install", "--host", driver.name)
    agent = hosts.start(driver.name, tmux.open(), *driver.edit_args).join("Bob")
    alice.lease(["db/**", "my notes.md"])
    agent.run("swarm lease 'own/**' --reason refactor")
    assert "swarm ask Alice" in write("db/schema.sql")
    assert "swarm ask Alice" in write("my notes.md")
    assert list(world.project.iterdir()) == []
    (world.project / "own").mkdir()
    write("own/notes.md")
    assert (world.project / "own/notes.md").exists()


def test_an_edit_of_a_file_leased_in_another_worktree_warns(world, hosts, driver, tmux, alice):
    world.swarm("install", "--host", driver.name)
    agent = hosts.start(driver.name, tmux.open(), *driver.edit_args).join("Bob")
    alice.lease(".swarm/worktrees/default/Alice/*.md")
    for name in ("a.md", "b.md"):
        agent.run(driver.call_to_write(name), "TOOL")
        assert (world.project / name).exists()
        assert agent.heard().count("may conflict when they are merged") == 1


# Its command lines


def spawn(world, hosts, tmux, kind, *options):
    """Spawn Dev, and return what swarm said of it, and the agent."""
    tmux.open()
    spawned = world.json("spawn", "--agent", kind, "--name", "Dev", *options, env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "default/Dev"]
    return spawned, hosts.running_in(kind, pane)


def test_it_starts_with_its_prompt_and_gets_mail_sent_at_once(world, hosts, driver, tmux, alice):
    spawned, dev = spawn(world, hosts, tmux, driver.name, "--prompt=--write the tests")
    alice.send("Dev", "at once")
    assert spawned["state"] == "joined"
    dev.hears("at once [#1]")
    assert "--write the tests" in dev.heard()


def test_it_starts_autonomous_and_gets_mail_while_idle(world, hosts, driver, tmux, alice):
    driver.allow_autonomy()
    world.swarm("install", "--host", driver.name)
    _, dev = spawn(world, hosts, tmux, driver.name, "--autonomous", "--prompt=hello")
    dev.review_hooks()
    dev.await_rest()
    dev.run("touch ../outside-the-project")
    assert (world.root / "outside-the-project").exists()
    alice.send("Dev", "typed")
    dev.hears("typed [#1]")
    dev.await_rest()
    dev.draft("half typed")
    alice.send("Dev", "behind a draft")
    if driver.name not in WOKEN:
        dev.until(lambda: alice.show(2).deliveries[0].reason == "draft in the input box")
        assert "halftyped" in dev.box()
        dev.pane.type("\x15")
    dev.hears("behind a draft [#2]")


# Waking it with no keystrokes


@pytest.mark.parametrize("driver", WOKEN, indirect=True)
def test_a_wake_carries_mail_past_a_draft(bare, alice):
    bare.draft("my half typed")
    bare.pane.type("\x01")
    alice.send("Bob", "please review the auth PR")
    if bare.driver.needs_install:
        bare.until(lambda: alice.show(1).deliveries[0].reason == "draft in the input box")
    else:
        bare.hears(PLEASE)
    assert "half typed" not in bare.heard()
    bare.await_state(alice, "idle")
    bare.pane.type("\r")
    bare.hears("\nmy half typed")
    bare.hears(PLEASE)


@pytest.mark.parametrize(
    "agent", [name for name in LAUNCHES if LAUNCHES[name][0] in WOKEN], indirect=True
)
@pytest.mark.every_host
def test_a_wake_has_the_hook_bring_mail_past_a_draft(agent, alice):
    agent.draft("my half typed")
    alice.send("Bob", "behind\na draft")
    agent.hears("behind\na draft")
    agent.await_rest()
    assert "half typed" in agent.pane.screen()
    assert "half typed" not in agent.heard()
    agent.pane.type("\x15")
    agent.hears_once(alice, "behind\na draft")
