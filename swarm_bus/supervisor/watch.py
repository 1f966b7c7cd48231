"""Gathering the facts, at next to no cost while nothing changes.

Each time, it asks whether the store has been written, whether each process lives, and when each
session's files last changed. A member's screen and transcript are read only after such a sign,
and now and then in case none was given.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from swarm_bus.delivery import gate, outage, probes, usage
from swarm_bus.errors import Invalid
from swarm_bus.hosts import AGENTS
from swarm_bus.identity.topology import topology_of
from swarm_bus.launch import exits, fallback
from swarm_bus.launch.exits import Cause, Ending
from swarm_bus.model import AlertKind, State
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import (
    Database,
    agent_table,
    alert_table,
    conversation_table,
    delivery_table,
    event_table,
    launch_table,
    lease_table,
    markers,
    message_table,
    task_table,
    team_table,
    vote_table,
)
from swarm_bus.store.conversation_table import Spent
from swarm_bus.supervisor.records import Rows, SwarmFacts, Watched
from swarm_bus.supervisor.rules import RESTART_WINDOW
from swarm_bus.system import config, git, processes
from swarm_bus.system.config import Config
from swarm_bus.util.pace import pause

_ROUTINE = pause(15.0)  # between looks at a member that gives no sign
_RECENT_MESSAGES = 5000
_WHILE_BUSY = pause(3.0)  # between looks at one that gives many
_SIGN_LAG = gate.HOOK_LAG + 1  # for so long after a sign, what it means may not show yet


class _Look(NamedTuple):
    """The last look at a member."""

    at: float
    member: Watched
    traces: Sequence[str]
    """The files that its session writes as it works."""
    seen: gate.Facts

    @property
    def is_hidden(self) -> bool:
        """This process cannot see the member's, or cannot reach its terminal."""
        has_process = bool(self.member.agent.binding.process)
        return self.seen.cut_off or (has_process and self.seen.alive is None)


