"""A run's notification outlasts the process that was to send it."""

import json

import pytest

from swarm_bus.delivery import dispatch
from swarm_bus.store import swarm_table
from swarm_bus.system import programs
from tests.runs.test_running import member
from tests.support import wait_for
from tests.support.runs import write_team

# The first time, it kills its caller before it has told anyone.
NOTIFY = "if mkdir ~/killed; then kill -9 $PPID; else cat >> ~/told; fi"


@pytest.mark.parametrize("is_detached", [True, False])
def test_a_kill_just_after_the_end_does_not_lose_it(world, is_detached):
    world.configure(f"notify = {json.dumps(['sh', '-c', NOTIFY])}")
    write_team(world, member("A", "echo Built."))
    world.run("swarm", "run", "--prompt", "go", *(["--detach"] if is_detached else []))
    if not is_detached:  # which leaves no supervisor
        world.swarm("runs")
    wait_for((world.home / "told").exists)
    wait_for(lambda: not world.processes())
    world.swarm("runs")
    wait_for(lambda: not world.processes())
    [news] = map(json.loads, (world.home / "told").read_text().splitlines())
    assert (news["kind"], news["run"], news["state"]) == ("finished", 1, "done")
    assert "Built." in news["text"]


def test_no_process_is_started_for_news_that_has_just_gone_out(world, monkeypatch):
    answers = iter([[1], []])
    monkeypatch.setattr(swarm_table, "runs_with_news", lambda _: next(answers))
    started = []
    monkeypatch.setattr(programs, "detach", lambda argv, **_: started.append(argv))
    dispatch.revive_supervisors_and_links(world.database())
    assert (started, list(answers)) == ([], [])
