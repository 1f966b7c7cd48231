"""Where a team comes from: finding its file or template, parsing that, and writing a new one."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.importers import skwad
from swarm_bus.launch.spec import MemberSpec
from swarm_bus.model import Written
from swarm_bus.store.team_table import TeamSettings
from swarm_bus.system.config import parse_toml, read_text
from swarm_bus.teams.values import Values
from swarm_bus.util.text import one_line

DEFAULT_PATH = "swarm.toml"
_TEMPLATES = Path(__file__).with_name("templates")
_POWERS = {"setup", "check", "command", "args", "env", "allowed_tools", "autonomous"}


# Where a team comes from, and what it is once it has been read.


class Source(NamedTuple):
    """A file or a template, or else swarm.toml."""

    path: str | None = None
    template: str | None = None
    values: Mapping[str, str] = {}
    """For its `${NAME}`s. The one named `prompt` is the job, whether the file uses it or not."""


class Endpoint(NamedTuple):
    name: str
    url: str
    description: str | None
    token: str | None
    token_env: str | None
    insecure: bool = False
    """Its token may cross the network unencrypted."""


class Rules(NamedTuple):
    """How the team's work is built and checked."""

    name: str | None = None
    """The team's."""
    base: str | None = None
    setup: str | None = None
    check: str | None = None
    check_timeout: float = 1800
    variables: Mapping[str, str] = {}
    """What `setup` and `check` must be run with, since values are never written into them."""
    values: Mapping[str, str] = {}
    """Those that it takes to read these rules again. Like the variables, they may be secrets."""

    @property
    def digest(self) -> str:
        """By this, the command lines can be known again."""
        return sha256(ascii([self.setup, self.check]).encode()).hexdigest()


class Team(NamedTuple):
    name: str | None
    description: str | None
    folder: str
    agents: list[MemberSpec]
    endpoints: list[Endpoint]
    settings: TeamSettings
    rules: Rules
    prompt: str | None
    """The job, unless the entry member's own prompt has it already."""
    entry: str
    """The member that gets the job. Empty in a team that has no local member."""
    notes: list[str]
    """What the person should hear before it starts, such as a key that has no effect."""


# Finding a team's file, and parsing it into tables that are not checked yet.


class Document(NamedTuple):
    title: str
    """What messages call it."""
    text: str
    top: dict[str, Any]
    folder: str
    """What its relative paths start from."""
    path: str | None = None
    template: str | None = None
    is_converted: bool = False
    """`top` was made from JSON, and is not what the text says."""
    notes: Sequence[str] = ()

    def disarmed(self) -> "Document":
        """Without the keys that run programs or grant tools. An A2A or custom member is refused."""
        top = {key: value for key, value in self.top.items() if key not in _POWERS}
        dropped = self.top.keys() & _POWERS
        tables = top.get("agents")
        if isinstance(tables, list) and all(isinstance(table, dict) for table in tables):
            for table in tables:
                if "endpoint" in table or ("command" in table and "agent" not in table):
                    raise Invalid(
                        f"{str(table.get('name'))[:80]} cannot be read-only, since it is none of "
                        f"the hosts. Remove it from {self.title}, or leave out --read-only."
                    )
                dropped |= table.keys() & _POWERS
            top["agents"] = [{key: each[key] for key in each.keys() - _POWERS} for each in tables]
        note = f"--read-only ignores these keys of the team: {', '.join(sorted(dropped))}."
        return self._replace(top=top, notes=[*self.notes, note] if dropped else self.notes)

    def place(self, number: int, key: str) -> str:
        """Where a key of the nth table is, 0 being the top. The parser keeps no places."""
        if self.is_converted:
            return (
                f'agent "{self.top["agents"][number - 1]["name"][:80]}"' if number else "the team"
            )
        strings = r'(?s)""".*?"""|' + r"'''.*?'''"
        text = re.sub(strings, lambda found: "\n" * found[0].count("\n"), self.text)
        starts = [0, *(found.start() for found in re.finditer(r"(?m)^[ \t]*\[\[ *agents", text))]
        start = starts[min(number, len(starts) - 1)]
        end = starts[number + 1] if 0 < number < len(starts) - 1 else len(text)
        named = re.compile(rf"(?m)^[ \t\[]*[\"']?{re.escape(key[:200])}[\"']?[ \t]*[=\].]")
        found = named.search(text, start, end)
        line = text.count("\n", 0, found.start() if found else start) + 1
        return f"line {line}"


