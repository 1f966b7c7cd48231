"""Whatever happens to three linked machines, they end with one state, and lose nothing."""

import os
from pathlib import Path

import pytest

from tests.stress.agreement import FAULTS, Game

MORE_SEEDS = [pytest.param(seed, marks=pytest.mark.thorough) for seed in range(3, 11)]


@pytest.mark.parametrize("seed", [1, 2, *MORE_SEEDS])
def test_three_machines_end_with_one_state_and_lose_nothing(world, seed):
    game = Game(world, seed)
    problems = game.play(rounds=len(FAULTS) * (1 if seed <= 2 else 2))
    assert problems == [], game.told()


@pytest.mark.parametrize(
    ("sabotage", "script", "faults"),
    [
        ("every claim wins", ["add", "race"], {"two winners"}),
        ("no merge", ["unlink", "set_note"], {"lost change"}),
        ("own clock", ["set_note"], {"states differ", "repair"}),
    ],
)
def test_the_checker_notices_a_broken_product(world, sabotage, script, faults):
    (world.root / "clock").touch()
    broken = {"PYTHONPATH": str(Path(__file__).parent / "faults"), "STRESS_SABOTAGE": sabotage}
    os.environ.update(broken)
    game = Game(world, 1, patience=3)
    for command in script:
        game.do(command, game.players[0])
    assert faults & {problem.partition(":")[0] for problem in game.end()}, game.told()
