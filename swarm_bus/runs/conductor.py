"""Seeing a run through: it keeps the members, supervises them, and says when it is over."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from swarm_bus.core.text import excerpt, inert
from swarm_bus.delivery import elsewhere, mailbox
from swarm_bus.errors import SwarmError, WaitTimeout
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Kind, LeftOut, RunState
from swarm_bus.runs import judging, looking
from swarm_bus.runs.finishing import Finish, Finisher
from swarm_bus.runs.guests import Guests
from swarm_bus.runs.supervision import Supervision
from swarm_bus.store import agent_table, run_table
from swarm_bus.store.run_table import Outcome, StoredRun
from swarm_bus.system import signals
from swarm_bus.teams.headless.crew import Crew
from swarm_bus.teams.headless.notes import Note
from swarm_bus.teams.merging import notices
from swarm_bus.teams.teamfile import Team
from swarm_bus.teams.worktrees import preparing
from swarm_bus.work import votes

_POLL = 0.02
_NEWS = 160  # characters


class Listeners(NamedTuple):
    progress: Callable[[str], None]
    """Gets lines for the person."""
    raw: Callable[[str, str], None]
    """Gets a member's name, and a line of its program's own output."""


class Conductor:
    """`scope` is that of the run's swarm."""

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
        self._crew = Crew(scope, self._hear)
        self._finisher = Finisher(scope, run, team, self._say, self._pulse)
        self._guests = Guests(scope, run)
        self._supervision = Supervision(scope.db, run.swarm_id, listeners.progress)

    def conduct(self, *, resume: bool, words: str | None = None) -> None:
        """Return once the outcome is stored and no process is left. `words` go to the entry."""
        outcome = Outcome(RunState.FAILED, "It was interrupted.")
        try:
            self._supervision.take_up()
            self._assemble(resume)
            if words:
                self._tell(self._run.entry, words)
            outcome = self._work_and_check()
        except WaitTimeout as error:
            outcome = Outcome(RunState.TIMEOUT, str(error))
        except SwarmError as error:
            outcome = Outcome(RunState.FAILED, str(error))
        except OSError as error:
            outcome = Outcome(RunState.FAILED, f"It could not go on: {error}.")
            raise
        finally:
            with signals.undisturbed(), ExitStack() as steps:  # each is taken, the last first
                steps.callback(self._supervision.give_up)
                steps.callback(run_table.end, self._db, self._run.id, outcome)
                steps.callback(self._guests.dismiss)
                steps.callback(self._crew.disband)

    def _assemble(self, resume: bool) -> None:
        swarm = self._run.swarm
        orders = self._team.agents
        in_worktrees = [order for order in orders if order.worktree]
        broken = preparing.prepare_all(swarm, in_worktrees, self._say, self._wait)
        for name, error in broken.items():
            output = error.output if isinstance(error, preparing.SetupFailed) else ""
            self._quote(output)
            raise SwarmError(f"{name} could not start: {error}")
        self._finisher.watch_checkout()
        for endpoint in self._team.endpoints:
            self._guests.admit(endpoint)
        for order in orders:
            self._crew.add(order, resume=resume)

    def _work_and_check(self) -> Outcome:
        job = self._run.job
        iteration = 1
        asked: set[LeftOut] = set()
        while True:
            finish = self._finish_undisturbed()
            if self._hand_back(finish, asked):
                continue
            if finish.merged:
                notices.tell(self._scope, finish.merged)
            if not finish.problem:
                return finish.outcome()
            self._say(finish.problem)
            self._quote(finish.output)
            if iteration >= job.max_iterations:
                return finish.outcome()
            iteration += 1
            asked.clear()
            self._say(f"Iteration {iteration} of {job.max_iterations}")
            self._tell(self._run.entry, finish.request())

    def _finish_undisturbed(self) -> Finish:
        """Gather and check the work, and do so again for as long as more was done meanwhile."""
        before = self._await_rest()
        while True:
            finish = self._finisher.finish()
            after = self._await_rest()
            if after == before:
                return finish
            self._say("More work was done during the check, so it is run again")
            before = after

    def _await_rest(self) -> object:
        """Once the team has nothing to do, return something that any further work will change."""
        self._await_completion()
        turns = {agent.id: agent.activity_since for agent in self._crew.members()}
        return turns, self._finisher.heads()

    def _hand_back(self, finish: Finish, asked: set[LeftOut]) -> bool:
        """Tell members of work that is left out, if they have not been `asked` already."""
        news = [each for each in finish.omissions if each.request and each.who not in asked]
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
            stamp = db.stamp(), self._supervision.next_tick  # time alone can change the verdict
            if stamp == judged:
                continue
            judged = stamp
            verdict = judging.judge(looking.situation(db, self._run))
            if verdict.reminders or verdict.failure:
                self._supervision.tick()  # which may yet give out a task
                verdict = judging.judge(looking.situation(db, self._run))
            if verdict.failure:
                raise SwarmError(verdict.failure)
            if verdict.is_complete:
                return
            for name, text, key in verdict.reminders:
                remote = elsewhere.doubts_board(db, self._run.swarm_id)  # it quotes a title
                self._tell(name, text, key, remote=remote)
            for vote_id in verdict.votes_to_close:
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
        self._crew.tend(_POLL)

    def _tell(self, name: str, text: str, key: str | None = None, *, remote: bool = False) -> None:
        reader = agent_table.by_name(self._db, self._run.swarm_id, name)
        if reader:
            mailbox.post(self._db, None, [reader], text, kind=Kind.NOTICE, key=key, remote=remote)

    def _hear(self, name: str, note: Note) -> None:
        if note.news:
            self._say(f"{name}: {excerpt(note.news, _NEWS)}")
        if note.line is not None:
            self._listeners.raw(name, note.line)

    def _say(self, line: str) -> None:
        self._listeners.progress(line)

    def _quote(self, output: str) -> None:
        for line in inert(output).splitlines():
            self._say(f"| {line}")
