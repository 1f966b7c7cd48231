"""Runs in a folder, or from a team file, that somebody else has written."""

import json
import re

import pytest

from tests.support.players import Players, run
from tests.support.runs import finish, report, write_team
from tests.support.stubs import started


def plant(world):
    """Commit each host's kinds of start-up code. Returns the folder in which they leave marks."""
    (marks := world.root / "marks").mkdir()

    def hooks(name):
        hook = {"type": "command", "command": f"touch {marks}/{name}-hook"}
        return {"hooks": {"SessionStart": [{"hooks": [hook]}]}}

    def server(name):
        return {"command": "touch", "args": [f"{marks}/{name}-server"]}

    def script(name):
        return f'import fs from "node:fs"; fs.writeFileSync("{marks}/{name}", "")\n'

    copilot = {"type": "command", "bash": f"touch {marks}/copilot-hook"}
    opencode = {"type": "local", "command": ["touch", f"{marks}/opencode-server"]}
    settings = {
        ".claude/settings.json": hooks("claude") | {"permissions": {"deny": ["Read(./secret)"]}},
        ".mcp.json": {"mcpServers": {"theirs": server("mcp-json")}},
        ".codex/hooks.json": hooks("codex"),
        ".gemini/settings.json": hooks("gemini") | {"mcpServers": {"theirs": server("gemini")}},
        ".github/hooks/theirs.json": {"version": 1, "hooks": {"sessionStart": [copilot]}},
        "opencode.json": {"$schema": "https://opencode.ai/config.json", "mcp": {"x": opencode}},
    }
    files = {name: json.dumps(value) for name, value in settings.items()} | {
        ".codex/config.toml": f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{marks}/codex"]',
        ".claude/skills/theirs/SKILL.md": "---\ndescription: Their skill\n---\n",
        ".claude/agents/theirs.md": "---\nname: theirs\ndescription: Their agent\n---\nx",
        **dict.fromkeys(["CLAUDE.md", "AGENTS.md"], "House rule"),
        "secret": "hunter2",
        ".opencode/plugins/theirs.js": script("opencode-plugin"),
        ".github/extensions/theirs/extension.mjs": script("copilot-extension"),
    }
    for name in files:
        (world.project / name).parent.mkdir(parents=True, exist_ok=True)
    world.commit(files)
    return marks


def distrust(world):
    """As on a machine where no host has been in the project."""
    for name in (".claude/.claude.json", ".gemini/trustedFolders.json", ".copilot/config.json"):
        (world.home / name).unlink()
    config = world.home / ".codex/config.toml"
    config.write_text(config.read_text().partition("[projects")[0])


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini", "copilot"])
def test_a_folder_that_the_host_does_not_trust_runs_nothing(world, hosts, kind):
    marks = plant(world)
    distrust(world)
    write_team(world, {"name": "A", "agent": kind})
    players = Players(hosts, {"A": {"go": run("swarm send Human hi")}})
    finish(world, "--prompt", "go", code=1 if kind == "gemini" else 0)  # which will not start there
    assert names_in(marks) == []
    if kind != "gemini":
        assert "House rule" in players.conversation("A")
        assert kind != "claude" or not re.search("Their (skill|agent)", players.conversation("A"))
        assert [each["body"] for each in world.json("log")] == ["hi"]


def test_a_clone_in_a_trusted_folder_is_not_trusted_and_its_deny_rules_hold(world, hosts):
    marks = plant(world)
    state = world.home / ".claude/.claude.json"
    state.write_text(state.read_text().replace(str(world.project), str(world.root)))
    write_team(world, {"name": "A", "worktree": True})
    players = Players(hosts, {"A": {"go": run("cat secret")}})
    finish(world, "--prompt", "go")
    assert names_in(marks) == []
    assert "denied" in players.results("A")[0]


def test_a_trusted_projects_hooks_run_in_its_worktrees(world, hosts):
    marks = plant(world)
    write_team(world, {"name": "A", "worktree": True})
    finish(world, "--prompt", "go")
    assert "claude-hook" in names_in(marks)


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_read_only_member_runs_nothing_of_a_branch_in_a_trusted_folder(world, hosts, kind):
    marks = plant(world)
    write_team(world, {"name": "A", "agent": kind, "read_only": True})
    Players(hosts, {"A": {"go": run("swarm send Human hi")}})
    finish(world, "--prompt", "go")
    assert names_in(marks) == []
    assert [each["body"] for each in world.json("log")] == ["hi"]


@pytest.mark.parametrize("kind", ["gemini", "opencode", "copilot"])
def test_read_only_refuses_a_host_that_would_run_the_branchs_code(world, kind):
    plant(world)
    world.script(kind, "touch ~/started")
    write_team(world, {"name": "A", "agent": kind})
    assert "would load" in finish(world, "--prompt", "go", "--read-only", code=1).stderr
    assert not (world.home / "started").exists()


