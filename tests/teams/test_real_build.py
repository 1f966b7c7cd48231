"""The real hosts build and merge, with nobody at the keyboard."""

import json
import sys
from pathlib import Path

from swarm_bus.worktrees import Worktrees
from tests.launch.test_real_spawn import tab_of
from tests.supervisor.test_supervisor import await_alert
from tests.support import need, wait_for
from tests.support.players import Players, commit, run
from tests.support.terminals import TmuxServer

GRANT = """
agents = [{name = "Lead", allowed_tools = ["Bash(swarm merge *)"]}, {name = "Other"}]
"""


def test_merging_is_granted_to_one_member_and_outlasts_a_restart(world, hosts):
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    world.commit({"swarm.toml": GRANT})
    world.swarm("up", env=tmux.outside)
    world.swarm("restart", "Lead", "--fresh", env=tmux.outside)
    lead = hosts.running_in("claude", tab_of(tmux, "Lead"))
    lead.await_box()
    assert "No member of swarm" in lead.run("swarm merge")
    other = hosts.running_in("claude", tab_of(tmux, "Other"))
    other.submit("RUN{{swarm merge}}")
    assert await_alert(world, "approval").agent == "Other"


def test_a_check_may_outlast_the_leads_shell_tool(world, hosts):
    world.env["BASH_DEFAULT_TIMEOUT_MS"] = "1000"
    world.swarm("install")
    tmux = TmuxServer(world)
    tmux.open()
    world.commit({"swarm.toml": f'check = "until [ -e ~/go ]; do sleep 0.1; done"{GRANT}'})
    world.swarm("up", env=tmux.outside)
    world.commit({"work.txt": "1"}, Path(Worktrees(".", "default").provide("Dev", ".")))
    lead = hosts.running_in("claude", tab_of(tmux, "Lead"))
    lead.await_box()
    lead.submit("RUN{{swarm merge}}")
    lead.hears("moved to the background")
    (world.home / "go").touch()
    lead.hears("completed (exit code 0)")
    assert world.git("show", "swarm-merged/default:work.txt") == "1"


LEAD_MERGES = """
name = "build"
check = "make test"
[[agents]]
name = "Lead"
allowed_tools = ["Bash(swarm diff *)", "Bash(swarm merge *)"]
[[agents]]
name = "Backend"
agent = "codex"
worktree = true
[[agents]]
name = "Tests"
worktree = true
allowed_tools = [
    "Edit(./**)", "Bash(make test)", "Bash(git add *)", "Bash(git commit *)", "Bash(git merge *)"
]
"""
TESTS = "import calc\n\nassert calc.add(1, 2) == 3\n"
CALCULATOR = {
    "Makefile": f"test:\n\t{sys.executable} -B test_calc.py\n",
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": TESTS,
    "CHANGES": "add\n",
}


def cues(project):
    """For each member: what it hears, and the tool calls that it then makes."""

    def write(name, text):
        path = str(project / ".swarm/worktrees/build/Tests" / name)
        return [
            {"TOOL": f"Read {json.dumps({'file_path': path})}"},
            {"TOOL": f"Write {json.dumps({'file_path': path, 'content': text})}"},
        ]

    return {
        "Lead": {
            "Teach it to double": run(
                "swarm task add Implement --to Backend --body 'Add calc.double(n).'",
                "swarm task add Test --to Tests --body 'Test calc.double(n).'",
            ),
            "is done: Coded. … is done: Tested.": run("swarm diff Backend", "swarm merge"),
            "The conflict is resolved": run(
                "swarm merge Tests", "swarm task reopen 1 'Build it on add.'"
            ),
            "It builds on add now": run("swarm merge"),
            "The check is mended": run("swarm merge", "swarm send Human 'It doubles.'"),
        },
        "Backend": {
            "swarm task claim 1": [
                *run("swarm task claim 1", "echo 'def double(n): return 2 * n' >> calc.py"),
                *run("echo double >> CHANGES", "make test"),
                *commit("Add double"),
                *run("swarm task done 1 --note Coded."),
            ],
            "Build it on add": [
                *run("echo 'def double(n): return add(n, 1)' >> calc.py"),
                *commit("Build on add"),
                *run("swarm task done 1 --note 'It builds on add now.'"),
            ],
            "failed the check … AssertionError": [
                *run("git merge --no-edit swarm-merged/build"),
                *run("echo 'def double(n): return add(n, n)' >> calc.py", "make test"),
                *commit("Mend double"),
                *run("swarm send Lead 'The check is mended.'"),
            ],
        },
        "Tests": {
            "swarm task claim 2": [
                *run("swarm task claim 2"),
                *write("test_calc.py", f"{TESTS}assert calc.double(4) == 8\n"),
                *write("CHANGES", "add\na test\n"),
                *commit("Test double"),
                *run("swarm task done 2 --note Tested."),
            ],
            "in conflict with Backend over CHANGES": [
                *run("git merge swarm-merged/build"),
                *write("CHANGES", "add\ndouble\na test\n"),
                *run("make test"),
                *commit("Merge"),
                *run("swarm send Lead 'The conflict is resolved.'"),
            ],
        },
    }


def test_the_build_team_takes_a_job_to_one_checked_branch(world, hosts):
    need("make")
    world.swarm("install")
    tmux = TmuxServer(world)
    hosts.start("codex", tmux.open(), "--no-daemon").submit("/exit")  # the hooks are trusted now
    world.commit({**CALCULATOR, "swarm.toml": LEAD_MERGES})
    checkout = world.git("status", "--porcelain=2", "--branch")
    players = Players(hosts, cues(world.project))

    world.swarm("up", env=tmux.outside)
    person = world.person_bus(swarm="build")
    person.send("Lead", "Teach it to double.")
    wait_for(person.unread, 180, lambda: "\n".join(pane.screen() for pane in tmux.panes()))

    assert [message.body for message in person.inbox()] == ["It doubles."]
    assert players.cues == {"Lead": {}, "Backend": {}, "Tests": {}}
    assert [event for event in person.events(0, timeout=0) if event.type == "alert"] == []
    notices = [each.body for each in person.log() if "was not merged" in each.body]
    assert ["conflict" in notice for notice in notices] == [True, False]
    heard = "\n".join(text for turn in hosts.models["claude"].turns() for _, text in turn.fresh)
    last_merge = heard.rpartition("swarm-merged/build has the work of: ")[2]
    assert last_merge.startswith("Backend, Tests\nIt has passed: make test")
    assert world.git("branch", "--no-merged", "swarm-merged/build") == ""
    places = {(task.branch, task.uncommitted) for task in person.tasks.list()}
    assert places == {("swarm/build/Backend", False), ("swarm/build/Tests", False)}
    assert world.git("status", "--porcelain=2", "--branch") == checkout
    world.git("merge", "swarm-merged/build")
    assert (world.project / "CHANGES").read_text() == "add\ndouble\na test\n"
    assert "add(n, n)" in (world.project / "calc.py").read_text()
    assert "double(4)" in (world.project / "test_calc.py").read_text()
    assert world.run("make", "test").returncode == 0
