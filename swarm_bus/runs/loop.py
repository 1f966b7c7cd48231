"""Seeing a run through: starting its members, waiting until they are idle, and checking."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from swarm_bus import plugins
from swarm_bus.delivery import dispatch, mailbox, probes, usage
from swarm_bus.errors import SwarmError, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.launch.turns import TurnProgress
from swarm_bus.model import Alert, AlertKind, Kind, LeftOut, RunState, State
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.runs import members, records, rules
from swarm_bus.runs.members import InTabs, Members, WithRunners
from swarm_bus.runs.result import Collector, Result
from swarm_bus.runs.rules import NextStep, RunMember, Situation
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    delivery_table,
    message_table,
    run_table,
    task_table,
    team_table,
    vote_table,
)
from swarm_bus.store.run_table import Place, RunResult, StoredRun
from swarm_bus.supervisor.loop import TICK, Supervisor
from swarm_bus.system import children, config
from swarm_bus.system.background import Worker
from swarm_bus.teams import Team, merged_branch
from swarm_bus.util.text import excerpt
from swarm_bus.work import votes

_NEWS = 160  # characters
_SUPERVISORS_TURN = 2 * TICK + 1  # by then, one in another process has done what it can


def _ignore(*_: str) -> None:
    """Nobody listens."""


class Listeners(NamedTuple):
    progress: Callable[[str], None] = _ignore
    """Gets lines for the person."""
    raw: Callable[[str, str], None] = _ignore
    """Gets a member's name, and a line of its program's own output."""


class _NoLongerOurs(Exception):
    """Another process has ended the run, or sees it through now."""


def await_turn(db: Database, worker: Worker) -> bool:
    """Wait until the worker's run is not behind another or a busy team. False if it has ended."""
    idle_since = time.monotonic()
    while not worker.is_over:
        run = run_table.get(db, worker.job.subject)
        if run.outcome.state is not RunState.QUEUED:
            return not run.ended_at
        is_first = records.unfinished(db, run.swarm_id)[:1] == [run]
        if not is_first or members.is_busy(db, run.swarm_id):
            idle_since = time.monotonic()
        elif time.monotonic() - idle_since >= members.SETTLING:
            return True
        dispatch.revive_supervisors_and_links(db)
        time.sleep(TICK)
    return False


class RunLoop:
    """`scope` is the run's swarm. A run that is not in the foreground has a `worker`."""

    def __init__(
        self,
        scope: Scope,
        run: StoredRun,
        team: Team,
        listeners: Listeners | None = None,
        worker: Worker | None = None,
    ) -> None:
        self._scope = scope
        self._db = scope.db
        self._run = run
        self._listeners = listeners or Listeners()
        self._worker = worker
        is_in_tabs = run.request.place is Place.TABS
        self._members: Members = (
            InTabs(scope, team) if is_in_tabs else WithRunners(scope, team, self._hear)
        )
        self._collector = Collector(scope, run, team, self._say, self._pulse)
        self._supervision = _Supervision(scope.db, run, self._listeners.progress)
        self._stamp: object = None
        self._turns: dict[int, float | None] = {}
        """By each member's id, when its activity last changed."""
        self._verdict: object = None
        self._verdict_since = 0.0

    def run(self) -> None:
        """Return once the outcome is stored, and no runner is left."""
        outcome: RunResult | None = RunResult(RunState.FAILED, "It was interrupted.")
        try:
            self._supervision.begin()
            self._members.prepare(self._run, self._say, self._wait)
            self._collector.watch_checkout()
            self._members.start(self._run, self._say)
            outcome = self._work_and_check()
        except _NoLongerOurs:
            outcome = None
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
                if outcome:
                    steps.callback(records.end, self._db, self._run, outcome)
                steps.callback(self._members.close)

    def _work_and_check(self) -> RunResult:
        request = self._run.request
        iteration = self._run.iteration or 1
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
            members.quote(result.output, self._say)
            if iteration >= request.max_iterations:
                return result.outcome()
            iteration += 1
            asked.clear()
            self._say(f"Iteration {iteration} of {request.max_iterations}")
            with self._db.write():
                run_table.set_iteration(self._db, self._run.id, iteration)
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
        return self._turns, self._collector.heads()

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
            # Time alone can change the answer, and screens are not read at every write.
            is_in_tabs = self._run.request.place is Place.TABS
            stamp = None if is_in_tabs else db.stamp(), self._supervision.next_tick
            if stamp == judged:
                continue
            judged = stamp
            step = self._judge(every_task=False)
            if step.reminders or step.failure:
                self._supervision.tick()  # which may yet give out a task
            if step != NextStep():
                step = self._judge(every_task=True)
            if not self._has_held(step):
                continue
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

    def _judge(self, *, every_task: bool) -> NextStep:
        """The store is read at one moment, so that no mail is missed on its way."""
        with ExitStack() as moment:
            if self._run.request.place is not Place.TABS:  # whose screens take too long to read
                moment.enter_context(self._db.write())
            seen = self._members.look(self._run)
            self._turns = {agent.id: agent.activity_since for agent, _ in seen}
            return rules.judge(situation(self._db, self._run, seen, every_task=every_task))

    def _has_held(self, step: NextStep) -> bool:
        """Whether the step has been the next one for long enough to be taken."""
        verdict = step, self._turns
        if verdict != self._verdict:
            self._verdict, self._verdict_since = verdict, time.monotonic()
        patience = self._members.settling
        if (step.reminders or step.failure) and not self._supervision.is_ours:
            patience = max(patience, _SUPERVISORS_TURN)
        return time.monotonic() - self._verdict_since >= patience

    def _pulse(self) -> None:
        """Supervise, if that is due, and pause for a moment."""
        self._wait()
        if time.monotonic() >= self._supervision.next_tick:
            self._supervision.tick()

    def _wait(self) -> None:
        db = self._db
        request = self._run.request
        if db.interrupted:
            raise SwarmError("It was interrupted.")
        if request.deadline is not None and time.time() >= request.deadline:
            raise WaitTimeout(f"It did not end within {request.timeout:g} s.")
        if self._worker and self._worker.is_over:
            raise _NoLongerOurs
        before, self._stamp = self._stamp, db.stamp()
        if self._stamp != before and run_table.get(db, self._run.id).ended_at:
            raise _NoLongerOurs
        self._members.wait()

    def _tell(self, name: str, text: str, key: str | None = None, *, remote: bool = False) -> None:
        reader = agent_table.by_name(self._db, self._run.swarm_id, name)
        if reader:
            mailbox.add(self._db, None, [reader], text, kind=Kind.NOTICE, key=key, remote=remote)

    def _hear(self, name: str, heard: TurnProgress) -> None:
        if heard.news:
            self._say(f"{name}: {excerpt(heard.news, _NEWS)}")
        if heard.news and heard.line:  # a host's tool call, so there is a reply to price
            usage.load_prices_meanwhile()
        if heard.line is not None:
            self._listeners.raw(name, heard.line)

    def _say(self, line: str) -> None:
        self._listeners.progress(line)


