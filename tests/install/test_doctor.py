"""What `swarm doctor` makes of the programs around it."""

import json
import sys
from unittest import mock

import pytest

from swarm_bus import bus
from swarm_bus.install import checks
from swarm_bus.members import alerts
from tests.support.cmux_shims import use_cmux_shims
from tests.support.world import VENV_BIN

ON = {"sandbox": {"enabled": True}}


def doctor(world, **options):
    printed = world.run("swarm", "doctor", "--json", **options).stdout
    return {check["name"]: check for check in json.loads(printed)}


@pytest.mark.parametrize(
    ("program", "says", "health"),
    [
        ("codex", "codex-cli 0.155.1", "fail"),
        ("codex", "codex-cli 0.156.0", "ok"),
        ("codex", "codex-cli 1.2.0-alpha.3", "ok"),
        ("claude", "2.1.99 (Claude Code)", "fail"),
        ("claude", "2.1.224 (Claude Code)", "ok"),
        ("tmux", "tmux 3.1c", "fail"),
        ("tmux", "tmux 3.2a", "ok"),
        ("tmux", "tmux next-3.10", "ok"),
        ("tmux", "tmux master", "warn"),
        ("kitty", "kitty 0.25.2 created by Kovid Goyal", "fail"),
        ("kitty", "kitty 0.26.5 created by Kovid Goyal", "ok"),
        ("zellij", "zellij 0.42.2", "fail"),
        ("zellij", "zellij 0.43.1", "ok"),
    ],
)
def test_versions(world, program, says, health):
    world.script(program, f"echo '{says}'")
    in_use = {"TMUX": f"{world.root}/none,1,0", "KITTY_WINDOW_ID": "1", "ZELLIJ_PANE_ID": "1"}
    check = doctor(world, env=in_use)[program]
    assert check["health"] == health
    assert ("Upgrade to" in (check["fix"] or "")) == (health == "fail")


def test_an_old_tmux_that_is_not_in_use_is_only_a_warning(world):
    world.script("tmux", "echo tmux 3.1c")
    assert doctor(world)["tmux"]["health"] == "warn"


def test_spawn_says_that_codex_is_too_old(world, tmux):
    refusal = "echo \"error: unexpected argument '$1' found\" >&2; exit 2"
    world.script("codex", f'[ "$1" = --version ] || {{ {refusal}; }}; echo codex-cli 0.154.0')
    tmux.open()
    error = world.swarm("spawn", "--agent", "codex", env=tmux.outside, code=1)
    assert "codex-cli 0.154.0 is too old. Upgrade to 0.156.0 or later." in error


def test_a_wrapper_with_nothing_to_wrap_is_no_host(world):
    world.script("claude", "echo 2.1.358")
    use_cmux_shims(world)
    assert [result["host"] for result in world.json("install")] == ["claude"]
    assert [name for name in doctor(world) if "codex" in name] == []


@pytest.mark.parametrize(
    ("user", "local", "health"),
    [
        ({}, {}, None),
        (ON, {}, "fail"),
        ({}, ON, "fail"),
        (ON, {"sandbox": {"enabled": False}}, None),
        ({"sandbox": {"excludedCommands": ["swarm *"]}}, ON, "ok"),
        ({"sandbox": {"excludedCommands": ["swarm:*"]}}, ON, "ok"),
        ({"sandbox": {"excludedCommands": ["docker *", "swarm send *"]}}, ON, "fail"),
        (ON, {"sandbox": 3}, "fail"),
    ],
)
def test_the_sandbox_is_read_from_the_users_and_the_projects_settings(world, user, local, health):
    world.commit({"file": ""})
    for path, settings in (
        (world.home / ".claude/settings.json", user),
        (world.project / ".claude/settings.local.json", local),
    ):
        path.parent.mkdir()
        path.write_text(json.dumps(settings))
    inner = world.project / "src"
    inner.mkdir()
    assert doctor(world, cwd=inner).get("claude sandbox", {}).get("health") == health


@pytest.mark.parametrize(
    ("program", "health"), [("cat", "ok"), ("nowhere", "fail"), ("../bin/notify-send", "fail")]
)
def test_the_notify_program(world, program, health):
    world.configure(f'notify = ["{program}"]')
    assert doctor(world)["notify"]["health"] == health


@pytest.mark.parametrize("place", ["linked", "in an odd folder", "only beside Python"])
def test_the_advice_for_the_path_works_in_any_shell(world, place):
    world.script("claude", "echo 2.1.358")
    env = {"PATH": f"{world.bin}:/usr/bin:/bin"}
    folder = world.home / ".local/bin"
    if place == "in an odd folder":
        folder = world.home / 'a "$b` c'
        env["XDG_BIN_HOME"] = str(folder)
    if place == "only beside Python":
        folder = VENV_BIN
    else:
        folder.mkdir(parents=True)
        (folder / "swarm").symlink_to(VENV_BIN / "swarm")
    report = json.loads(world.run(VENV_BIN / "swarm", "doctor", "--json", env=env).stdout)
    [fix] = [check["fix"] for check in report if check["name"] == "claude PATH"]
    line = fix.removeprefix("Add ").rpartition(" to ")[0]
    found = world.run("sh", "-c", f"{line}; command -v swarm", env=env)
    assert found.stdout == f"{folder}/swarm\n"


def test_on_a_mac_it_sends_a_notification_and_says_what_to_allow(world, monkeypatch):
    for module in (checks, alerts):
        monkeypatch.setattr(module, "sys", mock.Mock(platform="darwin", executable=sys.executable))

    def check():
        return {each.name: each for each in bus.doctor()}["desktop"]

    assert "allow Script Editor" in check().detail
    assert "display notification" in world.desktop.read_text()
    assert "swarm doctor" in world.desktop.read_text()
    world.script("osascript", "echo no session >&2; exit 1")
    assert check()[1:3] == ("warn", "osascript: no session")


def test_it_says_how_many_missing_parts_it_does_not_name(world):
    world.script("claude", "echo '2.1.224 (Claude Code)'")
    world.swarm("install")
    settings = world.home / ".claude/settings.json"
    hooks = sum(map(len, json.loads(settings.read_text())["hooks"].values()))
    settings.write_text("{}")
    assert doctor(world)["claude hooks"]["detail"].endswith(f" and {hooks - 4} more")
