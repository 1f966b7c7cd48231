"""Finding a team's file, and parsing it into tables that are not checked yet."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid, NotFound, suggest
from swarm_bus.system.config import parse_toml, read_text
from swarm_bus.teams.teamfile import skwad
from swarm_bus.teams.teamfile.team import DEFAULT_PATH, Source
from swarm_bus.teams.teamfile.values import Values

_TEMPLATES = Path(__file__).with_name("templates")
_POWERS = {"setup", "check", "command", "args", "env", "allowed_tools", "autonomous"}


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
