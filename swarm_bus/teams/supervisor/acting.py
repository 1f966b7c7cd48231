"""Carrying out a plan. The facts are a moment old, so each step checks that it still applies."""

from swarm_bus.core.agent import Agent
from swarm_bus.delivery import elsewhere, handover, liveness, mailbox, outage, questions
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.members import announcing
from swarm_bus.model import AlertKind, Kind, State
from swarm_bus.sharing import board
from swarm_bus.store import Database, agent_table, alert_table, swarm_table
from swarm_bus.store.alert_table import Concern
from swarm_bus.teams import control, restarting
from swarm_bus.teams.supervisor import rules, wording
from swarm_bus.teams.supervisor.facts import Rows
from swarm_bus.teams.supervisor.plan import (
    OTHERS_KINDS,
    Action,
    BeginOutage,
    CloseVote,
    DropQuestions,
    EndLeases,
    EndOutage,
    Give,
    Plan,
    Restart,
    Retry,
    SettleAttached,
    StopTurn,
    Tell,
)
from swarm_bus.work import leases, tasks, votes


def carry_out(db: Database, swarm_id: int, rows: Rows, plan: Plan) -> None:
    """`rows` are those on which the plan was made."""
    own = [alert for alert in rows.alerts if alert.kind not in OTHERS_KINDS]
    stored = {(alert.kind, alert.cause) for alert in own}
    holding = {(concern.kind, concern.cause) for concern in plan.concerns}
    in_store = [action for action in plan.actions if not isinstance(action, Restart | StopTurn)]
    restarts = [action for action in plan.actions if isinstance(action, Restart)]
    if in_store or stored != holding:
        with db.write():
            if swarm_table.name_of(db, swarm_id) is None:
                return
            alert_table.replace(db, swarm_id, own, plan.concerns)
            for action in in_store:
                _apply(db, swarm_id, action)
    in_turns = [action.agent for action in plan.actions if isinstance(action, StopTurn)]
    for agent in in_turns:
        if _is_unchanged(db, agent) and liveness.states(db, [agent]) == [State.BUSY]:
            control.stop_at_limit(db, agent)
    for restart in restarts:
        _restart(db, restart.agent)
    for alert in alert_table.take_unannounced(db, swarm_id):
        announcing.announce(db, alert)


def _apply(db: Database, swarm_id: int, action: Action) -> None:
    """Do what needs only the store. Couriers take any mail from there."""
    if isinstance(action, Tell):
        reader = agent_table.by_name(db, swarm_id, action.name)
        if reader and not reader.left_at and not reader.is_human:  # the person has the alert
            remote = elsewhere.doubts_board(db, swarm_id)  # it may quote a task's title
            text = action.text
            mailbox.post(db, None, [reader], text, kind=Kind.NOTICE, key=action.key, remote=remote)
        return
    if isinstance(action, CloseVote):
        with board.changing_if_possible(db, swarm_id):
            votes.settle(db, swarm_id, action.vote_id, action.dead)
        return
    if not _is_unchanged(db, action.agent):
        return
    match action:
        case EndLeases(agent):
            leases.release(db, agent)
        case DropQuestions(agent):
            questions.clear_from(db, agent)
        case BeginOutage(agent, failed_at, replied_at):
            outage.begin(db, agent, failed_at, replied_at)
        case Retry(agent, key):
            outage.retry(db, agent, key)
        case EndOutage(agent):
            outage.end(db, agent)
        case SettleAttached(agent, was_answered):
            handover.settle_attached(db, agent, was_answered=was_answered)
        case Give(task_id, agent):
            with board.changing_if_possible(db, swarm_id):
                tasks.give(db, task_id, agent)


def _is_unchanged(db: Database, agent: Agent) -> bool:
    now = agent_table.by_id(db, agent.id)
    if not now or now.left_at:
        return False
    return liveness.is_among(now, [agent]) and now.activity_at == agent.activity_at


def _restart(db: Database, agent: Agent) -> None:
    """If that cannot be done, the alert also keeps it from being tried again."""
    try:
        restarting.restart(db, agent)
    except (SwarmError, OSError) as error:
        if isinstance(error, Conflict) and not _is_unchanged(db, agent):
            return  # someone else has seen to it
        text = wording.not_restarted(agent.name, str(error))
        concern = Concern(AlertKind.DIED, rules.death_of(agent), text, agent.name)
        alert_table.raise_once(db, agent.swarm_id, concern)
