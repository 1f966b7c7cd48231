"""skwad-cli's JSON team files, and its app's workspace exports, as the tables of a swarm.toml."""

import json
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.hosts import HOSTS
from swarm_bus.launch.spec import CUSTOM
from swarm_bus.system.git import Repository
from swarm_bus.util.limits import MAX_MEMBERS, PLACEHOLDER, VALUE_NAME, name_key
from swarm_bus.util.text import excerpt

_SHAPES = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}
Table = dict[str, Any]
_PLAIN_TERMINAL = "shell"


def is_json(path: str, text: str) -> bool:
    return path.lower().endswith(".json") or text.lstrip().startswith("{")


def convert(text: str, path: str, fill: Callable[[str], str]) -> tuple[dict[str, Any], list[str]]:
    """The tables, and remarks on what they leave out. `fill` puts values into a folder's name."""
    data = _parse(text, path)
    remarks = _Remarks()
    try:
        if isinstance(data, dict) and data.keys() & {"formatVersion", "appVersion"}:
            data = _from_export(data, remarks)
        return _as_tables(data, remarks, fill), remarks.lines()
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None


def _parse(text: str, path: str) -> object:
    try:
        data = json.loads(text)
        json.dumps(data, ensure_ascii=False).encode()  # JSON can spell half of a character
    except RecursionError:
        raise Invalid(f"{path} is nested too deeply. Check that it is the right file.") from None
    except ValueError as error:
        raise Invalid(f"{path} is not valid JSON: {str(error)[:200]}.") from None
    return data


class _Remarks:
    """What the conversion has to say. A key that many members have is named once."""

    def __init__(self) -> None:
        self._ignored: dict[str, list[str]] = {}
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        self._lines.append(line)

    def ignore(self, key: str, owner: str) -> None:
        self._ignored.setdefault(key, []).append(owner)

    def lines(self) -> list[str]:
        ignored = [
            f'"{excerpt(key, 80)}" has no effect in swarm ({excerpt(", ".join(owners), 200)}).'
            for key, owners in self._ignored.items()
        ]
        return [*self._lines, *ignored]


class _Fields:
    """An object's fields, each taken once, so that none is lost unnoticed.

    One that is null or empty counts as absent.
    """

    def __init__(self, data: object, owner: str) -> None:
        if not isinstance(data, dict):
            raise Invalid(f"Write {owner} as an object, in braces.")
        self.owner = owner
        self._left = {key: value for key, value in data.items() if value not in (None, "", [])}

    def take(self, key: str, shape: type = str, default: Any = None) -> Any:
        if key not in self._left:
            return default
        value = self._left.pop(key)
        if type(value) is not shape:
            raise Invalid(f'"{key}" of {self.owner} should be {_SHAPES[shape]}.')
        return value

    def take_name(self) -> str:
        """Its "name", by which messages call it from then on."""
        name: str = self.take("name", default="")
        self.owner = excerpt(name, 80) or self.owner
        return name

    def take_objects(self, key: str, noun: str) -> list["_Fields"]:
        found = self.take(key, list, [])
        if len(found) > MAX_MEMBERS:
            raise Invalid(f'"{key}" is over the limit of {MAX_MEMBERS}. Split it.')
        return [_Fields(each, f"{noun} {number}") for number, each in enumerate(found, 1)]

    def ignore_the_rest(self, remarks: _Remarks, *, but: Iterable[str] = ()) -> None:
        for key in self._left:
            if key not in but:
                remarks.ignore(key, self.owner)


def _as_tables(data: object, remarks: _Remarks, fill: Callable[[str], str]) -> Table:
    team = _Fields(data, "the team")
    personas = _Personas(team.take_objects("personas", "persona"), remarks)
    members = _Members(team, personas, remarks, fill)
    agents = [members.convert(fields) for fields in team.take_objects("agents", "agent")]
    if not agents:
        raise Invalid('There is nobody in "agents" to start.')
    entry = _as_name(team.take("entry_agent", default=""))
    top = {
        "name": _as_name(team.take("name", default="")),
        "prompt": team.take("prompt"),
        "entry": entry or agents[0]["name"],
        "coordination": team.take("coordination"),
        "max_tasks": team.take("max_tasks", int),
        "personas": personas.by_name,
        "agents": agents,
    }
    if top["prompt"] and not entry and len(agents) > 1:
        remarks.add(f'With no "entry_agent", the team\'s "prompt" goes to {top["entry"]} alone.')
    if not team.take("persist_tasks", bool, True):
        remarks.add('"persist_tasks" is false, but swarm always keeps tasks.')
    team.ignore_the_rest(remarks)
    return _stated(top)


def _as_name(text: str) -> str:
    """The text with a - for each run of spaces and punctuation that a name cannot have."""
    unfit = rf"(?P<kept>\$\{{{VALUE_NAME}\}})|(?:(?!\$\{{)(?:\s|[^\w.\x80-\U0010ffff-]))+"
    return re.sub(unfit, lambda found: found["kept"] or "-", text).strip("-")


