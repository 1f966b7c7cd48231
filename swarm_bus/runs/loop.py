"""Seeing a run through: keeping its members, supervising them, and saying when it is over."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox, probes
from swarm_bus.errors import SwarmError, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import exits, spawn
from swarm_bus.launch.runner import TurnProgress
from swarm_bus.launch.runners import Runners
from swarm_bus.members import life
from swarm_bus.model import Kind, LeftOut, RunState, State
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.runs import rules
from swarm_bus.runs.result import Collector, Result
from swarm_bus.runs.rules import RunMember, Situation
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    delivery_table,
    launch_table,
    message_table,
    run_table,
    task_table,
    vote_table,
)
from swarm_bus.store.run_table import RunResult, StoredRun
from swarm_bus.supervisor.loop import TICK, Supervisor
from swarm_bus.system import children, config
from swarm_bus.system.background import Worker
from swarm_bus.teams import Endpoint, Team, merged_branch, up
from swarm_bus.util.text import excerpt, inert
from swarm_bus.work import votes
from swarm_bus.worktrees import setup

_POLL = 0.02
_NEWS = 160  # characters


class Listeners(NamedTuple):
    progress: Callable[[str], None]
    """Gets lines for the person."""
    raw: Callable[[str, str], None]
    """Gets a member's name, and a line of its program's own output."""


class RunLoop:
    """Starts the members, waits until they are idle, and checks. `scope` is the run's swarm."""

    def __init__(
        self, scope: Scope, run: StoredRun, team: Team, timeout: float | None, listeners: Listeners
    ) -> None:
        self._scope = scope
        self._db = scope.db
        self._run = run
        self._team = team
        self._timeout = timeout
        self._began = time.monotonic()
        self._listeners = listeners
        self._runners = Runners(scope.db, scope.caller.env, self._hear)
        self._collector = Collector(scope, run, team, self._say, self._pulse)
        self._endpoints = _Endpoints(scope, run)
        self._supervision = _Supervision(scope.db, run.swarm_id, listeners.progress)

    def run(self, *, resume: bool, prompt: str | None = None) -> None:
        """Return once the outcome is stored and no process is left. `prompt` goes to the entry."""
        outcome = RunResult(RunState.FAILED, "It was interrupted.")
        try:
            self._supervision.begin()
            self._start_members(resume)
            if prompt:
                self._tell(self._run.entry, prompt)
            outcome = self._work_and_check()
        except WaitTimeout as error:
            outcome = RunResult(RunState.TIMEOUT, str(error))
        except SwarmError as error:
            outcome = RunResult(RunState.FAILED, str(error))
        except OSError as error:
            outcome = RunResult(RunState.FAILED, f"It could not go on: {error}.")
            raise
        finally:
            with children.undisturbed(), ExitStack() as steps:  # each is taken, the last first
                steps.callback(self._supervision.end)
                steps.callback(run_table.end, self._db, self._run.id, outcome)
                steps.callback(self._endpoints.remove)
                steps.callback(self._runners.close)

    def _start_members(self, resume: bool) -> None:
        swarm = self._run.swarm
        specs = self._team.agents
        in_worktrees = [spec for spec in specs if spec.worktree]
        broken = setup.prepare_all(swarm, in_worktrees, self._say, self._wait)
        for name, error in broken.items():
            output = error.output if isinstance(error, setup.SetupFailed) else ""
            self._quote(output)
            raise SwarmError(f"{name} could not start: {error}")
        self._collector.watch_checkout()
        for endpoint in self._team.endpoints:
            self._endpoints.register(endpoint)
        for spec in specs:
            spawn.start(self._scope, spec, self._runners, resume=resume)

    def _work_and_check(self) -> RunResult:
        job = self._run.job
        iteration = 1
        asked: set[LeftOut] = set()
        while True:
            result = self._gather_when_idle()
            if self._hand_back(result, asked):
                continue
            if result.merged:
                merged_branch.tell_left_out(self._scope, result.merged)
            if result.branches:
                self._say(
                    f"The work is on {', '.join(result.branches)}. "
                    f"To gather it: swarm merge --swarm {self._run.swarm}"
                )
            if not result.problem:
                return result.outcome()
            self._say(result.problem)
            self._quote(result.output)
            if iteration >= job.max_iterations:
                return result.outcome()
            iteration += 1
            asked.clear()
            self._say(f"Iteration {iteration} of {job.max_iterations}")
            self._tell(self._run.entry, result.request())

    def _gather_when_idle(self) -> Result:
        """Gather and check the work, and do so again for as long as more was done meanwhile."""
        before = self._await_idle()
        while True:
            result = self._collector.collect()
            after = self._await_idle()
            if after == before:
                return result
            self._say("More work was done during the check, so it is run again")
            before = after

    def _await_idle(self) -> object:
        """Once the team has nothing to do, return something that any further work will change."""
        self._await_completion()
        turns = {agent.id: agent.activity_since for agent in self._runners.members()}
        return turns, self._collector.heads()

    def _hand_back(self, result: Result, asked: set[LeftOut]) -> bool:
        """Tell members of work that is left out, if they have not been `asked` already."""
        news = [each for each in result.omissions if each.request and each.who not in asked]
        for omission in news:
            asked.add(omission.who)
            self._say(omission.problem)
            self._tell(omission.who.name, f"The job is not finished. {omission.request}")
        return bool(news)

    def _await_completion(self) -> None:
        """Return once the team has nothing left to do. Raise if it never will."""
        db = self._db
        judged = None
        while True:
            self._pulse()
            stamp = db.stamp(), self._supervision.next_tick  # time alone can change the answer
            if stamp == judged:
                continue
            judged = stamp
            step = rules.judge(situation(db, self._run))
            if step.reminders or step.failure:
                self._supervision.tick()  # which may yet give out a task
                step = rules.judge(situation(db, self._run))
            if step.failure:
                raise SwarmError(step.failure)
            if step.is_complete:
                return
            for name, text, key in step.reminders:
                # The text may quote a task's title.
                remote = plugins.decider(db, self._run.swarm_id).has_untrusted_text()
                self._tell(name, text, key, remote=remote)
            for vote_id in step.votes_to_close:
                votes.close(db, self._run.swarm_id, vote_id)

    def _pulse(self) -> None:
        """Supervise, if that is due, and pause for a moment."""
        self._wait()
        if time.monotonic() >= self._supervision.next_tick:
            self._supervision.tick()

    def _wait(self) -> None:
        if self._db.interrupted:
            raise SwarmError("It was interrupted.")
        if self._timeout is not None and time.monotonic() - self._began >= self._timeout:
            raise WaitTimeout(f"It did not end within {self._timeout:g} s.")
        self._runners.tend(_POLL)

    def _tell(self, name: str, text: str, key: str | None = None, *, remote: bool = False) -> None:
        reader = agent_table.by_name(self._db, self._run.swarm_id, name)
        if reader:
            mailbox.post(self._db, None, [reader], text, kind=Kind.NOTICE, key=key, remote=remote)

    def _hear(self, name: str, heard: TurnProgress) -> None:
        if heard.news:
            self._say(f"{name}: {excerpt(heard.news, _NEWS)}")
        if heard.line is not None:
            self._listeners.raw(name, heard.line)

    def _say(self, line: str) -> None:
        self._listeners.progress(line)

    def _quote(self, output: str) -> None:
        for line in inert(output).splitlines():
            self._say(f"| {line}")