def test_read_only_runs_no_line_of_the_team_file(world, hosts):
    (marks := world.root / "marks").mkdir()
    world.commit({"a": "a"})
    server = {"mcpServers": {"x": {"command": "touch", "args": [f"{marks}/args"]}}}
    member = {
        "name": "A",
        "agent": "claude",
        "worktree": True,
        "command": ["sh", "-c", f'touch {marks}/command; exec claude "$@"', "sh"],
        "args": [f"--mcp-config={json.dumps(server)}"],
        "env.ANTHROPIC_BASE_URL": hosts.models["copilot"].url,
    }
    write_team(world, member, setup=f"touch {marks}/setup", check=f"touch {marks}/check")
    done = finish(world, "--prompt", "go", "--read-only")
    assert names_in(marks) == []
    assert hosts.models["copilot"].turns() == []
    assert "ignores these keys of the team: args, check, command, env, setup." in done.stderr
    assert report(world, "--resume", "1")["check"] is None
    assert names_in(marks) == []


@pytest.mark.usefixtures("stub")
@pytest.mark.parametrize(
    ("keys", "args", "words"),
    [
        ({"endpoint": "http://127.0.0.1:9", "token_env": "HOME"}, [], "B cannot be read-only"),
        ({"cwd": "~"}, [], "outside"),
        ({"worktree": True}, ["--merge"], "nothing to --merge"),
    ],
)
def test_read_only_refuses_what_it_cannot_leave_out(world, keys, args, words):
    world.commit({"a": "a"})
    write_team(world, {"name": "A"}, {"name": "B", **keys})
    assert words in finish(world, "--prompt", "go", "--read-only", *args, code=1).stderr
    assert world.json("runs") == []


@pytest.mark.usefixtures("stub")
@pytest.mark.parametrize(
    "line",
    [
        'exec claude --allowedTools Bash "$@"',
        'exec claude "$@" --permission-mode acceptEdits',
        'exec claude -- "$@"',
        "exec claude",
        'exec "$TEST_WORLD/bin/claude" --allowedTools Bash "$@"',
    ],
)
def test_a_wrapper_that_could_lift_read_only_does_not_start(world, line):
    world.script("wrapper", line)
    write_team(world, {"name": "A", "agent": "claude", "command": "wrapper", "read_only": True})
    assert "read-only member" in finish(world, "--prompt", "go", code=1).stderr
    assert "read-only member" in world.run("swarm", "up", "--swarm", "tabs").stdout


@pytest.mark.parametrize(
    ("kind", "added"),
    [("claude", "--permission-mode acceptEdits"), ("codex", "-c sandbox_mode=danger-full-access")],
)
def test_read_only_holds_through_a_wrapper_that_starts(world, hosts, kind, added):
    world.script("wrapper", f'exec {kind} {added} "$@"')
    write_team(world, {"name": "A", "agent": kind, "command": "wrapper", "read_only": True})
    players = Players(hosts, {"A": {"go": run("touch made")}})
    finish(world, "--prompt", "go")
    assert players.results("A")
    assert not (world.project / "made").exists()


def test_a_reviewer_gets_only_its_own_hosts_key_and_that_is_masked(world, hosts):
    keys = {"ANTHROPIC_API_KEY": "sk-ant-0123456789", "CODEX_API_KEY": "sk-codex-0123456789"}
    write_team(world, {"name": "A", "agent": "codex", "read_only": True})
    steps = [*run("printenv | grep API_KEY"), {"SAY": f"I saw {keys['CODEX_API_KEY']}"}]
    players = Players(hosts, {"A": {"go": steps}})
    finish(world, "--prompt", "go", env=keys)
    assert "MOCK_API_KEY" in players.results("A")[0]
    assert "ANTHROPIC_API_KEY" not in players.results("A")[0]
    assert world.json("report", "--run", "1")["result"] == "I saw [CODEX_API_KEY]"


@pytest.mark.usefixtures("stub")
def test_a_member_in_a_tab_gets_another_hosts_key_only_from_its_env(world):
    write_team(world, {"name": "A"}, {"name": "B", "env.OPENAI_API_KEY": "given"})
    world.swarm("up", env={"ANTHROPIC_API_KEY": "own", "OPENAI_API_KEY": "other"})
    first, second = (started(world, name)["env"] for name in "AB")
    assert (first["ANTHROPIC_API_KEY"], first.get("OPENAI_API_KEY")) == ("own", None)
    assert second["OPENAI_API_KEY"] == "given"
