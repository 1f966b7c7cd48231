import json
import re
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm_bus.hosts import assets
from swarm_bus.install.json_edit import JsonText
from tests.support import need
from tests.support.manual import examples

THEIRS = {"hooks": [{"type": "command", "command": "their-tool"}]}
SETTINGS = {
    "env": {"NAME": "Zoë"},
    "permissions": {"allow": ["Bash(swarm send *)", "Bash(ls)"]},
    "hooks": {"Stop": [THEIRS], "SessionStart": []},
}
SPELLINGS = {
    "indented": json.dumps(SETTINGS, indent=2) + "\n",
    "one line": json.dumps(SETTINGS, separators=(",", ":")),
    "windows": "\ufeff"
    + json.dumps(SETTINGS, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
}


@pytest.fixture
def folders(world):
    made = {"CLAUDE_CONFIG_DIR": world.home / "my claude", "CODEX_HOME": world.home / "it's codex"}
    for variable, folder in made.items():
        folder.mkdir()
        world.env[variable] = str(folder)
    return list(made.values())


def snapshot(world):
    return {path: path.is_file() and path.read_bytes() for path in world.home.rglob("*")}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_install_twice_then_uninstall_restores_every_byte(world, folders, spelling):
    claude, codex = folders[0] / "settings.json", folders[1] / "hooks.json"
    for path in (claude, codex):
        path.write_bytes(SPELLINGS[spelling].encode())
    before = snapshot(world)
    preview = world.json("install", "--dry-run")
    assert snapshot(world) == before
    assert world.json("install") == preview
    installed = snapshot(world)
    assert [result["changes"] for result in world.json("install")] == [[], []]
    assert snapshot(world) == installed
    for path in (claude, codex):
        stop = json.loads(path.read_bytes())["hooks"]["Stop"]
        assert stop[0] == THEIRS
        script, _, _ = shlex.split(stop[1]["hooks"][0]["command"])
        assert world.run(script, "claude", "stop", input="{}").returncode == 0
    world.swarm("uninstall")
    assert snapshot(world) == before


def test_what_install_made_goes_again(world, folders):
    before = snapshot(world)
    said = world.swarm("install")
    assert "review new hooks" in said
    assert not (folders[1] / "config.toml").exists()
    world.swarm("uninstall")
    assert snapshot(world) == before


def test_hooks_added_later_keep_the_position_that_codex_trusts(world, folders):
    world.swarm("install")
    path = folders[1] / "hooks.json"
    settings = json.loads(path.read_text())
    settings["hooks"]["Stop"][0]["hooks"][0]["timeout"] = 1  # as an older swarm wrote it
    settings["hooks"]["Stop"].append(THEIRS)
    path.write_text(json.dumps(settings))
    world.swarm("install")
    ours, theirs = json.loads(path.read_text())["hooks"]["Stop"]
    assert (ours["hooks"][0]["timeout"], theirs) == (15, THEIRS)
    world.swarm("uninstall")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": []}, THEIRS]}}


def test_a_linked_file_stays_linked_and_private(world, folders):
    dotfile, link = world.home / "dotfile.json", folders[0] / "settings.json"
    dotfile.write_text("{}")
    dotfile.chmod(0o600)
    link.symlink_to(dotfile)
    world.swarm("install")
    assert link.is_symlink()
    assert "hooks" in json.loads(dotfile.read_text())
    assert dotfile.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n "a": 1,\n oops}', "line 3"),
        ("[]", "top level"),
        ('{"hooks": []}', '"hooks" should be an object'),
        ('{"hooks": {"Stop": 3}}', '"hooks.Stop" should be a list'),
        ('{"permissions": null}', '"permissions" should be an object'),
    ],
)
def test_broken_settings_are_left_alone(world, folders, text, cause):
    path = folders[0] / "settings.json"
    path.write_text(text)
    error = world.swarm("install", code=1)
    assert str(path) in error
    assert cause in error
    assert (list(folders[0].iterdir()), path.read_text()) == ([path], text)
    assert (folders[1] / "hooks.json").exists()


