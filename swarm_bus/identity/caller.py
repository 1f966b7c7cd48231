"""Who is calling: from which agent session, process and pane."""

import os
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from swarm_bus import hosts, terminals
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.model.agent import Agent, Binding, Mode, Pane
from swarm_bus.store import Database, agent_table
from swarm_bus.system import processes
from swarm_bus.system.processes import Process
from swarm_bus.terminals import labels


class Inside(NamedTuple):
    """The agent session from which a call comes."""

    host: Host
    session: str | None
    process: Process | None
    """None when it is not this session's alone, or cannot be seen from a sandbox."""


class Caller:
    """The program on whose behalf swarm runs."""

    def __init__(self, env: Mapping[str, str], pid: int, name: str | None = None) -> None:
        self.env = env
        self.pid = pid
        self.name = name

    @classmethod
    def in_hook(cls, host: str, session: str) -> "Caller":
        """A hook learns its session from its input, and may have inherited another's variables."""
        env = anonymous_session(os.environ) | {HOSTS[host].session_variable: session}
        return cls(env, os.getppid())

    @cached_property
    def lineage(self) -> list[Process]:
        """The calling process and its ancestors, nearest first."""
        return list(processes.lineage(self.pid))

    @cached_property
    def inside(self) -> Inside | None:
        """The innermost agent around the caller. Ancestry decides, because variables leak."""
        claimed = hosts.claimed_by(self.env)
        if not claimed:
            return None
        for depth, process in enumerate(self.lineage):
            host = host_of(process)
            if host:
                shared = _serves_many(host, self.lineage[depth:]) or host.is_subagent(self.env)
                launcher = None if shared else _launcher(host, self.lineage[depth:])
                return Inside(host, self.env.get(host.session_variable) or None, launcher)
        if self.lineage and self.lineage[0].tty:
            return None  # agents give their tools no terminal, so this is a shell in a pane
        session = self.env.get(claimed[0].session_variable)
        return Inside(claimed[0], session, None) if session else None

    @property
    def trusts_environment(self) -> bool:
        """False under a shared daemon, whose variables are those of whichever pane started it."""
        inside = self.inside
        return not (inside and not inside.process and any(map(host_of, self.lineage)))

    def variable(self, name: str) -> str | None:
        """A variable, if it is set and is the caller's own."""
        value = self.env.get(name)
        return value if value and self.trusts_environment else None

    @property
    def stated_name(self) -> str | None:
        """The name that the caller gave, by --as or in its environment."""
        return self.name or self.variable("SWARM_AGENT_NAME")

    def memberships(self, db: Database) -> list[Agent]:
        """The members that the caller is, at most one per swarm, the newest last."""
        if self.name:
            return agent_table.named(db, self.name)
        own = self.in_session(db)
        if any(agent.binding.mode is not Mode.HEADLESS for agent in own):
            return own
        if self.stated_name:
            named = agent_table.named(db, self.stated_name)
            return [agent for agent in named if agent in own or self._may_be(agent)]
        return own or [agent for agent in self.on_terminal(db) if self._may_be(agent)]

    def in_session(self, db: Database, may_wait: bool = True) -> list[Agent]:
        """The members that the agent session is. They follow it through /clear and resume.

        It may take a moment to learn which session a member's window shows. A hook cannot wait.
        """
        if not self.inside:
            return []
        host, session, process = self.inside
        found = agent_table.in_session(db, host.name, session)
        if not found and process:
            found = agent_table.in_process(db, host.name, process.key)
            if not found and not session:
                return self._of_runner(db, host, process)
        elif not found and not self.trusts_environment:
            found = _in_window(db, host, session, may_wait)
        return [self._follow(db, agent, self.inside) for agent in found]

    def binding(self, *, headless: bool = False, push: bool = False) -> Binding:
        """What would tie a name to the caller, if it joined now."""
        if headless and self.stated_name:
            return Binding(Mode.HEADLESS)  # one of several that a script drives by name
        if self.inside and not (push and self.lineage[0].tty):
            host, session, process = self.inside
            details = host.sessions.details(self.env, session)
            binding = Binding(
                Mode.AGENT, host.name, session, process and process.key, details=details
            )
        else:
            process = next((process for process in self.lineage if process.tty), None)
            login = _login(process)
            binding = Binding(Mode.PERSON, process=login) if login else Binding(Mode.HEADLESS)
            if push and process:
                binding = Binding(Mode.PUSH, process=process.key)
        binding = binding._replace(login=_login(process))
        if headless:
            return binding._replace(
                mode=Mode.HEADLESS, process=binding.process if binding.host else None
            )
        binding = binding._replace(pane=self.pane_of(process))
        if push and not binding.pane and not binding.host:
            from swarm_bus.terminals.base import ReadsAndTypes

            able = terminals.those_with(ReadsAndTypes)
            raise Invalid(f"--push needs a pane in {able} to type into. Join without it.")
        return binding

    def pane_of(self, process: Process | None) -> Pane | None:
        """The pane whose tty the process has. That rules out variables leaked from elsewhere."""
        if not process or not process.tty:
            return None
        for claimed in terminals.claimed_by(self.env):
            try:
                pane = terminals.of(claimed).confirm(claimed, process)
            except TransportError:
                continue
            if pane:
                return pane
        return None

    def _of_runner(self, db: Database, host: Host, process: Process) -> list[Agent]:
        """The member whose runner has started this process, which does not tell its session."""
        for parent in self.lineage[self.lineage.index(process) + 1 :]:
            if host_of(parent):
                break
            found = agent_table.in_process(db, host.name, parent.key)
            if found:
                return [agent for agent in found if agent.binding.has_runner]
        return []

    def _follow(self, db: Database, agent: Agent, inside: Inside) -> Agent:
        """Move a member to the session or process that carries on its conversation."""
        old = agent.binding
        key = inside.process.key if inside.process else None
        sandboxed = not key and self.trusts_environment
        if sandboxed or (old.session, old.process) == (inside.session or old.session, key):
            return agent
        if old.process and old.process != key and processes.may_be_alive(old.process):
            return agent  # a second copy of the conversation takes nothing from the first
        binding = self.binding()._replace(mode=old.mode)
        if old.mode is Mode.HEADLESS:
            binding = binding._replace(pane=None)
        elif old.process == key:
            binding = binding._replace(pane=binding.pane or old.pane)
        with db.write():
            agent_table.set_due(db, agent.id, True)
            moved = agent_table.rebind(db, agent, binding)
        if old.process != key:
            labels.put(moved, replacing=[agent])
        return moved

    def _may_be(self, agent: Agent) -> bool:
        """A nested agent inherits its parent's variables and pane, but not its name."""
        binding = agent.binding
        if not self.inside or binding.mode is not Mode.AGENT:
            return True
        host = hosts.AGENTS.get(binding.host or "")
        if not host or not host.speaks_acp:
            return False
        # Its program may be one of the hosts, whose session is then the end of the member's.
        if self.inside.session:
            return (binding.session or "").endswith(f":{self.inside.session}")
        is_under = any(process.key == binding.process for process in self.lineage)
        return is_under and not host.command

    def on_terminal(self, db: Database) -> list[Agent]:
        """Members on the caller's terminal or, if a tool gave it a new one, on the one outside."""
        if not self.trusts_environment:
            return []
        for login in dict.fromkeys(filter(None, map(_login, self.lineage))):
            found = agent_table.with_login(db, login)
            if found:
                return found
        return []


