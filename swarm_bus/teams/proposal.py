"""The `setup` and `check` that `swarm init` proposes, from the files that a project has committed.

Both run in a worktree that has only those files, and may rewrite none. Nothing is run to find them.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.system.config import parse_toml, read_text
from swarm_bus.system.git import Repository

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks
_SETUP_TARGETS = ("setup", "deps", "bootstrap")  # `install` would install the project itself
_TEST_GROUPS = ("test", "tests", "testing", "dev")
# For each lock file, how to install just what it says, and how to run the tests.
_NODE_TOOLS = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock": ("bun install --frozen-lockfile", "bun run test"),
    "bun.lockb": ("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
    "npm-shrinkwrap.json": ("npm ci", "npm test"),
}
_NEW_VENV = "python3 -m venv .venv && echo '*' > .venv/.gitignore"


class Proposal(NamedTuple):
    """Shell command lines for the top of a worktree, and the files that they come from."""

    setup: str | None = None
    check: str | None = None
    sources: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


class _Folder(NamedTuple):
    path: str
    committed: Collection[str]
    """The names directly in it."""

    def read(self, name: str) -> str:
        return read_text(os.path.join(self.path, name))


def propose(folder: str) -> Proposal:
    """For the project in this folder or, if it has no tests, for the whole repository."""
    try:
        repo = Repository(folder)
        repo.commit_of("HEAD")
    except SwarmError:
        return Proposal(remarks=("The team's worktrees need a git repository with a commit.",))
    below = os.path.relpath(os.path.realpath(folder), os.path.realpath(repo.root))
    if below != os.curdir:
        own = _for_folder(repo, below)
        if own.check:
            enter = shlex.join(["cd", f"./{below}"])
            return own._replace(
                setup=own.setup and f"{enter} && {own.setup}", check=f"{enter} && {own.check}"
            )
    return _for_folder(repo, os.curdir)


def _for_folder(repo: Repository, below: str) -> Proposal:
    """A Makefile speaks for the whole project. Without one, each language adds its part."""
    listed = repo.git("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", f"./{below}/")
    folder = _Folder(os.path.join(repo.root, below), {*map(os.path.basename, listed.split("\0"))})
    makefile = next((name for name in _MAKEFILES if name in folder.committed), "")
    readers = {"package.json": _node, "pyproject.toml": _python, "Cargo.toml": _rust, "go.mod": _go}
    found = {}
    remarks = []
    for name in filter(folder.committed.__contains__, filter(None, [makefile, *readers])):
        try:
            found[name] = readers[name](folder) if name in readers else _make(folder.read(name))
        except (Invalid, ValueError, TypeError, AttributeError):
            remarks.append(f"{name} cannot be read, so nothing is proposed from it.")
    make = found.pop(makefile, Proposal())
    setups = {name: each.setup for name, each in found.items() if each.setup}
    checks = {name: each.check for name, each in found.items() if each.check}
    if make.check:
        checks = {makefile: make.check}
        # make knows nothing of an environment that is only swarm's idea.
        setups = {name: line for name, line in setups.items() if not line.startswith(_NEW_VENV)}
    if make.setup:
        setups = {makefile: make.setup}
    sources = tuple(checks | setups)
    return Proposal(_all_of(setups.values()), _all_of(checks.values()), sources, tuple(remarks))


def _all_of(commands: Iterable[str]) -> str | None:
    return " && ".join(commands) or None


def _make(text: str) -> Proposal:
    targets = " ".join(re.findall(r"(?m)^(\w[^:=#\n]*):(?!:*=)", text)).split()
    setup = next((f"make {each}" for each in _SETUP_TARGETS if each in targets), None)
    check = next((f"make {each}" for each in ("test", "check") if each in targets), None)
    return Proposal(setup, check)


def _node(folder: _Folder) -> Proposal:
    package = json.loads(folder.read("package.json"))
    has_needs = any(map(package.get, ("dependencies", "devDependencies", "workspaces")))
    unlocked = "npm install --no-package-lock" if has_needs else None, "npm test"
    locked = (tools for name, tools in _NODE_TOOLS.items() if name in folder.committed)
    setup, check = next(locked, unlocked)
    script = package.get("scripts", {}).get("test", "")
    never_passes = re.search(r"no test specified|--watch(All)?(\s|$)", script)
    if not script or never_passes:
        return Proposal(setup)
    return Proposal(
        setup, f"CI=true {check}" if "react-scripts" in script else check
    )  # or it waits


def _python(folder: _Folder) -> Proposal:
    text = folder.read("pyproject.toml")
    top = parse_toml(text, "pyproject.toml")
    if not ("pytest" in text or any(name.startswith("test") for name in folder.committed)):
        return Proposal()
    extras = _for_tests(top.get("project", {}).get("optional-dependencies", {}))
    groups = _for_tests(top.get("dependency-groups", {}))
    start = " -s tests" if "tests" in folder.committed else ""
    tests = "python -m pytest" if "pytest" in text else f"python -m unittest discover{start}"
    if "uv.lock" in folder.committed:
        wanted = [*(f"--extra={each}" for each in extras), *(f"--group={each}" for each in groups)]
        return Proposal(" ".join(["uv sync --locked", *wanted]), f".venv/bin/{tests}")
    if "poetry.lock" in folder.committed:
        wanted = [f"--extras={each}" for each in extras]
        return Proposal(" ".join(["poetry install", *wanted]), f"poetry run {tests}")
    needs = [need for group in groups.values() for need in group if isinstance(need, str)]
    for name in ("requirements.txt", "requirements-dev.txt", "requirements-test.txt"):
        needs += ["-r", name] if name in folder.committed else []
    if "project" in top or "build-system" in top:
        needs += ["-e", f".[{','.join(extras)}]" if extras else "."]
    install = shlex.join([".venv/bin/pip", "install", "pytest", *needs])
    return Proposal(f"{_NEW_VENV} && {install}", ".venv/bin/python -m pytest")


def _for_tests(groups: dict[str, Any]) -> dict[str, Any]:
    return {name: groups[name] for name in _TEST_GROUPS if name in groups}


def _rust(folder: _Folder) -> Proposal:
    locked = " --locked" if "Cargo.lock" in folder.committed else ""
    return Proposal(f"cargo fetch{locked}", f"cargo test --workspace{locked}")


def _go(folder: _Folder) -> Proposal:
    return Proposal("go mod download", "go test ./...")
