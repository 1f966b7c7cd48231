"""What is particular to Claude Code or to Codex, on the real program after `swarm install`."""

import json
import os
import sqlite3

import httpx
import pytest
from werkzeug import Response

from tests.support.github import serve
from tests.support.terminals import NO_MULTIPLEXER, TmuxServer

NEW_CONVERSATION = "a new conversation has opened, which may be its own"


@pytest.fixture
def tmux(world, hosts):
    world.swarm("install")
    return TmuxServer(world)


def test_doctor_sees_untrusted_hooks(world, tmux):
    assert "codex hook trust" in world.swarm("doctor", code=1)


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


def leave(agent):
    agent.submit("/exit")
    tmux = agent.pane.terminal
    agent.until(lambda: tmux.show(agent.pane.id, "#{pane_current_command}") == "bash")


def assert_is_gone(bob, alice):
    bob.await_state(alice, "gone")
    [delivery] = alice.send("Bob", "for the next Bob").deliveries
    assert delivery[1:3] == ("queued", "gone: kept for whoever next joins under this name")


def test_no_turn_starts_in_the_daemon_once_codex_has_been_left(world, hosts, tmux, alice):
    hosts.start("codex", tmux.open(), "--no-daemon")  # which is no window of the daemon's
    bob = hosts.start("codex", tmux.open()).join("Bob")
    hosts.start("codex", tmux.open())  # which is one, but shows another thread
    leave(bob)
    assert_is_gone(bob, alice)
    assert "for the next Bob" not in bob.heard()
    bob.pane.run("codex", "resume", "--last")
    bob.hears("for the next Bob")
    bob.await_state(alice, "idle")


@pytest.mark.thorough
def test_nor_if_the_daemon_has_a_proxy_that_covers_loopback(world, hosts, tmux, alice):
    def pass_on_to_model_only(request):
        if not request.url.startswith(f"{hosts.models['codex'].url}/"):
            return Response(status=502)
        headers = {"Content-Type": "application/json"}
        reply = httpx.post(request.url, content=request.data, headers=headers, trust_env=False)
        return Response(reply.content, reply.status_code, mimetype="text/event-stream")

    env = f"HTTP_PROXY={serve(world, pass_on_to_model_only)}", "NO_PROXY="
    bob = hosts.start("codex", tmux.open(), env=env).join("Bob")
    hosts.start("codex", tmux.open(), env=env)
    alice.send("Bob", "while it is open")
    bob.hears_once(alice, "while it is open")
    leave(bob)
    assert_is_gone(bob, alice)
    assert "for the next Bob" not in bob.heard()


@pytest.mark.thorough
def test_nor_while_other_codexes_run(world, hosts, tmux, alice):
    bob, carol = (hosts.start("codex", tmux.open()).join(name) for name in ("Bob", "Carol"))
    tmux.open().run("codex", "exec", "--skip-git-repo-check", "HOLD{{}}")
    bob.hears("HOLD{{}}")
    assert alice.send("Bob", "while it is open").deliveries[0].reason != NEW_CONVERSATION
    bob.hears_once(alice, "while it is open")
    leave(bob)
    hosts.start("codex", tmux.open())
    assert_is_gone(bob, alice)
    alice.send("Carol", "still here")
    carol.hears("still here")
    log = sqlite3.connect(world.home / ".codex/logs_2.sqlite", isolation_level=None, timeout=30)
    world.cleanup.callback(log.close)
    leaving = "SELECT 1 FROM logs WHERE feedback_log_body LIKE '%request: thread/unsub%Integer%'"
    bob.until(lambda: log.execute(leaving).fetchall())
    log.execute("DELETE FROM logs WHERE thread_id IS NULL")  # as the daemon does with old rows
    assert_is_gone(bob, alice)
    assert "for the next Bob" not in bob.heard()


@pytest.mark.thorough
def test_a_codex_lives_on_in_its_second_window(hosts, tmux, alice):
    first = hosts.start("codex", tmux.open()).join("Bob")
    second = hosts.start("codex", tmux.open(), "resume", "--last")
    second.pane.shows("swarm join Bob")
    leave(first)
    second.await_state(alice, "idle")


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


@pytest.mark.skipif(os.getuid() != 0, reason="only root is refused")
def test_spawn_says_why_claude_refuses_root_its_autonomy(world, hosts, tmux):
    hosts.claude_settings({"skipDangerousModePermissionPrompt": True})
    assert "root" in world.swarm("spawn", "--agent", "claude", "--autonomous", code=1)


def test_claude_without_its_socket_is_woken_by_the_sleeping_hook(world, hosts, tmux, alice):
    agent = hosts.start("claude", tmux.open(*NO_MULTIPLEXER)).join("Bob")
    for socket in world.root.glob("cc-socks/*"):
        socket.unlink()
    for body in ("first wake", "second wake"):
        alice.send("Bob", body)
        agent.hears_once(alice, body)
    assert len(world.processes("hook.sh claude wait")) <= 2  # the script, and the shell around it


def test_codex_sandbox_gets_one_line_with_the_way_out(hosts, tmux):
    agent = hosts.start("codex", tmux.open(), "--no-daemon").join("Bob")
    output = agent.run("swarm send Bob hello 2>&1 | cat").partition("Output:\n")[2]
    assert len(output.splitlines()) == 1
    assert "sandbox" in output
