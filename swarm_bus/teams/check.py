"""Running the team's check on a commit, in a scratch worktree."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path
from shutil import which
from tempfile import gettempdir
from typing import NamedTuple

from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.launch.launcher import anonymous
from swarm_bus.system import children, programs
from swarm_bus.system.git import NO_HOOKS, looking_into, undirected
from swarm_bus.system.paths import is_within
from swarm_bus.system.programs import MARK
from swarm_bus.system.scripts import Pulse, Script
from swarm_bus.teams import MergeRules
from swarm_bus.teams.project import Project
from swarm_bus.util.secrets import without_forge
from swarm_bus.util.text import excerpt
from swarm_bus.worktrees import extras, git_records
from swarm_bus.worktrees.extras import Caches, CheckoutFailed
from swarm_bus.worktrees.setup import without_secrets

_PREFIX = "swarm-check-"
_ALL_FILES = "-c", "core.sparseCheckout=false"
# Any Python may run this. It prints where the projects are that were installed with `pip -e`.
_EDITABLE = """
import sys
del sys.path[0]
import json, os
from importlib.metadata import distributions
from urllib.parse import unquote, urlparse
places = [each for each in sys.path if not each.endswith("-packages")]
for package in distributions():
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        top = unquote(urlparse(origin["url"]).path)
        places += [os.path.join(top, "src"), top]
print("\\0".join(each for each in places if os.path.isdir(each)), end="")
"""
_PATIENCE = 60
_REMEMBERED = 200
_INCIDENTAL = ("_", "OLDPWD", "PWD", "SHLVL", MARK)
_BLOCK = 4096
_LITTLE_ROOM = 16 * 2**20
_DISK_FULL = r"(?i)no space left on device|disk quota exceeded"


class CheckFailure(NamedTuple):
    reason: str
    """Such as "`make test` exited with status 2"."""
    output: str


class Checker:
    """Make and use one within `Project.alone`. With no check, everything passes.

    Passes are remembered, so a merge that was cut short goes on where it was. Failures are not
    remembered beyond this object, since their cause may lie outside the commit.
    """

    def __init__(self, project: Project, progress: Callable[[str], None], pulse: Pulse) -> None:
        self._repo = project.repo
        self._rules = project.rules
        self._base = project.base
        self._env = project.env
        self._pulse = pulse
        self._progress = progress
        self._record = Path(project.own_file("passed"))
        self._failures: dict[str, CheckFailure] = {}
        self._scratch = _Scratch(project)
        self._scratch.remove()  # a command that was killed has left it

    def run(self, commit: str, what: str) -> CheckFailure | None:
        """Why the commit fails the check, if it does. `what` names it for the person.

        A fault of the machine is raised, since it says nothing of the commit.
        """
        if not self._rules.check:
            return None
        key = self._key(commit)
        passed = self._record.read_text().split() if self._record.exists() else []
        if key in passed or key in self._failures:
            return self._failures.get(key)
        self._progress(f"Checking {what}: {self._rules.check}")
        try:
            with self._scratch.holding(commit) as folder:
                failure = self._run_in(folder, commit)
        except CheckoutFailed as error:
            failure = CheckFailure(error.cause.removesuffix("."), error.output)
            # Git has removed what it wrote, and may not have said why it could not write more.
            _require_room(failure, [gettempdir(), self._repo.git_dir], self._size_of(commit))
            if commit == self._base:
                raise SwarmError(f"Nothing can be checked, not even the base: {error}") from None
        if failure:
            self._failures[key] = failure
        else:
            self._record.write_text("\n".join([key, *passed][:_REMEMBERED]))
        return failure

    def _run_in(self, folder: str, commit: str) -> CheckFailure | None:
        env = _moved_search_paths(self._env, self._repo.root, folder)
        unclean = self._changed(folder, commit)  # as files with the wrong line ends always are

        def run(line: str | None) -> CheckFailure | None:
            if not line:
                return None
            failure = run_line(line, folder, self._rules, env, self._pulse)
            rewritten = [] if failure else sorted(self._changed(folder, commit) - unclean)
            if not rewritten:
                return failure
            reason = f"`{excerpt(line, 200)}` rewrote {excerpt(', '.join(rewritten), 200)}"
            return CheckFailure(f"{reason}, so the commit itself has not passed", "")

        setup = self._rules.setup
        hook_failed = run(extras.checkout_hook(self._repo, self._repo.root, commit))
        extras.fill(self._repo, folder)
        failure = run(setup)
        if hook_failed and not failure:  # it may have needed what is there now
            hooks_of = folder if setup else self._repo.root
            failure = run(extras.checkout_hook(self._repo, hooks_of, commit))
            if failure:
                raise CheckoutFailed(f"{failure.reason}.", failure.output)
        return failure or run(self._rules.check)

    def _changed(self, folder: str, commit: str) -> set[str]:
        """The commit's files that are different in the folder, other than those of caches."""
        options = "--name-only", "-z", "--no-renames", "--ignore-submodules=untracked"
        listed = self._repo.git(*looking_into(folder), "diff", *options, commit, "--")
        caches = Caches(folder)
        return {path for path in listed.split("\0")[:-1] if not caches.hold(path)}

    def _size_of(self, commit: str) -> int:
        sizes = self._repo.git("ls-tree", "-r", "--format=%(objectsize)", commit).split()
        return sum(_BLOCK + int(size) for size in sizes if size.isdigit())

    def _key(self, commit: str) -> str:
        """The same for the same commits and files, under the same commands and variables.

        The commit's own id will not do, since a merge that is made again gets another.
        """
        repo = self._repo
        work = repo.git("rev-list", "--no-merges", commit, f"^{self._base}", "--").split()
        parts = repo.resolve(f"{commit}^{{tree}}"), self._base, sorted(work)
        variables = _variables(self._rules, self._env).items()
        values = sorted(each for each in variables if each[0] not in _INCIDENTAL)
        lines = self._rules.setup, self._rules.check
        files = {path: os.lstat(Path(repo.root, path)) for path in extras.included(repo)}
        copied = [(path, file.st_size, file.st_mtime_ns) for path, file in files.items()]
        return sha256(os.fsencode(repr([parts, lines, values, copied]))).hexdigest()