def host_of(process: Process) -> Host | None:
    """The agent program that a process runs, if it is one."""
    return next((host for host in HOSTS.values() if host.runs_as(process.argv)), None)


def server_environment(meta: Mapping[str, Any]) -> dict[str, str] | None:
    """For an MCP server under an agent host, the environment that its shell tool would have.

    A server's own is stripped, or names the session that /clear has since replaced.
    """
    for process in list(processes.lineage(os.getppid()))[:2]:  # perhaps through a launcher
        host = host_of(process)
        if host:
            env = processes.environment(process.pid) | dict(os.environ)
            session = host.sessions.session_of_server(process, env, meta)
            return anonymous_session(env) | {
                host.tool_variable: "1",
                host.session_variable: session or "",
                **host.variables_of_call(meta),
            }
    return None


def anonymous_session(env: Mapping[str, str]) -> dict[str, str]:
    """An environment without what says which agent session it came from."""
    private = tuple(prefix for host in HOSTS.values() for prefix in host.private_variables)
    marks = {host.tool_variable for host in HOSTS.values()}
    return {
        name: value
        for name, value in env.items()
        if not name.startswith(private) and name not in marks
    }


def track(db: Database, agent: Agent) -> Agent | None:
    """Where one process serves many sessions, follow a member to its next. None if too soon."""
    binding = agent.binding
    host = HOSTS.get(binding.host or "")
    if not host or not binding.session or binding.process:
        return agent
    taken = {other.binding.session or "" for other in agent_table.members(db, agent.swarm_id)}
    now = host.sessions.follow(binding, taken)
    if now is None:
        return None
    return agent if now == binding else agent_table.rebind(db, agent, now)


def _in_window(db: Database, host: Host, session: str | None, may_wait: bool) -> list[Agent]:
    """The members whose window now shows this session."""
    while True:
        shared = agent_table.without_process(db, host.name)
        tracked = [track(db, agent) for agent in shared]
        if all(tracked) or not may_wait:
            return [agent for agent in tracked if agent and agent.binding.session == session]
        time.sleep(0.2)


def _serves_many(host: Host, lineage: list[Process]) -> bool:
    """A server that a runner has started, such as `opencode acp`, serves that member alone."""
    return host.is_shared(lineage[0].argv) and not any(
        "swarm_bus.launch.runner" in parent.argv for parent in lineage[1:]
    )


def _launcher(host: Host, lineage: list[Process]) -> Process:
    """The process that the user started, where that is a script around the real program."""
    top = lineage[0]
    for parent in lineage[1:]:
        if parent.group != top.group or not host.runs_as(parent.argv):
            break
        top = parent
    return top


def _login(process: Process | None) -> str | None:
    """The key of the process that leads the session on this one's tty."""
    try:
        leader = processes.look(os.getsid(process.pid)) if process and process.tty else None
    except OSError:
        return None
    return leader.key if leader else None
