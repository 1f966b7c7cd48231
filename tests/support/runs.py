"""Team files, and runs of them."""

import json
from contextlib import suppress

import psutil

from tests.support import wait_for


def write_team(world, *members, **top):
    """Each member is a dict of its keys."""

    def lines(table):
        return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

    tables = [line for member in members for line in ["[[agents]]", *lines(member)]]
    (world.project / "swarm.toml").write_text("\n".join([*lines({"name": "t"} | top), *tables, ""]))


def assert_nothing_runs(world):
    """A run ends all that it started. A courier ends by itself, at its next look at the mail."""
    left = []
    for process in world.processes():
        with suppress(psutil.NoSuchProcess):
            left.append(process.cmdline())
    assert not [words for words in left if words and "swarm_bus.delivery.courier" not in words], (
        left
    )
    wait_for(lambda: not world.processes())


def finish(world, *args, code=0, **options):
    """Run to the end, check that nothing is left behind, and return the finished process."""
    done = world.run("swarm", "run", *args, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    assert_nothing_runs(world)
    assert list(world.state.glob("tickets/*")) == []
    return done


def report(world, *args, code=0, **options):
    return json.loads(finish(world, "--format", "json", *args, code=code, **options).stdout)


def notifications(world):
    """Set `notify`, and return a function that lists what it was told of runs that have ended."""
    file = world.home / "notified"
    file.touch()
    world.configure(f"notify = {json.dumps(['sh', '-c', f'cat >> {file}'])}")

    def finished():
        told = map(json.loads, file.read_text().splitlines())
        return [each for each in told if each["kind"] == "finished"]

    return finished


def awaited(world, run_id, code=0, timeout=80):
    """The run, once it has ended."""
    wait = "--wait", str(run_id), "--timeout", str(timeout), "--json"
    done = world.run("swarm", "run", *wait, timeout=timeout + 30)
    assert done.returncode == code, done.stdout + done.stderr + world.log()
    return json.loads(done.stdout)
