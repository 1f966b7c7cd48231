"""A supervisor's tick: look, decide, and act. It runs in a process of its own, or in a run's."""

import time
from contextlib import suppress

from swarm_bus import plugins
from swarm_bus.delivery import brief, dispatch, handover, mailbox, outage, probes, questions
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.launch import control, fallback, spawn
from swarm_bus.members import alerts, approvals
from swarm_bus.model import AlertKind, Kind, State, changes
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, agent_table, alert_table, run_table, swarm_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.supervisor import rules, texts
from swarm_bus.supervisor.records import (
    OTHERS_KINDS,
    Action,
    BeginOutage,
    CloseVote,
    Decisions,
    DropQuestions,
    EndLeases,
    EndOutage,
    FallBack,
    Give,
    RestartMember,
    Retry,
    Rows,
    SettleMailWithPrompt,
    StopTurn,
    Tell,
)
from swarm_bus.supervisor.watch import Watch, read_rows
from swarm_bus.system import background, processes
from swarm_bus.system.background import Worker
from swarm_bus.util.pace import pause
from swarm_bus.work import leases, votes

TICK = pause(2.0)
_SLEPT = 5.0  # the clock is this far out between ticks only if the machine has slept
_TRIAL = 60.0  # before one that cannot see its members makes way for another, which may see them


class Supervisor:
    """One worker's time as a swarm's supervisor."""

    def __init__(self, db: Database, worker: Worker) -> None:
        self._db = db
        self._worker = worker
        self._swarm_id = worker.job.subject
        self._watch = Watch(db, self._swarm_id)
        self._trial_ends = time.monotonic() + _TRIAL
        self._rested_at = time.time()

    def tick(self) -> bool:
        """Look, decide and act. Returns False once the job is no longer this worker's."""
        db = self._db
        now = time.time()
        if not -_SLEPT < now - self._rested_at < TICK + _SLEPT:
            self._watch.awake_since = now
        began = time.monotonic()
        db.require_in_place()
        if not self._keep_run_going():
            return True
        approvals.clear_abandoned(db, self._swarm_id)
        facts = self._watch.facts(now)
        decisions = rules.decide(facts, now)
        if rules.needs_every_task(facts, decisions):
            facts = self._watch.with_every_task(facts)
            decisions = rules.decide(facts, now)
        if self._worker.is_over:  # looking takes a while, and a successor would do the same
            return False
        _carry_out(db, self._swarm_id, facts.rows, decisions)
        if decisions.is_finished and self._retire(facts.rows):
            return False
        dispatch.revive_couriers(db)
        dispatch.revive_plugins(db)
        dispatch.revive_keepers(db.home)
        self._worker.declare(able=began < self._trial_ends or not self._watch.is_blind)
        self._rested_at = now + time.monotonic() - began
        return True

    def _keep_run_going(self) -> bool:
        """Start the process of the swarm's run if that has died.

        Returns False until it is back. It brings back the members too, with the run's variables.
        """
        db = self._db
        for ended in swarm_table.runs_with_news(db, self._swarm_id):
            dispatch.revive_notification(db, ended)
        run_id = swarm_table.runs_wanting_process(db).get(self._swarm_id)
        if run_id is None:
            return True
        background.ensure(db.home, dispatch.run_for(run_id))
        run = run_table.running_in(db, self._swarm_id)
        return not run or run.id != run_id or processes.may_be_alive(run.process)

    def _retire(self, decided_on: Rows) -> bool:
        """Give the job up and return True, unless the rows have changed since the decision.

        Both happen under the write lock, so whoever next changes the rows finds the job free.
        """
        with self._db.write():
            if read_rows(self._db, self._swarm_id) != decided_on:
                return False
            if self._swarm_id in swarm_table.runs_wanting_process(self._db):
                return False
            if swarm_table.runs_with_news(self._db, self._swarm_id):
                return False
            swarm_table.end_watch(self._db, self._swarm_id)
            self._worker.end()
        return True


