"""A member's life: every way in which a name changes hands, and what goes with it.

    Step       When                                     Unread mail  Tasks     Leases
    take_name  join, spawn, up, register-a2a            passed on    kept      end (1)
    renew      restart                                  kept         kept      kept
    occupy     the program starts in a reserved name    kept         kept      kept
    remove     leave, reap, down, a start that failed   waits (2)    reopened  end

(1) Unless the same program joins again. (2) For the name's next holder; its senders are told.
A member that swarm starts again gets back those of its tasks that are still open (`teams/`).

Two things happen in the layers below, since any command may come upon them, and neither moves a
name. A resumed conversation keeps everything, and only gets a new binding (`identity/caller.py`).
A dead member loses its tasks or its leases once another member wants them (`work/`).
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from swarm_bus import plugins
from swarm_bus.delivery import brief, dispatch, mailbox, probes, questions
from swarm_bus.errors import Conflict, SwarmError
from swarm_bus.hosts import AGENTS
from swarm_bus.identity import permissions
from swarm_bus.identity.scope import Scope
from swarm_bus.model.agent import HUMAN, Agent, Binding, Mode, Pane, names_human
from swarm_bus.store import (
    Database,
    agent_table,
    delivery_table,
    launch_table,
    secrets,
    swarm_table,
    tokens,
)
from swarm_bus.system import processes
from swarm_bus.terminals import labels
from swarm_bus.util.limits import name_key, valid_label, valid_name

_NAMES = "Ash Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Willow Yew"


# Joining: which name the caller gets, and who has to make way


def join(
    scope: Scope,
    name: str | None,
    binding: Binding,
    *,
    description: str | None,
    root: str | None,
    force: bool,
) -> Agent:
    """With no name, the caller keeps the one that it has, or is given one."""
    db = scope.db
    if name is None:
        name = scope.caller.stated_name
    if name is not None:
        name = valid_name(name)
    valid_label(description or "", "description")
    swarm_name = scope.swarm_name(joining=True)
    known = swarm_table.find(db, swarm_name)
    if known and scope.unasked:
        permissions.require_own_swarm(db, scope.caller, known, is_open=True)
    if root is not None:
        permissions.require_own_root(db, scope.caller, root, known)
    sign = scope.sign_of_agent()
    selves = permissions.selves(db, scope.caller) if sign else []
    if any(own.binding.has_runner for own in selves):
        if binding.mode is not Mode.HEADLESS:  # the terminal around it is the user's
            raise Conflict(
                f'You have joined already, as "{selves[-1].name}". Go on with your work.'
            )
        binding = Binding(Mode.HEADLESS)
    is_member = bool(selves)
    selves += permissions.former_selves(db, scope.caller) if sign else []
    dead = probes.dead_holder(db, swarm_name, name) if name else []
    if known:
        plugins.decider(db, known.id).before_name(name)
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name, root)
        members = agent_table.members(db, swarm.id)
        own = [agent for agent in members if agent.binding.is_shared_with(binding)]
        name = name or (own[-1].name if own else free_name(db, swarm.id))
        holder = agent_table.by_name(db, swarm.id, name)
        if holder and not binding.host and binding.mode is Mode.HEADLESS:
            _keep_own_record(holder, selves)
        if sign and not (holder and holder in own):
            _keep_from_agents(name, holder, sign, is_member=is_member)
            if holder and not holder.binding.is_shared_with(binding):
                _keep_from_peers(holder, selves, dead)
        if holder and not (force or holder in own or _acts_as(scope, holder)):
            require_vacant(holder, dead)
        labelled = agent_table.in_pane(db, binding.pane)
        if holder:
            labelled.append(holder)
        binding = _make_room(db, binding, [agent for agent in own if agent != holder])
        agent = take_name(db, swarm.id, name, binding, description)
        with suppress(FileNotFoundError):  # the folder has been deleted
            agent_table.set_cwd(db, agent, os.getcwd())
    confirm_name(db, agent)
    labels.put(agent, replacing=labelled)
    dispatch.now(db, [agent.id])
    return agent


def free_name(db: Database, swarm_id: int) -> str:
    """A name for a member that has chosen none."""
    if not agent_table.members(db, swarm_id):
        return "Lead"
    taken = agent_table.name_keys(db, swarm_id)  # it must not inherit a former member's mail
    choices = (f"{tree}{lap if lap > 1 else ''}" for lap in count(1) for tree in _NAMES.split())
    return next(name for name in choices if name_key(name) not in taken)


def require_vacant(holder: Agent | None, dead: Sequence[Agent]) -> None:
    """Refuse a name, unless its holder has left, is one of the `dead`, or was only imported."""
    if not holder or holder.left_at or holder.binding.is_imported:
        return
    _refuse_if_elsewhere(holder)
    if not probes.is_among(holder, dead):
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}". Choose another name, '
            "or remove its holder: `swarm join` and `swarm reap --name` both take --force."
        )


def confirm_name(db: Database, agent: Agent) -> None:
    """After `take_name` has been committed, raise if another machine has been quicker."""
    _refuse_if_elsewhere(plugins.decider(db, agent.swarm_id).await_name(agent))


def _refuse_if_elsewhere(holder: Agent | None) -> None:
    if holder and holder.binding.machine and not holder.left_at:
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}", on {holder.binding.machine}. '
            "Choose another name, or remove its holder there."
        )


def _keep_from_agents(name: str, holder: Agent | None, sign: str, *, is_member: bool) -> None:
    """An agent that took the person's mailbox would get their questions, and shut them out."""
    is_the_persons = holder and holder.left_at and not holder.binding.host
    if names_human(name) and (is_member or is_the_persons):
        raise Conflict(f'"{HUMAN}" is the user\'s name, and {sign}. Choose another.')


