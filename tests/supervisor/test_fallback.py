"""Going on as the next agent of a member's list."""

import json
import sys
from types import SimpleNamespace

import pytest

from swarm_bus.forge import texts as forge_texts
from swarm_bus.launch import fallback
from swarm_bus.launch.fallback import Prospects
from swarm_bus.members import transcript
from swarm_bus.model.agent import Failure
from swarm_bus.store import agent_table, launch_table
from swarm_bus.supervisor.records import FallBack, Retry
from tests.supervisor.test_supervisor_rules import RATE_LIMIT, Night, T, failing, kinds, member
from tests.support import SUPPORT, wait_for
from tests.support.players import Players, commit, run, say
from tests.support.runs import awaited, report, write_team
from tests.support.stubs import STUB, started

LIMIT = Failure(T, "You've hit your limit", False, resets_at=T + 7200)
LOGIN = Failure(T, "Please log in", is_final=True)
READY = Prospects({"codex": 0})
TAKE_OVER = "You take over from it"


def test_a_long_limit_goes_to_the_first_agent_that_is_not_resting():
    dev = failing(LIMIT, prospects=Prospects({"gemini": T + 50, "codex": 0, "copilot": 0}))
    night = Night(dev)
    assert night.at(1) == [FallBack(dev.agent, "codex", LIMIT, None)]
    assert night.plan.concerns == []
    assert Night(dev, max_tokens=1, tokens_used=1).at(1) == []


@pytest.mark.parametrize(
    ("failure", "after"),
    [
        (LIMIT._replace(resets_at=T + 600), None),
        (Failure(T, "500 server error", False), None),
        (LOGIN, None),
        (Failure(T, "429 rate limit", False), 635),
        (Failure(T, "429 Quota exceeded", False), 73),
        (Failure(T, "You have no quota", True), 0),
    ],
)
def test_any_other_limit_has_to_last_first(failure, after):
    night = Night(failing(failure, prospects=READY))
    for second in range(680):
        actions = kinds(night.at(second))
        if FallBack in actions:
            assert after is not None
            assert second == pytest.approx(after, abs=1)
            return
        if Retry in actions:
            night.members = [failing(failure._replace(at=T + second + 1), prospects=READY)]
    assert after is None


def test_with_both_limited_it_waits_for_whichever_lifts_first():
    night = Night(failing(LIMIT, prospects=Prospects({"claude": T + 3000})))
    assert night.at(1) == night.at(3089) == []
    assert "goes on as claude" in night.text()
    assert kinds(night.at(3090)) == [FallBack]
    night = Night(failing(LIMIT, prospects=Prospects({"claude": T + 7200})))
    assert night.at(7289) == []
    assert kinds(night.at(7290)) == [Retry]
    assert Night(failing(LIMIT, prospects=Prospects({"claude": T + 60}))).alerts_at(1) == []


def test_an_agent_that_cannot_begin_gives_way_in_turn():
    untried = Prospects({"claude": T + 3000}, is_untried=True)
    for dev in (failing(LOGIN, prospects=untried), member("blocked", prospects=untried)):
        night = Night(dev)
        assert night.at(3000) == []
        assert night.plan.concerns
        assert kinds(night.at(3090)) == [FallBack]
    assert FallBack not in kinds(Night(failing(RATE_LIMIT, prospects=untried)).at(3090))


# In a tab, with stubs


@pytest.fixture
def up(world, tmux):
    for name in ("claude", "codex"):
        world.script(name, f"exec {STUB}")
    tmux.open()

    def start(*flags, **keys):
        write_team(world, {"name": "Dev", "agent": ["claude", "codex"], **keys}, name="default")
        world.swarm("up", *flags, env=tmux.outside)
        return dev(world)

    return start


def dev(world):
    return agent_table.find(world.database(), "default", "Dev")


def spec(world):
    return launch_table.find(world.database(), dev(world)).settings.spec


def change(world, prelude="", to="codex"):
    """As the supervisor would, in a process of its own."""
    started(world, "Dev")
    (world.root / "Dev").unlink()
    code = f"""
import os, time
from swarm_bus.errors import Invalid
from swarm_bus.launch import fallback, program, spawn, stop
from swarm_bus.model.agent import Failure
from swarm_bus.store import Database, agent_table
from swarm_bus.system.paths import Home
def refuse(*_): raise Invalid("no way")
{prelude}
with Database(Home({str(world.state)!r})) as db:
    limit = Failure(time.time(), "usage limit", False, time.time() + 7200)
    fallback.change(db, agent_table.find(db, "default", "Dev"), "{to}", limit, None)
"""
    done = world.run(sys.executable, "-c", code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("keys", "others"),
    [
        ({"agent": ["claude", "gemini", "codex"], "read_only": True}, ["codex"]),
        ({"model": "haiku"}, []),
        ({"model": "gpt-6"}, ["codex"]),
        ({"args": ["--verbose"]}, []),
    ],
)
def test_one_that_is_missing_or_cannot_honour_the_keys_is_passed_over(world, up, keys, others):
    agent = up(**keys)
    assert list(fallback.prospects(world.database(), agent).others) == others


