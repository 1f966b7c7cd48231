"""Three runs on three days, by the team that `init` wrote, on the real Claude Code and Codex."""

import pytest

from tests.support import need, wait_for
from tests.support.players import Players, commit, run, say
from tests.support.runs import awaited, notifications

PROJECT = {
    "Makefile": "test:\n\tpython3 -B test_calc.py\n",
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": "import calc\n\nassert calc.add(1, 2) == 3\n",
}


def add(name, value, test):
    code = f"echo 'def {name}(n): return {value}' >> calc.py"
    return [*run(code, f"echo 'assert calc.{test}' >> test_calc.py"), *commit(f"Add {name}")]


def first_day():
    return {
        "Lead": {
            "Teach it to double": run(
                "swarm task add Double --to Coder", "swarm task add Try --to Tester --after 1"
            ),
            "is done: Tried.": say("It doubles."),
            "The check is mended": say("It doubles, and passes."),
        },
        "Coder": {
            "Double": [*add("double", "n + 1", "double(4) == 8"), *run("swarm task done 1")],
            "AssertionError": [
                *run("echo 'def double(n): return n + n' >> calc.py", "make test"),
                *commit("Mend double"),
                *run("swarm send Lead 'The check is mended.'"),
            ],
        },
        "Tester": {"Try": run("touch ~/unapproved", "swarm task done 2 --note Tried.")},
    }


def second_day():
    return {
        "Lead": {
            "Teach it to halve": run("swarm task add Halve --to Coder"),
            "is done: Halved.": say("It halves."),
        },
        "Coder": {
            "Halve": [
                *run("cat NEWS"),
                *add("halve", "n / 2", "halve(calc.double(3)) == 3"),
                *run("swarm task done 3 --note Halved."),
            ]
        },
    }


@pytest.mark.thorough
def test_three_days(world, hosts, tmux):
    need("make")
    told = notifications(world)
    world.swarm("install")
    hosts.start("codex", tmux.open(), "--no-daemon").submit("/exit")  # the hooks are trusted now
    world.commit(PROJECT)
    world.swarm("init")
    team = (world.project / "swarm.toml").read_text()
    world.commit({"swarm.toml": f'approval_timeout = "2s"\n{team}'})

    def head():
        return world.git("rev-parse", "HEAD").strip()

    def news_of(run_id):
        wait_for(lambda: len(told()) >= run_id, 240, lambda: [p.screen() for p in tmux.panes()])
        return told()[run_id - 1]

    players = Players(hosts, first_day())
    world.swarm("up", "--prompt", "Teach it to double.", env=tmux.outside)
    assert "It has passed: make test" in news_of(1)["text"]
    first = awaited(world, 1)
    assert players.cues == {"Lead": {}, "Coder": {}, "Tester": {}}
    assert (first["result"], first["checked"]) == ("It doubles, and passes.", True)
    assert '"kind": "approval"' in (world.home / "notified").read_text()
    assert not (world.home / "unapproved").exists()
    assert "It doubles, and passes." in world.swarm("report")

    world.git("merge", "--squash", first["branch"])
    world.commit({"NEWS": "It doubles now.\n"})
    players = Players(hosts, second_day())
    world.swarm("up", "--prompt", "Teach it to halve.", env=tmux.outside)
    assert "It halves." in news_of(2)["text"]
    second = awaited(world, 2)
    assert (second["base"], second["checked"]) == (head(), True)
    assert "It doubles now." in players.results("Coder")[0]
    assert "Teach it to double" not in players.conversation("Lead")
    assert world.git("log", "--no-merges", "--format=%s", f"..{second['branch']}") == "Add halve\n"
    assert [task["title"] for task in second["tasks"]] == ["Halve"]
    assert world.git("rev-parse", first["branch"]).strip() == first["commit"]

    Players(hosts, {"Lead": {"Port it": say("I could not start.")}})
    world.swarm("run", "--detach", "--prompt", "Port it to the mainframe.")
    assert "Nobody has added anything" in news_of(3)["text"]
    third = awaited(world, 3)
    assert (third["result"], third["branch"]) == ("I could not start.", None)
    assert "I could not start." in world.swarm("report", "--all")
    assert [(each["run"], each["state"]) for each in told()] == [(n, "done") for n in (1, 2, 3)]
