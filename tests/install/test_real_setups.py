"""The real Claude Code and Codex on set-ups other than a fresh, plain one."""

import json
import re
import shutil
import sys

import pytest

from tests.support import need, wait_for
from tests.support.cmux_shims import use_cmux_shims
from tests.support.released import install_as_released
from tests.support.terminals import TmuxServer


def doctor(world):
    printed = world.run("swarm", "doctor", "--json").stdout
    return {check["name"]: check for check in json.loads(printed)}


def test_a_dry_run_makes_no_folder_for_a_host_that_has_never_run(world, hosts):
    for folder in (".claude", ".codex"):
        shutil.rmtree(world.home / folder)
    del world.env["CODEX_HOME"]
    before = list(world.home.rglob("*"))
    assert len(world.json("install", "--dry-run")) == len(hosts.drivers)
    assert list(world.home.rglob("*")) == before


def test_a_released_install_carries_mail_and_upgrades_with_one_hook_to_review(world, hosts):
    install_as_released(world)
    tmux = TmuxServer(world)
    alice = hosts.start("claude", tmux.open()).join("Alice")
    bob = hosts.start("codex", tmux.open(), "--no-daemon").join("Bob")
    for sender, reader, name in ((alice, bob, "Bob"), (bob, alice, "Alice")):
        sender.run(f"swarm send {name} 'two\nlines'")  # which only a hook can carry
        reader.hears("]: two\nlines")
        reader.await_rest()
    world.swarm("install")
    trust = doctor(world)["codex hook trust"]
    assert (trust["health"], "hook for approvals" in trust["detail"]) == ("warn", True)


def test_hooks_that_are_called_through_the_home_work_and_pass_doctor(world, hosts, alice):
    world.swarm("install", "--host", "codex")
    path = world.home / ".codex/hooks.json"
    path.write_text(path.read_text().replace(str(world.home), "~"))
    bob = hosts.start("codex", TmuxServer(world).open(), "--no-daemon").join("Bob")
    alice.send("Bob", "two\nlines")  # which only a hook can carry
    bob.hears("]: two\nlines")
    assert doctor(world)["codex hook trust"]["health"] == "ok"


def test_doctors_fix_lets_swarm_and_nothing_else_out_of_the_sandbox(world, hosts, alice):
    if sys.platform == "linux":
        need("socat")
        if world.run(need("bwrap"), "--ro-bind", "/", "/", "--unshare-net", "true").returncode:
            pytest.skip("this machine lets no sandbox start")
    hosts.claude_settings(
        {"sandbox": {"enabled": True}, "permissions": {"allow": ["Bash(escape)"]}}
    )
    assert "excludedCommands" in world.swarm("install", "--host", "claude")
    tmux = TmuxServer(world)
    assert "`swarm doctor`" in hosts.start("claude", tmux.open()).run("swarm join Bob")

    path = world.home / ".claude/settings.json"
    settings = json.loads(path.read_text())
    assert settings["sandbox"] == {"enabled": True}
    fix = doctor(world)["claude sandbox"]["fix"]
    settings["sandbox"] |= json.loads("{" + re.search(r'"excludedCommands".*\]', fix)[0] + "}")
    path.write_text(json.dumps(settings))
    assert doctor(world)["claude sandbox"]["health"] == "ok"

    bob = hosts.start("claude", tmux.open()).join("Bob")
    assert alice.member("Bob").transport == "tmux"
    alice.send("Bob", "through the sandbox")
    bob.hears("through the sandbox")
    bob.await_rest()
    outside = world.home / "outside"
    world.script("escape", f"touch {outside}")
    assert "outside" in bob.run("swarm whoami; escape")
    assert not outside.exists()
    bob.submit("RUN{{swarm reset}}")
    bob.pane.shows("Do you want to proceed?")


@pytest.mark.parametrize("args", [[], ["--no-daemon"]], ids=["daemon", "own process"])
def test_a_resumed_codex_is_reached_before_its_first_prompt(world, hosts, alice, args):
    world.swarm("install")
    tmux = TmuxServer(world)
    first = hosts.start("codex", tmux.open(), "--no-daemon").join("Bob")
    first.say("HOLD{{}}")
    for process in world.processes("--no-daemon"):
        process.kill()
    wait_for(lambda: alice.member("Bob").state == "gone")
    first.model.release()
    alice.send("Bob", "while it was closed")
    resumed = hosts.start("codex", tmux.open(), *args, "resume", "--last")
    resumed.until(lambda: alice.member("Bob").state == "idle")
    assert alice.reap() == []
    alice.send("Bob", "welcome back")
    resumed.hears("welcome back")
    resumed.until(lambda: alice.member("Bob").unread == 0)
    assert [resumed.heard().count(body) for body in ("was closed", "welcome back")] == [1, 1]
    assert alice.member("Bob").transport == ("tmux" if args else "headless")


def test_codex_behind_the_cmux_shim_is_woken_and_passes_doctor(world, hosts):
    use_cmux_shims(world)
    world.swarm("install")
    assert doctor(world)["codex hook trust"]["health"] == "ok"
    bob = hosts.running_in("codex", TmuxServer(world).open())
    bob.pane.run("codex", "--no-daemon")
    bob.await_box()
    bob.join("Bob").draft("my half typed")
    world.member("Alice").send("Bob", "behind\na draft")
    bob.hears("behind\na draft")
