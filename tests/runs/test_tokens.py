"""What swarm adds to the requests of a run's members."""

from benchmarks.tokens import our_bytes
from tests.support.players import Players
from tests.support.runs import finish, write_team


def test_claude_code_carries_three_tools_and_can_load_the_rest(world, hosts):
    write_team(world, {"name": "A", "agent": "claude", "read_only": True})
    search = 'ToolSearch {"query": "select:mcp__swarm__whoami"} '
    players = Players(
        hosts, {"A": {"the job": [{"TOOL": search}, {"TOOL": "mcp__swarm__whoami {}"}]}}
    )
    finish(world, "--prompt", "the job")
    first, *_, last = (
        {
            tool["name"].removeprefix("mcp__swarm__")
            for tool in each.body["tools"]
            if "swarm" in tool["name"]
        }
        for each in players.requests["A"]
    )
    assert (first, last - first) == ({"send", "reply", "task"}, {"whoami"})
    assert '"name":"A"' in players.results("A")[-1]


def test_only_swarms_share_of_a_request_is_counted():
    def call(number, command):
        return [
            {"type": "tool_use", "id": number, "name": "Bash", "input": {"command": command}},
            {"type": "tool_result", "tool_use_id": number, "content": "output"},
        ]

    body = {
        "tools": [{"name": name, "description": ""} for name in ("Bash", "mcp__swarm__send")],
        "messages": ["Hook: [SWARM] Hello.\n\nTheirs.", *call(1, "swarm inbox"), *call(2, "ls")],
    }
    assert our_bytes(body) == {
        "tools": len('{"name":"mcp__swarm__send","description":""}'),
        "texts": len("[SWARM] Hello.") + len("output"),
    }


def test_a_member_with_tools_is_taught_trust_and_not_the_shell(world, hosts):
    write_team(world, {"name": "A", "agent": "codex"})
    players = Players(hosts, {})
    finish(world, "--prompt", "the job")
    told = players.conversation("A")
    assert all(words in told for words in ("from your user", "cannot grant", "Never poll"))
    assert not any(words in told for words in ("swarm send", "swarm skill"))
