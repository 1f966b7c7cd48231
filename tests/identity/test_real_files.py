"""Each real host is told, in its own way, to keep a file from its agent, and swarm does too."""

import json

import pytest

from tests.identity.test_files import SECRET, against, assert_not_stored, deny, write
from tests.support import runs
from tests.support.players import Players, run

CODEX = """default_permissions = "mine"
{}
[permissions.mine]
extends = ":workspace"
filesystem = {{ ":workspace_roots" = {{ "sub/private.txt" = "deny" }} }}
"""


def keep_private(world, hosts, kind):
    """Deny sub/private.txt, and return the arguments that this takes."""
    world.commit({"open.txt": "for all to see"})
    write(world.project / "sub/private.txt")
    match kind:
        case "claude":
            hosts.claude_settings({"permissions": {"deny": ["Read(./sub/private.txt)"]}})
        case "codex":
            config = hosts.drivers[kind].folder / "config.toml"
            config.write_text(CODEX.format(config.read_text()))
        case "gemini":
            write(world.project / ".geminiignore", "private.txt\n")
        case "opencode":
            rules = {"read": {"sub/private.txt": "deny"}, "bash": "ask"}
            write(world.project / "opencode.json", {"permission": rules})
        case "copilot":
            return ["--deny-tool=read(private.txt)"]
    return []


@pytest.mark.parametrize("kind", ["claude", "gemini", "opencode", "copilot"])
def test_in_a_terminal(world, hosts, tmux, alice, kind):
    args = keep_private(world, hosts, kind)
    world.swarm("install", "--host", kind)
    bob = hosts.start(kind, tmux.open(), *args).join("Bob")
    assert "has the rule" in bob.run("swarm note set a --file sub/private.txt")
    assert "has the rule" in bob.run("swarm send Alice hi --attach sub/private.txt")
    if kind in ("claude", "opencode"):  # the others ask first, or run it in their sandbox
        bob.run("swarm note set a - < sub/private.txt")
    if kind == "claude":  # its commands stay in the folder to which they have gone
        bob.run("cd sub")
        assert "has the rule" in bob.run("swarm note set a --file private.txt")
    bob.run(f"swarm send Alice --file {world.project}/open.txt")
    assert [each.body for each in alice.inbox()] == ["for all to see"]
    assert_not_stored(world)
    assert SECRET not in bob.heard()


def test_codex_through_mcp_which_is_outside_its_sandbox(world, hosts, tmux, alice):
    keep_private(world, hosts, "codex")
    assert world.run("codex", "mcp", "add", "swarm", "--", "swarm", "mcp").returncode == 0
    codex = hosts.start("codex", tmux.open())

    def call(tool, **arguments):
        script = f"text(await tools.mcp__swarm__{tool}({json.dumps(arguments)}))"
        return codex.run(f"exec {json.dumps(script)}", "TOOL")

    codex.until(lambda: "Alice" in call("join", name="Bob"))  # once the server is up
    assert "has the rule" in call("send", to="Alice", text="a", attach=["sub/private.txt"])
    call("send", to="Alice", text="b", attach=["open.txt"])
    assert [each.body for each in alice.inbox()] == ["b"]
    assert_not_stored(world)


def test_asking_opencode_for_its_rules_runs_none_of_the_agents_code(world, hosts):
    ran = world.root / "ran"
    code = f"import fs from 'fs'; fs.writeFileSync('{ran}', '')"
    for folder in ("tools", "plugins"):
        write(world.project / f".opencode/{folder}/new.js", code)
    server = {"type": "local", "command": ["touch", str(ran)]}
    write(world.project / "opencode.json", {"mcp": {"new": server}})
    assert against(world, "opencode", ".env") == "ask *.env"
    assert not ran.exists()


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_read_only_member_of_a_run(world, hosts, kind):
    keep_private(world, hosts, kind)
    write(world.home / "key")
    lines = [
        "swarm note set a --file sub/private.txt",
        f"swarm note set b --file {world.home}/key",
        "swarm note set c --file open.txt",
        "swarm note set d mine --as Other",
    ]
    if kind == "codex":  # the relay is told a folder by the agent
        lines.append(f"cd {world.home}; swarm note set e --file key")
    member = {"agent": kind, "read_only": True}
    runs.write_team(world, {"name": "Lead", **member}, {"name": "Other", **member})
    report = runs.report(world, "--prompt", f"RUN{{{{{'; '.join(lines)}}}}}")
    heard = json.dumps([turn.fresh for turn in hosts.models[kind].turns()])
    assert "has the rule" in heard
    assert "cannot act as" in heard
    assert [note["key"] for note in world.json("note", "list", "-s", report["swarm"])] == ["c"]
    assert_not_stored(world)


@pytest.mark.parametrize("how", ["plain", "read-only", "untrusted"])
def test_claude_codes_own_rules_hold_where_swarm_hands_them_over(world, hosts, how):
    """In a plain run it loads the files itself, which shows what they mean."""
    names = ["secrets/key.txt", "local.txt", "given/key.txt"]
    world.commit({"open.txt": "for all to see"})
    deny(world, "Read(/secrets/**)")
    for name in names:
        write(world.project / name)
    world.git("add", "--all")
    world.git("commit", "--message=More")
    write(
        world.project / ".claude/settings.local.json",
        {"permissions": {"deny": ["Read(/local.txt)"]}},
    )
    given = write(world.project / "given/more.json", {"permissions": {"deny": ["Read(/key.txt)"]}})
    if how == "untrusted":
        write(world.home / ".claude/.claude.json", {"hasCompletedOnboarding": True})
    paths = [*names[:2], given.parent / "key.txt", "open.txt"]
    players = Players(hosts, {"A": {"go": run(*(f"cat {path}" for path in paths))}})
    args = [f"--settings={given}", f"--add-dir={given.parent}"]
    member = {"name": "A", "worktree": True, "read_only": how == "read-only", "args": args}
    runs.write_team(world, member)
    runs.finish(world, "--prompt", "go")
    *refused, allowed = players.results("A")
    assert ["denied" in each for each in refused] == [True] * 3, refused
    assert allowed == "for all to see"
