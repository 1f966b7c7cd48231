"""The process of a member with no terminal: it waits for a reason, and then has a turn taken.

Its one argument is a ticket file. Its input is a pipe from its crew, and so ends even if that is
killed. It then ends too, with all that it has started.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from threading import Thread

from swarm_bus.delivery import budget, gate, mailbox, outage, router
from swarm_bus.errors import SwarmError
from swarm_bus.hosts import HOSTS
from swarm_bus.launch import start, turn
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.launch.turn import Custom, Hosted, Program, Result
from swarm_bus.model import State
from swarm_bus.model.agent import Agent, Failure
from swarm_bus.store import Database, agent_table, launch_table, run_table, secrets
from swarm_bus.worktrees import edits

_PATIENCE = 1.0  # time alone can end a wait, as when a budget fills up again


class Runner:
    def __init__(self, db: Database, ticket: start.Ticket, kit: RunnerFiles) -> None:
        self._db = db
        self._ticket = ticket
        agent = agent_table.reload(db, ticket.agent_id)
        last = launch_table.find(db, agent)
        assert last  # redeeming the ticket has written to it
        host = HOSTS.get(agent.binding.host or "")
        needs = db, ticket, last.recipe, kit
        self._program: Program = Hosted(*needs, host) if host else Custom(*needs)
        self._process = agent.binding.process
        self._waits_for: str | None = None

    def serve(self) -> None:
        """Take turns for as long as this process is the member."""
        agent = self._member()
        if agent and self._ticket.prompt is not None:
            self._turn(agent, self._ticket.prompt)
        elif agent:
            agent_table.set_activity(self._db, agent, State.IDLE)
        while True:
            for _ in self._db.changes(_PATIENCE):
                agent = self._member()
                if not agent:
                    return
                if self._is_called(agent):
                    budget.spend(self._db, agent)
                    self._turn(agent, None)
                    break

    def _member(self) -> Agent | None:
        agent = agent_table.by_id(self._db, self._ticket.agent_id)
        is_own = agent and not agent.left_at and agent.binding.process == self._process
        return agent if is_own else None

    def _is_called(self, agent: Agent) -> bool:
        """Whether mail waits that may start a turn now."""
        if not mailbox.wants_waking(self._db, agent):
            return False
        with mailbox.locked(self._db, agent, _PATIENCE):  # which frees a killed hook's claim
            verdict = gate.decide(router.survey(self._db, agent).facts)
        if verdict.route is not gate.Route.WAKE:
            self._explain(agent, verdict.reason)
            return False
        self._waits_for = None
        return bool(mailbox.queued(self._db, agent, 1))

    def _explain(self, agent: Agent, reason: str) -> None:
        """Say why its mail waits: to the senders, and once to the person."""
        mailbox.explain(self._db, agent, reason)
        if reason != self._waits_for and agent.activity is not State.FAILED:
            turn.tell_progress(turn.Progress(f"has mail that must wait ({reason})"))
        self._waits_for = reason

    def _turn(self, agent: Agent, words: str | None) -> None:
        agent_table.set_activity(self._db, agent, State.BUSY)
        turn.tell_progress(turn.Progress("is working"))
        try:
            with edits.noting(self._db, agent) as self._program.deeds:
                result = self._program.take_turn(agent, words)
        except (SwarmError, OSError) as error:
            result = Result(failure=Failure(time.time(), str(error), is_final=True))
        result = secrets.mask(self._db.home).record(result)
        if result.failure:
            turn.tell_progress(turn.Progress(f"failed: {result.failure.summary}"))
        else:
            turn.tell_progress(
                turn.Progress(f"says: {result.answer}" if result.answer else "says nothing")
            )
        self._record(result)

    def _record(self, result: Result) -> None:
        db = self._db
        with db.write():
            agent = self._member()
            if not agent:
                return
            if result.failure:
                agent_table.set_failure(db, agent, result.failure)
                agent_table.set_activity(db, agent, State.FAILED)
                outage.withdraw_retry(db, agent, "that try has failed")  # before its hooks ran
                return
            if result.answer:
                run_table.set_answer(db, agent, result.answer)
            agent_table.set_activity(db, outage.end(db, agent), State.IDLE)


def main() -> None:
    path = sys.argv[1]
    kit = RunnerFiles(path)
    signal.signal(signal.SIGTERM, _exit_once)
    Thread(target=_end_with_crew, args=[path], daemon=True).start()
    try:
        ticket = start.redeem(path)
        with Database(start.home_of(path)) as db:
            Runner(db, ticket, kit).serve()
    except (SwarmError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(start.FAILED)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        kit.end_programs()
        kit.remove()


def _exit_once(number: int, _: object) -> None:
    """A second signal must not cut the clearing up short."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def _end_with_crew(ticket: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    with suppress(FileNotFoundError):  # it is still there if this has only just started
        os.unlink(ticket)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