def _carry_out(db: Database, swarm_id: int, rows: Rows, decisions: Decisions) -> None:
    """The decisions were made on `rows` a moment ago, so each step checks that it still applies."""
    own = [alert for alert in rows.alerts if alert.kind not in OTHERS_KINDS]
    stored = {(alert.kind, alert.cause) for alert in own}
    holding = {(concern.kind, concern.cause) for concern in decisions.concerns}
    on_programs = RestartMember | FallBack | StopTurn
    in_store = [action for action in decisions.actions if not isinstance(action, on_programs)]
    restarts = [action for action in decisions.actions if isinstance(action, RestartMember)]
    if in_store or stored != holding:
        with db.write():
            if swarm_table.name_of(db, swarm_id) is None:
                return
            alert_table.replace(db, swarm_id, own, decisions.concerns)
            for action in in_store:
                _apply(db, swarm_id, action)
    in_turns = [action.agent for action in decisions.actions if isinstance(action, StopTurn)]
    for agent in in_turns:
        if _is_unchanged(db, agent) and probes.states(db, [agent]) == [State.BUSY]:
            control.stop_at_limit(db, agent)
    for restart in restarts:
        _restart(db, *restart)
    for change in decisions.actions:
        if isinstance(change, FallBack) and _is_unchanged(db, change.agent):
            with suppress(Conflict):  # someone else has seen to it
                fallback.change(db, *change)
    for alert in alert_table.take_unannounced(db, swarm_id):
        alerts.announce(db, alert)


def _apply(db: Database, swarm_id: int, action: Action) -> None:
    """Do what needs only the store. Couriers take any mail from there."""
    if isinstance(action, Tell):
        reader = agent_table.by_name(db, swarm_id, action.name)
        if reader and not reader.left_at and not reader.is_human:  # the person has the alert
            # The text may quote a task's title.
            remote = plugins.decider(db, swarm_id).has_untrusted_text()
            text = action.text
            mailbox.add(db, None, [reader], text, kind=Kind.NOTICE, key=action.key, remote=remote)
        return
    if isinstance(action, CloseVote):
        plugins.decider(db, swarm_id).propose(votes.closing(db, action.vote_id, action.dead))
        return
    if not _is_unchanged(db, action.agent):
        return
    match action:
        case EndLeases(agent):
            leases.release(db, agent)
        case DropQuestions(agent):
            questions.clear_from(db, agent)
        case BeginOutage(agent, failure, replied_at):
            outage.begin(db, agent, failure, replied_at)
        case Retry(agent, key):
            outage.retry(db, agent, key)
        case EndOutage(agent):
            outage.end(db, agent)
        case SettleMailWithPrompt(agent, was_answered):
            handover.settle_mail_with_prompt(db, agent, was_answered=was_answered)
        case Give(task_id, agent):
            change = changes.Change(None, time.time(), changes.Give(task_id, agent.name))
            plugins.decider(db, swarm_id).propose(change)


def _is_unchanged(db: Database, agent: Agent) -> bool:
    now = agent_table.by_id(db, agent.id)
    if not now or now.left_at:
        return False
    return probes.is_among(now, [agent]) and now.activity_at == agent.activity_at


def _restart(db: Database, agent: Agent, has_outgrown: bool) -> None:
    """If that cannot be done, the alert also keeps it from being tried again."""
    try:
        started = spawn.restart(db, agent, fresh=has_outgrown)
        if has_outgrown:
            job = brief.request(db, agent, but=started.first_turn.prompt or "")
            mailbox.notify(db, started.agent, "\n".join([texts.NEW_CONVERSATION, *job]))
    except (SwarmError, OSError) as error:
        if isinstance(error, Conflict) and not _is_unchanged(db, agent):
            return  # someone else has seen to it
        text = texts.not_restarted(agent.name, str(error))
        concern = Concern(AlertKind.DIED, rules.death_of(agent), text, agent.name)
        alert_table.raise_once(db, agent.swarm_id, concern)
