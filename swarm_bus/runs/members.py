"""A run's members, with runners or in tabs: starting them, looking at them, and letting them go."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from swarm_bus import plugins
from swarm_bus.delivery import gate, mailbox, probes, usage
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import control, exits, fallback, runners, spawn, stop
from swarm_bus.launch.runners import Runners
from swarm_bus.launch.turns import TurnProgress
from swarm_bus.members import life
from swarm_bus.model import RunState, Spawned, Stage, State
from swarm_bus.model.agent import HUMAN, Agent, Failure, Mode
from swarm_bus.model.changes import Cancel, Change
from swarm_bus.runs import records
from swarm_bus.runs.rules import RunMember
from swarm_bus.store import Database, agent_table, launch_table, run_table, task_table
from swarm_bus.store.run_table import Place, StoredRun
from swarm_bus.system import scripts
from swarm_bus.teams import Endpoint, Team, up
from swarm_bus.util.text import inert, one_line
from swarm_bus.worktrees import renewal, setup

_POLL = 0.02
_POLL_TABS = 0.2
_END_OF_OUTPUT = 300  # characters
SETTLING = 3.0
"""Between a prompt and its turn, a member in a tab can look idle for a moment."""

Say = Callable[[str], None]


class Members(ABC):
    """`scope` is the run's swarm."""

    settling = 0.0
    """For how long they have to look idle, before that is believed."""

    def __init__(self, scope: Scope, team: Team) -> None:
        self._scope = scope
        self._db = scope.db
        self._team = team

    @abstractmethod
    def prepare(self, run: StoredRun, say: Say, pulse: scripts.Pulse) -> None:
        """Do whatever has to come before `start`."""

    @abstractmethod
    def start(self, run: StoredRun, say: Say) -> None:
        """Start them in new conversations or, if the run has begun before, where they were."""

    @abstractmethod
    def look(self, run: StoredRun) -> list[tuple[Agent, RunMember]]:
        """Those who have not left, as they are now."""

    @abstractmethod
    def wait(self) -> None:
        """Pause for a moment."""

    @abstractmethod
    def close(self) -> None:
        """This process has done with the run."""


class WithRunners(Members):
    """They live as long as the run's process. `hear` gets a member's name and its progress."""

    def __init__(self, scope: Scope, team: Team, hear: Callable[[str, TurnProgress], None]) -> None:
        super().__init__(scope, team)
        self._runners = Runners(scope.db, scope.caller.env, hear)
        self._endpoints: list[str] = []
        """The team's A2A members that leave with the run, since they were not there before."""

    def prepare(self, run: StoredRun, say: Say, pulse: scripts.Pulse) -> None:
        runners.clear_after_killed(self._db, run.swarm_id)
        records.take_over(self._db, run)
        specs = records.on_base(self._team, run).agents
        if not run.iteration:
            renewal.renew(run.swarm, specs, say, in_use=up.live(self._scope))
        broken = setup.prepare_all(run.swarm, [spec for spec in specs if spec.worktree], say, pulse)
        for name, error in broken.items():
            output = error.output if isinstance(error, setup.SetupFailed) else ""
            quote(output, say)
            raise _not_started(
                name, str(error), "" if run.request.place is Place.FOREGROUND else output
            )

    def start(self, run: StoredRun, say: Say) -> None:
        for endpoint in self._team.endpoints:
            self._register(run, endpoint)
        with spawn.Lineup(self._scope) as lineup:
            add = partial(lineup.add, launcher=self._runners, resume=bool(run.iteration))
            for launch in [add(spec) for spec in self._team.agents]:
                launch()
        run_table.set_iteration(self._db, run.id, run.iteration or 1)

    def look(self, run: StoredRun) -> list[tuple[Agent, RunMember]]:
        return [(agent, self._member(agent)) for agent in runners.of_runs(self._db, run.swarm_id)]

    def wait(self) -> None:
        self._runners.tend(_POLL)

    def close(self) -> None:
        try:
            self._runners.close()
        finally:
            for name in self._endpoints:
                agent = agent_table.find(self._db, self._scope.swarm_name(), name)
                if agent and not agent.left_at and agent.binding.mode is Mode.A2A:
                    life.remove(self._db, agent, "its run has ended")

    def _register(self, run: StoredRun, endpoint: Endpoint) -> None:
        before = agent_table.by_name(self._db, run.swarm_id, endpoint.name)
        failure = up.register(self._scope, run.swarm, endpoint).error
        if failure:
            raise SwarmError(f"{endpoint.name} could not be registered: {failure}")
        if not before or before.left_at:
            self._endpoints.append(endpoint.name)

    def _member(self, agent: Agent) -> RunMember:
        last = launch_table.find(self._db, agent)
        has_ended = last and last.status is not None and not agent.binding.is_reserved
        state = State.GONE if has_ended else agent.activity
        return _run_member(self._db, agent, state, agent.binding.failure)


class InTabs(Members):
    """They are a standing team, which outlasts the run and its process. Some may have no tab."""

    settling = SETTLING

    def prepare(self, run: StoredRun, say: Say, pulse: scripts.Pulse) -> None:
        if not run.iteration:
            records.take_over(self._db, run)

    def start(self, run: StoredRun, say: Say) -> None:
        with up.one_at_a_time(self._scope):
            up.check_room(self._scope, self._team, run.request.terminal)
            starts = open_tabs(self._scope, run, self._team, say)
            records.take_over(self._db, run)
            require_started(list(up.outcomes(self._db, starts)))

    def look(self, run: StoredRun) -> list[tuple[Agent, RunMember]]:
        return _in_tabs(self._db, run.swarm_id)

    def wait(self) -> None:
        time.sleep(_POLL_TABS)

    def close(self) -> None:
        """The tabs stay."""