def run_line(
    line: str, folder: str, rules: MergeRules, env: Mapping[str, str], pulse: Pulse
) -> CheckFailure | None:
    """Run the rules' `setup` or `check` in a folder."""
    mark = os.urandom(8).hex()
    variables = _variables(rules, env) | {MARK: mark}
    with ExitStack() as stack:
        stack.callback(
            children.end_marked, [mark]
        )  # a server that stayed would answer the next check
        script = stack.enter_context(Script(line, folder, variables, rules.check_timeout))
        script.wait(pulse)
        failure = script.failure()
        if not failure:
            return None
        output = without_secrets(script.last_output(), rules.variables)
        failed = CheckFailure(f"`{excerpt(line, 200)}` {failure}", output)
    _require_room(failed, [folder, gettempdir()])
    return failed


def _variables(rules: MergeRules, env: Mapping[str, str]) -> dict[str, str]:
    return {**undirected(without_forge(anonymous(env))), **rules.variables}


def _require_room(failure: CheckFailure, folders: Sequence[str], needed: int = 0) -> None:
    """Raise if a failure may be that of a full disk."""
    free = min(shutil.disk_usage(each).free for each in folders if os.path.isdir(each))
    if free < needed + _LITTLE_ROOM or re.search(_DISK_FULL, failure.output):
        raise SwarmError(
            f"The disk is full, or nearly so, and the check could not be run ({failure.reason}). "
            f"No branch was changed. Make room for {folders[0]}, and try again."
        )


class _Scratch:
    """The worktree in which a check runs. It is on no branch, and lasts for that one check.

    It lies outside the user's checkout, because many tools also look in the folders above.
    Node would find the user's `node_modules` there, and others the user's settings.
    """

    def __init__(self, project: Project) -> None:
        self._repo = project.repo
        self._name = project.swarm.name
        self._link = Path(project.own_file("scratch"))
        """Names the temporary folder until that has gone: the proof that it is swarm's."""

    @contextmanager
    def holding(self, commit: str) -> Iterator[str]:
        """The folder, with the commit checked out, for the block."""
        try:
            yield self._make(commit)
        finally:
            self.remove()

    def remove(self) -> None:
        """Remove whatever there is of it."""
        if not self._link.is_symlink():
            return
        parent = self._link.readlink()
        with self._repo.locked():
            git_dir = git_records.by_folder(self._repo.git_dir).get(str(parent / self._name))
            if parent.name.startswith(_PREFIX) and parent.exists():
                _make_writable(parent)
                shutil.rmtree(parent)
            if git_dir:
                shutil.rmtree(git_dir)
            self._link.unlink()

    def _make(self, commit: str) -> str:
        with self._repo.locked():
            parent = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._temporary_folder()))
            self._link.symlink_to(parent)
            folder = str(parent / self._name)
            add = "worktree", "add", "--detach", folder, commit
            done = self._repo.attempt(*_ALL_FILES, *NO_HOOKS, *add)
        if done.returncode:
            raise CheckoutFailed("git could not check it out.", done.stderr)
        return folder

    def _temporary_folder(self) -> Path:
        folder = Path(tempfile.gettempdir()).resolve()
        advice = "Set TMPDIR to another folder, and try again."
        if is_within(str(folder), self._repo.root):
            raise Conflict(f"The check cannot run in {folder}, inside your checkout. {advice}")
        if Path(self._repo.root, "package.json").exists():
            for above in (folder, *folder.parents):
                if (above / "node_modules").is_dir():
                    raise Conflict(f"The check would use {above / 'node_modules'}. {advice}")
        return folder


def _make_writable(top: Path) -> None:
    """Builds leave folders that cannot be emptied, as Go does. No link is followed."""
    for folder, inner, _ in os.walk(top):
        for name in inner:
            path = os.path.join(folder, name)
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, stat.S_IRWXU)


def _moved_search_paths(env: Mapping[str, str], checkout: str, folder: str) -> dict[str, str]:
    """The environment, with each search path that leads into the checkout leading to the folder.

    PATH keeps its own entries too, further back, since the user's tools may be installed there.
    """

    def counterpart(place: str) -> str:
        if not os.path.isabs(place) or not is_within(place, checkout):
            return place
        inner = os.path.relpath(os.path.realpath(place), checkout)
        return os.path.normpath(os.path.join(folder, inner))

    def entries(name: str) -> list[str]:
        return env[name].split(os.pathsep) if env.get(name) else []

    editable = [place for place in _python_places(env) if is_within(place, checkout)]
    paths = {
        "PATH": [each for place in entries("PATH") for each in (counterpart(place), place)],
        "PYTHONPATH": [*map(counterpart, [*entries("PYTHONPATH"), *editable])],
        "NODE_PATH": [*map(counterpart, entries("NODE_PATH"))],
    }
    return {**env, **{name: _joined(places) for name, places in paths.items() if places}}


def _python_places(env: Mapping[str, str]) -> list[str]:
    python = which("python3", path=env.get("PATH"))
    if not python:
        return []
    listed = programs.run([python, "-c", _EDITABLE], env=env, timeout=_PATIENCE).stdout
    return list(filter(None, listed.split("\0")))


def _joined(places: Iterable[str]) -> str:
    return os.pathsep.join(dict.fromkeys(places))
