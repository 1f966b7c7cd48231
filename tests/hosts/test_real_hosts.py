"""The real Claude Code and Codex after `swarm install`, in their default modes."""

import json
import re

import pytest

from tests.support.manual import examples
from tests.support.terminals import SHELL, TmuxServer

NO_MULTIPLEXER = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "-u", "TERM_PROGRAM", *SHELL]
LAUNCHES = {
    "claude": ("claude", [], SHELL),
    "claude-no-pane": ("claude", [], NO_MULTIPLEXER),
    "codex-daemon": ("codex", [], SHELL),
    "codex-own-process": ("codex", ["--no-daemon"], SHELL),
}


@pytest.fixture
def tmux(world, hosts):
    world.swarm("install")
    return TmuxServer(world)


@pytest.fixture(params=LAUNCHES)
def agent(request, hosts, tmux, alice):
    kind, args, shell = LAUNCHES[request.param]
    return hosts.start(kind, tmux.open(*shell), *args).join("Bob")


def arrives_once(agent, alice, body):
    agent.hears(body)
    agent.until(lambda: (bob := alice.member("Bob")).state == "idle" and not bob.unread)
    assert "No new messages" in agent.run("swarm inbox")
    assert agent.heard().count(body) == 1


def test_the_skills_join_both_hosts_and_they_talk_unasked(world, hosts, tmux):
    def follow_the_skill(request):
        fresh = "\n".join(text for _, text in request.fresh)
        if "Run `swarm join` as a command of its own" in fresh:
            return {"RUN": "swarm join " + re.search(r"\w+ --swarm test", fresh)[0]}
        return None

    agents = {}
    for kind, name, prefix in (("claude", "Alice", "/"), ("codex", "Bob", "$")):
        agents[name] = agent = hosts.start(kind, tmux.open())
        agent.model.react = follow_the_skill
        agent.submit(f"{prefix}join-swarm {name} --swarm test")
        agent.hears(f'Joined swarm "test" as "{name}"')
        agent.await_rest()
    [awkward] = [line for line in examples("swarm") if "$(" in line]
    text = "It's failing: `make test` prints $(VERSION) and I don't know why."
    for sender, reader in (("Alice", "Bob"), ("Bob", "Alice")):
        agents[sender].run(awkward.replace("Bob", reader))
        agents[reader].hears(f"[SWARM from {sender}]: {text}")
        agents[reader].await_rest()
    checks = json.loads(world.swarm("doctor", "--json"))
    assert {check["name"]: check["health"] for check in checks}["codex hook trust"] == "ok"


def test_doctor_sees_untrusted_hooks(world, tmux):
    assert "codex hook trust" in world.swarm("doctor", code=1)


def test_mid_turn_and_at_stop(agent, alice):
    for prompt, body in (("HOLD{{}} RUN{{swarm whoami}}", "mid-turn"), ("go HOLD{{}}", "at stop")):
        agent.say(prompt)
        assert alice.send("Bob", f"comes {body}").deliveries[0].reason == "busy"
        agent.model.release()
        arrives_once(agent, alice, f"comes {body}")
    [turn] = [turn for turn in agent.model.turns() if "comes mid-turn" in str(turn.fresh)]
    assert 'You are "Bob"' in str(turn.fresh)


def test_after_escape_and_after_a_dialog(world, agent, alice):
    agent.say("HOLD{{}}")
    alice.send("Bob", "after escape")
    agent.pane.type("\x1b")
    agent.hears("after escape")
    agent.model.release()
    agent.await_rest()
    agent.pane.type("\x15")  # Claude Code puts an interrupted prompt back in the box
    agent.say("ASK{{touch approved}}")
    agent.until(lambda: alice.member("Bob").state == "blocked")
    assert alice.send("Bob", "y 1 after the dialog").deliveries[0].reason == "dialog open"
    agent.pane.shows("esc to cancel")
    agent.pane.type("\x1b")
    arrives_once(agent, alice, "y 1 after the dialog")
    assert agent.heard().count("after escape") == 1
    assert not (world.project / "approved").exists()


def test_behind_a_draft(agent, alice):
    agent.draft("my half typed")
    alice.send("Bob", "behind\na draft")
    agent.hears("behind\na draft")
    agent.await_rest()
    assert "half typed" in agent.pane.screen()
    assert "half typed" not in agent.heard()
    agent.pane.type("\x15")
    arrives_once(agent, alice, "behind\na draft")


def test_a_backlog_and_then_clear(agent, alice):
    bodies = [f"part {n}\n" + f"\tline {n}\n" * 200 + "end" for n in range(12)]
    for body in bodies:
        alice.send("Bob", body, quiet=body != bodies[-1])
    arrives_once(agent, alice, bodies[-1])
    heard = agent.heard()
    assert [heard.count(body) for body in bodies] == [1] * 12
    assert sorted(bodies, key=heard.index) == bodies
    agent.submit("/clear")
    agent.until(lambda: "ack" not in agent.pane.screen())
    agent.say("hello again")
    alice.send("Bob", "after the clear")
    arrives_once(agent, alice, "after the clear")
    assert 'You are "Bob"' in agent.run("swarm whoami")


def test_two_codex_panes_under_one_daemon(hosts, tmux, alice):
    bob, carol = (hosts.start("codex", tmux.open()).join(name) for name in ("Bob", "Carol"))
    carol.submit("/clear")
    carol.until(lambda: "ack" not in carol.pane.screen())
    carol.say("hello again")
    for agent, name in ((bob, "Bob"), (carol, "Carol")):
        assert f'You are "{name}"' in agent.run("swarm whoami")
        alice.send(name, f"for {name} alone")
        agent.hears(f"for {name} alone")
    for name in ("Bob", "Carol"):
        [turn] = [turn for turn in bob.model.turns() if f"for {name} alone" in str(turn.fresh)]
        assert f'You are "{name}"' in str(turn.fresh)


def test_a_nested_claude_takes_neither_name_nor_mail(world, hosts, tmux, alice):
    world.script("nested", "swarm send --as Alice Bob mine; claude -p 'RUN{{swarm inbox}}'")
    parent = hosts.start("claude", tmux.open(), "--allowedTools", "Bash(nested)").join("Bob")
    assert "have not joined" in parent.run("nested")
    parent.hears("[SWARM from Alice]: mine")
    [turn] = [turn for turn in parent.model.turns() if "]: mine" in str(turn.fresh)]
    assert "swarm join Bob" in json.dumps(turn.body)
    parent.until(lambda: alice.member("Bob").state == "idle")


def test_claude_in_print_mode_is_not_kept_waiting(world, tmux):
    assert world.run("claude", "-p", "RUN{{swarm join Bob}}").returncode == 0
    assert world.json("members")[0]["state"] == "gone"


def test_claude_without_its_socket_is_woken_by_the_sleeping_hook(world, hosts, tmux, alice):
    agent = hosts.start("claude", tmux.open(*NO_MULTIPLEXER)).join("Bob")
    for socket in world.root.glob("cc-socks/*"):
        socket.unlink()
    for body in ("first wake", "second wake"):
        alice.send("Bob", body)
        arrives_once(agent, alice, body)
    assert len(world.processes("hook.sh claude wait")) <= 2  # the script, and the shell around it


def test_codex_sandbox_gets_one_line_with_the_way_out(hosts, tmux):
    agent = hosts.start("codex", tmux.open(), "--no-daemon").join("Bob")
    output = agent.run("swarm send Bob hello 2>&1 | cat").partition("Output:\n")[2]
    assert len(output.splitlines()) == 1
    assert "sandbox" in output
