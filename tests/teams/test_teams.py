import json
import os
import signal

import pytest

from tests.support import wait_for
from tests.support.peers import Echo
from tests.support.puppet import Puppet
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")


def states(results):
    return {each["name"]: each["state"] for each in results}


def test_the_team_that_init_writes_comes_up(world):
    world.commit({"Makefile": "setup:\n\ttouch ready\ntest:\n\ttest -f ready\n"})
    world.swarm("init")
    assert world.swarm("up").count('joined swarm "dev"') == 3
    assert (world.project / ".swarm/worktrees/dev/Coder/ready").exists()


def test_a_template_comes_up_in_the_current_folder(world):
    world.commit({"a.txt": "1"})
    assert world.swarm("up", "--team", "dev").count('joined swarm "dev"') == 3
    assert world.json("swarms")[0]["root"] == str(world.project)


def test_up_starts_the_missing_and_down_closes_only_its_own(world, terminal):
    url = Echo(world, "javascript").start().url
    team = f'name = "ridge"\n[[agents]]\nname = "Far"\nendpoint = "{url}"\n'
    team += "".join(f'[[agents]]\nname = "{name}"\n' for name in ("Own", "A", "B"))
    (world.project / "swarm.toml").write_text("\ufeff" + team, newline="\r\n")
    own = Puppet(world, terminal.open()).join("own", "-s", "ridge")
    first = {"Far": "registered", "Own": "present", "A": "joined", "B": "joined"}
    assert states(json.loads(own.run("swarm", "up", "--json"))) == first
    next(pane for pane in terminal.panes() if pane.title() == "ridge/A").kill()
    assert states(json.loads(own.run("swarm", "up", "--json"))) == first | {"B": "present"}
    own.run("swarm", "send", "A", "kept")
    assert sorted(world.json("down")["tabs"]) == ["A", "B"]
    assert [pane.id for pane in terminal.panes()] == [own.pane.id]
    assert not world.processes("bin/claude")
    assert [member["name"] for member in world.json("members")] == ["own", "Far"]
    assert world.member("A", "ridge").inbox()[0].body == "kept"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('promt = "x"', 'Line 9: Unknown key "promt". Did you mean "prompt"?'),
        ('agent = "codx"', 'Line 9: There is no agent "codx". Did you mean "codex"?'),
        ('worktree = "yes"', 'Line 9: "worktree" should be true or false'),
        ("worktree = true", "is not in a git repository"),
        ("args = [1]", "Line 9: Put each"),
        ("allowed_tools = [1]", 'Line 9: Put each of the "allowed_tools"'),
        ('agent = "codex"\nallowed_tools = ["Edit"]', "Line 10: Codex cannot allow a tool"),
        ('[[agents]]\nname = "LEAD"', 'Line 10: "LEAD" is already the name on line 2.'),
        ("[[agents]]", "Line 9: This member needs a name."),
        ('[[agent]]\nname = "x"', 'Line 9: Unknown key "agent". Did you mean "agents"?'),
        ('endpoint = "http://127.0.0.1:9"\ntoken_env = "UNSET"', "Line 10: The token's variable"),
        ('agent = "codex"\nendpoint = "http://127.0.0.1:9"', "Line 9: A member has an"),
        ("prompt = ", "at line 9"),
    ],
)
def test_the_whole_file_is_checked_before_anything_starts(world, line, problem):
    lead = '[[agents]]\nname = "Lead"\nprompt = """\n[[agents]]\npromt = 1\n"""\n'
    (world.project / "team.toml").write_text(f'{lead}[[agents]]\nname = "Dev"\n{line}\n')
    assert problem in world.swarm("up", "team.toml", code=1)
    assert world.json("swarms") == []


def test_one_failure_stops_nobody_else(world):
    world.script("codex", "exit 3")
    team = '[[agents]]\nname = "Bad"\nagent = "codex"\n[[agents]]\nname = "Good"\n'
    (world.project / "swarm.toml").write_text(team)
    assert "Bad did not start" in world.swarm("up", code=1)
    assert [member["name"] for member in world.json("members")] == ["Good"]


def team(path, name, member="A"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'name = "{name}"\n[[agents]]\nname = "{member}"\n')
    return path


def test_a_team_moves_to_another_project_only_once_it_is_down(world):
    world.swarm("up", team(world.project / "swarm.toml", "ridge"))
    second = team(world.root / "second" / "swarm.toml", "ridge")
    assert f"is at work in {world.project}." in world.swarm("up", second, code=1)
    world.swarm("down")
    world.swarm("up", second)
    assert world.json("swarms")[0]["root"] == str(second.parent)


def test_down_means_the_team_that_came_up_last_and_names_the_rest(world):
    world.commit({"a.txt": "1"})
    for name in ("b", "c", "a"):
        world.swarm("up", team(world.project / "teams" / f"{name}.toml", name))
    world.swarm("down", "-s", "b")
    assert world.swarm("down").splitlines() == [
        'Closed 1 tab of swarm "a": A',
        'Swarm "c" is still up: swarm down --swarm c',
    ]


def test_down_closes_tabs_after_a_reset(world):
    world.swarm("up", team(world.project / "swarm.toml", "ridge"))
    world.swarm("reset")
    assert world.json("down")["tabs"] == ["A"]
    assert not world.processes("bin/claude")


