"""Joining: which name the caller gets, and who has to make way."""

import os
from contextlib import suppress
from itertools import count

from swarm_bus.core.agent import Agent, Binding, Mode
from swarm_bus.core.limits import name_key, valid_label, valid_name
from swarm_bus.delivery import dispatch, liveness
from swarm_bus.errors import Conflict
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
    dead = liveness.dead_holder(db, swarm_name, name) if name else []
    names.await_hub(db, swarm_name, name)
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name, root)
        members = agent_table.members(db, swarm.id)
        own = [agent for agent in members if agent.binding.is_shared_with(binding)]
        name = name or (own[-1].name if own else free_name(db, swarm.id))
        holder = agent_table.by_name(db, swarm.id, name)
        if holder and holder.is_human:
            _keep_from_agents(scope, holder)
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


def _keep_from_agents(scope: Scope, human: Agent) -> None:
    """An agent that took the person's mailbox would get their questions, and shut them out."""
    is_the_persons = human.left_at and not human.binding.host
    sign = scope.sign_of_agent() if is_the_persons else None
    if sign:
        raise Conflict(f'"{human.name}" is the user\'s name, and {sign}. Choose another.')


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
