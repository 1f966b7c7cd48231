"""skwad-cli's team files and workspace exports."""

import json
import tomllib

import pytest

from swarm_bus.errors import Invalid
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")

TEAM = {
    "name": "Night Shift",
    "repo": "${repo}",
    "prompt": "${prompt}",
    "model": "big",
    "entry_agent": "Team Lead",
    "coordination": "autonomous",
    "persist_tasks": True,
    "max_tasks": 5,
    "personas": [
        {"id": "AB-1", "name": "Doubter", "instructions": "Doubt it.", "tags": ["review"]},
        {"name": "Team Lead", "instructions": 'Lead.\n\nSay """so""" \\ "often"'},
    ],
    "agents": [
        {"name": "Inline", "persona_instructions": "Be brief.", "persona_id": "ab-1", "tags": None},
        {"name": "By Id", "persona_id": "ab-1", "persona": "Team Lead", "explore_mode": True},
        {"name": "R&D (2)", "agent_type": "codex", "persona": "doubter", "allowed_tools": ["Edit"]},
        {"name": "Team Lead", "agent_type": "claude", "model": "small", "isolate": False},
    ],
}


def save(world, data, name="team.json"):
    path = world.project / name
    path.write_text("\ufeff" + json.dumps(data, indent=1), newline="\r\n")
    return str(path)


def test_a_team_file(world):
    world.commit({"a.txt": "1"})
    done = world.run("swarm", "up", save(world, TEAM), "--set", "prompt=Go.", "--dry-run", "--json")
    plan = json.loads(done.stdout)
    keys = ("name", "persona", "model", "worktree", "read_only", "prompt")
    assert [tuple(agent[key] for key in keys) for agent in plan["agents"]] == [
        ("Inline", "Be brief.", "big", True, False, None),
        ("By-Id", "Doubt it.", "big", True, True, None),
        ("R-D-2", "Doubt it.", "big", True, False, None),
        ("Team-Lead", TEAM["personas"][1]["instructions"], "small", False, False, "Go."),
    ]
    assert plan["name"] == "Night-Shift"
    assert done.stderr.splitlines() == [
        'Note: "tags" has no effect in swarm (Doubter).',
        'Note: "allowed_tools" has no effect in swarm (R&D (2)).',
    ]


def test_init_converts_it_to_the_same_team(world):
    world.commit({"a.txt": "1"})
    path = save(world, TEAM, "Team.JSON")
    assert '"tags" has no effect' in world.run("swarm", "init", path).stderr
    text = (world.project / "swarm.toml").read_text()
    assert '# "tags" has no effect' in text
    top = tomllib.loads(text)
    assert (top["coordination"], top["max_tasks"]) == ("autonomous", 5)
    assert world.json("up", "--dry-run") == world.json("up", "--dry-run", path) | {"notes": []}


@pytest.mark.parametrize("text", ["a\r\nb\n", "\n\na\\\n b '''\n\"", "\x1b[0m\x7f\n\t\u2028é"])
def test_init_keeps_any_text(world, text):
    world.swarm("init", save(world, {"agents": [{"name": "A", "prompt": text, "x\ny": 1}]}))
    [agent] = tomllib.loads((world.project / "swarm.toml").read_bytes().decode())["agents"]
    assert agent["prompt"] == text


def test_an_export_comes_up_where_its_agents_work(world):
    other = world.root / "other place"
    other.mkdir()
    world.commit({"a.txt": "1"}, other)
    agent = {"name": "My App", "agentType": "claude", "folder": str(other), "avatar": "x"}
    export = {
        "formatVersion": 1,
        "workspace": {"name": "My Space"},
        "personas": [{"id": "1", "name": "JS", "instructions": "Write `${name}`."}],
        "agents": [
            agent | {"personaId": "1"},
            agent | {"agentType": "codex"},
            agent | {"name": "Helper", "isCompanion": True},
            agent | {"name": "Logs", "agentType": "shell"},
        ],
    }
    path = save(world, export, "export")
    assert world.bus().plan(path).agents[0].persona == "Write `${name}`."
    done = world.run("swarm", "up", path)
    assert done.stderr.splitlines() == [
        "Note: Helper is a companion, and is left out.",
        "Note: Logs is a plain shell, and is left out.",
        'Note: "avatar" has no effect in swarm (My App, My App).',
    ]
    assert [each["name"] for each in world.json("members", "-s", "My-Space")] == [
        "My-App",
        "My-App-2",
    ]
    assert started(world, "My-App-2")["cwd"].startswith(f"{other}/")
    assert world.json("swarms")[0]["root"] == str(other)


def test_what_cannot_be_honoured_is_named(world):
    agents = [{"name": "A", "persona_id": "7"}, {"name": "B", "persona": "Poet"}]
    team = {"repo": str(world.project), "prompt": "Go.", "persist_tasks": False, "agents": agents}
    plan = world.bus().plan(save(world, team | {"novel": 0}))
    assert [(each.persona, each.worktree) for each in plan.agents] == [
        (None, False),
        ("Poet", False),
    ]
    named = ["isolate_agents", "persona_id", "Poet", "entry_agent", "persist_tasks", "novel"]
    assert [f'"{key}"' in note for key, note in zip(named, plan.notes, strict=True)] == [True] * 6


def test_a_command_gets_a_shell_only_if_it_needs_one(world):
    commands = ["claude 'a b'", "X=1 claude"]
    agents = [
        {"name": f"A{n}", "agent_type": "claude", "command": c} for n, c in enumerate(commands)
    ]
    agents.append({"name": "B", "agent_type": "custom", "command": "cat | wc", "model": "small"})
    team = {"isolate_agents": False, "model": "big", "agents": agents}
    plan = world.bus().plan(save(world, team))
    assert plan.notes == ('"model" has no effect in swarm (B).',)
    assert [each.command for each in plan.agents] == [
        ("claude", "a b"),
        ("sh", "-c", 'X=1 claude "$@"', "sh"),
        ("sh", "-c", "cat | wc"),
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"agents": [', "not valid JSON.*line 1"),
        ("[]", "Write the team as an object"),
        ("{}", 'nobody in "agents"'),
        ('{"agents": [{}]}', 'Give agent 1 a "name"'),
        ('{"agents": [{"name": "A", "isolate": "no"}]}', '"isolate" of A should be true or false'),
        ('{"agents": [{"name": "A", "agent_type": "codx"}]}', 'Agent "A": There is no agent'),
        ('{"agents": [{"name": "A", "prompt": "${x}"}]}', r"no value for \$\{x\}"),
        ('{"agents": [{"name": "A"}], "entry_agent": "B"}', "no local member"),
        ('{"name": "\\ud800"}', "not valid JSON"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(json.dumps({"agents": [{}] * 1001}), "over the limit", id="many"),
    ],
)
def test_a_bad_file(world, text, problem):
    path = world.project / "team.json"
    path.write_text(text)
    with pytest.raises(Invalid, match=problem):
        world.bus().plan(str(path))