@pytest.mark.parametrize("step", ["spawn._launch", "stop.end_program"])
def test_a_change_that_is_cut_short_is_finished_once(world, up, step):
    old = up(prompt="Port it", restart=False).binding.process
    change(world, f"{step} = lambda *_: os._exit(0)")
    world.swarm("members")
    wait_for(lambda: (world.root / "Dev").exists(), timeout=60)
    words = started(world, "Dev")["argv"][-1]
    assert "Port it" in words
    assert words.count(TAKE_OVER) == 1
    assert dev(world).binding.host == "codex"
    assert int(old.partition("@")[0]) not in [each.pid for each in world.processes()]
    found = world.json("report")
    assert (len(found["fallbacks"]), found["restarts"], found["alerts"]) == (1, [], [])


def test_if_the_next_cannot_be_started_the_member_stays(world, up):
    before = up().binding
    change(world, "program.prepare = refuse")
    assert (dev(world).binding.process, spec(world)["agent"]) == (before.process, "claude")
    assert fallback.prospects(world.database(), dev(world)).others["codex"] > 0


def test_up_goes_on_with_the_same_agent_unless_it_is_fresh(world, up):
    keys = {"allowed_tools": ["Bash(make)"]}
    up(**keys)
    change(world)
    assert "Bash(make)" not in json.dumps(started(world, "Dev")["argv"])
    world.swarm("down")
    assert up(**keys).binding.host == "codex"
    world.swarm("down")
    assert up("--fresh", **keys).binding.host == "claude"
    assert (spec(world)["allowed_tools"], spec(world)["resting"]) == (["Bash(make)"], {})


@pytest.mark.parametrize(
    ("key", "now"), [("allowed_tools", []), ("agent", ["codex"]), ("agent", "codex")]
)
def test_up_tells_if_the_next_agent_would_get_more_than_the_file_now_gives(world, key, now):
    for name in ("claude", "codex"):
        world.script(name, "exit 1")
    keys = {"name": "Dev", "agent": ["codex", "claude"]}
    keys |= {key: ["Bash(rm *)"]} if key == "allowed_tools" else {}
    write_team(world, keys)
    for _ in range(2):
        world.person("up", "--terminal", "none")
    write_team(world, keys | {key: now})
    done = world.run("swarm", "up")
    assert f"more than the team file now allows ({key})" in done.stdout + done.stderr
    world.person("down")


def test_an_acp_agent_takes_over_from_a_tab(world, up):
    world.script("kimi", f"exec {sys.executable} {SUPPORT}/acp_agent.py")
    agent = up(agent=["claude", "kimi"], prompt="Port it")
    assert list(fallback.prospects(world.database(), agent).others) == ["kimi"]
    change(world, to="kimi")
    heard = world.home / "acp.jsonl"
    wait_for(lambda: heard.exists() and TAKE_OVER in heard.read_text(), timeout=60)
    assert "Port it" in heard.read_text()
    wait_for(lambda: world.json("members")[0]["state"] == "idle")
    assert world.json("alerts") == []
    assert list(fallback.prospects(world.database(), dev(world)).others) == ["claude"]
    world.swarm("down")


def test_an_acp_agent_at_its_limit_hands_its_mail_on(world):
    spent = world.root / "spent.py"
    spent.write_text(f"""
import runpy
module = runpy.run_path("{SUPPORT}/acp_agent.py")
class Spent(module["Agent"]):
    def prompt(self, **_):
        raise module["Error"]({{"code": -32603, "message": "Quota exceeded"}})
Spent().serve()
""")
    world.script("kimi", f"exec {sys.executable} {spent}")
    world.script("qwen", f"exec {sys.executable} {SUPPORT}/acp_agent.py next")
    world.configure("retry_after = 1")
    write_team(world, {"name": "Dev", "agent": ["kimi", "qwen"]}, name="default")
    world.person("up", "--terminal", "none")
    world.person("send", "Dev", "precious")

    def heard():
        lines = (world.home / "acp.jsonl").read_text().splitlines()
        return "".join(line for line in lines if '"argv": ["next"' in line)

    wait_for(lambda: world.json("report")["fallbacks"], timeout=90)
    wait_for(lambda: TAKE_OVER in heard() and world.json("members")[0]["state"] == "idle")
    assert heard().count("precious") == 1
    assert "ended on an error" not in heard()
    assert (world.json("alerts"), world.processes("spent.py")) == ([], [])
    world.person("down")


def test_the_first_too_has_to_honour_the_keys(world, up):
    world.script("kimi", "exit 1")
    assert up(agent=["kimi", "claude"], read_only=True).binding.host == "claude"


# With the real agents


