"""Start-up time is almost all imports."""

import sys

import pytest

HEAVY = {
    *("a2a", "httpx", "mcp", "platformdirs", "sqlite_utils", "textual", "uvicorn"),
    *("asyncio", "dataclasses", "logging", "pathlib", "subprocess", "tomllib"),
    *(["psutil"] if sys.platform == "linux" else []),
}


def loaded(world, *argv, **options):
    done = world.run(*argv, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [["inbox"], ["send", "Bob", "hi"], ["members"], ["whoami"]])
def test_everyday_commands_load_nothing_heavy(world, command):
    del world.env["SWARM_HOME"]
    world.member("Alice"), world.member("Bob")
    baseline = loaded(world, sys.executable, "-c", "import click, sqlite3, json")
    assert (loaded(world, "swarm", "--as", "Alice", *command) - baseline) & HEAVY == set()


@pytest.mark.parametrize("command", [["send", "Bob,Alice"], ["broadcast"]])
def test_a_plain_send_loads_no_click_and_acts_the_same(world, alice, bob, command):
    assert "click" not in loaded(world, "swarm", "--as", "Alice", *command, "two", "words ")
    plain = world.swarm("--as", "Alice", *command, "two", "words ")
    parsed = world.swarm(*command, "two", "words ", "--as", "Alice")
    assert plain.replace("#2", "#3") == parsed
    assert [message.body for message in bob.inbox()] == ["two words "] * 3
