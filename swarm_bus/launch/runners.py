"""Running members with no terminal. Each has a `runner`.

Their keeper is the run's process or, for a standing team, `runner_keeper`.
A runner is started whenever its start file appears. So the supervisor, `restart` and `stop` deal
with it as with a member in a tab.
"""

import os
import subprocess
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from swarm_bus.errors import SwarmError
from swarm_bus.hosts.base.commands import Options
from swarm_bus.launch import exits
from swarm_bus.launch.launcher import Launcher, StartFile, anonymous, home_of
from swarm_bus.launch.runner import read_progress
from swarm_bus.launch.runner_files import RunnerFiles
from swarm_bus.launch.turns import TurnProgress
from swarm_bus.members import life
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, launch_table, secrets, swarm_table
from swarm_bus.system import children, processes, programs
from swarm_bus.util.secrets import without_forge

_RUNNER = "swarm_bus.launch.runner"
_KEPT_NEWS = 50


class _Member:
    """One member's start file, and any runner that has been started from it."""

    def __init__(self, agent: Agent, path: str) -> None:
        self.agent = agent
        self.start_file = path
        self.runner: subprocess.Popen[bytes] | None = None
        self.output: children.Lines | None = None
        self.news: deque[str] = deque(maxlen=_KEPT_NEWS)
        """The latest of its runner's, which stand for a last screen."""


class Runners(Launcher):
    """Runners get the variables of `env`. `hear` gets a member's name, and its progress."""

    def __init__(
        self,
        db: Database,
        env: Mapping[str, str],
        hear: Callable[[str, TurnProgress], None] = lambda name, progress: None,
    ) -> None:
        self._db = db
        self._env = env
        self._hear = hear
        self._members: list[_Member] = []

    def add_arguments(
        self, agent: Agent, start: StartFile, options: Callable[[], Options]
    ) -> StartFile:
        return start.for_runner(agent)

    def open(self, agent: Agent, path: str) -> None:
        """It starts at the next `tend`, and so finds all who were added by then."""
        self._members.append(_Member(agent, path))

    def keep_only(self, wanted: Mapping[str, Agent]) -> None:
        """Look after these, by their start files. One that has left may still finish its turn."""
        self._members = [each for each in self._members if each.runner or each.start_file in wanted]
        for member in self._members:
            if member.runner and not agent_table.by_id(self._db, member.agent.id):
                member.runner.terminate()  # its swarm was reset or deleted
        known = {member.start_file for member in self._members}
        self._members += [_Member(wanted[path], path) for path in wanted if path not in known]

    def count_running(self) -> int:
        return sum(bool(member.runner) for member in self._members)

    def members(self) -> list[Agent]:
        """Those who have not left, as they are now."""
        present = agent_table.with_ids(self._db, [member.agent.id for member in self._members])
        return [agent for agent in present if agent.binding.has_runner]

    def tend(self, patience: float) -> None:
        """Start runners, record their exits and pass on their progress, or else wait a while."""
        for member in self._members:
            if not member.runner and os.path.exists(member.start_file):
                self._start(member)
        children.await_any((member.output for member in self._members if member.output), patience)
        for member in self._members:
            if member.runner and member.output:
                self._pass_on(member, member.output.take())
                if member.runner.poll() is not None:
                    self._after_exit(member, member.runner)

    def close(self) -> None:
        """End every process, and then the memberships. Conversations and tasks can be resumed."""
        try:
            for member in self._members:
                if member.runner:
                    member.runner.terminate()  # it clears up even if this process is killed now
            exits.end_leftovers(launch_table.find(self._db, each.agent) for each in self._members)
        finally:
            _clear_away([member.start_file for member in self._members])
        last_lines = [self._let_go(member) for member in self._members]
        life.remove_together(self._db, self.members(), "its run has ended")
        for member, lines in zip(self._members, last_lines, strict=True):
            self._pass_on(member, lines)

    def _start(self, member: _Member) -> None:
        env = without_forge(anonymous(self._env)) | {programs.MARK: member.start_file}
        member.runner = subprocess.Popen(
            programs.own(_RUNNER, member.start_file),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the run, which ends its members in order
        )
        assert member.runner.stdout
        member.output = children.Lines(member.runner.stdout)

    def _after_exit(self, member: _Member, runner: subprocess.Popen[bytes]) -> None:
        agent = agent_table.by_id(self._db, member.agent.id)
        last = launch_table.find(self._db, member.agent)
        took_name = last and last.process and processes.pid_of(last.process) == runner.pid
        self._pass_on(member, self._let_go(member))
        news = secrets.mask(self._db.home, self._env)("\n".join(member.news)) or None
        member.news.clear()
        if not (took_name and exits.record(self._db, member.start_file, runner.returncode, news)):
            exits.end_leftovers([last])
        RunnerFiles(member.start_file).remove()
        if agent and last and not agent.left_at and not took_name:
            with suppress(FileNotFoundError):  # or it would be started again and again
                os.unlink(member.start_file)
            raise SwarmError(f"{agent.name} {exits.describe(runner.returncode)} as it started.")

    def _let_go(self, member: _Member) -> list[bytes]:
        """Be done with a runner that has ended, and return the rest of its output."""
        runner, output = member.runner, member.output
        member.runner = member.output = None
        lines = []
        if runner and output:
            with runner:
                lines = output.rest()
        forget_tab(self._db, member.agent)
        return lines

    def _pass_on(self, member: _Member, lines: list[bytes]) -> None:
        for line in lines:
            progress = read_progress(line)
            if progress.news:
                member.news.append(progress.news)
            self._hear(member.agent.name, progress)


def of_runs(db: Database, swarm_id: int) -> list[Agent]:
    """The members whose runners are a run's own, and not a standing team's."""
    return [each for each in agent_table.members(db, swarm_id) if swarm_table.is_of_run(db, each)]


def clear_after_killed(db: Database, swarm_id: int) -> None:
    """End what is left of a run that was killed, together with its runners."""
    agents = of_runs(db, swarm_id)
    launches = filter(None, (launch_table.find(db, agent) for agent in agents))
    paths = [last.start_file for last in launches if last.start_file]
    _clear_away([path for path in paths if home_of(path).root == db.home.root])
    for agent in agents:
        forget_tab(db, agent)
    life.remove_together(db, agents, "its run was killed")


def _clear_away(paths: list[str]) -> None:
    """End all that was started from these files, and remove them."""
    if paths:
        children.end_marked(paths)
    for path in paths:
        RunnerFiles(path).remove()
        with suppress(FileNotFoundError):
            os.unlink(path)


def forget_tab(db: Database, agent: Agent) -> None:
    last = launch_table.find(db, agent)
    if last and last.process and not processes.may_be_alive(last.process):
        launch_table.remove_tab(db, last.process)
