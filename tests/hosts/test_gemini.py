"""What is particular to Gemini CLI, on the real program where that decides."""

import json
import os
import re
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base.commands import Options
from swarm_bus.hosts.gemini import commands
from swarm_bus.model.agent import Binding, Mode
from swarm_bus.operations import UNASKED
from swarm_bus.system import processes
from tests.support.players import Players, run
from tests.support.runs import finish, report, write_team
from tests.support.terminals import TmuxServer


@pytest.fixture
def bob(world, hosts, alice):
    world.swarm("install", "--host", "gemini")
    return hosts.start("gemini", TmuxServer(world).open()).join("Bob")


@pytest.mark.parametrize(("days_ago", "state"), [(0, "idle"), (1, None)])
def test_a_turn_that_an_earlier_process_ended_is_no_sign_of_readiness(world, days_ago, state):
    chats = world.root / "project/chats"
    chats.mkdir()
    at = datetime.now(UTC) - timedelta(days=days_ago)
    entry = {"type": "info", "content": "Request cancelled.", "timestamp": at.isoformat()}
    (chats / "session-1-abc.jsonl").write_text(json.dumps(entry, separators=(",", ":")) + "\n")
    process = processes.look(os.getpid()).key
    binding = Binding(Mode.AGENT, "gemini", "abc", process, details={"projects": str(world.root)})
    assert HOSTS["gemini"].sessions.report(binding) == state


def test_it_joins_and_hears_with_a_terminal_for_each_command(world, hosts, tmux, alice):
    """That is its default. What commands print may then be lost, so this looks only at effects."""
    hosts.drivers["gemini"].write_settings({"tools": {"useRipgrep": False}})
    world.swarm("install", "--host", "gemini")
    bob = hosts.start("gemini", tmux.open())
    bob.run("swarm join Bob")
    bob.run("swarm send Alice hello")
    assert [(each.sender, each.body) for each in alice.inbox()] == [("Bob", "hello")]
    alice.send("Bob", "welcome")
    bob.hears("welcome")


@pytest.mark.thorough
def test_a_failed_login_holds_mail_and_a_usage_limit_is_a_dialog(bob, alice):
    bob.model.outage = "login"
    bob.say("now")
    bob.await_state(alice, "failed")
    assert "401" in alice.send("Bob", "held back").deliveries[0].reason
    bob.model.outage = "limit"
    bob.say("and now")
    bob.await_state(alice, "blocked")
    bob.model.outage = None
    bob.pane.type("\r")  # "Keep trying"
    bob.until(lambda: alice.show(1).deliveries[0].state == "read")
    bob.await_state(alice, "idle")
    assert json.dumps(bob.model.turns()[-1].body).count("held back") == 1


@pytest.mark.thorough
def test_a_subagent_gets_no_mail_and_cannot_read_it(world, bob):
    def as_subagent(request):
        if ("user", "look around") in request.fresh:
            world.swarm("--as", "Alice", "send", "Bob", "for the <parent>")
            return {"RUN": "swarm whoami"}
        return {"RUN": "swarm inbox"} if 'You are "Bob" in' in str(request.fresh) else None

    bob.model.react = as_subagent
    bob.submit(f"TOOL{{{{{bob.driver.call_to_delegate('look around')}}}}}")
    bob.hears("for the &lt;parent&gt;")
    [carrier] = [result for result in bob.results() if "for the " in result]
    assert "Subagent 'generalist' finished" in carrier
    assert "stand for angle brackets" in carrier
    assert "Subagents do not" in bob.heard()


@pytest.mark.thorough
def test_a_read_only_member_reads_history_in_a_folder_trusted_for_the_run(world, hosts):
    (hosts.drivers["gemini"].folder / "trustedFolders.json").unlink()
    world.commit({"notes": "readable"})
    write_team(world, {"name": "A", "agent": "gemini"})
    assert "trust" in report(world, "--prompt", "go", code=1)["error"]

    write_team(world, {"name": "A", "agent": "gemini", "read_only": True, "args": ["--skip-trust"]})
    calls = run(
        "git show -p HEAD -- notes",
        "git show HEAD > three",
        "git show --output=one HEAD",
        "git show HEAD --output four",
        "swarm whoami && touch two",
    )
    players = Players(hosts, {"A": {"go": calls}})
    finish(world, "--prompt", "go")
    assert "+readable" in players.results("A")[0]
    assert world.git("status", "--short") == "?? swarm.toml\n"


