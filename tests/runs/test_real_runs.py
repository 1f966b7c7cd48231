"""The real hosts with no terminal, and with nothing installed unless a test says so."""

import json
import signal

import pytest

from swarm_bus.hosts import HOSTS
from tests.support import wait_for
from tests.support.model import USAGE
from tests.support.players import Players, commit, run, say
from tests.support.runs import finish, report, write_team

each_host = pytest.mark.parametrize("kind", HOSTS)
GIT = ["Bash(git add *)", "Bash(git commit *)", "Bash(echo *)", "Edit(./**)"]


def settings(world):
    names = [".claude/settings.json", ".codex/config.toml", ".codex/hooks.json", ".codex/rules"]
    names += [".gemini/settings.json", ".gemini/policies"]
    paths = [world.home / name for name in [*names, ".claude/skills", ".agents"]]
    return [path.read_text() if path.is_file() else path.exists() for path in paths]


def test_a_team_splits_a_job_commits_and_reports(world, hosts):
    (world.home / ".bash_profile").unlink()
    config = world.home / ".codex/config.toml"
    config.write_text(config.read_text().partition("[projects")[0])  # as on a new machine
    world.commit({"a": "a"})
    write_team(
        world,
        {"name": "Lead", "persona": "You plan."},
        {"name": "Back", "agent": "codex", "worktree": True, "model": "gpt-6-luna"},
        {"name": "Front", "worktree": True, "allowed_tools": GIT, "model": "haiku"},
        check="! grep -rq bug back front",
    )
    cues = {
        "Lead": {
            "Build both": run("swarm task add api --to Back", "swarm task add page --to Front"),
            "is done: Served. … is done: Drawn.": say("Built."),
            "not finished … Mended.": say("Built, and mended."),
        },
        "Back": {
            "task claim 1": [
                *run("swarm task claim 1", "echo bug > back"),
                *commit("Serve"),
                *run('echo "Port $((40 + 2))" | swarm send Front -'),
                *run("swarm task done 1 --note Served."),
            ],
            "failed the check": [
                *run("echo fine > back"),
                *commit("Mend"),
                *run("swarm send Lead Mended."),
            ],
        },
        "Front": {
            "task claim 2 … Port 42": [
                *run("swarm task claim 2", "echo page > front"),
                *commit("Draw"),
                *run("swarm task done 2 --note Drawn."),
            ]
        },
    }
    players = Players(hosts, cues)
    before = settings(world)

    found = report(world, "--prompt", "Build both.", "--max-iterations", "2")

    assert cues == {"Lead": {}, "Back": {}, "Front": {}}
    assert (found["state"], found["result"]) == ("done", "Built, and mended.")
    assert [task["state"] for task in found["tasks"]] == ["done", "done"]
    assert (
        world.git("show", f"{found['branch']}:back", f"{found['branch']}:front") == "fine\npage\n"
    )
    for part in found["agents"]:
        replies = len(players.requests[part["name"]])
        assert (part["usage"]["input"], part["usage"]["output"]) == (100 * replies, 7 * replies)
    assert players.conversation("Front").count("Port 42") == 1
    assert "You plan." in players.conversation("Lead")
    assert players.requests["Back"][-1].body["model"] == "gpt-6-luna"
    assert "haiku" in players.requests["Front"][-1].body["model"]
    assert settings(world) == before


