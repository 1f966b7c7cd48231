"""What keeps a run from adding much to the hosts' own time, as far as it shows with no clock."""

import os
import shlex
import shutil

from swarm_bus.hosts.codex.sandbox import setting
from swarm_bus.hosts.codex.server import Inquiry
from tests.support import wait_for
from tests.support.runs import finish, write_team


def test_one_server_tells_codexs_settings_and_its_hooks(world, hosts):
    real = shutil.which("codex", path=world.env["PATH"])
    spy = world.root / "spy"
    spy.mkdir()
    (spy / "codex").write_text(f'#!/bin/sh\necho "$1" >> ~/starts\nexec {shlex.quote(real)} "$@"\n')
    (spy / "codex").chmod(0o755)
    world.env["PATH"] = f"{spy}{os.pathsep}{world.env['PATH']}"
    write_team(world, {"name": "Lead", "agent": "codex"})
    finish(world, "--prompt", "hello")
    assert (world.home / "starts").read_text().split() == ["app-server", "exec"]


def test_a_hook_among_a_members_arguments_is_not_listed_with_swarms(world, hosts):
    def hook(trigger, command):
        return setting(f"hooks.{trigger}", [{"hooks": [{"type": "command", "command": command}]}])

    inquiry = Inquiry(world.env, [hook("SessionStart", "ours")])
    given = [hook("Stop", "theirs"), setting("model", "other")]
    assert inquiry.settings(str(world.project), given)["model"] == "other"
    assert [each["command"] for each in inquiry.hooks()] == ["ours"]


def test_codex_has_no_process_group_to_wait_for_as_it_exits(world, hosts):
    write_team(world, {"name": "Lead", "agent": "codex", "prompt": "HOLD{{}}"})
    world.start("swarm", "run")
    wait_for(hosts.models["codex"].turns, 60)
    tools = world.process("-m swarm_bus mcp")
    wait_for(lambda: os.getpgid(tools.pid) == os.getpgid(tools.ppid()))


def test_the_prices_are_loaded_while_the_members_work(world, hosts):
    busy = {"name": "Busy", "agent": "codex", "prompt": "HOLD{{}}"}
    write_team(world, {"name": "Lead", "prompt": "RUN{{pwd}}"}, busy)
    imports = world.root / "imports"
    with imports.open("w") as file:
        run = world.start("python", "-X", "importtime", "-m", "swarm_bus", "run", stderr=file)
    wait_for(lambda: "genai_prices.data\n" in imports.read_text(), 60)
    assert run.poll() is None
    assert "Run 1 is done" not in imports.read_text()
