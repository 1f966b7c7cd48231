import json
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, wait_for
from tests.support.peers import Echo
from tests.support.puppet import Puppet
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")


def states(results):
    return {each["name"]: each["state"] for each in results}


@pytest.mark.parametrize("example", ["build", "review"])
def test_the_examples_come_up(world, example):
    world.commit({"swarm.toml": (ROOT / "examples" / f"{example}.toml").read_text()})
    assert world.swarm("up").count(f'joined swarm "{example}"') == 3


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
        ('[[agents]]\nname = "LEAD"', 'Line 10: "LEAD" is already the name on line 2.'),
        ("[[agents]]", "Line 9: This member needs a name."),
        ('[[agent]]\nname = "x"', 'Line 9: Unknown key "agent". Did you mean "agents"?'),
        ('endpoint = "http://127.0.0.1:9"\ntoken_env = "UNSET"', "Line 10: The token's variable"),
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


@pytest.fixture
def trees(world):
    world.commit({"shared file.txt": "base\n"})
    for name in ("Ann", "Ben", "v1.lock"):
        world.swarm("spawn", "-s", "ridge", "--name", name, "--worktree")
    return [Path(started(world, name)["cwd"]) for name in ("Ann", "Ben", "v1.lock")]


def test_merging_leaves_the_checkout_alone_and_a_conflict_recoverable(world, trees):
    ann, ben, third = trees
    world.commit({"shared file.txt": "ann\n"}, ann)
    world.commit({"shared file.txt": "ben\n"}, ben)
    world.commit({"third.txt": "3"}, third)
    (third / "draft.txt").write_text("uncommitted")
    (world.project / "shared file.txt").write_text("the user's edit\n")
    checkout = world.git("status", "--porcelain=2", "--branch")
    error = world.swarm("merge", cwd=ben, code=1)
    assert "Ben is left out, in conflict with Ann over shared file.txt" in error
    assert world.git("show", "swarm-merged/ridge:third.txt") == "3"
    assert world.run("git", "merge", "swarm-merged/ridge", cwd=ben).returncode == 1
    world.commit({"shared file.txt": "both\n"}, ben)
    merged = world.json("merge", "-s", "ridge")
    assert (merged["merged"], merged["uncommitted"]) == (["Ann", "Ben", "v1.lock"], ["v1.lock"])
    assert world.git("show", "swarm-merged/ridge:shared file.txt") == "both\n"
    assert world.git("status", "--porcelain=2", "--branch") == checkout
    world.git("checkout", "--force", "swarm-merged/ridge")
    assert "is checked out" in world.swarm("merge", "-s", "ridge", code=1)


def test_cleaning_keeps_whatever_exists_nowhere_else(world, trees):
    ann, ben, third = trees
    world.commit({"merged.txt": "1"}, ann)
    world.swarm("merge", "-s", "ridge")
    world.commit({"unmerged.txt": "2"}, ben)
    (third / "untracked.txt").write_text("3")
    assert world.json("down", "-s", "ridge", "--clean")["worktrees_removed"] == ["Ann"]
    assert [tree.exists() for tree in trees] == [False, True, True]
    shutil.rmtree(ben)
    assert world.json("spawn", "-s", "ridge", "--name", "ben", "--worktree")["cwd"] == str(ben)
    assert (ben / "unmerged.txt").exists()


def test_events_stream_and_resume_without_a_gap(world, alice, bob):
    def take(count, *args):
        watcher = world.start("swarm", "watch", *args)
        return watcher, [json.loads(watcher.stdout.readline()) for _ in range(count)]

    watcher, joins = take(2, "--after", "0")
    world.member("Spy", "other").broadcast("elsewhere")
    alice.send("Bob", "one\ntwo")
    live = json.loads(watcher.stdout.readline())
    watcher.kill()
    assert [event["type"] for event in joins] == ["join", "join"]
    assert (live["type"], live["from"], live["to"], live["body"]) == (
        "message",
        "Alice",
        ["Bob"],
        "one\ntwo",
    )
    bob.inbox()
    alice.tasks.add("job")
    watcher, missed = take(2, "--json", "--after", live["id"])
    assert [event["type"] for event in missed] == ["delivery", "task"]
    world.swarm("delete", "default")
    wait_for(lambda: watcher.poll() == 1)
