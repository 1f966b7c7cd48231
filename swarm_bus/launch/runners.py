"""Keeping runners, as a tab's keeper keeps an agent.

A runner is started whenever its ticket file appears, and its end is recorded. So the supervisor,
`restart` and `stop` deal with it as with any member that swarm has started.
"""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress

from swarm_bus.errors import SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import open_tabs, spawn, start, turn
from swarm_bus.launch.endings import describe
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.members import life
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, event_table, launch_table
from swarm_bus.system import children, processes, programs

_RUNNER = "swarm_bus.launch.runner"


class _Berth:
    """One member's ticket file, and any runner that has been started from it."""

    def __init__(self, agent: Agent, ticket: str) -> None:
        self.agent = agent
        self.ticket = ticket
        self.runner: subprocess.Popen[bytes] | None = None
        self.output: children.Lines | None = None


class Runners:
    """`hear` gets each note, with the name of its member."""

    def __init__(self, scope: Scope, hear: Callable[[str, turn.Progress], None]) -> None:
        self._scope = scope
        self._db = scope.db
        self._hear = hear
        self._berths: list[_Berth] = []

    def add(self, order: MemberSpec, *, resume: bool) -> None:
        """Make a member. It starts at the next `tend`, and so finds all who were added by then."""
        ticket = start.new_ticket_file(self._db.home)
        started = spawn.start_headless(self._scope, order, ticket, resume=resume)
        self._berths.append(_Berth(started.agent, ticket))

    def members(self) -> list[Agent]:
        """Those who have not left, as they are now."""
        present = agent_table.with_ids(self._db, [berth.agent.id for berth in self._berths])
        return [agent for agent in present if agent.binding.has_runner]

    def tend(self, patience: float) -> None:
        """Start and see out runners, and pass on their notes. If there are none, wait a while."""
        for berth in self._berths:
            if not berth.runner and os.path.exists(berth.ticket):
                self._start(berth)
        children.await_any((berth.output for berth in self._berths if berth.output), patience)
        for berth in self._berths:
            if berth.runner and berth.output:
                self._pass_on(berth, berth.output.take())
                if berth.runner.poll() is not None:
                    self._see_out(berth, berth.runner)

    def disband(self) -> None:
        """End every process, and then the memberships. Conversations and tasks can be resumed."""
        try:
            for berth in self._berths:
                if berth.runner:
                    berth.runner.terminate()  # it clears up even if this process is killed now
            open_tabs.end_leftovers(
                launch_table.find(self._db, each.agent) for each in self._berths
            )
        finally:
            clear_away([berth.ticket for berth in self._berths])
        last_lines = [self._let_go(berth) for berth in self._berths]
        life.remove_together(self._db, self.members(), "its run has ended")
        for berth, lines in zip(self._berths, last_lines, strict=True):
            self._pass_on(berth, lines)

    def _start(self, berth: _Berth) -> None:
        env = start.anonymous(self._scope.caller.env) | {programs.MARK: berth.ticket}
        berth.runner = subprocess.Popen(
            programs.own(_RUNNER, berth.ticket),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the run, which ends its members in order
        )
        assert berth.runner.stdout
        berth.output = children.Lines(berth.runner.stdout)

    def _see_out(self, berth: _Berth, runner: subprocess.Popen[bytes]) -> None:
        open_tabs.end_leftovers([launch_table.find(self._db, berth.agent)])
        RunnerFiles(berth.ticket).remove()
        self._pass_on(berth, self._let_go(berth))
        db = self._db
        with db.write():
            agent = agent_table.by_id(db, berth.agent.id)
            last = launch_table.find(db, berth.agent)
            if not agent or not last or agent.left_at:
                return
            if not last.process or processes.pid_of(last.process) != runner.pid:
                raise SwarmError(f"{agent.name} {describe(runner.returncode)} as it started.")
            if not agent.binding.is_reserved:  # or else it was ended to be restarted
                launch_table.end(db, agent, runner.returncode, None)
                event_table.record(
                    db, agent.swarm_id, "exit", name=agent.name, status=runner.returncode
                )

    def _let_go(self, berth: _Berth) -> list[bytes]:
        """Be done with a runner that has ended, and return the rest of its output."""
        runner, output = berth.runner, berth.output
        berth.runner = berth.output = None
        lines = []
        if runner and output:
            with runner:
                lines = output.rest()
        _forget_tab(self._db, berth.agent)
        return lines

    def _pass_on(self, berth: _Berth, lines: list[bytes]) -> None:
        for line in lines:
            self._hear(berth.agent.name, turn.read_progress(line))


def clear_after_killed(db: Database, swarm_id: int) -> None:
    """End what is left of a crew that was killed, together with its runners."""
    agents = [agent for agent in agent_table.members(db, swarm_id) if agent.binding.has_runner]
    launches = filter(None, (launch_table.find(db, agent) for agent in agents))
    tickets = [last.ticket for last in launches if last.ticket]
    clear_away([ticket for ticket in tickets if start.home_of(ticket).root == db.home.root])
    for agent in agents:
        _forget_tab(db, agent)
    life.remove_together(db, agents, "its run was killed")


def clear_away(tickets: list[str]) -> None:
    """End all that was started from these tickets, and remove their files."""
    if tickets:
        children.end_marked(tickets)
    for ticket in tickets:
        RunnerFiles(ticket).remove()
        with suppress(FileNotFoundError):
            os.unlink(ticket)


def _forget_tab(db: Database, agent: Agent) -> None:
    last = launch_table.find(db, agent)
    if last and last.process and not processes.may_be_alive(last.process):
        launch_table.remove_tab(db, last.process)
