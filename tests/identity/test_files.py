"""An agent gets no file through swarm that its host would keep from it."""

import json
import os
import sys

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import rules
from swarm_bus.hosts.base.rules import Running
from swarm_bus.identity import files
from tests.mcp.test_mcp import with_client
from tests.support.puppet import Puppet

SECRET = "the-secret-text"
ROUTES = [
    "send Alice --file",
    "send Alice hi --attach",
    "broadcast --file",
    "ask Alice --timeout 1s --file",
    "reply 1 --file",
    "reply 1 hi --attach",
    "post news --file",
    "post news hi --attach",
    "note set a --file",
    "task add Title --file",
    "task edit 1 --file",
    "task comment 1 --file",
    "run --team dev --prompt-file",
]


def write(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def deny(world, *denied):
    write(world.project / ".claude/settings.json", {"permissions": {"deny": denied}})


def assert_not_stored(world):
    assert world.state_files_with(SECRET) == []


def test_no_command_reads_a_denied_file(world, alice, puppet):
    deny(world, "Read(./.env)")
    write(world.project / ".env")
    alice.send("Bob", "hello", quiet=True)
    alice.tasks.add("First")
    for route in ROUTES:
        said = puppet.run("swarm", *route.split(), ".env", code=1)
        assert "Claude Code has the rule Read(./.env)" in said, route
        assert "cat FILE | swarm" in said
    program = "import swarm_bus; swarm_bus.Bus(env=%s).send('Alice', 'hi', attach='.env')"
    said = puppet.run(sys.executable, "-c", program % "None", code=1)
    assert "has the rule" in said
    bare = f"{{'SWARM_HOME': {str(world.state)!r}, 'SWARM_AGENT_NAME': 'Alice'}}"
    assert "has the rule" in puppet.run(sys.executable, "-c", program % bare, code=1)
    assert_not_stored(world)
    world.person("send", "Alice", "--file", ".env")
    assert alice.inbox()[-1].body == SECRET


def test_only_plain_unignored_files_of_its_own_folder_or_the_temporary_one(world, alice, tmux):
    world.commit({"kept.log": "tracked"})
    world.commit({".gitignore": "*.log\nvendor/\n"})
    temporary = write(world.root / "tmp/copy.txt", "a copy").parent
    pane = tmux.open()
    pane.run("export", f"TMPDIR={temporary}")
    bob = Puppet(world, pane).join("Bob")
    outside = write(world.home / "key")
    (world.project / "link").symlink_to(outside)
    (world.project / "folder").symlink_to(world.home)
    (temporary / "link").symlink_to(write(world.project / "test.log"))
    world.git("init", str(write(world.project / "vendor/lib/key").parent))
    os.mkfifo(world.project / "pipe")
    refused = {
        outside: "neither in",
        "link": "neither in",
        "folder/key": "neither in",
        "../home/key": "neither in",
        "/proc/self/environ": "neither in",
        "test.log": "git ignores it",
        temporary / "link": "git ignores it",
        "vendor/lib/key": "git ignores it",
        ".git/config": "git's own files",
        "pipe": "not a plain file",
    }
    for path, why in refused.items():
        assert why in bob.run("swarm", "send", "Alice", "--file", path, code=1), path
    for moved in (f"cd {world.home};", f"TMPDIR={world.home}", f"cd {world.home}; CLAUDECODE="):
        line = f"{moved} swarm send Alice --as Bob --file {outside}"
        assert "neither in" in bob.run("sh", "-c", line, code=1)
    assert_not_stored(world)
    write(world.project / "new/plan.md", "a plan")
    for path in ("kept.log", "new/plan.md", temporary / "copy.txt"):
        bob.run("swarm", "send", "Alice", "--file", path)
    bob.run("swarm", "send", "Alice", "-", input="piped")
    assert [each.body for each in alice.inbox()] == ["tracked", "a plan", "a copy", "piped"]


def test_the_state_folder_is_closed_even_inside_the_agents_own(world, alice):
    env = {"SWARM_IS_AGENT": "1"}
    words = "send", "Alice", "--as", "Alice", "--attach", world.state / "swarm.db"
    assert "state folder" in world.swarm(*words, env=env, cwd=world.home, code=1)


def test_a_link_that_is_put_in_after_the_check_is_not_followed(world):
    write(world.home / "key")
    (world.project / "checked").symlink_to(world.home)
    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        files._open_without_links(str(world.project / "checked/key"))


def against(world, host, path, *argv):
    running = Running([host, *argv], world.env, str(world.project), "one")
    return rules.of(HOSTS[host], running).against(os.path.normpath(world.project / path))


@pytest.mark.parametrize(
    ("rule", "path", "is_refused"),
    [
        ("Read(./.env)", ".env", True),
        ("Read(./.env)", ".ENV", True),
        ("Read(.env)", "deep/down/.env", True),
        ("Read(./.env)", ".env.example", False),
        ("Read(./.env.*)", ".env.local", True),
        ("Read(secrets/**)", "secrets/a/b", True),
        ("Read(./secrets)", "secrets/a", True),
        ("Read(/config/*.json)", "config/a.json", True),
        ("Read(**/*.pem)", "../elsewhere/a.pem", True),
        ("Read(**/*.pem)", "a.txt", False),
        ("Read(~/keys/**)", "../home/keys/a", True),
        ("Read(//**/id_*)", "id_rsa", True),
        ("Read(../other/**)", "../other/a", True),
        ("Read(./linked)", "target", True),
        ("Read(tmp/**)", "a.txt", False),
        ("Read", "a.txt", True),
        ("*", "a.txt", True),
        ("Edit(./a.txt)", "a.txt", False),
        ("Bash(git push *)", "a.txt", False),
    ],
)
def test_the_patterns_of_claude_code(world, rule, path, is_refused):
    (world.project / "linked").symlink_to("target")
    deny(world, rule)
    assert against(world, "claude", path) == (rule if is_refused else None)


def test_every_place_for_claude_codes_rules(world):
    write(world.home / ".claude/settings.json", {"permissions": {"ask": ["Read(a)"]}})
    write(world.project / ".claude/settings.local.json", {"permissions": {"deny": ["Read(b)"]}})
    write(world.project / "more.json", {"sandbox": {"filesystem": {"denyRead": ["./c"]}}})
    argv = ["--settings", "more.json", '--settings={"permissions": {"deny": ["Read(d)"]}}']
    argv += ["--disallowedTools", "Bash(rm *),Read(e)", "Read(f g)", "--model", "Read(h)"]
    names = ["a", "b", "c", "d", "e", "f g", "h"]
    assert [name for name in names if not against(world, "claude", name, *argv)] == ["h"]
    world.commit({"x": ""})
    world.git("worktree", "add", "--detach", "--no-checkout", world.root / "tree")
    running = Running([], world.env, str(world.root / "tree"), None)
    assert rules.of(HOSTS["claude"], running).against(str(world.root / "tree/b")) == "Read(b)"


@pytest.mark.parametrize(
    "settings",
    ["{", "[]", {"permissions": {"deny": "Read"}}]
    + [{"permissions": {"ask": [rule]}} for rule in ("Read(*.{pem,key})", "Read(.env", 3)],
)
def test_a_rule_that_cannot_be_interpreted_refuses(world, alice, settings):
    write(world.project / ".claude/settings.json", settings)
    words = "send", "Alice", "--as", "Alice", "--file", write(world.project / "a.txt")
    assert "cannot be checked" in world.swarm(*words, env={"CLAUDECODE": "1"}, code=1)


def test_the_rules_of_gemini_cli(world):
    write(world.project / ".geminiignore", "*.key\n!public.key\n")
    write(world.project / "extra", "custom\n")
    filtering = {"fileFiltering": {"customIgnoreFilePaths": ["extra"]}}
    write(world.home / ".gemini/settings.json", {"context": filtering})
    rule = "[[rule]]\ntoolName = {}\nargsPattern = '{}'\ndecision = '{}'\npriority = 1\n".format
    policies = rule("'read_file'", r'\x00"file_path":"[^"]*pem', "deny")
    policies += rule("['glob', '*']", "asked", "ask_user") + rule("'write_file'", "open", "deny")
    write(world.home / ".gemini/policies/mine.toml", policies)
    names = [".env.local", "a.key", "custom", "a.pem", "asked", "public.key", "open"]
    assert [name for name in names if not against(world, "gemini", name)] == names[-2:]
    write(world.project / "odd.toml", rule("'read_file'", r"\pL", "deny"))
    with pytest.raises(Invalid, match="does not know"):
        against(world, "gemini", "open", "--policy", "odd.toml")


def test_the_rules_of_copilot_cli(world):
    hidden = {"userPolicy": {"filesystem": {"deniedPaths": [str(world.project / "hidden")]}}}
    write(world.home / ".copilot/settings.json", {"sandbox": hidden})
    argv = "--deny-tool=shell(git push),read(.env)", "write", "--disallow-temp-dir"
    names = ["sub/.env", "hidden/a", "/tmp/a", "a"]
    assert [name for name in names if not against(world, "copilot", name, *argv)] == ["a"]


def test_codex_with_no_transcript_is_refused(world):
    with pytest.raises(Invalid, match="no transcript"):
        against(world, "codex", "a")


def test_an_mcp_client_is_held_to_the_same(world, alice, puppet):
    async def use(_, call):
        assert "another project" in await call("join", name="Eve", swarm="api")
        assert "ask your user" in await call("join", name="Bob")
        await call("join", name="Eve")
        assert "neither in" in await call("send", to="Alice", text="see", attach=[str(key)])

    async def use_as_bob(_, call):
        assert "cannot act as" in await call("inbox")

    key = write(world.home / "key")
    world.bus().create("api", root=str(world.home))
    with_client(world, use)
    with_client(world, use_as_bob, "--as", "Bob")
    assert_not_stored(world)
