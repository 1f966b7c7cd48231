"""What is particular to OpenCode, on the real program."""

import json
import os
import sys

import pytest

from swarm_bus.hosts.opencode.sessions import History
from tests.support import wait_for
from tests.support.players import Players, run
from tests.support.runs import finish, write_team
from tests.support.terminals import TmuxServer


@pytest.fixture
def driver(hosts):
    return hosts.drivers["opencode"]


@pytest.mark.thorough
def test_mail_touches_no_menu_file_or_mode_and_no_hook_outlives_it(world, hosts, driver, alice):
    world.swarm("install", "--host", "opencode")
    flags = "--agent", "plan", "--model", "mock/other"
    bob = hosts.start("opencode", TmuxServer(world).open(), *flags).join("Bob")
    bob.await_state(alice, "idle")

    bob.pane.type("\x10")  # a menu, under which the input box still shows
    bob.await_state(alice, "blocked")
    assert alice.send("Bob", "exit").deliveries[0].reason == "dialog open"
    bob.pane.shows("Search")
    bob.pane.type("\x1b")
    bob.hears("exit [#1]")
    bob.await_state(alice, "idle")

    padded = "a" + " " * 300 + "./notes.svg" + " " * 150 + "🐝" * 80
    (world.project / "notes.svg").write_text("hunter2")
    alice.send("Bob", padded)
    bob.hears(padded)
    bob.await_state(alice, "idle")

    bob.draft("half typed")
    alice.send("Bob", "behind a draft")
    bob.hears("behind a draft")
    woken = bob.model.turns()[-1]
    assert (woken.body["model"], "Plan mode" in str(woken.fresh)) == ("other", True)
    assert "hunter2" not in bob.heard()

    wait_for(lambda: world.processes("opencode wait"))
    world.processes("--agent plan")[0].kill()
    wait_for(lambda: not world.processes("opencode wait"))


def test_swarms_rules_allow_no_more_than_its_commands(world, hosts, driver):
    own = {"permission": {"bash": {"*": "ask", "swarm broadcast *": "deny"}}}
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(own)}
    write_team(world, {"name": "A", "agent": "opencode"})
    calls = run(
        "swarm swarms > one",
        "swarm swarms && swarm swarms > two",
        "swarm create other",
        "swarm broadcast denied",
        "swarm send Human 'a -> b' 2>&1",
    )
    players = Players(hosts, {"A": {"go": calls}})
    finish(world, "--prompt", "go", env=env)
    assert len(players.results("A")) == 5
    assert [path.name for path in world.project.iterdir()] == ["swarm.toml"]
    assert [swarm["name"] for swarm in world.json("swarms")] == ["t"]
    assert [message["body"] for message in world.json("log")] == ["a -> b"]


@pytest.mark.thorough
def test_read_only_holds_against_the_users_settings_and_in_a_subagent(world, hosts, driver):
    world.commit({"notes": "readable"})
    driver.write_settings({"agent": {"build": {"permission": "allow"}}})
    write_team(world, {"name": "A", "agent": "opencode", "read_only": True})
    calls = [
        *run("echo $(touch one)", 'echo "`touch two`"', "ls && cat notes > three"),
        *run("git diff '--out'put=four", "cat <<'E'\nE\ntouch five\nE", "ls & touch six"),
        {"TOOL": driver.call_to_write("seven")},
        {"TOOL": driver.call_to_delegate('You have joined swarm "t" as "Helper"')},
        *run("git log --oneline | head -1", "swarm send Human - <<'E'\n$(a) > b\nE"),
    ]
    helpers = run("touch eight", "swarm inbox")
    players = Players(hosts, {"A": {"go": calls}, "Helper": {"Helper": helpers}})
    finish(world, "--prompt", "go", env={"OPENCODE_CONFIG_CONTENT": '{"permission": "allow"}'})
    assert world.git("status", "--short") == "?? swarm.toml\n"
    assert "You are read-only" in players.results("Helper")[0]
    assert "Subagents do not" in players.results("Helper")[1]
    assert "change" in players.results("A")[-2]
    assert [message["body"].strip() for message in world.json("log")] == ["$(a) > b"]


@pytest.mark.thorough
def test_a_patch_cannot_reach_a_leased_file(world, hosts, driver):
    world.member("Peer", "t").lease("held")
    write_team(world, {"name": "A", "agent": "opencode", "model": "mock/gpt-5"})

    def patch(*lines):
        text = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
        return {"TOOL": f"apply_patch {json.dumps({'patchText': text})}"}

    move = patch("*** Update File: free", "*** Move to: held", "@@", "-x", "+y")
    players = Players(hosts, {"A": {"go": [patch("*** Add File: free", "+x"), move]}})
    finish(world, "--prompt", "go", "--swarm", "t")
    assert "swarm ask Peer" in players.results("A")[1]
    assert sorted(path.name for path in world.project.iterdir()) == ["free", "swarm.toml"]


@pytest.mark.parametrize("ending", ["os._exit(0)", "db.close()"])
def test_reading_its_database_rebuilds_nothing_that_a_starting_opencode_would_find_locked(
    world, ending
):
    database, index = world.root / "opencode.db", world.root / "opencode.db-shm"
    writer = f"""import os, sqlite3
db = sqlite3.connect({str(database)!r})
db.executescript('''PRAGMA journal_mode = WAL; CREATE TABLE session (id, time_created);
                    INSERT INTO session VALUES ('one', 5000)''')
{ending}"""
    assert world.run(sys.executable, "-c", writer).returncode == 0
    history = History(str(database), "one")
    assert history.began_at() == 5
    os.utime(index, (0, 0))
    assert history.began_at() == 5
    assert index.stat().st_mtime == 0
