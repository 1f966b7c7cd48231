"""How a start begins: in which conversation, and with which words."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.delivery import briefing, mailbox, usage
from swarm_bus.errors import Invalid
from swarm_bus.hosts import HOSTS
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.commands import CommandLine, Options
from swarm_bus.launch.spec import CUSTOM, MemberSpec, program_for
from swarm_bus.launch.start import Ticket, anonymous, inherited
from swarm_bus.model import Kind, Message, Stage, State
from swarm_bus.model.agent import Agent, Binding
from swarm_bus.store import Database, delivery_table, secrets
from swarm_bus.store.launch_table import LastLaunch, Recipe
from swarm_bus.system import processes
from swarm_bus.system.paths import Home
from swarm_bus.system.scripts import Script
from swarm_bus.work import tasks
from swarm_bus.worktrees import Worktrees, commit_access, setup

CARRY_ON = (
    "[SWARM] Your program was started again. Carry on where you left off. Whatever was running "
    "has stopped, so check how far it got."
)
_IDLE = "There is nothing to do until mail comes: just say that you are ready."
# It stands for swarm's arguments. No host knows it, so a real one that is reached starts nothing.
_MARK = "--swarm-is-checking-this-command"
_PATIENCE = 30


class Beginning(NamedTuple):
    prompt: str | None
    """None starts no turn."""
    session: str | None = None
    """The conversation to resume."""
    note: str | None = None
    """Why an earlier conversation is not resumed."""
    reprise: str | None = CARRY_ON
    """What to say at the next start, if no hook tells how far this one got."""
    held: str | None = None
    """Words that have to wait, since the team's tokens are spent or only mail reaches it."""


def new_conversation(
    db: Database, agent: Agent, order: MemberSpec, parent: str | None = None
) -> Beginning:
    """A new conversation. With a runner and nothing to do, it begins only when mail comes."""
    if order.agent == CUSTOM and not agent.binding.has_runner:  # only mail can reach it
        return Beginning(None, reprise=order.prompt, held=order.prompt)
    may_wait = agent.binding.has_runner and not order.prompt and not tasks.held_by(db, agent)
    return Beginning(None if may_wait else first_words(db, agent, order, parent))


def first_words(db: Database, agent: Agent, order: MemberSpec, parent: str | None = None) -> str:
    """Who the agent is, and then the user's words."""
    by = f', started by "{parent}"' if parent else ""
    welcome = (
        f'You have joined swarm "{agent.swarm}" as "{agent.name}"{by}. Mail from its members '
        "arrives by itself; write with `swarm send NAME 'text'`, as the swarm skill describes."
    )
    idle = "" if agent.binding.has_runner else _IDLE
    held = ", ".join(str(task.id) for task in tasks.held_by(db, agent))
    if held:
        welcome += f" Unfinished tasks came with the name: {held}. See `swarm task show ID`."
        idle = "Carry on with them."
    circumstances = briefing.circumstances(agent, read_only=order.read_only)
    parts = [welcome, *circumstances, order.persona, order.prompt or idle]
    return "\n\n".join(filter(None, parts))


def resumed_conversation(
    db: Database, agent: Agent, order: MemberSpec, before: Agent, last: LastLaunch
) -> Beginning:
    """The conversation that the member had `before`, if it can go on."""
    session = before.binding.session or last.session
    earlier = MemberSpec(**last.recipe.order)
    obstacle = _obstacle(order, earlier, agent.binding._replace(session=session))
    if order.agent == CUSTOM:  # which has none
        is_done = agent.binding.has_runner and before.activity is State.IDLE
        return Beginning(None) if is_done else new_conversation(db, agent, order)
    if before.activity is State.BUSY and HOSTS[order.agent].takes_back_turns:
        lost = delivery_table.read_since(db, agent, before.activity_since or before.joined_at)
        mailbox.mark_unread(db, agent, lost, Stage.QUEUED, "its turn was cut short")
    if session and before.left_at and processes.is_running(before.binding.process):
        obstacle = "is still open in another tab"
    if obstacle:
        return new_conversation(db, agent, order)._replace(note=f"its conversation {obstacle}")
    words = _words_on_return(db, agent, order, before, last)
    if usage.is_spent(db, agent.swarm_id):
        return Beginning(None, session, reprise=words, held=words)
    return Beginning(words, session, reprise=words)


