"""How often the check runs when a large team's work is merged."""

import os

from benchmarks.measure import row
from tests.teams.test_many_members import MEMBERS, checks_to_merge


def many_members(new_world):
    for work, at_fault, target in (("all of which passes", [], 1), ("one at fault", [16], 12)):
        world = new_world()
        os.chdir(world.project)
        checks = checks_to_merge(world, at_fault)
        os.chdir(os.sep)
        row(f"`merge` of {MEMBERS} members' work, {work}", checks, target=target, unit="checks")
