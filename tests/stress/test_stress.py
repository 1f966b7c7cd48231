import json

import pytest

from tests.support import ROOT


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
