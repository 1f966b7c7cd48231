"""What may import what. Start-up time is almost all imports."""

import ast
import sys

import pytest

from tests.support import ROOT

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


LAYERS = [
    "__main__ cli",
    "mcp dashboard demo serve hook",
    "bus",
    "work setup",
    "delivery",
    "scope",
    "identity mailbox",
    "labels registry swarms",
    "events markers tokens waiting",
    "transports hosts",
    "store",
    "background subagents",
    "agent config errors globs limits locks log model paths processes programs screen",
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_go_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    package, upward = ROOT / "swarm_bus", []
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("swarm_bus.")}
        upward += [(path.name, name) for name in used - {"__version__"} if depth[name] < depth[own]]
    assert upward == []
