"""What to start, from `spawn` or from a team file, and whether that can be done."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from shutil import which
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, NotFound, how_to_add, suggest
from swarm_bus.hosts import AGENTS, DEFAULT_HOST
from swarm_bus.hosts.base import Host
from swarm_bus.system import shell
from swarm_bus.system.git import Repository

MAX_PROMPT_BYTES = 100_000  # it travels as one argument, and Linux allows 128 kB
CUSTOM = "custom"
"""The `agent` of a member that is none of the hosts, but any program."""
_SET_BY_SWARM = ("SWARM_HOME", "SWARM_AGENT_NAME", "SWARM_ID", "SWARM_NAME")


class MemberSpec(NamedTuple):
    """It is stored by its fields' names, so a new field needs a default."""

    name: str | None = None
    agent: str = DEFAULT_HOST
    """The name of a host or of an ACP agent, or "custom" for any other program."""
    cwd: str | None = None
    prompt: str | None = None
    autonomous: bool = False
    args: Sequence[str] = ()
    worktree: bool = False
    description: str | None = None
    restart: bool = False
    """After a crash, the supervisor starts it again."""
    allowed_tools: Sequence[str] = ()
    base: str | None = None
    """Where its worktree's branch starts."""
    setup: str | None = None
    """The command line that gets its worktree ready."""
    env: Mapping[str, str] = {}
    """Its own variables, which alone may be secrets."""
    persona: str | None = None
    """Who it is to be, in words for the model."""
    model: str | None = None
    read_only: bool = False
    command: Sequence[str] = ()
    """What to run in place of the host's program, or with `CUSTOM` the whole command line."""
    channels: Sequence[str] = ()
    skills: Sequence[str] | None = None
    """Like `capacity`, None leaves what the name's profile has."""
    capacity: int | None = None
    check: str | None = None
    """The team's. Unless the member is read-only, it may run exactly this line unasked."""
    agents: Sequence[str] = ()
    """If it has a list of agents: the one that it starts as, and those that may take over."""
    listed_tools: Sequence[str] = ()
    """With such a list, the `allowed_tools` of each agent that can take them."""
    resting: Mapping[str, float] = {}
    """Those of the list that could not go on, and until when."""
    briefing: str | None = None
    """For an agent that takes over: what the last one had done."""

    def for_a_row(self) -> dict[str, Any]:
        return {field: value for field, value in self._asdict().items() if field != "env"}


def as_agent(spec: MemberSpec, name: str) -> MemberSpec:
    """What a member with a list of agents is given as one of them."""
    tools = spec.listed_tools if AGENTS[name].commands.can_allow_tools else ()
    return spec._replace(agent=name, allowed_tools=tools)


def checked(spec: MemberSpec, env: Mapping[str, str]) -> MemberSpec:
    """The spec as it is stored, if it can be carried out: it means the same from any folder."""
    host, _ = program_for(spec, env)
    cwd = folder_for(spec)
    check_words(spec)
    check_allowed_tools(spec, host)
    check_role(spec, host)
    return spec._replace(agent=host.name if host else CUSTOM, cwd=cwd)


def needs_runner(spec: MemberSpec) -> bool:
    """Whether the member can have no tab, since its program is only spoken to."""
    host = AGENTS.get(spec.agent.strip().lower())
    return bool(host and host.speaks_acp)


def program_for(spec: MemberSpec, env: Mapping[str, str]) -> tuple[Host | None, list[str]]:
    """The host that a spec names, if any, and how its command line starts."""
    name = spec.agent.strip().lower()
    host = AGENTS.get(name)
    if not host and name != CUSTOM:
        raise NotFound(f'There is no agent "{spec.agent}".{suggest(spec.agent, AGENTS)}')
    if host and host.speaks_acp and not find_spec("acp"):
        raise NotFound(f'"{name}" needs the ACP library. {how_to_add("acp")}')
    if spec.command:
        return host, [_located(spec.command[0], spec, env), *spec.command[1:]]
    if not host:
        raise Invalid(f'A "{CUSTOM}" member needs a "command".')
    if host.speaks_acp and not host.command:
        raise Invalid(f'An "{name}" member needs a "command", such as ["my-agent", "--acp"].')
    word, *arguments = host.command or [host.name]
    program = which(word, path=env.get("PATH"))
    if not program:
        raise NotFound(f"{word} is not on the PATH. Install {host.title} first.")
    return host, [os.path.abspath(program), *arguments]