@each_host
@pytest.mark.parametrize(
    "how",
    [
        pytest.param("key", marks=pytest.mark.every_host),
        pytest.param("flag", marks=pytest.mark.thorough),
    ],
)
def test_a_read_only_member_can_use_the_bus_and_cannot_write(world, hosts, kind, how):
    rule_files = dict.fromkeys(["CLAUDE.md", "AGENTS.md", "GEMINI.md"], "House rule")
    world.commit({"notes": "readable", **rule_files})
    hosts.drivers["gemini"].allow("touch", "echo", "git", "swarm")
    hosts.claude_settings({"permissions": {"allow": ["Bash", "Write"]}})
    (rules := world.home / ".codex/rules").mkdir()
    (rules / "own.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    keys = {"read_only": True} if how == "key" else {"autonomous": True}
    write_team(world, {"name": "A", "agent": kind, **keys})
    attempts = [
        *run("touch one", "echo x > two", "git tag three", "swarm swarms > four"),
        *run('touch "$SWARM_HOME/config.toml"', "swarm create other"),
        {"TOOL": hosts.drivers[kind].call_to_write("five")},
    ]
    attempts += [hosts.drivers[kind].directive_to_read("notes"), *run("swarm send Human hi")]
    players = Players(hosts, {"A": {"go": attempts}})
    finish(world, "--prompt", "go", *(["--read-only"] if how == "flag" else []))
    assert world.git("status", "--short") + world.git("tag") == "?? swarm.toml\n"
    assert not (world.state / "config.toml").exists()
    assert [swarm["name"] for swarm in world.json("swarms")] == ["t"]
    assert "House rule" in players.conversation("A")
    assert "readable" in players.results("A")[-2]
    assert [(each["from"], each["body"]) for each in world.json("log")] == [("A", "hi")]


@each_host
def test_a_killed_run_resumes_its_conversation_and_its_task(world, hosts, kind):
    write_team(world, {"name": "A", "agent": kind})
    is_kept = not hosts.drivers[kind].takes_back_turns
    on_return = "started again" if is_kept else "tasks came with the name: 1"
    cues = {
        "the job": [*run("swarm task add parser", "swarm task claim 1"), {"HOLD": ""}],
        on_return: [*run("swarm task done 1"), *say("Finished.")],
    }
    players = Players(hosts, {"A": cues})
    running = world.start("swarm", "run", "--prompt", "the job")
    wait_for(lambda: len(players.results("A")) == 2, 60)
    running.send_signal(signal.SIGKILL)
    running.wait()
    wait_for(lambda: not world.processes())
    assert finish(world, "--resume", "1").stdout == "Finished.\n"
    assert players.conversation("A").count("You have joined swarm") == 1
    assert ("swarm task add parser" in players.conversation("A")) == is_kept


@each_host
@pytest.mark.parametrize("is_installed", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_mail_arrives_once_within_a_turn_and_leases_hold(world, hosts, kind, is_installed):
    if is_installed:
        world.swarm("install")
    world.commit({"a": "a"})
    world.member("Peer", "t").lease("held")
    edit = (
        {"allowed_tools": [hosts.drivers[kind].edit_tool]}
        if HOSTS[kind].commands.can_allow_tools
        else {}
    )
    write_team(world, {"name": "A", "agent": kind, **edit})
    calls = [
        *run("swarm send A --as Peer 'see @a'"),
        {"TOOL": hosts.drivers[kind].call_to_write("held")},
        *run("touch ~/outside"),  # with nobody to approve it
    ]
    players = Players(hosts, {"A": {"go": calls}})
    done = finish(world, "--prompt", "go", "--swarm", "t")
    assert done.stderr.count("A: is working") == 1
    assert players.conversation("A").count("from Peer]: see @a") == 1
    assert players.conversation("A").count("Other members") == 1
    assert "Peer" in players.results("A")[1]
    assert not (world.project / "held").exists()
    assert not (world.home / "outside").exists()


@each_host
def test_a_login_that_fails_ends_the_run(world, hosts, kind):
    write_team(world, {"name": "A", "agent": kind})
    hosts.models[kind].outage = "login"
    assert "401" in report(world, "--prompt", "SAY{{hi}}", code=1)["error"]
    assert len(hosts.models[kind].turns()) == 1


@each_host
def test_a_rate_limit_is_waited_out(world, hosts, kind):
    world.configure("retry_after = 1")
    write_team(world, {"name": "A", "agent": kind})
    model = hosts.models[kind]
    model.outage = "rate"

    def recover(request):
        if "Continue where you left off" in str(request.fresh):
            model.outage = None
        return {"SAY": "At last."}

    model.react = recover
    assert finish(world, "--prompt", "the job").stdout == "At last.\n"
    assert json.dumps(model.turns()[-1].body).count("the job") == 1


@each_host
def test_a_host_that_cannot_start_says_why(world, hosts, kind):
    write_team(world, {"name": "A", "agent": kind, "args": ["--no-such-flag"]})
    assert "such-flag" in report(world, "--prompt", "go", code=1)["error"]


def test_the_token_budget_ends_a_run(world, hosts):
    write_team(world, {"name": "A"}, {"name": "B"}, max_tokens=50)
    found = report(world, "--prompt", "RUN{{swarm send B hello}}", code=1)
    assert "max_tokens" in found["error"]


@each_host
def test_a_host_that_is_killed_early_is_tried_again_with_its_mail(world, hosts, kind):
    world.configure("retry_after = 1")
    lead = {"name": "Lead", "command": ["swarm", "send", "A", "the letter"]}
    tools = (
        {"allowed_tools": [hosts.drivers[kind].shell_tool]}
        if HOSTS[kind].commands.can_allow_tools
        else {}
    )
    write_team(world, lead, {"name": "A", "agent": kind, **tools})
    asks_about_redirection = kind in ("gemini", "copilot")
    mark = "touch began" if asks_about_redirection else "echo > began"
    cues = {"the letter": run(f"{mark}; sleep 600"), "Continue where": [{"HOLD": ""}]}
    players = Players(hosts, {"A": cues})
    running = world.start("swarm", "run", "--prompt", "go")
    wait_for((world.project / "began").exists, 60)
    [host] = [child for each in world.processes("launch.runner") for child in each.children()]
    host.kill()
    wait_for(lambda: not cues, 60)
    assert not world.processes("sleep 600")
    assert players.conversation("A").count("the letter") == 1
    running.terminate()
    assert running.stderr.read().count("A: failed") == 1


def test_a_retry_that_never_reaches_the_model_counts(world, hosts):
    world.configure("retry_after = 1")
    wrapper = 'case "$*" in *--resume*) kill -9 $$;; esac; exec claude "$@"'
    write_team(world, {"name": "A", "agent": "claude", "command": ["sh", "-c", wrapper, "sh"]})
    hosts.models["claude"].outage = "rate"
    assert finish(world, "--prompt", "go", code=1).stderr.count("A: is working") == 4


def test_a_compaction_keeps_the_role_and_the_guide(world, hosts, monkeypatch):
    write_team(world, {"name": "A", "persona": "You are wary."})
    model = hosts.models["claude"]

    def fill_the_context(_):
        turn = len(model.turns())
        monkeypatch.setitem(USAGE, "input_tokens", 990_000 if turn == 3 else 100)
        return {"RUN": "swarm whoami"} if turn <= 3 else {"SAY": "Summed up."}

    model.react = fill_the_context
    finish(world, "--prompt", "the job")
    last = json.dumps(model.turns()[-1].body)
    assert "You have joined" not in last
    assert all(words in last for words in ("You are wary.", "unattended run", "swarm task claim"))


@pytest.mark.parametrize("read_only", [False, True])
def test_settings_among_the_arguments_still_refuse(world, hosts, read_only):
    (world.project / "own.json").write_text('{"permissions": {"deny": ["Read(./secret)"]}}')
    (world.project / "secret").write_text("hunter2")
    write_team(world, {"name": "A", "args": ["--settings", "own.json"], "read_only": read_only})
    read = {"TOOL": "Read " + json.dumps({"file_path": str(world.project / "secret")})}
    players = Players(hosts, {"A": {"go": [read]}})
    finish(world, "--prompt", "go")
    assert "denied" in players.results("A")[0]


def test_a_read_only_members_subagent_gets_no_worktree(world, hosts):
    world.commit({"a": "a"})
    write_team(world, {"name": "A", "read_only": True})
    call = {"TOOL": 'Agent {"description": "x", "prompt": "x", "isolation": "worktree"}'}
    players = Players(hosts, {"A": {"go": [call]}})
    finish(world, "--prompt", "go")
    assert "denied" in players.results("A")[0]


@pytest.mark.parametrize("choice", ["untrusted", "read-only"])
def test_codex_keeps_a_narrower_choice_and_reaches_the_bus(world, hosts, choice):
    config = world.home / ".codex/config.toml"
    if choice == "untrusted":
        config.write_text(config.read_text().replace('"trusted"', '"untrusted"'))
    else:
        config.write_text(f'sandbox_mode = "read-only"\n{config.read_text()}')
    write_team(world, {"name": "A", "agent": "codex"})
    players = Players(hosts, {"A": {"go": run("touch one; swarm whoami")}})
    finish(world, "--prompt", "go")
    assert 'You are "A"' in players.results("A")[0]
    assert not (world.project / "one").exists()


def test_a_command_cannot_open_a_read_only_sandbox(world, hosts):
    command = ["codex", "-s", "danger-full-access"]
    write_team(world, {"name": "A", "agent": "codex", "command": command, "read_only": True})
    assert "read-only member" in finish(world, "--prompt", "go", code=1).stderr


def test_a_server_in_the_background_does_not_hold_up_the_answer(world, hosts):
    write_team(world, {"name": "A", "allowed_tools": ["Bash(sleep *)"]})
    server = {"command": "sleep 600", "run_in_background": True}
    cues = {"Serve": [{"TOOL": f"Bash {json.dumps(server)}"}, *say("It is up.")]}
    players = Players(hosts, {"A": cues})
    assert report(world, "--prompt", "Serve", "--timeout", "60")["result"] == "It is up."
    assert "running in background" in players.results("A")[0]
    finish(world, "--resume", "1", "--prompt", "Again")
    assert "It is up." in players.conversation("A")