@pytest.mark.thorough
def test_a_member_allowed_one_shell_command_keeps_swarms(world, hosts):
    write_team(
        world, {"name": "A", "agent": "gemini", "allowed_tools": ["run_shell_command(touch)"]}
    )
    players = Players(hosts, {"A": {"go": run("touch one", "mkdir two", "swarm whoami")}})
    finish(world, "--prompt", "go")
    assert sorted(path.name for path in world.project.glob("[ot]*")) == ["one"]
    assert 'You are "A"' in players.results("A")[2]


def test_its_folder_moves_and_comments_stay(world):
    world.script("gemini", "echo 0.72.0")
    home = world.root / "other home"
    settings = home / ".gemini/settings.json"
    settings.parent.mkdir(parents=True)
    text = b'// mine\r\n{\r\n  "hooksConfig": {"disabled": ["swarm"]} // for now\r\n}\r\n'
    settings.write_bytes(text)
    env = {"GEMINI_CLI_HOME": str(home)}
    world.swarm("install", "--host", "gemini", env=env)
    assert (home / ".agents/skills/join-swarm/SKILL.md").exists()
    assert "/hooks enable swarm" in world.run("swarm", "doctor", env=env).stdout
    world.swarm("uninstall", env=env)
    assert sorted(home.rglob("*")) == [settings.parent, settings]
    assert settings.read_bytes() == text


def test_skills_that_it_shares_with_codex_leave_no_folder(world):
    for host in ("gemini", "codex"):
        world.swarm("install", "--host", host)
    world.swarm("uninstall")
    assert not (world.home / ".agents").exists()


def test_a_read_only_member_may_run_just_the_harmless_commands():
    rules = tomllib.loads(commands.READ_ONLY.read_text())["rule"]
    [allowing] = [rule for rule in rules if rule.get("commandRegex", "").startswith("swarm")]
    names = re.search(r"\((.*)\)", allowing["commandRegex"])[1]
    assert names.split("|") == UNASKED


def test_read_only_is_refused_where_an_administrators_policy_would_void_it(world, monkeypatch):
    (world.root / "company.toml").touch()
    monkeypatch.setattr(commands, "SYSTEM_POLICIES", [str(world.root)])
    with pytest.raises(Invalid, match="cannot be read-only"):
        HOSTS["gemini"].commands.interactive(Options("hello", read_only=True))


def test_a_runners_home_has_the_users_settings_and_changes_none(world):
    folder = world.home / ".gemini"
    folder.mkdir()
    own = '{"hooks": {"AfterTool": [{"hooks": []}]}} // mine'
    (folder / "settings.json").write_text(own)
    (folder / "GEMINI.md").write_text("House rule")
    options = Options(None, env=world.env, scratch=str(world.root / "kit"))
    line = HOSTS["gemini"].one_turn.command_line(options, str)
    made = Path(HOSTS["gemini"].folder(line.overrides))
    assert json.loads((made / "settings.json").read_text())["hooks"]["AfterTool"][0] == {
        "hooks": []
    }
    assert (made / "GEMINI.md").read_text() == "House rule"
    assert (made / "tmp").resolve() == folder / "tmp"
    assert (folder / "settings.json").read_text() == own


@pytest.mark.thorough
def test_commands_reach_the_run_and_end_with_it_in_github_actions(world, hosts):
    """There, Gemini CLI gives a command only the variables that it knows."""
    write_team(world, {"name": "A", "agent": "gemini", "autonomous": True})
    calls = run("swarm whoami", "swarm note set found it", "setsid -f sleep 600 >/dev/null 2>&1")
    players = Players(hosts, {"A": {"go": calls}})
    finish(world, "--prompt", "go", env={"GITHUB_SHA": "0" * 40})
    assert 'You are "A"' in players.results("A")[0]
    assert "found" in world.swarm("note", "list", "-s", "t")
