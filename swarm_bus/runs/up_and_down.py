"""`swarm up` and `swarm down`. They are here because `up` with a job starts a run.

This decides which run starts, goes on or ends. `teams/up.py` starts the members, and
`launch/stop.py` stops them.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from swarm_bus.delivery import dispatch
from swarm_bus.errors import SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import standing, stop
from swarm_bus.model import Closed, Launch, RunState, Spawned
from swarm_bus.runs import members, records
from swarm_bus.runs.members import Say
from swarm_bus.runs.result import Collector
from swarm_bus.store import Database, run_table, secrets, team_table
from swarm_bus.store.run_table import Place, RunRequest, RunResult, StoredRun
from swarm_bus.system import scripts
from swarm_bus.system.background import Worker
from swarm_bus.teams import Team, TeamSource, team_file
from swarm_bus.teams import up as team_up
from swarm_bus.teams.values import JOB

_CLOSED = "Its team was closed. `swarm up` goes on with it."


def up(
    scope: Scope,
    source: TeamSource,
    terminal: str,
    on_member: Callable[[Spawned], None],
    *,
    fresh: bool,
    say: Say,
    warn: Say,
) -> list[Spawned]:
    """Start whoever is missing and, if there is a job, a run.

    `on_member` is called for each member, once its outcome is known. Before that, `warn` gets each
    remark on the team file, and `say` each line of progress about the run and the worktrees.
    """
    records.require_prompt(source.values.get(JOB))
    team = team_file.read(source, scope.caller.env)
    for text in team.remarks:
        warn(text)
    team_up.specs_with_job(team)  # refuses a job that is too long
    scope = Scope(scope.db, scope.caller, team_up.swarm_name(scope, team))
    results = []
    with team_up.one_at_a_time(scope):
        for result in _Up(scope, source, team, terminal, say).outcomes(fresh=fresh):
            on_member(result)
            results.append(result)
    dispatch.revive_supervisors_and_links(scope.db)
    return results


def down(scope: Scope, *, clean: bool) -> Closed:
    """The runs end first, so that none of them opens the tabs again."""
    ended, cancelled = None, []
    for run in reversed(records.unfinished(scope.db, scope.swarm().id)):
        if run.outcome.state is RunState.QUEUED:
            records.end(scope.db, run, RunResult(RunState.CANCELLED))
            cancelled.append(run.id)
        elif run.request.place is Place.TABS:
            records.end(scope.db, run, RunResult(RunState.FAILED, _CLOSED))
            ended = run.id
    closed = stop.down(scope, clean=clean)
    return closed._replace(run_ended=ended, runs_cancelled=tuple(sorted(cancelled)))


class _Up:
    """One `swarm up`, from choosing its run to the outcome of each member."""

    def __init__(
        self, scope: Scope, source: TeamSource, team: Team, terminal: str, say: Say
    ) -> None:
        self._scope = scope
        self._db = scope.db
        self._source = source
        self._team = team
        self._terminal = terminal
        self._say = say

    def outcomes(self, *, fresh: bool) -> Iterator[Spawned]:
        db = self._db
        team = self._team
        team_up.check_room(self._scope, team, self._terminal)
        swarm = team_up.ensure_swarm(self._scope, team)
        standing.renew_variables(self._scope, swarm.id)
        earlier = None if fresh else self._earlier_run(swarm.id)
        with ExitStack() as held:
            with db.write():  # so that no other process takes the run before this one has
                run = self._resume(earlier) if earlier else self._add(swarm.id, fresh)
                worker = Worker.begin(db.home, dispatch.run_for(run.id)) if run else None
            if worker:
                held.callback(worker.end)
            team_up.save_settings(db, swarm.id, team)
            if run and worker and self._is_next(run):
                yield from self._start(run)
                return
        if run:
            state = "is queued, as the team is busy" if _is_queued(run) else "goes on"
            self._say(f"Run {run.id} {state}. To wait for it: swarm run --wait {run.id}")
        running = next(filter(_has_begun, records.unfinished(db, swarm.id)), None)
        if running and running.request.place is not Place.TABS:  # that run's members hold the names
            yield from (
                Spawned(each.name or "", swarm.name, Launch.PRESENT) for each in team.agents
            )
            return
        team = _with_job(team, running.request.prompt if running else None)
        if not running:
            team_up.renew(self._scope, team, self._say, fresh=fresh)
        starts = team_up.start(self._scope, team, self._terminal, self._say, fresh=fresh)
        yield from team_up.outcomes(db, starts)

    def _earlier_run(self, swarm_id: int) -> StoredRun | None:
        """The unfinished run that has this job or, with no new job, one that `down` has ended."""
        job = self._team.job
        for run in records.unfinished(self._db, swarm_id):
            if run.request.prompt == job and run.request.place is Place.TABS:
                return run
        last = run_table.last_begun(self._db, swarm_id)
        if not last or last.request.place is not Place.TABS:
            return None
        if records.unfinished(self._db, swarm_id) or last.outcome.state is not RunState.FAILED:
            return None
        was_closed = last.outcome.error == _CLOSED and not self._is_new_job(swarm_id)
        return last if was_closed or last.request.prompt == job else None

    def _is_new_job(self, swarm_id: int) -> bool:
        """A job from `--prompt` is always new. The file's own is new until it has had a run."""
        if JOB in self._source.values:
            return True
        prompts = {run.request.prompt for run in run_table.every(self._db, swarm_id)}
        job = self._team.job
        return bool(job and job not in prompts and not team_table.has_had(self._db, swarm_id, job))

    def _add(self, swarm_id: int, fresh: bool) -> StoredRun | None:
        team = self._team
        if not (self._is_new_job(swarm_id) or (fresh and team.job)):
            return None
        request = self._from_here(RunRequest("", prompt=team.job, place=Place.TABS))
        return records.enqueue(self._scope, swarm_id, team, request, self._source.values)

    def _from_here(self, request: RunRequest) -> RunRequest:
        """The request, with the folder, the team file and the terminal of this `up`."""
        return request._replace(
            folder=os.getcwd(),
            file=self._team.settings.file,
            template=self._source.template,
            terminal=self._terminal,
        )

    def _resume(self, run: StoredRun) -> StoredRun:
        if not run.ended_at:
            return run
        values_file = secrets.keep_variables(self._db, self._source.values)
        request = self._from_here(run.request)._replace(values_file=values_file)
        return records.resume(self._scope, run, self._team, request)

    def _is_next(self, run: StoredRun) -> bool:
        db = self._db
        is_first = records.unfinished(db, run.swarm_id)[0].id == run.id
        return is_first and not (_is_queued(run) and members.is_busy(db, run.swarm_id))

    def _start(self, run: StoredRun) -> Iterator[Spawned]:
        """Start the run here, where the person can watch. Its own process then takes over."""
        db = self._db
        team = _with_job(self._team, run.request.prompt)
        state = "has started" if _is_queued(run) else "goes on"
        if _is_queued(run):
            run = records.leave_queue(db, run, team)
        self._say(f"Run {run.id} {state}. To wait for it: swarm run --wait {run.id}")
        try:
            Collector(self._scope, run, team, self._say, scripts.pause).watch_checkout()
            starts = members.open_tabs(self._scope, run, team, self._say)
        except BaseException as error:
            _fail(db, run, str(error) or "It was interrupted.")
            raise
        outcomes = []
        for outcome in team_up.outcomes(db, starts):
            outcomes.append(outcome)
            yield outcome
        try:
            members.require_started(outcomes)
        except SwarmError as error:
            _fail(db, run, str(error))


def _with_job(team: Team, job: str | None) -> Team:
    """The team with this job, or with none, in its entry member's prompt."""
    team = team if job == team.job else team._replace(prompt=job)
    return team._replace(agents=team_up.specs_with_job(team))


def _is_queued(run: StoredRun) -> bool:
    return run.outcome.state is RunState.QUEUED


def _has_begun(run: StoredRun) -> bool:
    return not _is_queued(run)


def _fail(db: Database, run: StoredRun, error: str) -> None:
    records.end(db, run, RunResult(RunState.FAILED, error))
