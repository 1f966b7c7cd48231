"""Telling the person from an agent, and what an agent may not do though the person may.

A doubt counts against being the person.
"""

import os
from functools import cached_property
from typing import TYPE_CHECKING

from swarm_bus import hosts
from swarm_bus.errors import Conflict, NotJoined
from swarm_bus.hosts.base import Host
from swarm_bus.identity.caller import Caller, host_of
from swarm_bus.model import Swarm
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import checkouts, processes
from swarm_bus.system.paths import is_within
from swarm_bus.system.processes import Process

if TYPE_CHECKING:
    from swarm_bus.hosts.base.rules import BaseRules, Running


# Who makes the call


def sign_of_agent(db: Database, caller: Caller) -> str | None:
    """What shows that an agent makes the call, as a clause. None if the caller is the person."""
    return _in_ancestry(db, caller) or _in_environment(caller)


def _in_ancestry(db: Database, caller: Caller) -> str | None:
    """This holds whatever has become of the environment."""
    members = _members_around(db, caller)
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


def _members_around(db: Database, caller: Caller) -> dict[str, list[Agent]]:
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


def selves(db: Database, caller: Caller) -> list[Agent]:
    """The members that the caller's own session or program is, whatever name it gives."""
    return (
        caller.in_session(db)
        or next(iter(_members_around(db, caller).values()), [])
        or [each for each in caller.on_terminal(db) if _is_a_shell(each)]
    )


def former_selves(db: Database, caller: Caller) -> list[Agent]:
    """The names that the caller's own session or program has left."""
    if not caller.inside:
        return []
    host, session, process = caller.inside
    return agent_table.left_by(db, host.name, session, process and process.key)


def _is_a_shell(member: Agent) -> bool:
    """An agent that is none of the hosts joins as the shell from which it was started."""
    return member.binding.mode in (Mode.PERSON, Mode.HEADLESS) and not member.is_human


class CallingProgram:
    """The agent program from which a call comes. It has no host if swarm knows no such program."""

    def __init__(self, host: Host | None, running: "Running") -> None:
        self.host = host
        self.running = running

    @cached_property
    def rules(self) -> "BaseRules | None":
        from swarm_bus.hosts.base import rules

        return rules.of(self.host, self.running) if self.host else None

    @property
    def folder(self) -> str:
        """Where it was started, wherever its commands have gone since."""
        return os.path.realpath(self.rules.folder if self.rules else self.running.cwd)

    def works_on(self, root: str) -> bool:
        """Whether a folder is of its project: around its own, inside it, or another checkout."""
        ours = {self.folder, checkouts.main_of(self.folder)} - {"/"}
        theirs = {root, checkouts.main_of(root)}
        return any(is_within(a, b) or is_within(b, a) for a in ours for b in theirs)


def program_around(db: Database, caller: Caller) -> CallingProgram | None:
    """The innermost agent program around the caller. None if the caller is the person."""
    if not sign_of_agent(db, caller):
        return None
    from swarm_bus.hosts.base.rules import Running

    env = caller.env
    members = _members_around(db, caller)
    detached = (_process_of(agent) for agent in caller.in_session(db))
    for process in (*caller.lineage, *filter(None, detached)):
        host = host_of(process)
        if host:
            own = processes.environment(process.pid) or env
            session = env.get(host.session_variable)
            return CallingProgram(
                host, Running(process.argv, own, processes.cwd(process.pid), session)
            )
        if process.key in members:  # a runner, or a program that is no host
            binding = members[process.key][-1].binding
            running = Running([], env, processes.cwd(process.pid), binding.session)
            return CallingProgram(hosts.HOSTS.get(binding.host or ""), running)
    host = next(iter(hosts.claimed_by(env)), None)
    session = env.get(host.session_variable) if host else None
    return CallingProgram(host, Running([], env, os.getcwd(), session))


# What an agent may not do: be another member, or look beyond its own team


def may_act_as(db: Database, caller: Caller, member: Agent) -> bool:
    """An agent acts as itself, or as a headless member, which is there to be driven by name."""
    if member.binding.mode is Mode.HEADLESS:
        return True
    if any(own.id == member.id for own in selves(db, caller)):
        return True
    return not sign_of_agent(db, caller)


def require_own_swarm(db: Database, caller: Caller, swarm: Swarm, *, is_open: bool) -> None:
    """Keep an agent to its own swarms, those of its project, and the one that it was started for.

    The default swarm and those with no root belong to no project. `is_open` says whether any agent
    may use such a one.
    """
    is_shared = not swarm.root or swarm.name == swarm_table.DEFAULT
    if (is_open and is_shared) or any(own.swarm_id == swarm.id for own in selves(db, caller)):
        return
    program = program_around(db, caller)
    if not program or (swarm.root and program.works_on(swarm.root)):
        return
    chosen = {program.running.env.get(name, "").casefold() for name in ("SWARM_NAME", "SWARM_ID")}
    if chosen & {swarm.name.casefold(), str(swarm.id)}:
        return
    if is_shared:
        raise NotJoined(
            f'You have not joined swarm "{swarm.name}". Run `swarm join NAME --swarm {swarm.name}`.'
        )
    raise Conflict(
        f'Swarm "{swarm.name}" belongs to another project, {swarm.root}. Write to one of its '
        f"members as NAME@{swarm.name}, or ask your user to start you with SWARM_NAME={swarm.name}."
    )


def require_own_root(db: Database, caller: Caller, root: str, swarm: Swarm | None) -> None:
    """A swarm's root draws in every agent that later starts there, and keeps others out."""
    program = program_around(db, caller)
    root = os.path.realpath(os.path.expanduser(root))
    is_a_move = swarm and swarm.root not in (None, root)
    if program and (is_a_move or not is_within(root, program.folder)):
        raise Conflict(
            f"An agent may give --root only for its own folder, {program.folder}, and to a swarm "
            "that has no other. `swarm create NAME --root PATH` sets any root."
        )


def shows_only_agent(member: Agent) -> bool:
    """Whether a member's pane has its agent in front, and not a shell of the user's."""
    process = _process_of(member) if member.binding.mode in (Mode.AGENT, Mode.PUSH) else None
    if not process or process.is_prompt or process.stopped:
        return False
    return processes.foreground_group(process.pid) == process.group


def _process_of(agent: Agent) -> Process | None:
    key = agent.binding.process
    return processes.find(key) if key and processes.is_running(key) else None