@pytest.mark.parametrize("command", [["reset"], ["delete", "ridge"]], ids=" ".join)
def test_no_second_agent_starts_beside_one_that_outlived_its_swarm(world, command):
    world.swarm("up", team(world.project / "swarm.toml", "ridge"))
    assert "1 tab stays open (A). To close: " in world.swarm(*command)
    if "delete" in command:
        assert "swarm restore ridge" in world.swarm("down", "-s", "ridge", code=1)
    for _ in range(2):
        [refused] = json.loads(world.run("swarm", "up", "--json").stdout)
        assert "A's tab is still open" in refused["error"]
    world.swarm("restore", "ridge")
    assert states(world.json("up")) == {"A": "present"}
    assert world.json("down")["tabs"] == ["A"]


def test_a_reaped_agents_name_is_free_and_its_worktree_is_not(world):
    world.commit({"a.txt": "1"})
    world.swarm("spawn", "--name", "A", "--worktree")
    world.swarm("reap", "--name", "A", "--force")
    assert "still open" in world.swarm("spawn", "--name", "a", "--worktree", code=1)
    world.swarm("spawn", "--name", "A")


def test_up_tells_the_truth_about_a_names_holder(world, puppet, alice):
    puppet.set(mode="dialog")
    assert states(world.json("up", team(world.project / "a.toml", "default", "Bob"))) == {
        "Bob": "dialog"
    }
    world.swarm("up", team(world.project / "a.toml", "default", "Alice"), code=1)


def test_up_can_be_interrupted(world):
    world.script("claude", "cat")
    up = world.start("swarm", "up", team(world.project / "swarm.toml", "ridge"))
    wait_for(lambda: world.processes("bin/claude"))
    up.send_signal(signal.SIGINT)
    assert up.wait(20)
    assert world.json("down")["tabs"] == ["A"]


def test_down_clears_the_reservation_of_a_killed_up(world):
    reached = world.root / "reached"
    world.script("tmux", f"touch {reached}; exec sleep 60")
    up = world.start("swarm", "up", team(world.project / "swarm.toml", "r"), start_new_session=True)
    wait_for(reached.exists)
    os.killpg(up.pid, signal.SIGKILL)
    up.wait()
    world.swarm("down")
    assert world.json("members") == []


def test_a_tab_in_another_pid_namespace_holds_up_no_other(world):
    members = "".join(f'[[agents]]\nname = "{name}"\nworktree = true\n' for name in "AB")
    world.commit({"swarm.toml": members})
    world.swarm("up")
    for table in ("agents", "tabs"):  # a process's key ends with its namespace
        world.database().run(f"UPDATE {table} SET process = process || '1' WHERE name = 'A'")
    assert world.swarm("down", "--clean").splitlines() == [
        'Closed 1 tab of swarm "default": B',
        "Left A's tab open: it runs in another sandbox or container. Run this there",
        "Removed B's worktree",
        "Deleted swarm/default/B, whose work has landed",
        "Kept A's worktree: it is in use",
    ]
    assert [member["name"] for member in world.json("members")] == ["A"]
    assert world.json("reap") == []
    world.swarm("create", "other")
    assert world.json("down", "-s", "other")["still_up"] == []


def test_a_down_that_is_cut_short_is_finished_by_the_next(world):
    world.swarm("up", team(world.project / "swarm.toml", "ridge"))
    started(world, "A")
    fatal = world.script("tmux", "kill -9 $PPID")
    assert world.run("swarm", "down").returncode == -signal.SIGKILL
    fatal.unlink()
    assert world.json("down")["tabs"] == ["A"]


@pytest.mark.parametrize("file", ["team", "settings"])
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "over the 4 MiB limit"),
        ("a = " + "[" * 5000 + "]" * 5000, "nested over 100 deep"),
        ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "nested over 100 deep"),
        ("a." * 500_000 + "a = 1", "nested over 100 deep"),
        ("[" + '"a" . ' * 5000 + "a]", "nested over 100 deep"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("k" * 100_000 + " = 1", "nknown"),
    ],
    ids=["2-GB", "lists", "tables", "key", "header", "number", "long-key"],
)
def test_a_file_past_a_limit_gets_one_short_line(world, file, text, problem):
    path = team(world.project / "swarm.toml", "ridge")
    if file == "settings":
        world.configure("")
        path = world.state / "config.toml"
    path.write_text(text or "")
    if text is None:
        os.truncate(path, 2**31)
    error = world.swarm("up", code=1)
    assert problem in error
    assert path.name in error
    assert len(error) < 400


def test_a_team_file_has_at_most_a_thousand_members(world):
    (world.project / "swarm.toml").write_text("[[agents]]\n" * 1001)
    assert "limit of 1000 members" in world.swarm("up", code=1)


@pytest.mark.parametrize("value", ["0", "-5", "true", "1.5", '"2M"'])
def test_max_tokens_is_a_number_above_zero(world, value):
    (world.project / "swarm.toml").write_text(f'\nmax_tokens = {value}\n[[agents]]\nname = "A"\n')
    refusal = world.swarm("up", code=1)
    assert "Line 2: " in refusal
    assert '"max_tokens"' in refusal