def situation(
    db: Database,
    run: StoredRun,
    seen: Sequence[tuple[Agent, RunMember]],
    *,
    every_task: bool = True,
) -> Situation:
    """What a run is judged on. The tasks that may move next are enough to tell that it goes on."""
    with db.write():
        everyone = agent_table.members(db, run.swarm_id)
        endpoints = [agent for agent in everyone if agent.binding.mode is Mode.A2A]
        linked = [agent for agent in everyone if agent.binding.machine]
        readers = [*(agent for agent, _ in seen), *endpoints]
        has_mail = any(mailbox.wants_waking(db, agent) for agent in readers)
        alerts = alert_table.open_in(db, run.swarm_id)
        has_mail = has_mail or _awaits_person(db, run, alerts)
        if has_mail or any(member.activity is State.BUSY for _, member in seen):
            tasks = []  # they count only once nobody is at work
        elif every_task:
            tasks = task_table.in_swarm(db, run.swarm_id, finished=False)
        else:
            tasks = task_table.next_up(db, run.swarm_id)
        return Situation(
            entry=run.entry,
            members=[*(member for _, member in seen), *_unreached(db, endpoints)],
            has_mail=has_mail or any(mailbox.awaits_answers(db, agent) for agent in endpoints),
            tasks=tasks,
            moved_at=task_table.last_moves(db, run.swarm_id, tasks),
            alerts=alerts,
            sent=message_table.keyed_notices(db, run.swarm_id),
            votes=vote_table.in_swarm(db, run.swarm_id, closed=False),
            elsewhere={agent.name for agent in linked if not probes.is_away(db, agent)},
            outlasts_outages=run.request.place is Place.TABS,
        )


def _awaits_person(db: Database, run: StoredRun, alerts: Sequence[Alert]) -> bool:
    """Whether a member has asked the person something, and `approval_timeout` has yet to pass."""
    asked = [alert.since.timestamp() for alert in alerts if alert.kind is AlertKind.QUESTION]
    if not asked or run.request.place is Place.FOREGROUND:
        return False
    timeout = team_table.load(db, run.swarm_id).approval_timeout
    return max(asked) > max(run.started_at, time.time() - timeout)


def _unreached(db: Database, endpoints: Sequence[Agent]) -> Iterator[RunMember]:
    """Those that have taken no mail for `stall_after`. A courier would go on trying for ever."""
    for agent in endpoints:
        mail = delivery_table.first_undelivered(db, agent)
        waited = time.time() - max(mail.since, agent.joined_at) if mail else 0
        if mail and waited > config.load(db.home).stall_after:
            trouble = f"has not taken its mail ({mail.reason.rstrip('.')})"
            yield RunMember(agent.name, State.GONE, trouble, is_lost=True)


class _Supervision:
    """A run in the foreground is its own supervisor. `say` gets each new alert.

    Any other has one in another process, and each of the two starts the other if it dies.
    """

    def __init__(self, db: Database, run: StoredRun, say: Callable[[str], None]) -> None:
        self._db = db
        self._swarm_id = run.swarm_id
        self._is_in_foreground = run.request.place is Place.FOREGROUND
        self._say = say
        self._worker: Worker | None = None
        self._supervisor: Supervisor | None = None
        self._last_alert = 0
        self.next_tick = 0.0

    @property
    def is_ours(self) -> bool:
        return bool(self._supervisor)

    def begin(self) -> None:
        """Become the swarm's supervisor, unless one that has outlived a killed run still is."""
        if not self._is_in_foreground:
            dispatch.revive(self._db)
            return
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
