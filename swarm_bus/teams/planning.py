"""Saying what a team file would start."""

from swarm_bus.identity.scope import Scope
from swarm_bus.model import Plan, PlannedMember
from swarm_bus.teams import starting, teamfile
from swarm_bus.teams.order import Order, folder_for


def plan(scope: Scope, source: teamfile.Source) -> Plan:
    team = teamfile.read(source, scope.caller.env)
    members = [_planned(order) for order in starting.orders_with_job(team)]
    members += [
        PlannedMember(each.name, "a2a", endpoint=each.url, token_env=each.token_env)
        for each in team.endpoints
    ]
    return Plan(
        name=starting.swarm_name(scope, team),
        agents=tuple(members),
        entry=team.entry or None,
        setup=team.rules.setup,
        check=team.rules.check,
        notes=tuple(team.notes),
    )


def _planned(order: Order) -> PlannedMember:
    """The values of its `env` are left out, since those may be secret."""
    return PlannedMember(
        name=order.name or "",
        agent=order.agent,
        persona=order.persona,
        read_only=order.read_only,
        worktree=order.worktree,
        model=order.model,
        cwd=folder_for(order),
        prompt=order.prompt,
        command=tuple(order.command),
        args=tuple(order.args),
        allowed_tools=tuple(order.allowed_tools),
        autonomous=order.autonomous,
        env=tuple(order.env),
    )