def situation(db: Database, run: StoredRun) -> Situation:
    """What a run is judged on. It is read at one moment, so that no mail is missed on its way."""
    with db.write():
        everyone = agent_table.members(db, run.swarm_id)
        members = [agent for agent in everyone if agent.binding.has_runner]
        endpoints = [agent for agent in everyone if agent.binding.mode is Mode.A2A]
        linked = [agent for agent in everyone if agent.binding.machine]
        has_mail = any(mailbox.wants_waking(db, agent) for agent in members + endpoints)
        tasks = task_table.in_swarm(db, run.swarm_id, finished=False)
        return Situation(
            entry=run.entry,
            members=[*(_member(db, agent) for agent in members), *_unreached(db, endpoints)],
            has_mail=has_mail or any(mailbox.awaits_answers(db, agent) for agent in endpoints),
            tasks=tasks,
            moved_at=task_table.last_moves(db, run.swarm_id),
            alerts=alert_table.open_in(db, run.swarm_id),
            sent=message_table.keyed_notices(db, run.swarm_id),
            votes=vote_table.in_swarm(db, run.swarm_id, closed=False),
            elsewhere={agent.name for agent in linked if not probes.is_away(db, agent)},
        )


def _member(db: Database, agent: Agent) -> RunMember:
    last = launch_table.find(db, agent)
    if last and last.status is not None and not agent.binding.is_reserved:
        ending = exits.of(db, agent)
        return RunMember(agent.name, State.GONE, ending.detail, is_lost=not ending.should_restart)
    failure = agent.binding.failure
    if failure and agent.activity is State.FAILED:
        return RunMember(agent.name, State.FAILED, f"failed: {failure.summary}", failure.is_final)
    return RunMember(agent.name, agent.activity)