def _keep_own_record(holder: Agent, selves: list[Agent]) -> None:
    """Its row shows who an agent is, and would no longer as a name that anyone may drive."""
    is_traced = holder.binding.host or holder.binding.mode in (Mode.AGENT, Mode.PUSH)
    if is_traced and any(own.id == holder.id for own in selves):
        raise Conflict(f'"{holder.name}" is your own name. Give a headless member another one.')


def _keep_from_peers(holder: Agent, selves: list[Agent], dead: Sequence[Agent]) -> None:
    """A name brings its mail and its tasks, so only a newcomer gets one, and never by force."""
    is_programs = holder.binding.mode is not Mode.HEADLESS and not holder.binding.is_imported
    if not is_programs or any(own.id == holder.id for own in selves):
        return
    if not (holder.left_at or probes.is_among(holder, dead)):
        _refuse_if_elsewhere(holder)
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}". Choose another name, or ask '
            f"your user to remove its holder: swarm reap --name {holder.name} --force"
        )
    for own in selves:
        if own.swarm_id == holder.swarm_id:
            raise Conflict(
                f'You joined as "{own.name}", and "{holder.name}" is the name of another member, '
                "whose mail waits for it. Choose a new name."
            )


def _acts_as(scope: Scope, holder: Agent) -> bool:
    """A script may join again as the headless member that it drives."""
    stated = scope.caller.stated_name or ""
    return holder.binding.mode is Mode.HEADLESS and name_key(stated) == name_key(holder.name)


def _make_room(db: Database, binding: Binding, others: list[Agent]) -> Binding:
    """A program has one name in a swarm. Headless members give way, and are driven with --as."""
    for other in others:
        if other.binding.mode is Mode.HEADLESS:
            agent_table.rebind(db, other, Binding(Mode.HEADLESS))
        elif binding.mode is Mode.HEADLESS:
            return Binding(Mode.HEADLESS)
        else:
            remove(db, other, "renamed")
    return binding


# Taking a name, for a program that runs or for one that swarm is about to start


def take_name(
    db: Database, swarm_id: int, name: str, binding: Binding, description: str | None
) -> Agent:
    """Make a member, under a new name or one that it takes over. The caller knows that it may."""
    with db.write():
        holder = agent_table.by_name(db, swarm_id, name)
        if not binding.machine:
            _refuse_if_elsewhere(holder)
            plugins.decider(db, swarm_id).require_name(name)
        if holder:
            _take_over(db, holder, binding)
        agent = agent_table.enrol(db, swarm_id, name, binding, description)
        is_due = mailbox.awaits_answers(db, agent) or mailbox.wants_waking(db, agent)
        agent_table.set_due(db, agent.id, is_due)
    return agent


def _take_over(db: Database, holder: Agent, binding: Binding) -> None:
    """End what was the last holder's alone."""
    had_program = holder.binding.process or holder.binding.session
    if had_program and not holder.binding.is_shared_with(binding):
        from swarm_bus.work import leases

        leases.release(db, holder)
    if not binding.is_reserved and not holder.binding.is_shared_with(binding):
        launch_table.forget(db, holder)
        secrets.forget_unused_variables(db)
    tokens.forget(db.home, holder)
    if binding.mode is not holder.binding.mode:
        _tell_transport(db, holder, "replaced")
    if binding.is_local and binding != holder.binding:
        delivery_table.requeue_sent(db, holder)  # a newcomer saw nothing of it