class Watch:
    """One supervisor's. What it remembers only saves work, or makes a time more exact."""

    def __init__(self, db: Database, swarm_id: int) -> None:
        self.db = db
        self.swarm_id = swarm_id
        self.awake_since = 0.0
        self._config = Config()
        self._rows = Rows()
        self._stamp: object = None
        self._looks: dict[int, _Look] = {}
        self._spent = Spent()
        self._without_price: dict[str, str] = {}
        self._progress_at = 0.0

    @property
    def is_blind(self) -> bool:
        """Whether every living member is hidden from here, as from inside a sandbox."""
        living = [look for look in self._looks.values() if look.member.state is not State.GONE]
        return bool(living) and all(look.is_hidden for look in living)

    def facts(self, now: float) -> SwarmFacts:
        with suppress(Invalid):  # senders are told of a broken file, and the watch goes on
            self._config = config.load(self.db.home)
        stamp = self.db.stamp()
        has_changed = stamp != self._stamp
        if has_changed:
            self._rows = read_rows(self.db, self.swarm_id, every_task=False)
            self._stamp = stamp
        agents = self._rows.agents
        signs = {agent.id: self._last_sign(agent, now) for agent in agents}
        due = [agent for agent in agents if self._is_due(agent, signs[agent.id], now)]
        for agent, seen in zip(due, probes.observe_all(self.db.home, due), strict=True):
            self._looks[agent.id] = self._look(agent, seen.facts, signs[agent.id], now)
        self._looks = {agent.id: self._looks[agent.id] for agent in agents}
        self._excuse_dialogs(now)
        before = self._spent
        if due or has_changed:
            self._count_spending()
            self._progress_at = self._last_progress(now)
        was_spent = before.reaches(self._rows.max_tokens, self._rows.max_cost)
        return SwarmFacts(
            self._rows,
            [self._member(agent, signs[agent.id]) for agent in agents],
            self._config,
            self._spent.tokens,
            self.awake_since,
            self._progress_at,
            is_overspending=was_spent and before.tokens < self._spent.tokens,
            cost=self._spent.cost,
            without_price=self._without_price,
        )

    def _count_spending(self) -> None:
        """Under `max_cost`, this stores the prices by which senders and hooks go."""
        self._spent, self._without_price = Spent(), {}
        has_max_cost = self._rows.max_cost is not None
        if has_max_cost or self._rows.max_tokens is not None:
            self._spent = usage.spent(self.db, self.swarm_id, with_cost=has_max_cost)
        if has_max_cost:
            self._without_price = conversation_table.models_without_price(self.db, self.swarm_id)

    def with_every_task(self, facts: SwarmFacts) -> SwarmFacts:
        """The last facts, with the tasks that they left out. Those stay until the store changes."""
        self._rows = _with_tasks(self.db, self.swarm_id, facts.rows, every_task=True)
        return facts._replace(rows=self._rows)

    def _excuse_dialogs(self, now: float) -> None:
        """A dialog's time does not run while another alert stands for it."""
        rows = self._rows
        approvals = (alert.agent for alert in rows.alerts if alert.kind is AlertKind.APPROVAL)
        asking = {*rows.asking, *approvals}
        for agent_id, look in self._looks.items():
            if look.member.agent.name in asking:
                self._looks[agent_id] = look._replace(member=look.member._replace(since=now))

    def _last_progress(self, now: float) -> float:
        """Finding this out runs git, so it is left until a member may be in a loop."""
        rows = self._rows
        is_held = any(alert.kind is AlertKind.LOOP for alert in rows.alerts)
        most_wakes = max((len(rows.wakes.get(each, ())) for each in rows.undelivered), default=0)
        if not is_held and most_wakes < 2 * self._config.wakes:
            return self._progress_at
        times = [
            task_table.last_move_in(self.db, self.swarm_id),
            message_table.last_from_user(self.db, self.swarm_id, _RECENT_MESSAGES),
            *map(git.committed_at, {agent.cwd for agent in rows.agents if agent.cwd}),
        ]
        return max((at for at in times if at <= now + _SIGN_LAG), default=0)

    def _last_sign(self, agent: Agent, now: float) -> float:
        """When the member last did anything. A time that is yet to come says nothing."""
        look = self._looks.get(agent.id)
        traces = look.traces if look else _traces_of(agent)
        times = [agent.reserved_at, agent.heartbeat, markers.last_work(self.db.home, agent.binding)]
        times += map(_changed_at, traces)
        return max((at for at in times if at <= now + _SIGN_LAG), default=self.awake_since)

    def _is_due(self, agent: Agent, sign: float, now: float) -> bool:
        """Whether the last look at a member may be out of date."""
        look = self._looks.get(agent.id)
        if not look or look.member.agent.binding != agent.binding:
            return True
        age = abs(now - look.at)
        if age >= min(_ROUTINE, self._config.stall_after / 2):
            return True
        if look.member.state is State.GONE:
            return not look.member.ending
        if look.seen.alive and agent.binding.process and processes.is_free(agent.binding.process):
            return True
        is_working = look.member.state is State.BUSY and agent.activity in (State.BUSY, None)
        return look.at < sign + _SIGN_LAG and (age >= _WHILE_BUSY or not is_working)

    def _look(self, agent: Agent, seen: gate.Facts, sign: float, now: float) -> _Look:
        state = gate.state_of(seen)
        if seen.starting and state is State.IDLE:
            state = State.UNKNOWN  # a first-run dialog may yet come
        before = self._looks.get(agent.id)
        since = sign
        if before:
            since = before.member.since if before.member.state is state else now
        member = Watched(agent, state, since, max(sign, since), seen.failure)
        host = AGENTS.get(agent.binding.host or "")
        if state is State.GONE:
            member = self._with_ending(member, before and before.member, now)
        elif host and (seen.failure or agent.binding.outage_since or agent.binding.attached_at):
            member = member._replace(replied_at=host.sessions.replied_at(agent.binding))
        if seen.failure and seen.failure.is_outgrown:
            member = member._replace(new_starts=_new_starts(self.db, agent, now))
        if state in (State.FAILED, State.BLOCKED):
            member = member._replace(prospects=fallback.prospects(self.db, agent))
        return _Look(now, member, _traces_of(agent), seen)

    def _with_ending(self, member: Watched, before: Watched | None, now: float) -> Watched:
        agent = member.agent
        ending = _ending_of(self.db, agent)
        if before and before.ending and before.agent.binding == agent.binding:
            return member._replace(ending=ending, restarts=before.restarts)
        since = now - RESTART_WINDOW
        events = event_table.of_types(self.db, agent.swarm_id, ["restart"], since=since)
        restarts = [
            event.at.timestamp()
            for event in events
            if event.data["name"] == agent.name and event.data["status"]
        ]
        return member._replace(ending=ending, restarts=restarts)

    def _member(self, agent: Agent, sign: float) -> Watched:
        """The member as it was last seen, with what the store and its files say now."""
        member = self._looks[agent.id].member
        member = member._replace(agent=agent, active_at=max(sign, member.since))
        if not agent.binding.outage_since:
            return member
        return member._replace(
            retrying=outage.has_retry_waiting(self.db, agent),
            called_at=delivery_table.last_unread_from_user(self.db, agent),
        )


