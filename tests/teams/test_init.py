"""What `swarm init` proposes for a repository, and that the work can pass it."""

import json
import tomllib
from pathlib import Path

import pytest

from swarm_bus.worktrees import Worktrees
from tests.support import need

NODE = {"package.json": json.dumps({"scripts": {"test": "vitest"}, "dependencies": {"a": "1"}})}
PYTHON = {
    "pyproject.toml": '[project]\nname = "a"\n[project.optional-dependencies]\ntest = ["pytest"]'
}
VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install pytest"
PYTEST = ".venv/bin/python -m pytest"


def written(folder):
    return tomllib.loads((folder / "swarm.toml").read_text())


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        ({"Makefile": "install:\n\tx\nlint test: a\n\tx\n"}, None, "make test"),
        ({"Makefile": "test := 1\n.PHONY: test\ndeps:\ncheck:\n"}, "make deps", "make check"),
        (NODE, "npm install --no-package-lock", "npm test"),
        (NODE | {"package-lock.json": "{}"}, "npm ci", "npm test"),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
        (NODE | {"package-lock.json": "{}", "Makefile": "test:\n"}, "npm ci", "make test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified; exit 1"}}'}, None, None),
        ({"package.json": '{"scripts": {"test": "jest --watch"}}'}, None, None),
        ({"package.json": "[", "go.mod": ""}, "go mod download", "go test ./..."),
        (PYTHON, f"{VENV} -e '.[test]'", PYTEST),
        (PYTHON | {"uv.lock": ""}, "uv sync --locked --extra=test", PYTEST),
        (PYTHON | {"Makefile": "test:\n"}, None, "make test"),
        ({"pyproject.toml": "[tool.ruff]"}, None, None),
        (
            {"Cargo.toml": "", "Cargo.lock": "", "go.mod": ""},
            "cargo fetch --locked && go mod download",
            "cargo test --workspace --locked && go test ./...",
        ),
    ],
)
def test_what_is_proposed(world, files, setup, check):
    world.commit(files)
    found = world.bus().init()
    team = written(world.project)
    assert (found.setup, found.check) == (team.get("setup"), team.get("check")) == (setup, check)
    assert any("unchecked" in note for note in found.notes) == (not check)


def test_it_says_what_it_chose_from_committed_files_and_allows_only_those_tests(world):
    world.commit(NODE)
    (world.project / "package-lock.json").write_text("{}")
    said = world.swarm("init")
    assert "from package.json" in said
    assert "  setup: npm install --no-package-lock\n  check: npm test\n" in said
    for builder in written(world.project)["agents"][1:]:
        assert [rule for rule in builder["allowed_tools"] if "test" in rule] == ["Bash(npm test *)"]


def test_outside_a_repository_it_says_what_is_missing(world):
    assert "git repository" in world.run("swarm", "init").stderr


@pytest.mark.parametrize(
    ("tool", "folder", "files"),
    [
        ("make", "it's ${a}", {"Makefile": "test:\n\ttest ! -e bad\n"}),
        (
            "npm",
            ".",
            {
                "package.json": '{"scripts": {"test": "test ! -e bad"}}',
                "package-lock.json": '{"lockfileVersion": 3, "packages": {"": {}}}',
            },
        ),
    ],
)
def test_good_work_passes_what_is_proposed_and_bad_work_fails(world, tool, folder, files):
    need(tool)
    world.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    (world.project / folder).mkdir(exist_ok=True)
    world.commit({f"{folder}/{name}": text for name, text in files.items()})
    world.swarm("init", cwd=world.project / folder)
    (world.project / folder / "swarm.toml").rename(world.project / "swarm.toml")
    world.swarm("create", "dev", "--root", str(world.project))
    for name in ("good", "bad"):
        tree = Path(Worktrees(".", "dev").provide(name, "."))
        world.commit({f"{folder}/{name}": "1"}, tree)
    merged = json.loads(world.run("swarm", "merge", "--json", "--swarm", "dev").stdout)
    assert merged["merged"] == ["good"]
    assert [each["name"] for each in merged["failed"]] == ["bad"]