def reserve(
    db: Database, swarm_id: int, name: str, binding: Binding, description: str | None
) -> Agent:
    """Take a name for an agent that this process is about to start. `occupy` must follow."""
    with db.write():
        agent = take_name(db, swarm_id, name, _reservation(binding), description)
        agent_table.clear_activity(db, agent)
        return agent_table.reload(db, agent.id)


def renew(db: Database, agent: Agent, binding: Binding) -> Agent:
    """Reserve a member's own name for its next program. `occupy` must follow."""
    with db.write():
        agent_table.rebind(db, agent, _reservation(binding))
        agent_table.clear_activity(db, agent)
        delivery_table.requeue_sent(db, agent)
        agent_table.set_due(db, agent.id, mailbox.wants_waking(db, agent))
        return agent_table.reload(db, agent.id)


def cancel_return(db: Database, reserved: Agent, before: Agent) -> None:
    """Make a member that could not be started again what it was `before`."""
    with db.write():
        now = agent_table.by_id(db, reserved.id)
        if not now or now.left_at or now.binding.process:
            return
        if before.left_at:
            remove(db, now, "failed to start")
        else:
            agent_table.rebind(db, now, before.binding)


def _reservation(binding: Binding) -> Binding:
    starter = processes.look(os.getpid())
    return binding._replace(reserved_at=time.time(), starter=starter.key if starter else None)


def occupy(
    db: Database,
    agent_id: int,
    reserved_at: float,
    process: str,
    pane: Pane | None,
    session: str | None,
) -> Agent:
    """Bind a reserved name to the process that is about to become the agent.

    A `session` that it will resume is bound at once, since a host may run no hook until a prompt.
    """
    with db.write():
        agent = agent_table.reload(db, agent_id)
        if agent.left_at or not agent.binding.is_reserved or agent.reserved_at != reserved_at:
            raise SwarmError(f'The name "{agent.name}" is no longer reserved. Spawn it again.')
        binding = agent.binding._replace(process=process, pane=pane, starter=None)
        if session:
            binding = _in_session(binding, session)._replace(was_resumed=True)
        agent_table.set_due(db, agent.id, mailbox.wants_waking(db, agent))
        agent = agent_table.rebind(db, agent, binding)
        if session and not AGENTS[binding.host or ""].events.hears_of_resume:
            brief.put_off(db, agent, has_forgotten=False)
        return agent


def enter_session(db: Database, agent_id: int, session: str) -> list[Agent]:
    """Bind a runner's member to the conversation of its turn, and return it unless it has left."""
    with db.write():
        agent = agent_table.by_id(db, agent_id)
        if not agent or agent.left_at:
            return []
        return [agent_table.rebind(db, agent, _in_session(agent.binding, session))]


def _in_session(binding: Binding, session: str) -> Binding:
    details = binding.details | AGENTS[binding.host or ""].sessions.details(os.environ, session)
    return binding._replace(session=session, details=details)


# Leaving


def remove(db: Database, agent: Agent, why: str) -> None:
    """End a membership. `why` is a word or two, for the event and for those who are told."""
    remove_together(db, [agent], why)


def remove_together(db: Database, agents: Sequence[Agent], why: str) -> None:
    """Like `remove`, and none of them is told of mail that another has left unread."""
    from swarm_bus.members import approvals
    from swarm_bus.work import leases, tasks

    with db.write():
        for agent in agents:
            leases.release(db, agent)
            if not agent.binding.machine:  # which is for its own machine to do
                tasks.reopen_all(db, agent, why)
            agent_table.retire(db, agent, why)
        for agent in agents:
            mailbox.report_no_reader(db, agent_table.reload(db, agent.id), why)
            questions.clear_from(db, agent)
            approvals.withdraw(db, agent)
            tokens.forget(db.home, agent)
            _tell_transport(db, agent, why)


def suspend(db: Database, agent: Agent) -> None:
    """End the membership of an endpoint that has lost its token. Its mail and calls wait for it."""
    agent_table.retire(db, agent, "unregistered")


def remove_if_unchanged(db: Database, probed: Agent, why: str) -> bool:
    """Remove a member and return True, unless it has left or come back since it was probed."""
    with db.write():
        now = agent_table.by_id(db, probed.id)
        if not now or now.left_at or not probes.is_among(now, [probed]):
            return False
        remove(db, now, why)
    return True


def _tell_transport(db: Database, agent: Agent, why: str) -> None:
    transport = plugins.transport(agent.binding.mode)
    if transport:
        transport.on_leave(db, agent, why)
