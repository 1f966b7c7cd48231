"""Telling the person from an agent. A doubt counts against being the person."""

from swarm_bus import hosts
from swarm_bus.core.agent import Agent, Mode
from swarm_bus.identity.caller import Caller
from swarm_bus.store import Database, agent_table


def sign_of_agent(db: Database, caller: Caller) -> str | None:
    """What shows that an agent makes the call, as a clause. None if the caller is the person."""
    return _in_ancestry(db, caller) or _in_environment(caller)


def members_around(db: Database, caller: Caller) -> dict[str, list[Agent]]:
    """The members whose programs are among the caller's ancestors, by process, nearest first.

    A program that swarm has started still counts after it has left.
    """
    present = agent_table.everyone(db)
    programs = [each for each in present if each.binding.mode in (Mode.AGENT, Mode.PUSH)]
    started = agent_table.started(db)
    found = {}
    for key in (process.key for process in caller.lineage):
        members = [each for each in programs if each.binding.process == key]
        if members or key in started:
            found[key] = members or [agent_table.reload(db, started[key])]
    return found


def _in_ancestry(db: Database, caller: Caller) -> str | None:
    """This holds whatever has become of the environment."""
    members = members_around(db, caller)
    for process in caller.lineage:
        for host in hosts.HOSTS.values():
            if host.runs_as(process.argv) or host.is_sandbox(process.argv):
                return f"this runs under {host.title}"
        if process.key in members:
            return f'this runs under the member "{members[process.key][0].name}"'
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
