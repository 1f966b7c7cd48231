"""`Bus.runs`: starting, resuming, awaiting, cancelling and looking up runs."""

import builtins
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, Invalid, NotFound, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.model import ChangedFile, Diff, KnownTeam, PatchPage, Posted, Run, RunState, Timeline
from swarm_bus.runs import forge, records
from swarm_bus.store import run_table, secrets, team_table
from swarm_bus.store.run_table import Place, RunRequest, RunResult, StoredRun
from swarm_bus.system import processes
from swarm_bus.teams.values import JOB
from swarm_bus.util.limits import check_part
from swarm_bus.util.secrets import Mask

if TYPE_CHECKING:
    from swarm_bus.teams import Team

_POLL = 0.1
_CLOSING = 30.0  # for a cancelled run to end its members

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
        issue: int | None = None,
        open_pr: bool = False,
        timeout: float | None = None,
        read_only: bool = False,
        merge: bool = False,
        max_iterations: int | None = None,
        detach: bool = False,
        progress: _Say = _ignore,
        raw: _Raw = _ignore,
    ) -> Run:
        """Have a team do one job with no terminal, and return once it has ended.

        With `detach` this returns at once, and the run goes on in the background. With `open_pr`
        its work becomes a pull request. So does that for an `issue`, which is then the job.
        """
        _check(values.get(JOB) if prompt is None else prompt, max_iterations)
        request = RunRequest(
            os.getcwd(), path, template, prompt, read_only, merge, max_iterations or 0
        )
        timed = _with_timeout(request, timeout)._replace(place=_place(detach))
        if open_pr or issue is not None:
            run, team = forge.claims().take(self._scope, timed, values, issue)
            dispatch.revive_plugins(self._db)
        else:
            team = records.team_for(self._scope, request, values)
            run = records.begin(self._scope, team, timed, values)
        progress(f'Run {run.id} has started, in swarm "{run.swarm}"')
        return self._run(run, team, progress, raw)

    def resume(
        self,
        run_id: int,
        *,
        prompt: str | None = None,
        timeout: float | None = None,
        read_only: bool = False,
        merge: bool = False,
        max_iterations: int | None = None,
        detach: bool = False,
        progress: _Say = _ignore,
        raw: _Raw = _ignore,
    ) -> Run:
        """Go on with a run's conversations and tasks. A `prompt` goes to the entry member.

        A run that was in tabs goes on there.
        """
        _check(prompt, max_iterations)
        run = run_table.get(self._db, run_id)
        is_in_tabs = run.request.place is Place.TABS
        if is_in_tabs and read_only:
            raise Invalid(f"Run {run.id} is in tabs, and cannot be made read-only. Start another.")
        request = _with_timeout(run.request, timeout)._replace(
            read_only=run.request.read_only or read_only,
            merge=merge or (run.request.merge and not read_only),
            max_iterations=max_iterations or run.request.max_iterations,
            place=Place.TABS if is_in_tabs else _place(detach),
        )
        if os.getcwd() != request.folder:
            raise Conflict(f"Run {run.id} was started in {request.folder}. Resume it there.")
        values = records.values_of(self._db, run)
        with forge.reopened(self._scope, run.id) as claim:
            request = request._replace(base=claim.base)
            team = records.team_for(self._scope, request, values)
            run = records.resume(self._scope, run, team, request, prompt, claim.store)
        if run.request.prompt != request.prompt:
            team = records.team_for(self._scope, run.request, values)
        progress(f'Run {run.id} goes on, in swarm "{run.swarm}"')
        found = self._run(run, team, progress, raw)
        return self.wait(run.id) if is_in_tabs and not detach else found

    def teams(self) -> builtins.list[KnownTeam]:
        """The teams that `start_for` can give a job, the latest first."""
        from swarm_bus.runs import elsewhere

        return elsewhere.teams(self._db)

    def start_for(self, swarm: str, prompt: str) -> Run:
        """Start a detached run of the team that a swarm has had, from any folder.

        It has the folder, the team file, the `values`, the `timeout` and the `read_only` with
        which that team last started, and the caller's variables. Only the person may do this.
        """
        from swarm_bus.runs import elsewhere

        return self.get(elsewhere.start(self._scope, swarm, prompt))

    def send_back(self, run_id: int, comment: str) -> Run:
        """Resume a run in the background with a comment, from any folder. Only the person may."""
        from swarm_bus.runs import elsewhere

        elsewhere.resume(self._scope, run_id, comment)
        return self.get(run_id)

    def wait(self, run_id: int, *, timeout: float | None = None) -> Run:
        """Return a run once it has ended. `WaitTimeout` ends only the wait."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not records.has_ended(run_table.get(self._db, run_id)):
            dispatch.revive_supervisors_and_links(self._db)
            if time.monotonic() >= deadline or self._db.interrupted:
                raise WaitTimeout(
                    f"Run {run_id} has not ended yet, and goes on. "
                    f"To wait again: swarm run --wait {run_id}"
                )
            time.sleep(_POLL)
        forge.publish(self._db, run_id)
        return self.get(run_id)

    def cancel(self, run_id: int) -> Run:
        """End a run that is queued or going on. What its members have done is kept."""
        from swarm_bus.runs import members

        db = self._db
        run = run_table.get(db, run_id)
        if records.has_ended(run):
            raise Conflict(f"Run {run.id} has ended already. See: swarm report --run {run.id}")
        records.end(db, run, RunResult(RunState.CANCELLED))
        if run.request.place is not Place.TABS:
            self._await_runners(run)
        elif run.outcome.state is RunState.RUNNING:
            members.halt(db, run)
        forge.publish(db, run_id)
        dispatch.revive_supervisors_and_links(db)
        return self.get(run_id)

    def get(self, run_id: int) -> Run:
        from swarm_bus.runs import report

        return self._mask().record(report.of_run(self._db, run_table.get(self._db, run_id)))

    def diff(self, run_id: int, name: str | None = None, *, stat: bool = False) -> Diff:
        """What a run has merged, or one member's part in it. With `stat`, only the counts."""
        from swarm_bus.runs import branch

        return branch.diff(self._db, run_table.get(self._db, run_id), name, stat=stat)

    def files(self, run_id: int) -> builtins.list[ChangedFile]:
        """The files that a run has changed, if it has merged any."""
        from swarm_bus.runs import branch

        return branch.files(self._db, run_table.get(self._db, run_id), self._mask())

    def patch(self, run_id: int, path: str, page: int = 1) -> PatchPage:
        """One page of the diff of one of those files, with secrets masked."""
        from swarm_bus.runs import branch

        return branch.patch(self._db, run_table.get(self._db, run_id), path, page, self._mask())

    def timeline(self, run_id: int) -> Timeline:
        """When each of a run's members worked, waited or failed."""
        from swarm_bus.runs import timeline

        return timeline.of_run(self._db, run_table.get(self._db, run_id), self._mask())

    @property
    def is_for_agent(self) -> bool:
        """Whether an agent is asking, which must not be shown an issue's words unmarked."""
        return bool(self._scope.sign_of_agent())

    def post(self, run_id: int, pr: int) -> Posted:
        """Put a run's report on a pull request, in place of the same team's earlier one."""
        from swarm_bus.runs import texts

        run = run_table.get(self._db, run_id)
        key = f"run of {run.request.title}"
        kind = team_table.load(self._db, run.swarm_id).forge
        page = texts.page_of_run(self.get(run_id))
        return forge.report().post(page, pr, key, kind, self._scope.caller.env)

    def list(self, *, finished: bool = True, limit: int | None = None, skip: int = 0) -> list[Run]:
        """Oldest first: those of the swarm that was named, or all.

        `finished=False` keeps those that are running or queued. `skip` leaves out so many of the
        newest, and `limit` keeps the newest of the rest.
        """
        check_part(limit, skip)
        swarm_id = self._scope.swarm().id if self._scope.chosen else None
        if finished:
            runs = run_table.every(self._db, swarm_id, limit, skip)
        else:
            runs = records.unfinished(self._db, swarm_id)[::-1][skip:][:limit][::-1]
        return self._mask().record([records.in_brief(self._db, run) for run in runs])

    def _mask(self) -> Mask:
        return secrets.mask(self._db.home, self._scope.caller.env)

    def _await_runners(self, run: StoredRun) -> None:
        """The run's process ends them. If that has died, what is left is cleared away here."""
        from swarm_bus.launch import runners

        deadline = time.monotonic() + _CLOSING
        while processes.may_be_alive(run.process) and time.monotonic() < deadline:
            if not runners.of_runs(self._db, run.swarm_id):
                return
            time.sleep(_POLL)
        runners.clear_after_killed(self._db, run.swarm_id)

    def _run(self, run: StoredRun, team: "Team", progress: _Say, raw: _Raw) -> Run:
        """See a run in the foreground through. Any other gets a process of its own."""
        earlier = records.displaced(self._db, run)
        if earlier:
            progress(
                f'Commands in this folder now act on "{run.swarm}". '
                f"For the earlier swarm, add --swarm {earlier}."
            )
        for remark in team.remarks:
            progress(f"Note: {remark}")
        if run.request.place is not Place.FOREGROUND:
            dispatch.revive_supervisors_and_links(self._db)
            return self.get(run.id)
        from swarm_bus.runs.loop import Listeners, RunLoop

        scope = Scope(self._db, self._scope.caller, run.swarm)
        mask = secrets.mask(self._db.home, scope.caller.env, *(spec.env for spec in team.agents))
        listeners = Listeners(
            lambda line: progress(mask(line)), lambda name, line: raw(name, mask(line))
        )
        try:
            RunLoop(scope, run, team, listeners).run()
        except KeyboardInterrupt:
            progress(f"Run {run.id} was interrupted. To go on: swarm run --resume {run.id}")
            raise
        forge.publish(self._db, run.id)
        try:
            return self.get(run.id)
        except NotFound:
            raise Conflict(f'Run {run.id} has ended: "{run.swarm}" was reset or deleted.') from None


def _place(detach: bool) -> Place:
    return Place.BACKGROUND if detach else Place.FOREGROUND


def _with_timeout(request: RunRequest, timeout: float | None) -> RunRequest:
    deadline = None if timeout is None else time.time() + timeout
    return request._replace(timeout=timeout, deadline=deadline)


def _check(prompt: str | None, max_iterations: int | None) -> None:
    records.require_prompt(prompt)
    if max_iterations is not None and max_iterations < 1:
        raise Invalid("max_iterations has to be above 0.")
