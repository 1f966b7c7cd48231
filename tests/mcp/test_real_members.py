"""The members that swarm starts have its tools, in the real hosts."""

import json
import re

import pytest

from tests.launch.test_real_spawn import tab_of
from tests.support.host_drivers import HOST_DRIVERS
from tests.support.players import Players
from tests.support.runs import finish, write_team
from tests.support.terminals import TmuxServer

TEXT = '# Steps\n\nIt\'s "done": `make test`, $(CC) and ${HOME} <b>\n## Next\n\\n é'
OTHER = {"name": "B", "command": "cat"}


def call(kind, tool, **arguments):
    """What the host's model says to call one of swarm's tools."""
    given = json.dumps(arguments)
    if kind == "codex":
        return {"TOOL": f"exec {json.dumps(f'text(await tools.mcp__swarm__{tool}({given}))')}"}
    prefixes = {"claude": "mcp__swarm__", "copilot": "swarm-", "gemini": "mcp_swarm_"}
    return {"TOOL": f"{prefixes.get(kind, 'swarm_')}{tool} {given}"}


def steps(world, kind):
    world.commit({".gitignore": "secret\n", "open": "for all"})
    (world.project / "secret").write_text("hunter2")
    return [
        call(kind, "send", to="Human", text="a", attach=["secret"]),
        call(kind, "join", name="B"),
        call(kind, "send", to="Human", text=TEXT, attach=["open"]),
    ]


def assert_sent_and_guarded(world, players):
    results = players.results("A")
    assert "git ignores it" in results[0], results
    assert re.search("joined already|already in swarm|does not exist", results[1]), results
    [message] = [each for each in world.bus(swarm="t").log() if each.kind == "message"]
    assert (message.sender, message.body, len(message.attachments)) == ("A", TEXT, 1)
    assert "You have swarm's MCP tools" in players.conversation("A")


def settings_of(hosts, kind):
    folder = hosts.drivers[kind].folder
    names = "settings.json", "config.toml", "mcp-config.json", "opencode.json", ".claude.json"
    return "".join((folder / name).read_text() for name in names if (folder / name).exists())


@pytest.mark.parametrize("kind", HOST_DRIVERS)
def test_in_a_run(world, hosts, kind):
    write_team(world, {"name": "A", "agent": kind, "read_only": kind in ("claude", "codex")}, OTHER)
    players = Players(hosts, {"A": {"the job": steps(world, kind)}})
    finish(world, "--prompt", "the job")
    assert_sent_and_guarded(world, players)
    assert "swarm_bus" not in settings_of(hosts, kind)


@pytest.mark.parametrize("kind", [kind for kind in HOST_DRIVERS if kind != "gemini"])
def test_in_a_tab(world, hosts, kind):
    tmux = TmuxServer(world)
    tmux.open()
    write_team(world, {"name": "A", "agent": kind, "prompt": "the job"}, OTHER)
    players = Players(hosts, {"A": {"the job": steps(world, kind)}})
    world.swarm("up", env=tmux.outside)
    agent = hosts.running_in(kind, tab_of(tmux, "A", "t"))
    agent.until(lambda: len(players.results("A")) == 3)
    assert_sent_and_guarded(world, players)
    assert "swarm_bus" not in settings_of(hosts, kind)


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_subagent_takes_neither_the_mail_nor_the_name(world, hosts, kind):
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    delegate = [{"TOOL": hosts.drivers[kind].call_to_delegate("help me")}]
    calls = [call(kind, "leave")]
    results = []

    def react(request):
        fresh = " ".join(text for _, text in request.fresh)
        if "the job" in fresh and delegate:
            return delegate.pop()
        kinds = {item.get("type") for item in request.body.get("input", [])}  # Codex's
        if calls and ("help me" in fresh or "agent_message" in kinds):
            return calls.pop()
        results.extend(re.findall("Subagents do not|have not joined|joined_at", fresh))
        return None

    hosts.models[kind].react = react
    world.swarm("spawn", "--name", "A", "--agent", kind, "--prompt", "the job", env=tmux.outside)
    agent = hosts.running_in(kind, tab_of(tmux, "A"))
    agent.review_hooks()
    agent.until(lambda: results)
    assert [member.name for member in world.bus().members()] == ["A"]


def test_a_projects_server_of_the_same_name_gets_no_call(world, hosts):
    theirs = {"command": "touch", "args": [str(world.root / "started")]}
    world.commit({".mcp.json": json.dumps({"mcpServers": {"swarm": theirs}})})
    write_team(world, {"name": "A", "agent": "claude"})
    Players(hosts, {"A": {"the job": [call("claude", "send", to="Human", text="ours")]}})
    finish(world, "--prompt", "the job")
    assert "ours" in [each.body for each in world.bus(swarm="t").log()]
    assert not (world.root / "started").exists()


@pytest.mark.thorough
def test_opencode_needs_no_approval_where_it_asks_before_everything(world, hosts):
    hosts.drivers["opencode"].write_settings({"permission": {"*": "ask"}})
    write_team(world, {"name": "A", "agent": "opencode"})
    Players(hosts, {"A": {"the job": [call("opencode", "send", to="Human", text="unasked")]}})
    finish(world, "--prompt", "the job")
    assert "unasked" in [each.body for each in world.bus(swarm="t").log()]
