"""What each key of a skwad-cli team becomes."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from swarm_bus.core.limits import name_key
from swarm_bus.core.text import excerpt
from swarm_bus.errors import Invalid, NotFound
from swarm_bus.hosts import HOSTS
from swarm_bus.system.git import Repository
from swarm_bus.teams.order import CUSTOM
from swarm_bus.teams.teamfile.shell_lines import NAME, PLACEHOLDER
from swarm_bus.teams.teamfile.skwad.objects import Fields, Notes

Table = dict[str, Any]


def as_tables(data: object, notes: Notes, fill: Callable[[str], str]) -> Table:
    team = Fields(data, "the team")
    personas = _Personas(team.take_objects("personas", "persona"), notes)
    members = _Members(team, personas, notes, fill)
    agents = [members.convert(fields) for fields in team.take_objects("agents", "agent")]
    if not agents:
        raise Invalid('There is nobody in "agents" to start.')
    entry = as_name(team.take("entry_agent", default=""))
    top = {
        "name": as_name(team.take("name", default="")),
        "prompt": team.take("prompt"),
        "entry": entry or agents[0]["name"],
        "coordination": team.take("coordination"),
        "max_tasks": team.take("max_tasks", int),
        "personas": personas.by_name,
        "agents": agents,
    }
    if top["prompt"] and not entry and len(agents) > 1:
        notes.add(f'With no "entry_agent", the team\'s "prompt" goes to {top["entry"]} alone.')
    if not team.take("persist_tasks", bool, True):
        notes.add('"persist_tasks" is false, but swarm always keeps tasks.')
    team.note_the_rest(notes)
    return _stated(top)


def as_name(text: str) -> str:
    """The text with a - for each run of spaces and punctuation that a name cannot have."""
    unfit = rf"(?P<kept>\$\{{{NAME}\}})|(?:(?!\$\{{)(?:\s|[^\w.\x80-\U0010ffff-]))+"
    return re.sub(unfit, lambda found: found["kept"] or "-", text).strip("-")


class _Personas:
    def __init__(self, listed: list[Fields], notes: Notes) -> None:
        self.by_name: dict[str, str] = {}
        self._notes = notes
        self._names: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        for fields in listed:
            self._add(fields)

    def choose(self, agent: Fields, name: str) -> str | None:
        """An agent's `persona`: a name in `by_name`, or else instructions."""
        inline = agent.take("persona_instructions")
        identifier = agent.take("persona_id", default="")
        named = agent.take("persona", default="")
        found: str | None = inline or self._ids.get(identifier.lower())
        if found:
            return found
        if identifier:
            self._notes.add(
                f'{agent.owner}: no persona here has the "persona_id" {identifier[:80]}.'
            )
        if named and _key(named) not in self._names:
            missing = f'no persona here is named "{excerpt(named, 80)}"'
            self._notes.add(f"{agent.owner}: {missing}, so those words are its instructions.")
            return str(named)
        return self._names.get(_key(named or name))

    def _add(self, fields: Fields) -> None:
        name = fields.take_name()
        identifier = fields.take("id")
        reference = fields.take("instructions")
        fields.note_the_rest(self._notes)
        if reference and name and _key(name) not in self._names:
            self.by_name[name] = reference
            self._names[_key(name)] = name
            reference = name
        if reference and identifier:
            self._ids[identifier.lower()] = reference


class _Members:
    """Converts agents, with what their team says of them all."""

    def __init__(
        self, team: Fields, personas: _Personas, notes: Notes, fill: Callable[[str], str]
    ) -> None:
        self._repo = team.take("repo")
        self._model = team.take("model")
        self._isolate = team.take("isolate_agents", bool)
        self._personas = personas
        self._notes = notes
        self._fill = fill
        self._can_isolate = cache(self._may_be_repository)

    def convert(self, agent: Fields) -> Table:
        name = agent.take_name()
        if not as_name(name):
            raise Invalid(f'Give {agent.owner} a "name".')
        command = agent.take("command")
        kind = agent.take("agent_type", default=CUSTOM if command else "").strip().lower()
        folder = agent.take("folder", default=self._repo)
        isolate = agent.take("isolate", bool, self._isolate)
        table = {
            "name": as_name(name),
            "agent": kind,
            "command": command and _argv(command, takes_arguments=kind != CUSTOM),
            "model": None if kind == CUSTOM else agent.take("model", default=self._model),
            "cwd": folder,
            "worktree": self._can_isolate(folder or os.curdir) if isolate is None else isolate,
            "read_only": agent.take("explore_mode", bool),
            "allowed_tools": agent.take("allowed_tools", list) if _can_allow_tools(kind) else None,
            "persona": self._personas.choose(agent, name),
            "prompt": agent.take("prompt"),
            "skills": agent.take("tags", list),
        }
        agent.note_the_rest(self._notes)
        return _stated(table)

    def _may_be_repository(self, folder: str) -> bool:
        """A folder that is not on this machine may be one where the team will run."""
        path = os.path.abspath(os.path.expanduser(self._fill(folder)))
        try:
            if os.path.isdir(path):
                Repository(path)
        except (Invalid, NotFound) as error:
            self._notes.add(f'"isolate_agents" is off, and members share one folder: {error}')
            return False
        return True


def _can_allow_tools(kind: str) -> bool:
    return not kind or (kind in HOSTS and HOSTS[kind].commands.can_allow_tools)


def _argv(command: str, *, takes_arguments: bool) -> str | list[str]:
    """There, a command is a shell line. One that is only words needs no shell."""
    if not re.search(r"[|&;<>()$`*?~#\n]|^\s*\w+=", re.sub(PLACEHOLDER, "", command)):
        return command
    return ["sh", "-c", f'{command} "$@"', "sh"] if takes_arguments else ["sh", "-c", command]


def _key(name: str) -> str:
    return name_key(as_name(name))


def _stated(table: Table) -> Table:
    """Without what is empty, false or zero, which is each key's default."""
    return {key: value for key, value in table.items() if value}