def test_someone_elses_skill_is_kept(world, folders):
    skill = folders[0] / "skills/join-swarm/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("mine")
    assert "Kept your own" in world.swarm("install")
    world.swarm("uninstall")
    assert skill.read_text() == "mine"


def test_allow_rules_leave_out_what_starts_deletes_or_reaches_out(world, folders):
    world.swarm("install")
    settings = json.loads((folders[0] / "settings.json").read_text())
    assert (set(settings), set(settings["permissions"])) == ({"hooks", "permissions"}, {"allow"})
    rules = str(settings["permissions"]) + (folders[1] / "rules/swarm.rules").read_text()
    risky = "spawn up down merge delete reset reap prune import uninstall serve register-a2a mcp"
    assert not set(re.findall(r"[\w-]+", rules)) & {*risky.split(), "discover", "demo"}
    assert "Bash(swarm *)" not in rules


def test_a_login_shell_without_swarm_is_reported(world, folders):
    (world.home / ".bash_profile").write_text("PATH=/usr/bin:/bin\n")
    assert "not on a login shell's PATH" in world.swarm("install")
    assert "codex PATH" in world.swarm("doctor", code=1)


def test_doctor_finds_each_fault_and_gives_a_fix(world, alice):
    def failing():
        done = world.run("swarm", "doctor", "--json")
        failed = [check for check in json.loads(done.stdout) if check["health"] == "fail"]
        assert done.returncode == bool(failed)
        assert all(check["fix"] for check in failed)
        return [check["name"] for check in failed]

    world.script("claude", "echo 2.1.358")
    assert failing() == ["claude skills", "claude hooks", "claude allow rules"]
    world.swarm("install")
    assert failing() == []
    assert "waits in the inbox" in world.swarm("doctor", "--as", "Alice")
    (world.home / ".claude/swarm/hook.sh").unlink()
    world.configure("wakes = 0")
    assert failing() == ["database", "claude hooks"]


values = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)


@given(st.lists(values, max_size=3), values, st.sampled_from([None, 0, 4, "\t"]))
def test_adding_and_removing_json_is_exact(items, new, indent):
    text = json.dumps({"a": items, "z": "]}"}, indent=indent)
    document = JsonText(text)
    document.add(["a"], new)
    assert json.loads(document.text) == {"a": [*items, new], "z": "]}"}
    document.remove(["a", len(items)])
    assert document.text == text


ANSWERS_QUESTIONS = """
from swarm_bus import Bus
carol = Bus(name="Carol")
while not (questions := [m for m in carol.inbox(wait=200) if m.kind == "question"]):
    pass
carol.reply(questions[0].id, "8080")
"""


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_every_example_in_the_skills_runs(world, alice, bob, shell):
    need(shell)
    world.member("Carol")
    bob.send("Alice", "any races?")
    world.start(sys.executable, "-c", ANSWERS_QUESTIONS)
    world.script("make", "touch executed")
    names = ["swarm", "swarm-team", "join-swarm", "leave-swarm", "reset-swarm"]
    assert len(names) == len(assets.skills())
    for name in names:
        for line in examples(name):
            done = world.run(shell, "-c", line, env={"SWARM_AGENT_NAME": "Alice"})
            assert done.returncode == 0, (line, done.stderr)
        if name == "swarm":
            quoted = "It's failing: `make test` prints $(VERSION)"
            assert quoted in [message.body for message in bob.inbox()]
    assert not (world.project / "executed").exists()


def test_the_main_skill_stays_near_a_thousand_tokens():
    assert len(assets.skills()["skills/swarm/SKILL.md"]) < 3800


def test_each_host_that_is_named_is_set_up(world):
    results = world.json("install", "--host", "opencode", "--host", "copilot", "--dry-run")
    assert [each["host"] for each in results] == ["opencode", "copilot"]
