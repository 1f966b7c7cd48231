"""What is particular to Copilot CLI: the hook that allows swarm, and what else it loads."""

import json
import os
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.copilot import permit
from tests.support.terminals import NO_MULTIPLEXER, TmuxServer


def allows(line, *argv, folder="/project", read_only=False):
    request = {"toolName": "bash", "toolInput": {"command": line}, "cwd": str(folder)}
    return permit.allows(request, ["copilot", *argv], read_only=read_only)


@pytest.mark.parametrize(
    "line",
    [
        "swarm whoami",
        "swarm send 李雷 'a; $(b) `c`\nd' \"it's \\$5\" --timeout=5 2>&1",
        "swarm task claim && swarm lease 'db/**'; swarm inbox\n",
        "swarm send Bob - <<'END'\n$(touch x)\nENDING\nEND",
    ],
)
def test_plain_calls_of_swarm_are_allowed(line):
    assert allows(line)
    assert allows(line, "--deny-tool", "shell(git push)", "--allow-tool=shell")
    assert not allows(line, "--deny-tool", "write", "shell(swarm:*)")
    assert not allows(line, "--deny-tool=write,shell")
    assert allows(line, permit.DENY_SHELL, read_only=True)
    assert not allows(line, permit.DENY_SHELL, permit.DENY_SHELL, read_only=True)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "swarm",
        "swarm spawn",
        "./swarm inbox",
        "PATH=. swarm inbox",
        "swarm inbox; touch x",
        "swarm inbox\ntouch x",
        "swarm inbox & touch x",
        "swarm inbox | sh",
        "swarm inbox > x",
        "swarm inbox 2>&1x",
        "swarm send Bob $(touch x)",
        'swarm send Bob "`touch x`"',
        'swarm send Bob "$SECRET"',
        "swarm send Bob \\'; touch x; \\'",
        "swarm send Bob $'\\''; touch x #'",
        "swarm send Bob #'\ntouch x\n'",
        "swarm send Bob <(touch x)",
        "swarm send Bob 'open",
        "swarm send Bob - <<END\n$(touch x)\nEND",
        "swarm send Bob - <<'END'\nEND\ntouch x\nEND",
        "git commit",
        "git diff --output=x",
        "git -c core.pager=x log",
        "cat /etc/passwd",
        "cat ../other",
        "cat ~/x",
    ],
)
@pytest.mark.parametrize("read_only", [False, True])
def test_anything_else_is_not(line, read_only):
    assert not allows(line, read_only=read_only)


def test_only_a_read_only_member_is_allowed_to_read_and_only_in_its_folder(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    for line in ("cat notes", "ls -l", "git diff HEAD~1 -- src", "git log --oneline main..HEAD"):
        assert allows(line, folder=tmp_path, read_only=True)
        assert not allows(line, folder=tmp_path)
    assert not allows("cat link/other", folder=tmp_path, read_only=True)


@pytest.mark.parametrize(
    ("settings", "health"),
    [
        ("", "warn"),
        ('\ufeff// mine\r\n{"experimental": true,}', "ok"),
        ('{"experimental": true, "disableAllHooks": true}', "fail"),
    ],
)
def test_doctor_tells_whether_hooks_and_extensions_are_on(world, settings, health):
    world.script("copilot", f"echo GitHub Copilot CLI {HOSTS['copilot'].oldest_version}.")
    world.swarm("install", "--host", "copilot")
    (world.home / ".copilot/settings.json").write_text(settings)
    checks = json.loads(world.run("swarm", "doctor", "--json").stdout)
    healths = {check["name"]: check["health"] for check in checks}
    assert (healths["copilot"], healths["copilot hook trust"]) == ("ok", health)


@pytest.mark.thorough
def test_claude_codes_hooks_which_it_loads_do_nothing(world, hosts, alice):
    world.swarm("install")
    # In the home folder, Claude Code's own settings are a project's.
    settings = json.loads((world.home / ".claude/settings.json").read_text())
    witness = {"type": "command", "command": f"touch {shlex.quote(str(world.root / 'loaded'))}"}
    settings["hooks"]["SessionStart"].append({"hooks": [witness]})
    (world.project / ".claude").mkdir()
    (world.project / ".claude/settings.json").write_text(json.dumps(settings))
    bob = hosts.start("copilot", TmuxServer(world).open()).join("Bob")
    (world.state / "sessions/claude.some-member").touch()
    bob.submit("/clear")
    bob.await_forgetting("/clear")
    alice.send("Bob", "after the clear")
    bob.hears_once(alice, "after the clear")
    assert (world.root / "loaded").exists()
    assert json.dumps(bob.model.turns()[-1].body).count("Other members") == 1
    assert alice.member("Bob").host == "copilot"


@pytest.mark.thorough
def test_with_no_pane_it_is_woken_and_its_subagent_is_not_the_member(world, hosts, alice):
    def as_subagent(request):
        task = str(request.fresh)
        if "job: read" in task:
            return {"RUN": "swarm inbox"}
        return {"TOOL": bob.driver.call_to_write("held")} if "job: write" in task else None

    world.swarm("install", "--host", "copilot")
    bob = hosts.start("copilot", TmuxServer(world).open(*NO_MULTIPLEXER), "--allow-all").join("Bob")
    alice.lease("held")
    bob.model.react = as_subagent
    assert "not joined" in bob.run(bob.driver.call_to_delegate("job: read"), "TOOL")
    assert "swarm ask Alice" in bob.run(bob.driver.call_to_delegate("job: write"), "TOOL")
    assert not (world.project / "held").exists()
    bob.submit("/clear")
    bob.await_forgetting("/clear")
    alice.send("Bob", "wake up")
    bob.hears_once(alice, "wake up")
    bob.submit("/exit")
    bob.await_state(alice, "gone")
    bob.until(lambda: not list(bob.driver.folder.rglob("*.sock")))


def test_a_resume_waits_until_the_process_that_held_the_session_is_reaped(world, monkeypatch):
    holder = subprocess.Popen(["true"])
    os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)
    session = world.root / "copilot/session-state/one"
    session.mkdir(parents=True)
    for pid in (holder.pid, os.getpid()):  # a living one is not waited for
        (session / f"inuse.{pid}.lock").touch()
    waits = []
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: waits.append(holder.wait()))
    monkeypatch.setattr("swarm_bus.hosts.copilot.time", clock)
    HOSTS["copilot"].await_release({"COPILOT_HOME": str(world.root / "copilot")}, "one")
    assert waits == [0]