def limited_in_mid_task(world, hosts):
    """Claude Code claims a task and writes half. Codex, once briefed, does the rest."""
    hosts.drivers["claude"].subscribe()
    world.commit({"a": "a"})
    keys = {"agent": ["claude", "codex"], "worktree": True, "allowed_tools": ["Bash(touch *)"]}
    write_team(world, {"name": "Dev", **keys}, name="default", check="test -e one -a -e two")
    first = run("swarm task add halves", "swarm task claim 1", "swarm lease one", "touch one")
    second = [*run("swarm leases", "touch two"), *commit("Both"), *run("swarm task done 1")]
    cues = {"Write both": first, f"{TAKE_OVER} … touch one": [*second, *say("Finished.")]}
    players = Players(hosts, {"Dev": cues})
    claude = hosts.models["claude"]

    def react(request):
        step = players(request)
        if not step and not claude.outage:
            world.person("send", "Dev", "Mind the gap")
            claude.outage = "limit"
        return step

    claude.react = react
    return players


def assert_codex_has_finished(world, hosts, players, found):
    assert (found["state"], found["result"], found["checked"]) == ("done", "Finished.", True)
    assert world.git("ls-tree", "--name-only", found["branch"]).split() == ["a", "one", "two"]
    [change] = found["fallbacks"]
    assert [change[key] for key in ("name", "previous", "agent")] == ["Dev", "claude", "codex"]
    assert (change["done"], change["tasks"]) == ([], [1])
    assert [task["state"] for task in found["tasks"]] == ["done"]
    heard = players.conversation("Dev")
    assert "Write both" in heard
    assert heard.count("Mind the gap") == 1
    assert any("one" in text and "Dev" in text for text in players.results("Dev")[4:])
    assert found["usage"]["output"] == 7 * (4 + len(hosts.models["codex"].turns()))
    shown = world.swarm("transcript", "Dev", "--run", "1")
    assert shown.index("touch one") < shown.rindex("touch two")
    for flags in ([], ["--run", "1"]):
        assert "Codex took over from Claude Code" in world.swarm("report", *flags)
    claim = SimpleNamespace(issue=None)
    pull = forge_texts.description(claim, world.bus().runs.get(1), ["Both"], [])
    assert "Codex took over from Claude Code as Dev. Codex was handed task 1." in pull
    spans = world.bus().runs.timeline(1).lanes[0].spans
    working = [span.detail for span in spans if span.activity == "working"]
    assert (working[0], working[-1]) == ("as Claude Code", "as Codex")


def test_in_a_run_codex_finishes_what_claude_code_began(world, hosts):
    players = limited_in_mid_task(world, hosts)
    assert_codex_has_finished(world, hosts, players, report(world, "--prompt", "Write both."))

    hosts.models["codex"].outage = "limit"
    later = report(world, "--prompt", "Again.", code=1)
    assert [each["previous"] for each in later["fallbacks"]] == ["claude"]
    assert "usage limit" in later["error"]


def test_with_no_terminal_an_agent_that_is_not_logged_in_gives_way(world, hosts):
    players = limited_in_mid_task(world, hosts)
    hosts.models["codex"].outage = "login"
    world.swarm("up", "--terminal", "none", "--prompt", "Write both.")
    [alert] = wait_for(
        lambda: [each for each in world.json("alerts") if "401" in each["text"]], timeout=90
    )
    assert "it goes on as claude" in alert["text"]
    assert world.json("runs")[0]["state"] == "running"
    assert "It said: You've hit" not in players.conversation("Dev")
    assert transcript.last_answer(world.database(), dev(world), 0) is None

    hosts.models["codex"].outage = None
    world.person("send", "Dev", "continue")
    assert awaited(world, 1)["result"] == "Finished."
    assert not fallback.prospects(world.database(), dev(world)).is_untried
    world.swarm("down")


def test_a_run_that_no_agent_could_finish_is_resumed_with_the_last(world, hosts):
    players = limited_in_mid_task(world, hosts)
    hosts.models["codex"].outage = "login"
    failed = report(world, "--prompt", "Write both.", code=1)
    assert ("401" in failed["error"], failed["result"]) == (True, None)
    hosts.models["codex"].outage = None
    resumed = report(world, "--resume", "1")
    assert (resumed["result"], len(resumed["fallbacks"])) == ("Finished.", 1)
    assert "Mind the gap" in players.conversation("Dev")


@pytest.mark.thorough
def test_in_a_detached_run_too(world, hosts):
    players = limited_in_mid_task(world, hosts)
    world.swarm("run", "--detach", "--prompt", "Write both.")
    assert_codex_has_finished(world, hosts, players, awaited(world, 1, timeout=150))


def test_in_a_tab_too(world, hosts, tmux):
    players = limited_in_mid_task(world, hosts)
    world.swarm("install", "--host", "claude", "--host", "codex")
    tmux.open()
    world.swarm("up", "--prompt", "Write both.", env=tmux.outside)
    pane = world.pane_of("Dev")
    [tab] = [each for each in tmux.panes() if each.title() == "default/Dev"]
    hosts.running_in("codex", tab).review_hooks()
    assert_codex_has_finished(world, hosts, players, awaited(world, 1, timeout=150))
    assert world.pane_of("Dev") == pane