class _Personas:
    def __init__(self, listed: list[_Fields], remarks: _Remarks) -> None:
        self.by_name: dict[str, str] = {}
        self._remarks = remarks
        self._names: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        for fields in listed:
            self._add(fields)

    def choose(self, agent: _Fields, name: str) -> str | None:
        """An agent's `persona`: a name in `by_name`, or else instructions."""
        inline = agent.take("persona_instructions")
        identifier = agent.take("persona_id", default="")
        named = agent.take("persona", default="")
        found: str | None = inline or self._ids.get(identifier.lower())
        if found:
            return found
        if identifier:
            self._remarks.add(
                f'{agent.owner}: no persona here has the "persona_id" {identifier[:80]}.'
            )
        if named and _key(named) not in self._names:
            missing = f'no persona here is named "{excerpt(named, 80)}"'
            self._remarks.add(f"{agent.owner}: {missing}, so those words are its instructions.")
            return str(named)
        return self._names.get(_key(named or name))

    def _add(self, fields: _Fields) -> None:
        name = fields.take_name()
        identifier = fields.take("id")
        reference = fields.take("instructions")
        fields.ignore_the_rest(self._remarks)
        if reference and name and _key(name) not in self._names:
            self.by_name[name] = reference
            self._names[_key(name)] = name
            reference = name
        if reference and identifier:
            self._ids[identifier.lower()] = reference


class _Members:
    """Converts agents, with what their team says of them all."""

    def __init__(
        self, team: _Fields, personas: _Personas, remarks: _Remarks, fill: Callable[[str], str]
    ) -> None:
        self._repo = team.take("repo")
        self._model = team.take("model")
        self._isolate = team.take("isolate_agents", bool)
        self._personas = personas
        self._remarks = remarks
        self._fill = fill
        self._can_isolate = cache(self._may_be_repository)

    def convert(self, agent: _Fields) -> Table:
        name = agent.take_name()
        if not _as_name(name):
            raise Invalid(f'Give {agent.owner} a "name".')
        command = agent.take("command")
        kind = agent.take("agent_type", default=CUSTOM if command else "").strip().lower()
        folder = agent.take("folder", default=self._repo)
        isolate = agent.take("isolate", bool, self._isolate)
        table = {
            "name": _as_name(name),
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
        agent.ignore_the_rest(self._remarks)
        return _stated(table)

    def _may_be_repository(self, folder: str) -> bool:
        """A folder that is not on this machine may be one where the team will run."""
        path = os.path.abspath(os.path.expanduser(self._fill(folder)))
        try:
            if os.path.isdir(path):
                Repository(path)
        except (Invalid, NotFound) as error:
            self._remarks.add(f'"isolate_agents" is off, and members share one folder: {error}')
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
    return name_key(_as_name(name))


def _stated(table: Table) -> Table:
    """Without what is empty, false or zero, which is each key's default."""
    return {key: value for key, value in table.items() if value}


def _from_export(data: dict[str, Any], remarks: _Remarks) -> dict[str, Any]:
    """A workspace export, restated as a skwad-cli team."""
    export = _Fields(data, "the export")
    workspace = _Fields(export.take("workspace", dict, {}), "the workspace")
    team = {
        "name": workspace.take("name"),
        "personas": [
            _persona(each, remarks) for each in export.take_objects("personas", "persona")
        ],
        "agents": _agents(export.take_objects("agents", "agent"), remarks),
    }
    workspace.ignore_the_rest(remarks, but=["id"])
    export.ignore_the_rest(remarks, but=["formatVersion", "appVersion"])
    return team


def _persona(fields: _Fields, remarks: _Remarks) -> dict[str, Any]:
    """The app has no placeholders, so whatever looks like one is text."""
    persona = {
        "name": fields.take_name(),
        "id": fields.take("id"),
        "instructions": re.sub(
            rf"(?=\$\{{{VALUE_NAME}\}})", "$", fields.take("instructions", default="")
        ),
    }
    fields.ignore_the_rest(remarks)
    return persona


def _agents(listed: list[_Fields], remarks: _Remarks) -> list[dict[str, Any]]:
    """The app lets agents share a name, and so a later one gets a number."""
    agents = []
    taken = set()
    for fields in listed:
        name = _as_name(fields.take_name())
        kind = fields.take("agentType")
        if fields.take("isCompanion", bool):
            remarks.add(f"{fields.owner} is a companion, and is left out.")
            continue
        if kind == _PLAIN_TERMINAL:
            remarks.add(f"{fields.owner} is a plain shell, and is left out.")
            continue
        unique = name
        number = 1
        while name and name_key(unique) in taken:
            number += 1
            unique = f"{name}-{number}"
        taken.add(name_key(unique))
        agents.append(
            {
                "name": unique,
                "agent_type": kind,
                "folder": fields.take("folder"),
                "persona_id": fields.take("personaId"),
            }
        )
        fields.ignore_the_rest(remarks, but=["id"])
    return agents
