"""From a member's recipe to what is run: its folder, its variables and its command line."""

import os

from swarm_bus.core.agent import Agent
from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.store import Database, environments
from swarm_bus.store.launch_table import Recipe
from swarm_bus.teams import wrappers
from swarm_bus.teams.launch import Ticket, anonymous, inherited
from swarm_bus.teams.openings import Opening
from swarm_bus.teams.order import Order, program_for
from swarm_bus.teams.worktrees import Worktrees, committing, preparing


def make(db: Database, agent: Agent, recipe: Recipe, opening: Opening) -> Ticket:
    """Get any worktree ready, and say what is to run there."""
    order = Order(**recipe.order, env=environments.load(db, recipe.env_file))
    order = order._replace(name=agent.name)
    host, program = program_for(order, recipe.variables)
    cwd = order.cwd or "."
    if order.worktree:
        preparing.prepare(agent.swarm, order)
        cwd = Worktrees(cwd, agent.swarm).provide(agent.name, cwd, order.base)
    variables = {**recipe.variables, **order.env}
    if host and order.read_only and order.command:
        wrappers.require_limits_kept(db.home, host, program, cwd, inherited(host) | variables)
    identity = {"SWARM_HOME": db.home.root, "SWARM_AGENT_NAME": agent.name}
    ticket = Ticket(agent.id, agent.reserved_at, [], cwd, variables | identity, opening.session)
    if recipe.is_headless or not host:  # no hook or session tells which swarm is meant
        ticket = ticket._replace(env=ticket.env | {"SWARM_NAME": agent.swarm})
    if recipe.is_headless:
        return ticket._replace(prompt=opening.prompt)
    line = CommandLine(list(order.args))
    if host:
        options = options_for(agent, order, cwd, recipe)
        line = host.commands.interactive(
            options._replace(prompt=opening.prompt, resume=opening.session)
        )
    return ticket._replace(argv=[*program, *line.arguments], env=line.added_to(ticket.env))


def options_for(agent: Agent, order: Order, cwd: str, recipe: Recipe) -> Options:
    """An order in the terms that hosts take, with no prompt as yet."""
    access = None
    if order.worktree:
        access = committing.open_access(Worktrees(order.cwd or ".", agent.swarm), agent.name)
    return Options(
        prompt=None,
        autonomous=order.autonomous,
        extra_arguments=order.args,
        allowed_tools=order.allowed_tools,
        access=access,
        folder=cwd,
        env={**anonymous(os.environ), **recipe.variables, **order.env},
        own_variables=list(order.env),
        model=order.model,
        read_only=order.read_only,
    )