def open_tabs(scope: Scope, run: StoredRun, team: Team, say: Say) -> list[up.Start]:
    """Start a run's members: all of them anew, or those who are missing if it has begun before."""
    db = scope.db

    def pulse() -> None:
        if run_table.get(db, run.id).ended_at:
            raise Conflict(f"Run {run.id} was ended before its members had started.")
        scripts.pause()

    pulse()
    if run.iteration:
        return up.start(scope, team, run.request.terminal, say, pulse=pulse)
    earlier = [each for each in run_table.every(db, run.swarm_id) if each.id < run.id]
    begun = [each for each in earlier if each.iteration and each.request.place is Place.TABS]
    if begun and begun[-1].outcome.state is not RunState.DONE:
        _drop_work(db, begun[-1])
    team = records.on_base(team, run)
    renewal.renew(run.swarm, team.agents, say)
    starts = up.start(
        scope, team, run.request.terminal, say, fresh=True, everyone=True, pulse=pulse
    )
    if not any(isinstance(each, Spawned) and each.error for each in starts):
        run_table.set_iteration(db, run.id, 1)
    return starts


def require_started(outcomes: Sequence[Spawned]) -> None:
    for each in outcomes:
        if each.error:
            raise _not_started(each.name, each.error, each.output)


def _not_started(name: str, error: str, output: str | None) -> SwarmError:
    """`output` is what `setup` wrote, where nobody may have been watching."""
    said = f" It said: {one_line(output[-_END_OF_OUTPUT:])}" if output else ""
    return SwarmError(f"{name} could not start: {error}{said}")


def is_busy(db: Database, swarm_id: int) -> bool:
    """Whether a team in tabs has a member in a turn, or about to be."""
    is_spent = usage.is_spent(db, swarm_id)
    return any(
        member.activity in (State.BUSY, None)
        or (member.activity is State.IDLE and not is_spent and mailbox.wants_waking(db, agent))
        for agent, member in _in_tabs(db, swarm_id)
        if _shows_turns(agent)
    )


def halt(db: Database, run: StoredRun) -> None:
    """Stop a team's work on a run in tabs. A member that Escape cannot reach is stopped."""
    _drop_work(db, run)
    for agent, member in _in_tabs(db, run.swarm_id):
        if _shows_turns(agent) and member.activity in (State.BUSY, None):
            try:
                control.interrupt(db, agent)
            except SwarmError:
                if launch_table.find(db, agent):  # the person's own session is theirs to end
                    with suppress(SwarmError):  # it has ended meanwhile
                        stop.stop(db, agent)
    _drop_work(db, run)  # what they added before they stopped


def quote(output: str, say: Say) -> None:
    for line in inert(output).splitlines():
        say(f"| {line}")


def _drop_work(db: Database, run: StoredRun) -> None:
    """Cancel the tasks and withdraw the mail that a run has left, but for the person's own."""
    why = f"run {run.id} has ended"
    with db.write():
        for task in task_table.in_swarm(db, run.swarm_id, finished=False):
            if task.creator != HUMAN:
                person = agent_table.human(db, run.swarm_id)
                change = Change(person.name, time.time(), Cancel(task.id, why))
                plugins.decider(db, run.swarm_id).propose(change)
    for agent in agent_table.past_and_present(db, run.swarm_id):
        if launch_table.find(db, agent):
            unread = mailbox.messages_of(mailbox.unread(db, agent))
            own = [each for each in unread if not each.from_user]
            mailbox.advance(db, agent, own, Stage.FAILED, f"withdrawn: {why}")


def _in_tabs(db: Database, swarm_id: int) -> list[tuple[Agent, RunMember]]:
    """The members that swarm has started, and the run's own."""
    run = run_table.running_in(db, swarm_id)
    names = run_table.answers(db, run.id) if run else {}
    agents = [
        agent
        for agent in agent_table.members(db, swarm_id)
        if agent.binding.mode is Mode.AGENT
        and (agent.name in names or launch_table.find(db, agent))
    ]
    seen = probes.observe_all(db.home, agents)
    pairs = zip(agents, seen, strict=True)
    return [(agent, _in_tab(db, agent, observed.facts)) for agent, observed in pairs]


def _in_tab(db: Database, agent: Agent, facts: gate.Facts) -> RunMember:
    state = gate.state_of(facts)
    if state in (State.GONE, State.FAILED):
        return _run_member(db, agent, state, facts.failure)
    if agent.binding.is_reserved or (facts.starting and not agent.hooked):
        return RunMember(agent.name, None)
    is_idle = state is State.IDLE or not _shows_turns(agent)
    return RunMember(agent.name, State.IDLE if is_idle else State.BUSY)


def _shows_turns(agent: Agent) -> bool:
    """A custom program in a tab does not."""
    return bool(agent.binding.host or agent.binding.has_runner)


def _run_member(
    db: Database, agent: Agent, state: State | None, failure: Failure | None
) -> RunMember:
    if state is State.GONE:
        ending = exits.of(db, agent)
        return RunMember(agent.name, state, ending.detail, is_lost=not ending.should_restart)
    if state is State.FAILED and failure:
        is_lost = failure.needs_person and not fallback.prospects(db, agent).outlives(failure)
        return RunMember(agent.name, state, f"failed: {failure.summary}", is_lost)
    return RunMember(agent.name, State.BUSY if state is State.BLOCKED else state)
