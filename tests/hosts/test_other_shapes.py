"""Installing assumes nothing of a host: shown on made-up ones that are unlike any real one."""

import json

import pytest

from swarm_bus import bus
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.install import (
    BaseInstall,
    Found,
    Handler,
    HookLayout,
    HookRemoval,
    InstallPlan,
    ListEntry,
    ScriptPlan,
    SettingsPlan,
    hook_command,
)
from swarm_bus.install import installation, installer
from tests.support.hooked import count_pythons

SCRIPT = ScriptPlan(session_key="chatId", launch_mark='"new"', subagent_mark='"helper"')
THEIRS = {"on": {"turnEnd": [{"run": "their-tool"}]}}


class FlatHooks(HookLayout):
    def find(self, settings):
        for trigger, handlers in settings.get("on", {}).items():
            for position, fields in enumerate(handlers):
                yield Found(Handler(trigger, "", fields["run"], fields), ("on", trigger, position))

    def entry_for(self, handler):
        return ListEntry(("on", handler.trigger), handler.fields)

    def removal_of(self, found, settings):
        return HookRemoval(found.path)


class InSettings(BaseInstall):
    next_step = "Restart it."

    def plan(self, script, allowed):
        command = hook_command(script, "other", "stop")
        hooks = [Handler("turnEnd", "", command, {"run": command})]
        return InstallPlan(".", SCRIPT, SettingsPlan("config.json", FlatHooks(), hooks))


class AsPlugin(BaseInstall):
    next_step = "Restart it."

    def plan(self, script, allowed):
        return InstallPlan(
            ".", SCRIPT, hook_files={"plugins/swarm.js": f"run({json.dumps(script)})\n"}
        )


class Other(Host):
    name = "other"
    title = "Other"
    oldest_version = "1.0"
    folder_variable = "OTHER_HOME"


@pytest.fixture(params=[InSettings, AsPlugin])
def folder(request, world, monkeypatch):
    """The folder of the only host there is, with settings of the user's."""
    host = Other()
    host.install = request.param()
    for module in (installer, installation):
        monkeypatch.setattr(module, "HOSTS", {"other": host})
    world.script("other", "echo 1.0")
    made = world.home / ".other"
    made.mkdir()
    (made / "config.json").write_text(json.dumps(THEIRS))
    return made


def failing_checks():
    return [check.name for check in bus.doctor() if check.health == "fail"]


def test_install_doctor_and_uninstall(folder):
    assert failing_checks() == ["other skills", "other hooks"]
    assert [result.error for result in bus.install()] == [None]
    assert [result.changes for result in bus.install()] == [()]
    assert failing_checks() == []
    callers = [folder / "config.json", *folder.glob("plugins/*")]
    assert "".join(path.read_text() for path in callers).count("swarm/hook.sh") == 1
    bus.uninstall()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "config.json": json.dumps(THEIRS)
    }


def test_the_script_reads_the_hosts_own_input(world, folder):
    world.expects_faults = True  # the Python that it starts knows no such host
    bus.install()
    script = folder / "swarm/hook.sh"
    pythons = count_pythons(world, script)
    (world.state / "sessions").mkdir(parents=True)
    (world.state / "sessions/other.c1").touch()

    def starts_python(event, **data):
        before = pythons()
        assert world.run(script, "other", event, input=json.dumps(data)).returncode == 0
        return pythons() > before

    assert starts_python("stop", chatId="c1")
    assert not starts_python("stop", session_id="c1")
    assert starts_python("start", chatId="c2", cause="cleared")
    assert not starts_python("start", chatId="c2", cause="new")
    assert starts_python("shell", chatId="c1", helper="h", line="swarm inbox")
    assert not starts_python("shell", chatId="c1", line="swarm inbox")
    assert not starts_python("wait", chatId="c1")
