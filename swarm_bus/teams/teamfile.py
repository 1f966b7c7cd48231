"""Reading `swarm.toml`. All of it is checked, and problems are given with their lines."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from swarm_bus.core.limits import name_key, seconds, valid_label, valid_name
from swarm_bus.errors import Invalid, SwarmError, suggest
from swarm_bus.store import tokens
from swarm_bus.store.team_table import TeamSettings
from swarm_bus.system.config import parse_toml, read_text
from swarm_bus.system.git import Repository
from swarm_bus.teams.order import (
    Order,
    check_allowed_tools,
    check_words,
    folder_for,
    program_for,
    variables_from,
)

DEFAULT_PATH = "swarm.toml"
MAX_MEMBERS = 1000
_MAX_PROBLEMS = 8

# The keys of each kind of table, with the types of their values.
_TEAM = {"name": str, "description": str, "agents": list}
_SETTINGS = {"max_tokens": int, "coordination": str}
_RULES = {"base": str, "setup": str, "check": str, "check_timeout": str}
_COMMON = {"name": str, "agent": str, "description": str}
_LOCAL = {
    "prompt": str,
    "cwd": str,
    "args": list,
    "allowed_tools": list,
    "env": dict,
    "worktree": bool,
    "autonomous": bool,
    "restart": bool,
}
_REMOTE = {"endpoint": str, "token_env": str}
_SHAPES = {
    str: "text in quotes",
    bool: "true or false, with no quotes",
    int: "a whole number, with no quotes",
    list: "a list",
    dict: 'a table, such as { PORT = "3001" }',
}


class Endpoint(NamedTuple):
    name: str
    url: str
    description: str | None
    token: str | None


class Rules(NamedTuple):
    """How the team's work is built and checked."""

    name: str | None = None
    """The team's."""
    base: str | None = None
    setup: str | None = None
    check: str | None = None
    check_timeout: float = 1800


class Team(NamedTuple):
    name: str | None
    description: str | None
    folder: str
    agents: list[Order]
    endpoints: list[Endpoint]
    settings: TeamSettings
    rules: Rules


def read(path: str | None, env: Mapping[str, str]) -> Team:
    """The team in a file, or in the swarm.toml of a folder."""
    path = os.path.expanduser(path or DEFAULT_PATH)
    if os.path.isdir(path):
        path = os.path.join(path, DEFAULT_PATH)
    return _Reader(path, env).team()


def rules(path: str) -> Rules:
    """A file's rules alone, which can be had where its members could not be started."""
    return _Reader(path, {}).rules()