def templates() -> list[str]:
    return sorted(path.stem for path in _TEMPLATES.glob("*.toml"))


def load(source: Source) -> Document:
    if source.template is None:
        return _from_file(source.path or DEFAULT_PATH, source.values)
    if source.path is not None:
        raise Invalid("Give a team file or a template, not both.")
    return _from_template(source.template)


def _from_template(wanted: str) -> Document:
    name = wanted.strip().lower()
    known = templates()
    if name not in known:
        advice = suggest(name, known) or f" There are: {', '.join(known)}."
        raise NotFound(f'There is no template "{wanted[:80]}".{advice}')
    title = f'Template "{name}"'
    text = read_text(str(_TEMPLATES / f"{name}.toml"))
    return Document(title, text, parse_toml(text, title), os.getcwd(), template=name)


def _from_file(path: str, values: Mapping[str, str]) -> Document:
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        path = os.path.join(path, DEFAULT_PATH)
    if path == DEFAULT_PATH and not os.path.lexists(path):
        raise Invalid(f"Cannot read {path}: there is none here. `swarm init` writes one.")
    if path.lower() in templates() and not os.path.lexists(path):
        raise Invalid(f"Cannot read {path}: there is no such file. Did you mean --team {path}?")
    text = read_text(path)
    full_path = os.path.abspath(path)
    if skwad.is_json(path, text):  # its relative paths start from the current folder
        top, notes = skwad.convert(text, path, Values(values, ()).fill)
        return Document(path, text, top, os.getcwd(), full_path, is_converted=True, notes=notes)
    return Document(path, text, parse_toml(text, path), os.path.dirname(full_path), full_path)


# Writing a swarm.toml for the user to edit.


def write_new(origin: str) -> Written:
    """Make swarm.toml in the current folder, from a template's name or a JSON file's path."""
    loaded = load(_source(origin))
    if not loaded.template and not loaded.is_converted:
        start = shlex.join(["swarm", "up", loaded.title])
        raise Invalid(f"{loaded.title} needs no converting. Start it with `{start}`.")
    text = loaded.text if loaded.template else _as_toml(loaded)
    path = os.path.abspath(DEFAULT_PATH)
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Conflict(f"{path} exists already, and was left alone. Move it first.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from error
    return Written(path, tuple(loaded.notes))


def _source(origin: str) -> Source:
    """A template goes before a file of the same name, which is then ./NAME."""
    known = templates()
    if origin.strip().lower() in known:
        return Source(template=origin)
    if os.path.exists(os.path.expanduser(origin)):
        return Source(origin)
    advice = suggest(origin, known) or f" The templates are: {', '.join(known)}."
    raise NotFound(f'There is no file or template "{origin[:200]}".{advice}')


def _as_toml(converted: Document) -> str:
    """The notes go first, as comments, so that what was left out stays on record."""
    remarks = [f"Converted from {os.path.basename(converted.title)}.", *converted.notes]
    comments = "".join(f"# {one_line(remark)}\n" for remark in remarks)
    return comments + tomlkit.dumps(_readable(converted.top))


def _readable(value: Any) -> Any:
    """A text of several lines is written on several lines, where TOML keeps it exactly so."""
    if isinstance(value, dict):
        return {key: _readable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_readable(each) for each in value]
    if isinstance(value, str) and "\n" in value.strip() and value.replace("\n", "").isprintable():
        return tomlkit.string(value, multiline=True)
    return value