def read_rows(db: Database, swarm_id: int, *, every_task: bool = True) -> Rows:
    members = agent_table.members(db, swarm_id)
    agents = [agent for agent in members if agent.binding.mode is Mode.AGENT]
    mail = {agent.id: delivery_table.first_undelivered(db, agent) for agent in agents}
    settings = team_table.load(db, swarm_id)
    limits = team_table.limits(db, swarm_id)
    rows = Rows(
        agents=agents,
        undelivered={agent_id: first for agent_id, first in mail.items() if first},
        lease_holders={lease.holder for lease in lease_table.unexpired(db, swarm_id)},
        alerts=alert_table.open_concerns(db, swarm_id),
        asking={each.agent for each in alert_table.waiting_approval(db, swarm_id)},
        sent=message_table.keyed_notices(db, swarm_id),
        is_autonomous=settings.coordination == "autonomous",
        read_only={agent.id for agent in agents if _is_read_only(db, agent)},
        max_tokens=limits.max_tokens,
        max_cost=limits.max_cost,
        votes=vote_table.in_swarm(db, swarm_id, closed=False),
        elsewhere={agent.name for agent in members if agent.binding.machine},
        profiles=agent_table.profiles_in(db, swarm_id),
        topology=topology_of(db, swarm_id),
        wakes=agent_table.wakes_in(db, swarm_id),
    )
    return _with_tasks(db, swarm_id, rows, every_task=every_task)


def _with_tasks(db: Database, swarm_id: int, rows: Rows, *, every_task: bool) -> Rows:
    if every_task:
        tasks = task_table.in_swarm(db, swarm_id, finished=False)
    else:
        tasks = task_table.next_up(db, swarm_id)
    return rows._replace(
        tasks=tasks,
        has_every_task=every_task,
        moved_at=task_table.last_moves(db, swarm_id, tasks),
        declined=task_table.declined(db, swarm_id, tasks),
    )


def _new_starts(db: Database, agent: Agent, now: float) -> list[float] | None:
    last = launch_table.find(db, agent)
    if not (last and last.process == agent.binding.process and exits.waiting_file(last)):
        return None
    events = event_table.of_types(db, agent.swarm_id, ["restart"], since=now - RESTART_WINDOW)
    own = [event for event in events if event.data["name"] == agent.name]
    return [event.at.timestamp() for event in own if not event.data["resumed"]]


def _is_read_only(db: Database, agent: Agent) -> bool:
    launch = launch_table.find(db, agent)
    return bool(launch and launch.settings.spec.get("read_only"))


def _ending_of(db: Database, agent: Agent) -> Ending | None:
    """How a dead member ended, or None while its tab has yet to say.

    Only a tab that still waits gets a restart. Any other was closed by the person or the machine,
    and is opened again only for a run.
    """
    ending = exits.of(db, agent)
    last = launch_table.find(db, agent)
    is_waiting = bool(last and exits.waiting_file(last))
    is_its_tab = bool(last and last.process == agent.binding.process)
    if ending.cause is Cause.UNKNOWN and is_waiting and is_its_tab:
        return None
    has_place = is_waiting or exits.is_in_run_in_tabs(db, agent)
    return ending._replace(should_restart=ending.should_restart and has_place)


def _traces_of(agent: Agent) -> list[str]:
    host = AGENTS.get(agent.binding.host or "")
    return host.sessions.traces(agent.binding) if host else []


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0