class _Reader:
    """Gathers a file's problems. A `number` is that of an [[agents]] table, or 0 for the top."""

    def __init__(self, path: str, env: Mapping[str, str]) -> None:
        self._path = path
        self._env = env
        self._text = read_text(path)
        self._folder = os.path.dirname(os.path.abspath(path))
        self._problems: list[str] = []

    def rules(self) -> Rules:
        found = self._rules(self._top())
        if self._problems:
            raise Invalid(f"{self._path}: {' '.join(self._problems)}")
        return found

    def team(self) -> Team:
        top = self._top()
        with self._at(0, "name"):
            name = valid_name(top["name"]) if "name" in top else None
        with self._at(0, "description"):
            valid_label(top.get("description", ""), "description")
        rules = self._rules(top)
        settings = self._settings(top)
        tables = top.get("agents", [])
        if not tables or not all(isinstance(table, dict) for table in tables):
            self._problem(0, "agents", "Give each member an [[agents]] table.")
            tables = []
        if len(tables) > MAX_MEMBERS:
            raise Invalid(f"{self._path} is over the limit of {MAX_MEMBERS} members. Split it.")
        seen: dict[str, int] = {}
        members = [self._member(number, table, seen) for number, table in enumerate(tables, 1)]
        orders = [member for member in members if isinstance(member, Order)]
        agents = [order._replace(base=rules.base, setup=rules.setup) for order in orders]
        if rules.base and not self._problems:  # so each of them has a repository
            self._check_base(rules.base, agents)
        if self._problems:
            raise self._refusal()
        endpoints = [member for member in members if isinstance(member, Endpoint)]
        return Team(name, top.get("description"), self._folder, agents, endpoints, settings, rules)

    def _top(self) -> dict[str, Any]:
        return self._known(0, parse_toml(self._text, self._path), _TEAM | _SETTINGS | _RULES)

    def _rules(self, top: dict[str, Any]) -> Rules:
        stated = {key: top[key] for key in _RULES if key in top}
        for key, text in stated.items():
            if not text.strip() or "\0" in text:
                self._problem(0, key, f'"{key}" is empty or holds a NUL. Mend it, or leave it out.')
        if "check_timeout" in stated:
            with self._at(0, "check_timeout"):
                stated["check_timeout"] = seconds(stated["check_timeout"])
                if not stated["check_timeout"]:
                    raise Invalid('Make "check_timeout" above 0, or leave it out.')
        return Rules(top.get("name"), **stated)

    def _settings(self, top: dict[str, Any]) -> TeamSettings:
        settings = TeamSettings(**{key: top[key] for key in top.keys() & _SETTINGS})
        if settings.max_tokens is not None and settings.max_tokens < 1:
            self._problem(0, "max_tokens", 'Make "max_tokens" above 0, or leave it out.')
        coordination = settings.coordination.lower()
        if coordination not in ("managed", "autonomous"):
            self._problem(0, "coordination", '"coordination" is "managed" or "autonomous".')
        return settings._replace(
            coordination=coordination, file=os.path.abspath(self._path), had_check="check" in top
        )

    def _check_base(self, base: str, agents: list[Order]) -> None:
        with self._at(0, "base"):
            for folder in {order.cwd or "." for order in agents if order.worktree}:
                Repository(folder).commit_of(base)

    def _member(
        self, number: int, table: dict[str, Any], seen: dict[str, int]
    ) -> Order | Endpoint | None:
        """`seen` has the number of the first table with each name so far."""
        fields = self._known(number, table, _COMMON | _LOCAL | _REMOTE)
        remote = "endpoint" in fields or fields.get("agent", "").lower() == "a2a"
        kind = "an A2A" if remote else "a local"
        for key in fields.keys() & (_LOCAL if remote else _REMOTE):
            self._problem(number, key, f'"{key}" is not for {kind} member.')
        with self._at(number, "name"):
            if "name" not in fields:
                raise Invalid("This member needs a name.")
            name = valid_name(fields["name"])
            fields["name"] = name
            first = seen.setdefault(name_key(name), number)
            if first != number:
                raise Invalid(f'"{name}" is already the name on line {self._line(first, "name")}.')
        with self._at(number, "description"):
            valid_label(fields.get("description", ""), "description")
        return self._endpoint(number, fields) if remote else self._order(number, fields)

    def _order(self, number: int, fields: dict[str, Any]) -> Order | None:
        for key in ("args", "allowed_tools"):
            if not all(isinstance(word, str) for word in fields.get(key, [])):
                self._problem(number, key, f'Put each of the "{key}" in quotes.')
                return None
        cwd = os.path.join(self._folder, os.path.expanduser(fields.get("cwd", ".")))
        stated = {key: fields[key] for key in fields.keys() - {"env", *_REMOTE}}
        order = Order(restart=True)._replace(**stated)._replace(cwd=cwd)
        with self._at(number, "env"):
            order = order._replace(env=variables_from(fields.get("env", {})))
        with self._at(number, "agent"):
            host, _ = program_for(order, {**self._env, **order.env})
            with self._at(number, "allowed_tools"):
                check_allowed_tools(order, host)
        with self._at(number, "cwd" if "cwd" in fields else "worktree"):
            folder_for(order)
        with self._at(number, "prompt"):
            check_words(order)
        return order

    def _endpoint(self, number: int, fields: dict[str, Any]) -> Endpoint:
        from swarm_bus.links.a2a import http

        url = fields.get("endpoint", "")
        token = None
        if fields.get("agent", "a2a").lower() != "a2a":
            self._problem(number, "agent", 'A member has an "agent" or an "endpoint", not both.')
        with self._at(number, "endpoint"):
            http.parse(url)
        if "token_env" in fields:
            with self._at(number, "token_env"):
                token = tokens.from_variable(self._env, fields["token_env"])
        return Endpoint(fields.get("name", ""), url, fields.get("description"), token)

    def _known(
        self, number: int, table: dict[str, Any], shapes: Mapping[str, type]
    ) -> dict[str, Any]:
        """The table's valid fields."""
        fields = {}
        for key, value in table.items():
            if key not in shapes:
                self._problem(number, key, f'Unknown key "{key[:80]}".{suggest(key, shapes)}')
            elif type(value) is not shapes[key]:  # to `isinstance`, true is a number
                self._problem(number, key, f'"{key}" should be {_SHAPES[shapes[key]]}.')
            else:
                fields[key] = value
        return fields

    @contextmanager
    def _at(self, number: int, key: str) -> Iterator[None]:
        """Note an error in the block as a problem on the key's line, and go on."""
        try:
            yield
        except SwarmError as error:
            self._problem(number, key, str(error))

    def _problem(self, number: int, key: str, text: str) -> None:
        self._problems.append(f"Line {self._line(number, key)}: {text}")
        if len(self._problems) == _MAX_PROBLEMS:
            raise self._refusal()

    def _refusal(self) -> Invalid:
        return Invalid(f"{self._path}: {' '.join(self._problems)} Nothing was started.")

    def _line(self, number: int, key: str) -> int:
        """The line of a key in the nth table, 0 being the top. The parser keeps no places."""
        strings = r'(?s)""".*?"""|' + r"'''.*?'''"
        text = re.sub(strings, lambda found: "\n" * found[0].count("\n"), self._text)
        starts = [0, *(found.start() for found in re.finditer(r"(?m)^[ \t]*\[\[ *agents", text))]
        start = starts[min(number, len(starts) - 1)]
        end = starts[number + 1] if 0 < number < len(starts) - 1 else len(text)
        named = re.compile(rf"(?m)^[ \t\[]*[\"']?{re.escape(key[:200])}[\"']?[ \t]*[=\].]")
        found = named.search(text, start, end)
        return text.count("\n", 0, found.start() if found else start) + 1
