"""A standing team with no terminal, whose runners one background process keeps."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.runs.test_running import HANG, member, on
from tests.support import wait_for
from tests.support.players import Players, run, say
from tests.support.runs import awaited, write_team

KEEPER = "swarm_bus.launch.runner_keeper"
NOTE = 'echo "$heard" >> ~/heard-$SWARM_AGENT_NAME'


def up(world, *args, **options):
    started = json.loads(world.person("up", "--json", "--terminal", "none", *args, **options))
    return {each["name"]: each["state"] for each in started}


def heard(world, name):
    file = world.home / f"heard-{name}"
    return file.read_text() if file.exists() else ""


def shown(world, name):
    return next(each for each in world.json("members") if each["name"] == name)


def tell(world, name, words):
    """Send mail, and wait until the member's turn on it is over."""
    world.person("send", name, words)
    wait_for(lambda: words in heard(world, name) and shown(world, name)["state"] == "idle")


def take_down(world):
    """And check that nothing is left."""
    said = world.person("down")
    assert list(world.state.glob("tickets/*")) == []
    assert list(world.state.glob("*/keeper-*")) == []
    wait_for(lambda: not world.processes())
    return said


def reboot(world):
    """All are stopped before any is killed, so that none sees another end."""
    while processes := world.processes():
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                try:
                    act(process)
                except psutil.NoSuchProcess:
                    continue


def test_mail_wakes_a_member_and_up_starts_only_who_is_missing(world):
    write_team(world, member("A", NOTE), member("B", NOTE))
    assert up(world) == {"A": "joined", "B": "joined"}
    tell(world, "A", "first")
    assert heard(world, "B") == ""
    pid = shown(world, "A")["pid"]
    world.person("stop", "B")
    assert up(world) == {"A": "present", "B": "joined"}
    tell(world, "B", "second")
    assert shown(world, "A")["pid"] == pid
    for words in (["read", "A"], ["focus", "A"], ["rename", "A", "x"]):
        assert "swarm transcript A" in world.person(*words, code=1)
    assert 'Stopped in swarm "t": A, B' in take_down(world)


def test_a_prompt_makes_a_run_and_the_next_queues(world):
    wait = "until [ -e ~/go ]; do sleep 0.05; done"
    write_team(world, member("A", on({"one": f"{wait}; echo 1", "two": "echo 2"})))
    up(world, "--prompt", "job one")
    up(world, "--prompt", "job two")
    assert [each["state"] for each in world.json("runs")] == ["running", "queued"]
    (world.home / "go").touch()
    assert [awaited(world, run_id)["result"] for run_id in (1, 2)] == ["1", "2"]
    assert shown(world, "A")["state"] == "idle"
    take_down(world)


def test_interrupt_ends_the_turn_and_restart_the_program(world):
    write_team(world, member("A", f"{NOTE}; {on({'hang': HANG})}"))
    up(world)
    assert not world.json("interrupt", "A")["interrupted"]
    world.person("send", "A", "hang")
    wait_for((world.home / "began").exists)
    pid = shown(world, "A")["pid"]
    assert world.json("interrupt", "A")["interrupted"]
    assert not world.processes("sleep 600")
    assert (shown(world, "A")["state"], shown(world, "A")["pid"]) == ("idle", pid)
    tell(world, "A", "next")
    assert "no terminal" in world.person("restart", "A")
    assert shown(world, "A")["pid"] != pid
    tell(world, "A", "again")
    assert heard(world, "A").count("hang") == 1
    take_down(world)
    world.person("restart", "A")
    tell(world, "A", "after down")
    take_down(world)


def test_a_crashed_member_is_restarted_if_it_may_be(world):
    write_team(world, member("A", NOTE, restart=True), member("B", NOTE, restart=False))
    up(world)
    world.person("task", "add", "Something", "--to", "B")
    wait_for(lambda: "Something" in heard(world, "B"))
    for name in "AB":
        psutil.Process(shown(world, name)["pid"]).kill()
    tell(world, "A", "still there")
    died = wait_for(lambda: [each for each in world.json("alerts") if each["kind"] == "died"])
    assert [alert["agent"] for alert in died] == ["B"]
    assert "is working" in world.person("read", "B")
    assert shown(world, "B")["state"] == "gone"
    take_down(world)
    assert not {"A", "B"} & {each["name"] for each in world.json("members")}


