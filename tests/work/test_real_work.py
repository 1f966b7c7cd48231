"""The real Claude Code and Codex working together."""

import json
import re
import shlex

import pytest

from tests.support.terminals import TmuxServer


@pytest.fixture
def tmux(world, hosts):
    world.swarm("install")
    return TmuxServer(world)


def test_one_agent_asks_another_and_uses_the_answer(hosts, tmux):
    def answer(request):
        awaited = re.search(r"answer awaited: `swarm reply (\d+)", str(request.fresh))
        return awaited and {"RUN": f"swarm reply {awaited[1]} 'port 8080'"}

    def use(request):
        port = re.search(r"reply to #\d+\) (port \d+)", str(request.fresh))
        return port and {"RUN": f"swarm status --set 'using {port[1]}'"}

    claude = hosts.start("claude", tmux.open()).join("Alice")
    codex = hosts.start("codex", tmux.open()).join("Bob")
    claude.model.react, codex.model.react = use, answer
    claude.submit("RUN{{swarm ask Bob 'which port?'}}")
    claude.hears("using port 8080")
    claude.await_rest()
    assert claude.heard().count(") port 8080") == 1


def test_a_task_carries_its_body_and_its_commit_between_hosts(world, hosts, tmux, alice):
    world.commit({"a": "1"})
    codex = hosts.start("codex", tmux.open()).join("Dev")
    claude = hosts.start("claude", tmux.open()).join("Tester")
    alice.tasks.add("schema", body="Add users.locale.")
    alice.tasks.add("tests", to="Tester", after=[1])
    assert "Add users.locale." in codex.run("swarm task claim")
    (world.project / "a").write_text("2")
    assert "Warning: this checkout" in codex.run("swarm task done 1 --note 'Added it.'")
    commit = world.git("rev-parse", "HEAD")[:8]
    claude.hears(f"done by Dev (commit {commit} on main, and uncommitted changes): Added it.")


def test_claude_works_through_mcp_and_stays_itself_after_clear(world, hosts, tmux, alice):
    assert (
        world.run("claude", "mcp", "add", "-s", "user", "swarm", "--", "swarm", "mcp").returncode
        == 0
    )
    claude = hosts.start("claude", tmux.open(), "--allowedTools", "mcp__swarm")
    claude.until(lambda: world.processes("swarm mcp"))
    claude.run('ToolSearch {"query": "select:mcp__swarm__join,mcp__swarm__send"} ', "TOOL")
    assert '"transport":"tmux"' in claude.run('mcp__swarm__join {"name": "Bob"} ', "TOOL")
    claude.submit("/clear")
    claude.until(lambda: "ack" not in claude.pane.screen())
    claude.run('mcp__swarm__send {"to": "Alice", "text": "via mcp"} ', "TOOL")
    assert [(message.sender, message.body) for message in alice.inbox()] == [("Bob", "via mcp")]
    alice.send("Bob", "and\nback")
    claude.hears("and\nback")


def test_codex_under_its_daemon_is_itself_through_mcp_and_asks_nothing(world, hosts, tmux, alice):
    assert world.run("codex", "mcp", "add", "swarm", "--", "swarm", "mcp").returncode == 0
    codex = hosts.start("codex", tmux.open()).join("Bob")
    call = 'text(await tools.mcp__swarm__send({to: "Alice", text: "via mcp"}))'
    codex.until(lambda: "queued" in codex.run(f"exec {json.dumps(call)}", "TOOL"))  # once it is up
    assert [(message.sender, message.body) for message in alice.inbox()] == [("Bob", "via mcp")]
    call = "text(await tools.mcp__swarm__members({}))"
    assert "Alice" in codex.run(f"exec {json.dumps(call)}", "TOOL")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_body_that_is_quoted_as_the_skill_says_arrives_whole(hosts, tmux, alice, kind):
    body = "It's `make test`.\n# Steps\nRun $(CC).\n"
    if kind == "claude":
        command = f"swarm task add 'Bob'\"'\"'s job' --body - <<'END'\n{body}END"
    else:
        command = f"swarm task add 'Bob'\"'\"'s job' --body {shlex.quote(body)}"
    agent = hosts.start(kind, tmux.open()).join("Bob")
    agent.model.react = lambda request: "add the task" in str(request.fresh) and {"RUN": command}
    agent.submit("add the task")
    agent.until(alice.tasks.list)
    assert (alice.tasks.show(1).title, alice.tasks.show(1).body) == ("Bob's job", body)
