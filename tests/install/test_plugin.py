"""The repository as a plugin marketplace, added and installed with the real Claude Code."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from scripts import plugin
from swarm_bus.system.paths import Home
from tests.support import ROOT
from tests.support.hooked import count_pythons
from tests.support.runs import finish, write_team
from tests.support.terminals import TmuxServer
from tests.support.world import VENV_BIN


@pytest.fixture
def installed(world, hosts):
    """The plugin, from a copy of its files: a checkout may have a large environment in it."""
    market = world.root / "a clone"
    for folder in (".claude-plugin", "hooks", "skills"):
        shutil.copytree(ROOT / folder, market / folder)
    for command in (
        ["validate", market],
        ["marketplace", "add", market],
        ["install", "swarm@swarm"],
    ):
        done = world.run("claude", "plugin", *command)
        assert done.returncode == 0, done.stdout + done.stderr


def doctor(world):
    checks = json.loads(world.run("swarm", "doctor", "--json").stdout)
    return {check["name"]: check for check in checks if check["name"].startswith("claude")}


def start(world, hosts):
    return hosts.start("claude", TmuxServer(world).open(), "--allowedTools", "Bash(swarm *)")


def kept_scripts(world):
    return list((world.home / ".claude/plugins/data").rglob("swarm.sh"))


def fire(world, event, env=()):
    """Run the plugin's hook for a session that is no member."""
    env = {"CLAUDE_PLUGIN_DATA": str(world.home / ".claude/plugins/data/x"), **dict(env)}
    payload = json.dumps({"session_id": "other", "source": "startup"})
    done = world.run("sh", ROOT / "hooks/plugin.sh", "claude", event, input=payload, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def mark_a_member(state):
    Path(state, "sessions").mkdir(parents=True)
    Path(state, "sessions/claude.member").touch()


def test_its_hooks_are_those_that_install_writes(world):
    assert plugin.HOOKS.read_text() == plugin.hooks(), "run: python -m scripts.plugin"
    world.swarm("install", "--host", "claude")
    written = (world.home / ".claude/settings.json").read_text()
    script = str(world.home / ".claude/swarm/hook.sh")
    as_plugin = written.replace(script, json.dumps(plugin.CALL)[1:-1])
    assert json.loads(as_plugin)["hooks"] == json.loads(plugin.HOOKS.read_text())["hooks"]


def test_alone_it_gives_the_skills_and_hooks_and_passes_doctor(world, hosts, installed, alice):
    bob = start(world, hosts)
    bob.submit("/swarm:join-swarm Bob")
    bob.hears("as a command of its own")
    bob.await_rest()
    bob.join("Bob")
    alice.send("Bob", "two\nlines")  # which only a hook can carry
    bob.hears_once(alice, "]: two\nlines")
    checks = doctor(world)
    assert "plugin" in checks["claude hooks"]["detail"]
    assert {name for name in checks if checks[name]["health"] != "ok"} == {"claude allow rules"}
    assert checks["claude allow rules"]["health"] == "warn"
    assert world.json("spawn", "--name", "Dev")["state"] == "joined"
    bob.until(lambda: alice.member("Dev").state == "idle")
    assert world.run("claude", "plugin", "disable", "swarm@swarm").returncode == 0
    assert doctor(world)["claude hooks"]["health"] == "fail"


def test_with_swarm_install_as_well_nothing_fires_twice(world, hosts, installed, alice):
    world.swarm("install", "--host", "claude")
    assert {check["health"] for check in doctor(world).values()} == {"ok"}
    bob = start(world, hosts).join("Bob")
    alice.send("Bob", "two\nlines")
    bob.hears_once(alice, "]: two\nlines")
    assert kept_scripts(world) == []  # so the plugin has never handed over


def test_a_member_of_a_run_hears_the_same_with_it_as_without(world, hosts, installed):
    write_team(world, {"name": "Lead"})
    model = hosts.models["claude"]

    def marks_in_a_run():
        before = len(model.turns())
        finish(world, "--prompt", "RUN{{swarm whoami}}")
        heard = "\n".join(text for turn in model.turns()[before:] for _, text in turn.fresh)
        heard = re.sub(r"(?m)^- swarm:.*", "", heard)  # the list of the plugin's skills
        return heard.count("[SWARM"), heard.count("hook additional context"), heard.count("RUN{{")

    with_plugin = marks_in_a_run()
    assert kept_scripts(world)
    assert world.run("claude", "plugin", "disable", "swarm@swarm").returncode == 0
    assert with_plugin == marks_in_a_run() != (0, 0, 0)


def test_a_missing_command_is_named_to_the_user_and_the_model(world, hosts, installed):
    path = world.env["PATH"].replace(f"{VENV_BIN}{os.pathsep}", "")
    agent = hosts.start("claude", TmuxServer(world).open(), env=[f"PATH={path}"])
    agent.pane.shows("needs the swarm command")
    agent.say("hello")
    assert agent.heard().count("which is not on the PATH") == 1


def test_a_hook_with_nothing_to_do_starts_no_python(world):
    calls = world.root / "calls"
    command = world.script("swarm", f'echo >> {calls}; exec {VENV_BIN}/swarm "$@"')
    events = ("start", "prompt", "tool", "edit", "shell", "stop", "wait")
    assert [fire(world, event) for event in events] == [""] * len(events)
    assert not calls.exists()
    mark_a_member(world.state)
    fire(world, "tool")  # the first that may have work asks for the script
    pythons = count_pythons(world, *kept_scripts(world))
    assert [fire(world, event) for event in events] == [""] * len(events)
    assert (calls.read_text(), pythons()) == ("\n", 0)
    os.utime(*kept_scripts(world), (0, command.stat().st_mtime - 5))  # as after an upgrade
    fire(world, "tool")
    assert calls.read_text() == "\n\n"


def test_a_command_that_is_too_old_is_named(world):
    world.script("swarm", "echo 'No such option' >&2; exit 2")
    mark_a_member(world.state)
    assert "too old" in json.loads(fire(world, "start"))["systemMessage"]
    assert fire(world, "prompt") == ""
    assert list(world.home.rglob("swarm.sh*")) == []


@pytest.mark.parametrize("data_home", ["", "my data"])
def test_it_finds_the_usual_state_folder(world, data_home):
    env = {"SWARM_HOME": "", "XDG_DATA_HOME": data_home and str(world.home / data_home)}
    os.environ.update(env)
    mark_a_member(Home.find(env).root)
    fire(world, "tool", env)
    assert kept_scripts(world)


@pytest.mark.parametrize("script", ["~/.claude/swarm/hook.sh", '"$HOME/.claude/swarm/hook.sh"'])
def test_it_gives_way_only_for_events_that_have_an_installed_hook(world, script):
    world.swarm("install", "--host", "claude")
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": f"{script} claude stop"}]}]}
    (world.home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    mark_a_member(world.state)
    fire(world, "stop")
    assert not kept_scripts(world)
    fire(world, "tool")
    assert kept_scripts(world)
