"""Running the team's check on a commit, in a scratch worktree."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple

from swarm_bus.core.text import excerpt
from swarm_bus.errors import SwarmError
from swarm_bus.system import offspring
from swarm_bus.system.git import looking_into, undirected
from swarm_bus.system.programs import MARK
from swarm_bus.system.scripts import Pulse, Script
from swarm_bus.teams import launch
from swarm_bus.teams.merging import search_paths
from swarm_bus.teams.merging.project import Project
from swarm_bus.teams.merging.scratch import Scratch
from swarm_bus.teams.teamfile import Rules
from swarm_bus.teams.worktrees import furnishing
from swarm_bus.teams.worktrees.caches import Caches
from swarm_bus.teams.worktrees.furnishing import CheckoutFailed
from swarm_bus.teams.worktrees.preparing import without_secrets

_REMEMBERED = 200
_INCIDENTAL = ("_", "OLDPWD", "PWD", "SHLVL", MARK)
_BLOCK = 4096
_LITTLE_ROOM = 16 * 2**20
_DISK_FULL = r"(?i)no space left on device|disk quota exceeded"


class Failure(NamedTuple):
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
        self._failures: dict[str, Failure] = {}
        self._scratch = Scratch(project)
        self._scratch.remove()  # a command that was killed has left it

    def run(self, commit: str, what: str) -> Failure | None:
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
            failure = Failure(error.cause.removesuffix("."), error.output)
            # Git has removed what it wrote, and may not have said why it could not write more.
            _require_room(failure, [gettempdir(), self._repo.git_dir], self._size_of(commit))
            if commit == self._base:
                raise SwarmError(f"Nothing can be checked, not even the base: {error}") from None
        if failure:
            self._failures[key] = failure
        else:
            self._record.write_text("\n".join([key, *passed][:_REMEMBERED]))
        return failure

    def _run_in(self, folder: str, commit: str) -> Failure | None:
        env = search_paths.moved(self._env, self._repo.root, folder)
        unclean = self._changed(folder, commit)  # as files with the wrong line ends always are

        def run(line: str | None) -> Failure | None:
            if not line:
                return None
            failure = run_line(line, folder, self._rules, env, self._pulse)
            rewritten = [] if failure else sorted(self._changed(folder, commit) - unclean)
            if not rewritten:
                return failure
            reason = f"`{excerpt(line, 200)}` rewrote {excerpt(', '.join(rewritten), 200)}"
            return Failure(f"{reason}, so the commit itself has not passed", "")

        setup = self._rules.setup
        hook_failed = run(furnishing.checkout_hook(self._repo, self._repo.root, commit))
        furnishing.furnish(self._repo, folder)
        failure = run(setup)
        if hook_failed and not failure:  # it may have needed what is there now
            hooks_of = folder if setup else self._repo.root
            failure = run(furnishing.checkout_hook(self._repo, hooks_of, commit))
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
        files = {path: os.lstat(Path(repo.root, path)) for path in furnishing.included(repo)}
        copied = [(path, file.st_size, file.st_mtime_ns) for path, file in files.items()]
        return sha256(os.fsencode(repr([parts, lines, values, copied]))).hexdigest()


def run_line(
    line: str, folder: str, rules: Rules, env: Mapping[str, str], pulse: Pulse
) -> Failure | None:
    """Run the rules' `setup` or `check` in a folder."""
    mark = os.urandom(8).hex()
    variables = _variables(rules, env) | {MARK: mark}
    with ExitStack() as stack:
        stack.callback(offspring.end, [mark])  # a server that stayed would answer the next check
        script = stack.enter_context(Script(line, folder, variables, rules.check_timeout))
        script.wait(pulse)
        failure = script.failure()
        if not failure:
            return None
        output = without_secrets(script.last_output(), rules.variables)
        failed = Failure(f"`{excerpt(line, 200)}` {failure}", output)
    _require_room(failed, [folder, gettempdir()])
    return failed


def _variables(rules: Rules, env: Mapping[str, str]) -> dict[str, str]:
    return {**undirected(launch.anonymous(env)), **rules.variables}


def _require_room(failure: Failure, folders: Sequence[str], needed: int = 0) -> None:
    """Raise if a failure may be that of a full disk."""
    free = min(shutil.disk_usage(each).free for each in folders if os.path.isdir(each))
    if free < needed + _LITTLE_ROOM or re.search(_DISK_FULL, failure.output):
        raise SwarmError(
            f"The disk is full, or nearly so, and the check could not be run ({failure.reason}). "
            f"No branch was changed. Make room for {folders[0]}, and try again."
        )
