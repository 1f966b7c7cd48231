"""What the everyday commands may load. Their start-up time is almost all imports."""

import sys

import pytest

HEAVY = {
    *("a2a", "httpx", "mcp", "sqlite_utils", "textual", "uvicorn"),
    *("asyncio", "dataclasses", "logging", "pathlib", "subprocess", "tomllib"),
    *(["psutil"] if sys.platform == "linux" else []),
}


def loaded(world, *argv, **options):
    done = world.run(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [["inbox"], ["send", "Bob", "hi"], ["members"], ["whoami"]])
def test_everyday_commands_load_nothing_heavy(world, alice, bob, command):
    baseline = loaded(world, sys.executable, "-c", "import click, sqlite3, json")
    assert (loaded(world, "swarm", "--as", "Alice", *command) - baseline) & HEAVY == set()
