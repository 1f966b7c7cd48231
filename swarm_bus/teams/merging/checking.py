"""Running the team's check on a commit, in a scratch worktree."""

import os
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from swarm_bus.core.text import excerpt
from swarm_bus.system.git import undirected
from swarm_bus.system.scripts import Pulse, Script
from swarm_bus.teams import launch
from swarm_bus.teams.merging.project import Project
from swarm_bus.teams.merging.scratch import Scratch
from swarm_bus.teams.teamfile import Rules
from swarm_bus.teams.worktrees.furnishing import CheckoutFailed
from swarm_bus.teams.worktrees.preparing import without_secrets

_REMEMBERED = 200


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
        self._env = project.env
        self._pulse = pulse
        self._progress = progress
        self._record = Path(project.own_file("passed"))
        self._failures: dict[str, Failure] = {}
        self._scratch = Scratch(project)
        self._scratch.remove()  # a command that was killed has left it

    def run(self, commit: str, what: str) -> Failure | None:
        """Why the commit fails the check, if it does. `what` names it for the person."""
        if not self._rules.check:
            return None
        key = self._key(commit)
        passed = self._record.read_text().split() if self._record.exists() else []
        if key in passed or key in self._failures:
            return self._failures.get(key)
        self._progress(f"Checking {what}: {self._rules.check}")
        try:
            with self._scratch.holding(commit) as folder:
                failure = self._run_in(folder)
        except CheckoutFailed as error:
            failure = Failure(error.cause.removesuffix("."), error.output)
        if failure:
            self._failures[key] = failure
        else:
            self._record.write_text("\n".join([key, *passed][:_REMEMBERED]))
        return failure

    def _run_in(self, folder: str) -> Failure | None:
        for line in filter(None, [self._rules.setup, self._rules.check]):
            failure = run_line(line, folder, self._rules, self._env, self._pulse)
            if failure:
                return failure
        return None

    def _key(self, commit: str) -> str:
        """The same for the same files under the same commands."""
        parts = self._repo.resolve(f"{commit}^{{tree}}"), self._rules.setup, self._rules.check
        values = sorted(self._rules.variables.items())
        return sha256(os.fsencode(repr([parts, values]))).hexdigest()


def run_line(
    line: str, folder: str, rules: Rules, env: Mapping[str, str], pulse: Pulse
) -> Failure | None:
    """Run the rules' `setup` or `check` in a folder."""
    variables = {**undirected(launch.anonymous(env)), **rules.variables}
    with Script(line, folder, variables, rules.check_timeout) as script:
        script.wait(pulse)
        failure = script.failure()
        if not failure:
            return None
        output = without_secrets(script.last_output(), rules.variables)
        return Failure(f"`{excerpt(line, 200)}` {failure}", output)