@pytest.mark.parametrize("end", [reboot, lambda world: world.process(KEEPER).kill()])
def test_it_goes_on_with_the_persons_variables_and_loses_no_mail(world, end):
    script = f'[ -e ~/began ] || {{ {HANG}; }}; heard="$heard from $WHO"; {NOTE}'
    write_team(world, member("A", script, restart=False))
    up(world, env={"WHO": "the person"})
    [file] = world.state.glob("environments/keeper-*")
    assert file.stat().st_mode & 0o077 == 0
    world.person("send", "A", "precious")
    wait_for((world.home / "began").exists)
    end(world)
    world.swarm("members", env={"WHO": "an agent"})
    wait_for(lambda: "precious" in heard(world, "A"))
    assert heard(world, "A").endswith("from the person\n")
    assert not world.processes("sleep 600")
    take_down(world)


@pytest.mark.parametrize("command", ["up", "down"])
def test_the_first_command_after_a_reboot(world, command):
    write_team(world, *(member(name, NOTE) for name in "ABC"))
    up(world)
    reboot(world)
    if command == "up":
        assert world.person("up").count("no terminal") == 3
        tell(world, "C", "hello")
    take_down(world)


def test_a_run_leaves_the_team_alone(world):
    write_team(world, member("A", NOTE))
    up(world)
    pid = shown(world, "A")["pid"]
    write_team(world, member("Other", "echo done"))
    assert world.swarm("run", "--swarm", "t", "--prompt", "go").startswith("done\n")
    assert shown(world, "A")["pid"] == pid
    tell(world, "A", "hello")
    take_down(world)


def test_an_agent_that_can_have_no_tab_joins_a_team_in_tabs(world, tmux):
    command = [sys.executable, str(Path(__file__).parents[1] / "support/acp_agent.py")]
    tabbed = {"name": "Tabbed", "command": ["sleep", "600"]}
    write_team(world, tabbed, {"name": "Spoken", "agent": "acp", "command": command})
    tmux.open()
    started = world.json("up", env=tmux.outside)
    assert {each["name"]: each["has_tab"] for each in started} == {"Tabbed": True, "Spoken": False}
    world.person("send", "Spoken", "a word for you")
    sent = world.home / "acp.jsonl"
    wait_for(lambda: sent.exists() and "a word for you" in sent.read_text())
    closed = world.json("down")
    assert (closed["tabs"], closed["stopped"]) == (["Tabbed"], ["Spoken"])
    assert not world.processes("acp_agent.py")


def test_spawn_adds_a_member_with_no_terminal(world):
    world.script("claude", "exit 1")
    assert "no terminal" in world.person("spawn", "--name", "Solo", "--terminal", "none")
    assert shown(world, "Solo")["state"] == "idle"
    take_down(world)


def test_a_reset_ends_it(world):
    write_team(world, member("A", HANG, prompt="go"))
    up(world)
    wait_for((world.home / "began").exists)
    world.person("reset", "--yes")
    wait_for(lambda: not world.processes())
    assert list(world.state.glob("*/keeper-*")) == []


def test_with_no_terminal_to_be_found_it_says_what_to_add(world):
    write_team(world, member("A", NOTE))
    assert "--terminal none" in world.person("up", "--terminal", "kitty", code=1)


def test_real_hosts_are_woken_approved_interrupted_and_resumed(world, hosts):
    write_team(world, {"name": "Lead"}, {"name": "Back", "agent": "codex"})
    cues = {
        "Lead": {"Begin": run("touch ~/approved", "swarm send Back Yours."), "Awake?": say("Yes.")},
        "Back": {"Yours.": run("touch began; sleep 600"), "Awake?": say("Me too.")},
    }
    players = Players(hosts, cues)
    assert up(world) == {"Lead": "joined", "Back": "joined"}
    world.person("send", "Lead", "Begin")
    [alert] = wait_for(lambda: world.json("alerts"), timeout=90)
    assert (alert["kind"], alert["agent"]) == ("approval", "Lead")
    assert not (world.home / "approved").exists()
    world.person("approve", str(alert["id"]))
    wait_for((world.project / "began").exists, timeout=90)
    assert (world.home / "approved").exists()
    assert world.json("interrupt", "Back")["interrupted"]
    assert not world.processes("sleep 600")
    wait_for(lambda: {shown(world, name)["state"] for name in cues} == {"idle"}, timeout=90)

    reboot(world)
    for name in cues:
        world.person("send", name, "Awake?")
    wait_for(lambda: "Yes." in world.person("transcript", "Lead"), timeout=90)
    wait_for(lambda: "Me too." in world.person("transcript", "Back"), timeout=90)
    assert "Begin" in players.conversation("Lead")
    assert "Yours." in players.conversation("Back")
    assert "You have no terminal" in players.conversation("Lead")
    take_down(world)
