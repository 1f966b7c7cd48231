"""Joining: which name the caller gets, and who has to make way."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from swarm_bus.core.agent import HUMAN, Agent, Binding, Mode, names_human
from swarm_bus.core.limits import name_key, valid_label, valid_name
from swarm_bus.delivery import dispatch, liveness
from swarm_bus.errors import Conflict
from swarm_bus.identity import limits
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.sharing import names
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.terminals import labels

_NAMES = "Ash Birch Cedar Elm Fir Hazel Larch Maple Oak Pine Rowan Willow Yew"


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
        limits.require_own_swarm(db, scope.caller, known, is_open=True)
    if root is not None:
        limits.require_own_root(db, scope.caller, root, known)
    sign = scope.sign_of_agent()
    selves = limits.selves(db, scope.caller) if sign else []
    if any(own.binding.has_runner for own in selves):
        if binding.mode is not Mode.HEADLESS:  # the terminal around it is the user's
            raise Conflict(
                f'You have joined already, as "{selves[-1].name}". Go on with your work.'
            )
        binding = Binding(Mode.HEADLESS)
    is_member = bool(selves)
    selves += limits.former_selves(db, scope.caller) if sign else []
    dead = liveness.dead_holder(db, swarm_name, name) if name else []
    names.await_hub(db, swarm_name, name)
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
            life.require_vacant(holder, dead)
        labelled = agent_table.in_pane(db, binding.pane)
        if holder:
            labelled.append(holder)
        binding = _make_room(db, binding, [agent for agent in own if agent != holder])
        agent = life.take_name(db, swarm.id, name, binding, description)
        with suppress(FileNotFoundError):  # the folder has been deleted
            agent_table.set_cwd(db, agent, os.getcwd())
    names.await_verdict(db, agent)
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
    if not (holder.left_at or liveness.is_among(holder, dead)):
        names.refuse_if_elsewhere(holder)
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
            life.remove(db, other, "renamed")
    return binding