def _unreached(db: Database, endpoints: Sequence[Agent]) -> Iterator[RunMember]:
    """Those that have taken no mail for `stall_after`. A courier would go on trying for ever."""
    for agent in endpoints:
        mail = delivery_table.first_undelivered(db, agent)
        waited = time.time() - max(mail.since, agent.joined_at) if mail else 0
        if mail and waited > config.load(db.home).stall_after:
            trouble = f"has not taken its mail ({mail.reason.rstrip('.')})"
            yield RunMember(agent.name, State.GONE, trouble, is_lost=True)


class _Supervision:
    """A supervisor in the run's own process, which ends with it. `say` gets each new alert."""

    def __init__(self, db: Database, swarm_id: int, say: Callable[[str], None]) -> None:
        self._db = db
        self._swarm_id = swarm_id
        self._say = say
        self._worker: Worker | None = None
        self._supervisor: Supervisor | None = None
        self._last_alert = 0
        self.next_tick = 0.0

    def begin(self) -> None:
        """Become the swarm's supervisor, unless one that has outlived a killed run still is."""
        self._worker = Worker.begin(self._db.home, dispatch.supervisor_for(self._swarm_id))
        self._supervisor = Supervisor(self._db, self._worker) if self._worker else None

    def tick(self) -> None:
        if not self._supervisor:
            self.begin()
        self._tick_if_ours()
        self.next_tick = time.monotonic() + TICK
        for alert in alert_table.open_in(self._db, self._swarm_id):
            if alert.id > self._last_alert:
                self._last_alert = alert.id
                self._say(f"Alert: {alert.text}")

    def end(self) -> None:
        self._tick_if_ours()  # clears the alerts about members who are no more
        self._tick_if_ours()  # finds no work, unless the swarm has others
        if self._supervisor and self._worker:
            self._worker.end()

    def _tick_if_ours(self) -> None:
        if self._supervisor and not self._supervisor.tick():
            self._supervisor = None


class _Endpoints:
    """A team's A2A members, which leave with its run unless they were there before."""

    def __init__(self, scope: Scope, run: StoredRun) -> None:
        self._scope = scope
        self._db = scope.db
        self._run = run
        self._names: list[str] = []

    def register(self, endpoint: Endpoint) -> None:
        before = agent_table.by_name(self._db, self._run.swarm_id, endpoint.name)
        failure = up.register(self._scope, self._run.swarm, endpoint).error
        if failure:
            raise SwarmError(f"{endpoint.name} could not be registered: {failure}")
        if not before or before.left_at:
            self._names.append(endpoint.name)

    def remove(self) -> None:
        for agent in agent_table.members(self._db, self._run.swarm_id):
            if agent.name in self._names and agent.binding.mode is Mode.A2A:
                life.remove(self._db, agent, "its run has ended")