def _located(word: str, spec: MemberSpec, env: Mapping[str, str]) -> str:
    """A command's program. A relative path starts from the member's folder."""
    if "/" in word:
        word = os.path.join(os.path.expanduser(spec.cwd or "."), os.path.expanduser(word))
    program = "\0" not in word and which(word, path=env.get("PATH"))
    if not program:
        raise NotFound(f'There is no program "{word[:200]}". Check the "command" and the PATH.')
    return os.path.abspath(program)


def folder_for(spec: MemberSpec) -> str:
    """The folder that a spec names, if the agent can be started there."""
    cwd = os.path.abspath(os.path.expanduser(spec.cwd or "."))
    if not os.path.isdir(cwd):
        raise NotFound(f"{cwd} is not a folder. Give one that exists.")
    if spec.worktree:
        Repository(cwd)  # refuses a folder that has none
    return cwd


def check_allowed_tools(spec: MemberSpec, host: Host | None) -> None:
    """Refuse a grant that would be dropped, since the member would then stop at a dialog."""
    if spec.allowed_tools and not (host and host.commands.can_allow_tools):
        raise Invalid(
            f"{host.title if host else 'A custom command'} cannot allow a tool for one session "
            'only. Remove "allowed_tools", or give this role to another agent.'
        )


def check_role(spec: MemberSpec, host: Host | None) -> None:
    """Refuse a model or a `read_only` that would not hold."""
    if not host:
        if spec.read_only or spec.model:
            raise Invalid('swarm cannot set "read_only" or "model" for a custom command.')
        return
    if spec.model and not host.can_set_model:
        raise Invalid(
            f'{host.title} cannot be given a "model" by swarm. Choose it in "args", or in the '
            "agent's own settings."
        )
    if not spec.read_only:
        return
    if host.speaks_acp:
        raise Invalid(
            f'{host.title} cannot be kept from writing. Remove "read_only", or give this role to '
            "another agent."
        )
    if spec.autonomous:
        raise Invalid("A read-only member cannot be autonomous, which lifts every limit.")
    in_command = [*spec.command[1:], *_words_in_shell_line(spec.command, host)]
    if "--" in spec.args:  # the limits follow, and would be taken for text
        raise Invalid('-- in "args" would let a read-only member write. Remove it.')
    for word in (*in_command, *spec.args):
        if word.startswith(host.commands.loosening_flags):
            raise Invalid(f"{word[:80]} would let a read-only member write. Remove one of the two.")
    for word in in_command:
        if word.startswith(host.commands.overruled_flags):
            raise Invalid(
                f'{word[:80]} in "command" could let a read-only member write. Remove it.'
            )


def _words_in_shell_line(command: Sequence[str], host: Host) -> list[str]:
    """Those with which a command's `sh -c` starts the host. It has to pass swarm's own on."""
    lines = list(shell.code_among(list(command)))
    if not lines:
        return []
    parts = [words for line in lines for words in shell.commands(line)]
    naming_host = [words for words in parts if host.name in map(os.path.basename, words)]
    passing_on = [words for words in naming_host or parts if {"$@", "${@}"} & set(words)]
    if not passing_on or command[-1] in lines:  # the word after the line becomes $0
        raise Invalid(
            f'This "command" would keep a read-only member\'s limits from {host.title}. '
            f"Pass them on, as in: sh -c '{host.name} \"$@\"' sh"
        )
    return [word for words in passing_on for word in words]


def variables_from(table: Mapping[str, object]) -> dict[str, str]:
    """A member's `env`. No refusal shows a value, or a name that may have one in it."""
    for name, value in table.items():
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise Invalid('A name in "env" may have only letters, digits and _, as in API_KEY.')
        if name in _SET_BY_SWARM:
            raise Invalid(f"swarm sets {name} itself. Remove it.")
        if type(value) not in (str, int):
            raise Invalid(f"Put the value of {name} in quotes.")
        if "\0" in str(value) or len(str(value).encode()) > MAX_PROMPT_BYTES:
            raise Invalid(f"The value of {name} has a NUL character, or is over 100 kB.")
    return {name: str(value) for name, value in table.items()}


def check_words(spec: MemberSpec) -> None:
    """Refuse a prompt or argument that cannot be passed to a program."""
    texts = [spec.prompt or "", spec.persona or ""]
    if len(os.fsencode("".join(texts))) > MAX_PROMPT_BYTES:
        raise Invalid(
            "The prompt is over 100 kB. Shorten it, and have it name a file with the rest."
        )
    if "\0" in "".join([*texts, spec.model or "", *spec.command, *spec.args, *spec.allowed_tools]):
        raise Invalid("A prompt or argument cannot hold a NUL character. Remove it.")