def hold_first_words(
    db: Database, agent: Agent, opening: Beginning, last: LastLaunch | None
) -> None:
    """Leave the words that have to wait as mail, in place of any from the `last` start."""
    if last:
        outdated = _still_held(db, agent, last)
        mailbox.advance(db, agent, outdated, Stage.FAILED, "withdrawn: it was started again")
    if opening.held:
        mailbox.post(db, None, [agent], _as_notice(opening.held), kind=Kind.NOTICE)


def _still_held(db: Database, agent: Agent, last: LastLaunch) -> list[Message]:
    """The unread mail that stands for the words of the last start."""
    if not last.reprise:
        return []
    body = _as_notice(last.reprise)
    unread = mailbox.messages_of(mailbox.unread(db, agent))
    return [each for each in unread if each.kind is Kind.NOTICE and each.body == body]


def _as_notice(words: str) -> str:
    return words.removeprefix("[SWARM] ")  # mail has a mark of its own


def _words_on_return(
    db: Database, agent: Agent, order: MemberSpec, before: Agent, last: LastLaunch
) -> str | None:
    """What a resumed agent has to be told. One with nothing to do is told nothing."""
    if order.prompt and order.prompt != MemberSpec(**last.recipe.order).prompt:
        return f"Your instructions have changed. They are now:\n\n{order.prompt}"
    if last.reprise and (not before.hooked or _still_held(db, agent, last)):
        return last.reprise
    was_in_turn = before.hooked and before.activity is not State.IDLE
    has_work = any(not task.blocked_by for task in tasks.held_by(db, agent))
    return CARRY_ON if was_in_turn or has_work else None


def _obstacle(order: MemberSpec, earlier: MemberSpec, binding: Binding) -> str | None:
    """Why a conversation cannot go on. It completes "its conversation"."""
    if not binding.session:
        return "was never reported by a hook"
    if order.agent != earlier.agent:
        return "was with another program"
    if (order.cwd, order.worktree) != (earlier.cwd, earlier.worktree):
        return "was in another folder"
    if earlier.autonomous and not order.autonomous and HOSTS[order.agent].stays_autonomous:
        return "would stay autonomous"
    if not HOSTS[order.agent].sessions.can_resume(binding):
        return "no longer exists"
    return None


# What a member's `command` does to its host's command line.
#
# A script can add anything. So swarm runs the command once beforehand, with a stand-in for the host
# first on the PATH, and looks at the arguments that arrive there.


def require_limits_kept(
    home: Home, host: Host, command: list[str], folder: str, env: Mapping[str, str]
) -> None:
    """Refuse a command through which a read-only member might write."""
    calls = [words for words in _calls(home, host, command, folder, env) if _MARK in words]
    if not calls or any(words[-1] != _MARK or "--" in words for words in calls):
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
    with TemporaryDirectory(dir=home.folder("tickets")) as own:
        stand_in = Path(own, host.name)
        stand_in.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" >{shlex.quote(own)}/call.$$\n")
        stand_in.chmod(0o700)
        variables = {**env, "PATH": os.pathsep.join([own, path])}
        with Script(shlex.join([*command, _MARK]), folder, variables, _PATIENCE) as script:
            script.wait()
        return [
            os.fsdecode(call.read_bytes()).split("\0")[:-1] for call in Path(own).glob("call.*")
        ]


# From a member's recipe to what is run: its folder, its variables and its command line.


def build(db: Database, agent: Agent, recipe: Recipe, opening: Beginning) -> Ticket:
    """Get any worktree ready, and say what is to run there."""
    order = MemberSpec(**recipe.order, env=secrets.load_variables(db, recipe.env_file))
    order = order._replace(name=agent.name)
    host, program = program_for(order, recipe.variables)
    cwd = order.cwd or "."
    if order.worktree:
        setup.prepare(agent.swarm, order)
        cwd = Worktrees(cwd, agent.swarm).provide(agent.name, cwd, order.base)
    variables = {**recipe.variables, **order.env}
    if host and order.read_only and order.command:
        require_limits_kept(db.home, host, program, cwd, inherited(host) | variables)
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


def options_for(agent: Agent, order: MemberSpec, cwd: str, recipe: Recipe) -> Options:
    """An order in the terms that hosts take, with no prompt as yet."""
    access = None
    if order.worktree:
        access = commit_access.open_access(Worktrees(order.cwd or ".", agent.swarm), agent.name)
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
