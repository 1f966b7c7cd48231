"""The real Claude Code and Codex working together."""

import json
import re

import pytest

from tests.support.terminals import TmuxServer


@pytest.fixture
def tmux(world, hosts):
    world.swarm("install")
    return TmuxServer(world)


def test_each_host_is_stopped_from_editing_the_others_file(world, hosts, tmux):
    claude = hosts.start("claude", tmux.open(), "--allowedTools", "Write").join("Alice")
    codex = hosts.start("codex", tmux.open()).join("Bob")
    codex.run("swarm lease 'db/**' --reason refactor")
    claude.run("swarm lease 'my notes.md'")

    def write(name):
        call = {"file_path": str(world.project / name), "content": "x"}
        return claude.run(f"Write {json.dumps(call)} ", "TOOL")

    def patch(name):
        text = f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\n"
        return codex.run(f"apply_patch {json.dumps(text)}", "TOOL")

    assert "swarm ask Bob" in write("db/schema.sql")
    assert "swarm ask Alice" in patch("my notes.md")
    assert list(world.project.iterdir()) == []
    write("my notes.md")
    patch("db/schema.sql")
    assert {path.name for path in world.project.iterdir()} == {"db", "my notes.md"}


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


def test_codex_under_its_daemon_is_itself_through_mcp(world, hosts, tmux, alice):
    assert world.run("codex", "mcp", "add", "swarm", "--", "swarm", "mcp").returncode == 0
    with (world.home / ".codex/config.toml").open("a") as config:
        config.write('\n[mcp_servers.swarm.tools.send]\napproval_mode = "approve"\n')
    codex = hosts.start("codex", tmux.open()).join("Bob")
    call = 'text(await tools.mcp__swarm__send({to: "Alice", text: "via mcp"}))'
    codex.until(lambda: "queued" in codex.run(f"exec {json.dumps(call)}", "TOOL"))  # once it is up
    assert [(message.sender, message.body) for message in alice.inbox()] == [("Bob", "via mcp")]
