import signal
import sys

import pytest

from swarm_bus.system.scripts import Script
from tests.support import wait_for


@pytest.mark.parametrize(
    ("line", "failure", "output"),
    [
        ("cat; sleep 4321 & echo done; true & wait $!", None, "done"),
        (r"echo out; printf '\033[2J\377' >&2; exit 2", "exited with status 2", "out\n\\x1b[2J�"),
        ("kill -9 $$", "was killed by signal 9", ""),
        ("seq 100000", None, "\n".join(map(str, range(99961, 100001)))),
    ],
    ids=["leaves a job", "fails", "killed", "says much"],
)
def test_how_a_script_ends(world, line, failure, output):
    with Script(line, str(world.project), world.env, 60) as script:
        script.wait()
        assert (script.is_over(), script.failure(), script.last_output()) == (True, failure, output)
    wait_for(lambda: not world.processes())


def test_one_that_takes_too_long_is_ended(world):
    with Script("sleep 4321", str(world.project), world.env, 0.1) as script:
        script.wait()
        assert (script.is_over(), script.failure()) == (True, "did not end within 0.1 s")
    wait_for(lambda: not world.processes())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_caller(world, number):
    program = """import os
from swarm_bus.system.scripts import Script
with Script("sleep 4321 & touch begun; sleep 4321", ".", os.environ, 60) as script: script.wait()"""
    caller = world.start(sys.executable, "-c", program)
    wait_for((world.project / "begun").exists)
    caller.send_signal(number)
    wait_for(lambda: not world.processes())
