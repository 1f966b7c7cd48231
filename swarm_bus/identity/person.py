"""Telling the person from an agent. A doubt counts against being the person."""

from swarm_bus import hosts
from swarm_bus.core.agent import Mode
from swarm_bus.identity.caller import Caller
from swarm_bus.store import Database, agent_table


def sign_of_agent(db: Database, caller: Caller) -> str | None:
    """What shows that an agent makes the call, as a clause. None if the caller is the person."""
    return _in_ancestry(db, caller) or _in_environment(caller)


def _in_ancestry(db: Database, caller: Caller) -> str | None:
    """This holds whatever has become of the environment."""
    members = {
        agent.binding.process: agent.name
        for agent in agent_table.everyone(db)
        if agent.binding.mode in (Mode.AGENT, Mode.PUSH)
    }
    for process in caller.lineage:
        for host in hosts.HOSTS.values():
            if host.runs_as(process.argv) or host.is_sandbox(process.argv):
                return f"this runs under {host.title}"
        if process.key in members:
            return f'this runs under the member "{members[process.key]}"'
    return None


def _in_environment(caller: Caller) -> str | None:
    """This holds for a command that has outlived its agent, or cannot see it."""
    variables = list(hosts.AGENT_VARIABLES)
    parent = caller.lineage[0] if caller.lineage else None
    # No host gives its tools a prompt, so at one their variables have only leaked.
    if not (parent and parent.tty and parent.is_prompt):
        for host in hosts.HOSTS.values():
            variables += [host.tool_variable, host.session_variable]
    found = next((name for name in variables if caller.env.get(name)), None)
    return found and f"{found} is set, as it is for an agent's commands"
