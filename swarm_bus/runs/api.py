"""`Bus.runs`: starting, resuming and looking up runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from swarm_bus.errors import Conflict, Invalid, NotFound
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Diff, Posted, Run
from swarm_bus.runs import records
from swarm_bus.store import run_table, secrets, task_table
from swarm_bus.store.run_table import RunRequest, StoredRun
from swarm_bus.util.secrets import Mask, Secret, quoted_in

if TYPE_CHECKING:
    from swarm_bus.teams import Team

_Say = Callable[[str], None]
_Raw = Callable[[str, str], None]


def _ignore(*_: str) -> None:
    """Nobody listens."""


class Runs:
    """A run that fails or times out is no error: its `state` says so.

    `progress` gets lines for a person. `raw` gets a member's name and a line of its own output.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def start(
        self,
        path: str | None = None,
        *,
        template: str | None = None,
        prompt: str | None = None,
        values: Mapping[str, str] = {},
        timeout: float | None = None,
        read_only: bool = False,
        merge: bool = False,
        max_iterations: int = 1,
        progress: _Say = _ignore,
        raw: _Raw = _ignore,
    ) -> Run:
        """Have a team do one job with no terminal, and return once it has ended."""
        _check(prompt, max_iterations)
        job = RunRequest(os.getcwd(), path, template, prompt, read_only, merge, max_iterations)
        team = records.team_for(self._scope, job, values)
        run = records.begin(self._scope, team, job, values)
        progress(f'Run {run.id} has started, in swarm "{run.swarm}"')
        return self._run(run, team, timeout, progress, raw)

    def resume(
        self,
        run_id: int,
        *,
        prompt: str | None = None,
        timeout: float | None = None,
        read_only: bool = False,
        merge: bool = False,
        max_iterations: int | None = None,
        progress: _Say = _ignore,
        raw: _Raw = _ignore,
    ) -> Run:
        """Go on with a run's conversations and tasks. A `prompt` goes to the entry member."""
        from swarm_bus.launch import runners

        run = run_table.get(self._db, run_id)
        job = run.job._replace(
            read_only=run.job.read_only or read_only,
            merge=merge or (run.job.merge and not read_only),
            max_iterations=run.job.max_iterations if max_iterations is None else max_iterations,
        )
        _check(prompt, job.max_iterations)
        if os.getcwd() != job.folder:
            raise Conflict(f"Run {run.id} was started in {job.folder}. Resume it there.")
        team = records.team_for(self._scope, job, records.values_of(self._db, run))
        run = records.resume(self._db, run, team, job)
        runners.clear_after_killed(self._db, run.swarm_id)
        progress(f'Run {run.id} goes on, in swarm "{run.swarm}"')
        return self._run(run, team, timeout, progress, raw, resume=True, prompt=prompt)

    def get(self, run_id: int) -> Run:
        return self._mask().record(records.in_full(self._db, run_table.get(self._db, run_id)))

    def diff(self, run_id: int, name: str | None = None, *, stat: bool = False) -> Diff:
        """What a run has merged, or one member's part in it. With `stat`, only the counts."""
        from swarm_bus.runs import branch

        return branch.diff(self._db, run_table.get(self._db, run_id), name, stat=stat)

    def post(self, run_id: int, pr: int) -> Posted:
        """Put a run's report on a GitHub pull request, in place of the same team's earlier one."""
        from swarm_bus import forge
        from swarm_bus.runs import texts

        key = f"run of {run_table.get(self._db, run_id).job.title}"
        page = texts.page_of_run(self.get(run_id))
        return forge.post(page, pr, key, self._scope.caller.env)

    def list(self) -> list[Run]:
        """Oldest first: those of the swarm that was named, or else all."""
        swarm_id = self._scope.swarm().id if self._scope.chosen else None
        runs = run_table.every(self._db, swarm_id)
        return self._mask().record([records.in_brief(self._db, run) for run in runs])

    def _mask(self) -> Mask:
        return secrets.mask(self._db.home, self._scope.caller.env)

    def _remember_quoted(self, run: StoredRun, known: Sequence[Secret]) -> None:
        """Tasks stay exact, and whoever posts the report may not know the secrets in them."""
        db = self._db
        texts = [run.job.prompt]
        for listed in task_table.in_swarm(db, run.swarm_id, finished=True):
            task = task_table.find(db, run.swarm_id, listed.id) or listed
            texts += [task.title, *(step.note for step in task.history)]
        quoted = quoted_in("\n".join(filter(None, texts)), known)
        if quoted:
            with db.write():
                run_table.set_quoted_file(db, run.id, secrets.keep_variables(db, quoted))

    def _run(
        self,
        run: StoredRun,
        team: "Team",
        timeout: float | None,
        progress: _Say,
        raw: _Raw,
        *,
        resume: bool = False,
        prompt: str | None = None,
    ) -> Run:
        from swarm_bus.runs.loop import Listeners, RunLoop

        for remark in team.remarks:
            progress(f"Note: {remark}")
        scope = Scope(self._db, self._scope.caller, run.swarm)
        envs = (spec.env for spec in team.agents)
        known = [*secrets.known(self._db.home, scope.caller.env, *envs)]
        mask = Mask(known)
        listeners = Listeners(
            lambda line: progress(mask(line)), lambda name, line: raw(name, mask(line))
        )
        loop = RunLoop(scope, run, team, timeout, listeners)
        try:
            loop.run(resume=resume, prompt=prompt)
        except KeyboardInterrupt:
            progress(f"Run {run.id} was interrupted. To go on: swarm run --resume {run.id}")
            raise
        finally:
            self._remember_quoted(run, known)
        try:
            return self.get(run.id)
        except NotFound:
            raise Conflict(f'Run {run.id} has ended: "{run.swarm}" was reset or deleted.') from None


def _check(prompt: str | None, max_iterations: int) -> None:
    if prompt is not None and not prompt.strip():
        raise Invalid("The prompt is empty. Say what the job is, or leave it out.")
    if max_iterations < 1:
        raise Invalid("max_iterations has to be above 0.")
