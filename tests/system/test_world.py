"""What tests rely on when they count processes."""

import sys

from tests.support import wait_for

FORKS = "import os, time; os.fork(); time.sleep(600)"


def test_a_programs_copy_is_no_second_program(world):
    first = world.start(sys.executable, "-c", FORKS, "the-program")
    wait_for(lambda: len(world.processes()) == 2)
    assert world.process("the-program").pid == first.pid
    second = world.start(sys.executable, "-c", FORKS, "the-program")
    wait_for(lambda: len(world.processes()) == 4)
    assert {each.pid for each in world.processes("the-program")} == {first.pid, second.pid}
