"""The real hosts allow every step that the templates tell their members to take."""

import pytest

from swarm_bus.system.paths import WORKTREES
from tests.launch.test_real_spawn import tab_of
from tests.support.players import Players, run, say
from tests.support.runs import report
from tests.support.terminals import TmuxServer


def test_review(world, hosts):
    world.commit({"a.py": "x = 1\n"})
    world.git("checkout", "-b", "topic")
    world.commit({"a.py": "x = 1 / 0\n"})
    look = ["git status", "git branch -a", "git log --oneline", "git diff --stat main...HEAD"]
    read = "git diff main...HEAD"
    cues = {
        "Editor": {
            "Review the current branch": run(
                *look, "swarm send Bugs 'Look at topic.'", "swarm send Design 'Look at topic.'"
            ),
            "Divides by zero. … No test.": say("Not ready."),
        },
        "Bugs": {"Look at topic.": run(read, "swarm send Editor 'Divides by zero.'")},
        "Design": {"Look at topic.": run(read, "swarm send Editor 'No test.'")},
    }
    players = Players(hosts, cues)
    assert report(world, "--team", "review")["result"] == "Not ready."
    expected = ["On branch topic", "* topic", "change", "1 file changed"]
    for text, result in zip(expected, players.results("Editor")[:4], strict=True):
        assert text in result
    for name in ("Bugs", "Design"):
        assert "+x = 1 / 0" in players.results(name)[0]


@pytest.mark.thorough
def test_review_comes_up_in_panes(world, hosts):
    world.commit({"a.py": "x = 1\n"})
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    team = world.json("up", "--team", "review", env=tmux.outside)
    assert [member["error"] for member in team] == [None] * 3
    editor = hosts.running_in("claude", tab_of(tmux, "Editor", "review"))
    editor.hears("Review the current branch")


def test_dev(world, hosts):
    world.commit({"Makefile": "test:\n\t@test -f code && echo all passed\n"})
    write = hosts.drivers["claude"].call_to_write
    cues = {
        "Lead": {
            "Build it.": run(
                "swarm task add 'code' --to Coder --body 'Write it.'",
                "swarm task add 'tests' --to Tester --after 1 --body 'Test it.'",
                "swarm members --json",
            ),
            "Tested.": [*run("git diff HEAD...swarm/dev/Tester"), *say("Built.")],
        },
        "Coder": {
            "task claim 1": run(
                *("swarm task claim 1", "echo 1 > code", "git add code", "git commit -m Code"),
                "swarm task done 1 --note 'Written.'",
            )
        },
        "Tester": {
            "task claim 2": [
                *run("swarm task claim 2", "git merge swarm/dev/Coder", "make test"),
                {"TOOL": write(f"{WORKTREES}/dev/Tester/checks")},
                {"TOOL": write("in-the-users-checkout")},
                *run("git add checks", "git commit -m Tests", "swarm task done 2 --note 'Tested.'"),
            ]
        },
    }
    players = Players(hosts, cues)
    found = report(world, "--team", "dev", "--prompt", "Build it.", "--merge")
    assert found["result"] == "Built."
    assert "swarm/dev/Coder" in players.results("Lead")[2]
    assert "b/checks" in players.results("Lead")[3]
    assert "all passed" in players.results("Tester")[2]
    assert world.git("ls-tree", "--name-only", found["branch"]).split() == [
        "Makefile",
        "checks",
        "code",
    ]
    assert world.git("status", "--short") == ""
