"""A member's program: the folder, the variables and the command that it is started with."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from swarm_bus.delivery import brief, handover
from swarm_bus.errors import Invalid
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.commands import Options
from swarm_bus.launch.conversation import FirstTurn
from swarm_bus.launch.launcher import START_FILES, Launcher, StartFile, anonymous, inherited
from swarm_bus.launch.spec import MemberSpec, program_for
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, launch_table, secrets
from swarm_bus.store.launch_table import LaunchSettings
from swarm_bus.system.paths import Home
from swarm_bus.system.scripts import Script
from swarm_bus.util.secrets import without_forge
from swarm_bus.worktrees import Worktrees, commit_access, setup

# It stands for swarm's arguments. No host knows it, so a real one that is reached starts nothing.
_PROBE_FLAG = "--swarm-is-checking-this-command"
_PATIENCE = 30
_ROSTER_ROOM = 1000


def prepare(
    db: Database, agent: Agent, settings: LaunchSettings, first_turn: FirstTurn, launcher: Launcher
) -> StartFile:
    """Get any worktree ready, and say what is to run there."""
    spec = spec_of(db, settings)._replace(name=agent.name)
    host, argv = program_for(spec, settings.variables)
    cwd = spec.cwd or "."
    if spec.worktree:
        setup.prepare(agent.swarm, spec)
        cwd = Worktrees(cwd, agent.swarm).provide(agent.name, cwd, spec.base)
    env = {**settings.variables, **spec.env}
    if host and spec.read_only and spec.command:
        _require_limits_kept(db.home, host, argv, cwd, inherited(host) | env)
    env |= {"SWARM_HOME": db.home.root, "SWARM_AGENT_NAME": agent.name}
    if not host:
        env["SWARM_NAME"] = agent.swarm  # no hook or session tells which swarm is meant
        argv += spec.args  # a host's are among its options
    elif first_turn.is_idle and launcher.can_wake_unprompted():
        words = first_turn.prompt or ""
        if _hooks_can_say(words, host, db.home, {**anonymous(os.environ), **env}):
            first_turn = first_turn._replace(prompt=None)
            launch_table.drop_pending_words(db, agent)
    start = StartFile(
        agent.id, agent.reserved_at, argv, cwd, env, first_turn.session, first_turn.prompt
    )
    return launcher.add_arguments(agent, start, lambda: options_for(agent, spec, cwd, settings))


def _hooks_can_say(words: str, host: Host, home: Home, env: Mapping[str, str]) -> bool:
    """Whether a hook can give the agent its first words whole, which saves it a turn."""
    from swarm_bus.install import checks

    fits = len(os.fsencode(words)) + _ROSTER_ROOM <= handover.MAX_BYTES
    return fits and checks.runs_hooks(host, home, env)


def spec_of(db: Database, settings: LaunchSettings) -> MemberSpec:
    """The stored spec, with the member's own variables, which are kept apart from it."""
    return MemberSpec(**settings.spec, env=secrets.load_variables(db, settings.env_file))


def options_for(agent: Agent, spec: MemberSpec, cwd: str, settings: LaunchSettings) -> Options:
    """A spec in the terms that hosts take, with no prompt as yet."""
    access = None
    if spec.worktree:
        access = commit_access.open_access(Worktrees(spec.cwd or ".", agent.swarm), agent.name)
    return Options(
        with_tools=brief.has_tools(agent, read_only=spec.read_only),
        prompt=None,
        autonomous=spec.autonomous,
        extra_arguments=spec.args,
        allowed_tools=spec.allowed_tools,
        access=access,
        folder=cwd,
        env={**without_forge(anonymous(os.environ)), **settings.variables, **spec.env},
        own_variables=list(spec.env),
        check=None if spec.read_only else spec.check,
        model=spec.model,
        read_only=spec.read_only,
    )


def _require_limits_kept(
    home: Home, host: Host, command: list[str], folder: str, env: Mapping[str, str]
) -> None:
    """Refuse a command through which a read-only member might write.

    A script can add anything to its host's command line. So the command is run once beforehand,
    with a stand-in for the host first on the PATH, to see which arguments arrive there.
    """
    calls = [words for words in _calls(home, host, command, folder, env) if _PROBE_FLAG in words]
    if not calls or any(words[-1] != _PROBE_FLAG or "--" in words for words in calls):
        raise Invalid(
            f'This "command" may keep a read-only member\'s limits from {host.title}. Have it run '
            f'{host.name} from the PATH, with its own arguments last, as in: exec {host.name} "$@"'
        )
    lifting = host.commands.loosening_flags + host.commands.overruled_flags
    for word in (word for words in calls for word in words):
        if word.startswith(lifting):
            raise Invalid(
                f'This "command" adds {word[:80]}, which could let a read-only member write. '
                "Remove one of the two."
            )


def _calls(
    home: Home, host: Host, command: list[str], folder: str, env: Mapping[str, str]
) -> list[list[str]]:
    """The arguments with which the command starts the host, each time that it does."""
    path = env.get("PATH", os.defpath)
    if command[0] == which(host.name, path=path):
        command = [host.name, *command[1:]]
    with TemporaryDirectory(dir=home.folder(START_FILES)) as own:
        stand_in = Path(own, host.name)
        stand_in.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" >{shlex.quote(own)}/call.$$\n")
        stand_in.chmod(0o700)
        variables = {**env, "PATH": os.pathsep.join([own, path])}
        with Script(shlex.join([*command, _PROBE_FLAG]), folder, variables, _PATIENCE) as script:
            script.wait()
        return [
            os.fsdecode(call.read_bytes()).split("\0")[:-1] for call in Path(own).glob("call.*")
        ]
