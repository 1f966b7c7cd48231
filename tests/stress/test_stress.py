import json
import sys

import pytest

from tests.stress.machines import mail_problems
from tests.support import CACHE, ROOT
from tests.support.hubs import SEARCH_PATH


def stress(world, *args):
    done = world.run(ROOT / "scripts/stress", *args, "--seconds", 200, timeout=290)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_short_run_finds_nothing_wrong(world):
    report = stress(world, "--messages", 500, "--kills", 40, "--calm", 2)
    assert report["problems"] == []
    assert report["lines typed"] > 0


@pytest.mark.parametrize("fault", ["lost", "out of order", "unmarked repeat", "stray key"])
def test_the_checker_notices_a_broken_product(world, fault):
    report = stress(world, "--messages", 80, "--kills", 0, "--calm", 600, "--sabotage", fault)
    assert any(problem.startswith(fault) for problem in report["problems"])


def test_a_short_run_on_three_machines_finds_nothing_wrong(world):
    argv = sys.executable, "-m", "tests.stress.machines", "--messages", 900, "--seconds", 12
    done = world.run(
        *argv, cwd=ROOT, timeout=290, env={"PATH": f"{world.env['PATH']}:{SEARCH_PATH}"}
    )
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert (report["problems"], report["messages"]) == ([], 900)
    assert report["kills"]["servers"]


@pytest.mark.parametrize(
    ("came", "fault"), [("1", "lost"), ("122", "repeated"), ("21", "out of order")]
)
def test_the_checker_for_machines_notices(came, fault):
    found = mail_problems({"A": {"B": ["1", "2"]}}, {"B": {"A": list(came)}})
    assert found == [f"{fault}: A to B"]


TEAM_ALONE = "--acp", 0, "--issues", 0, "--asking", 0


def night(world, *args):
    small = "--machines", 2, "--members", 4, "--pause", 1, "--stall-after", 8
    env = {"PATH": f"{world.env['PATH']}:{SEARCH_PATH}", "SWARM_TEST_CACHE": str(CACHE)}
    done = world.run(ROOT / "scripts/stress", "night", *small, *args, env=env, timeout=290)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_short_night_ends_well(world):
    report = night(world, *TEAM_ALONE, "--tasks", 24, "--calm", 3, "--patience", 120)
    assert (report["problems"], report["tasks done"]) == ([], 24)
    assert report["faults"]["members in tabs killed"]


@pytest.mark.thorough
def test_a_short_night_with_acp_a_backlog_and_a_phone_ends_well(world):
    mix = "--acp", 2, "--issues", 3, "--asking", 0.5
    report = night(world, *mix, "--tasks", 24, "--calm", 6, "--patience", 150)
    assert (report["problems"], report["tasks done"]) == ([], 24)
    assert (report["pull requests merged"], report["red checks"]) == (3, 1)
    assert report["questions"]


@pytest.mark.parametrize(
    ("sabotage", "args", "faults"),
    [
        (
            "finished twice,lost commit,creep",
            ["--calm", 9999],
            {"finished twice", "lost commit", "creep"},
        ),
        ("lost,stray key", ["--calm", 9999, "--patience", 15], {"lost message", "stray key"}),
        ("silent stop", ["--calm", 0.5, "--patience", 8], {"silent stop"}),
    ],
)
def test_the_nights_checker_notices_a_broken_product(world, sabotage, args, faults):
    report = night(world, *TEAM_ALONE, "--tasks", 16, "--sabotage", sabotage, *args)
    assert faults <= {problem.partition(":")[0] for problem in report["problems"]}
