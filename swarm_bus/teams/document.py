"""Where a team comes from: finding its file or template, parsing that, and writing a new one."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from swarm_bus.errors import Conflict, Invalid, NotFound, suggest
from swarm_bus.importers import skwad
from swarm_bus.model import Written
from swarm_bus.system.config import parse_toml, read_text
from swarm_bus.teams import TeamSource, proposal
from swarm_bus.teams.values import Values
from swarm_bus.util.text import one_line

DEFAULT_PATH = "swarm.toml"
_TEMPLATES = Path(__file__).with_name("templates")
_UNSAFE_KEYS = {"setup", "check", "command", "args", "env", "allowed_tools", "autonomous"}


class ParsedFile(NamedTuple):
    """A team file or template as tables, which have not been checked yet."""

    title: str
    """What messages call it."""
    text: str
    top: dict[str, Any]
    """The top-level table."""
    folder: str
    """What its relative paths start from."""
    path: str | None = None
    template: str | None = None
    is_converted: bool = False
    """`top` was made from JSON, and is not what the text says."""
    remarks: Sequence[str] = ()

    def without_unsafe_keys(self) -> "ParsedFile":
        """Without the keys that run programs or grant tools. An A2A or custom member is refused."""
        top = {key: value for key, value in self.top.items() if key not in _UNSAFE_KEYS}
        dropped = self.top.keys() & _UNSAFE_KEYS
        tables = top.get("agents")
        if isinstance(tables, list) and all(isinstance(table, dict) for table in tables):
            for table in tables:
                if "endpoint" in table or ("command" in table and "agent" not in table):
                    raise Invalid(
                        f"{str(table.get('name'))[:80]} cannot be read-only, since it is none of "
                        f"the hosts. Remove it from {self.title}, or leave out --read-only."
                    )
                dropped |= table.keys() & _UNSAFE_KEYS
            top["agents"] = [
                {key: each[key] for key in each.keys() - _UNSAFE_KEYS} for each in tables
            ]
        remark = f"--read-only ignores these keys of the team: {', '.join(sorted(dropped))}."
        return self._replace(top=top, remarks=[*self.remarks, remark] if dropped else self.remarks)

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


def load(source: TeamSource) -> ParsedFile:
    if source.template is None:
        return _from_file(source.path or DEFAULT_PATH, source.values)
    if source.path is not None:
        raise Invalid("Give a team file or a template, not both.")
    return _from_template(source.template)


def templates() -> list[str]:
    return sorted(path.stem for path in _TEMPLATES.glob("*.toml"))


def _from_template(wanted: str) -> ParsedFile:
    name = wanted.strip().lower()
    known = templates()
    if name not in known:
        advice = suggest(name, known) or f" There are: {', '.join(known)}."
        raise NotFound(f'There is no template "{wanted[:80]}".{advice}')
    title = f'Template "{name}"'
    text = read_text(str(_TEMPLATES / f"{name}.toml"))
    return ParsedFile(title, text, parse_toml(text, title), os.getcwd(), template=name)


def _from_file(path: str, values: Mapping[str, str]) -> ParsedFile:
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
        top, remarks = skwad.convert(text, path, Values(values, ()).fill)
        return ParsedFile(
            path, text, top, os.getcwd(), full_path, is_converted=True, remarks=remarks
        )
    return ParsedFile(path, text, parse_toml(text, path), os.path.dirname(full_path), full_path)


def write_new(origin: str) -> Written:
    """Make swarm.toml in the current folder, from a template's name or a JSON file's path."""
    loaded = load(_source(origin))
    if not loaded.template and not loaded.is_converted:
        start = shlex.join(["swarm", "up", loaded.title])
        raise Invalid(f"{loaded.title} needs no converting. Start it with `{start}`.")
    has_place = "\n# check = " in loaded.text and loaded.template
    found = proposal.propose(os.getcwd()) if has_place else proposal.Proposal()
    text = _with_proposal(loaded.text, found) if loaded.template else _as_toml(loaded)
    notes = [*loaded.remarks, *found.remarks]
    if has_place and not found.check:
        notes.append(
            "No committed Makefile, package.json, pyproject.toml, Cargo.toml or go.mod tells how "
            'to run the tests. Set "check", or the team\'s work stays unchecked.'
        )
    path = os.path.abspath(DEFAULT_PATH)
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Conflict(f"{path} exists already, and was left alone. Move it first.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from error
    return Written(path, tuple(notes), found.setup, found.check, found.sources)


def _with_proposal(text: str, found: proposal.Proposal) -> str:
    """A template with its examples replaced. Members may run this project's tests, not others."""

    def quoted(words: str) -> str:
        return tomlkit.string(words.replace("${", "$${")).as_string()

    lines = []
    for line in text.splitlines():
        if found.setup and line.startswith("# setup = "):
            line = f"setup = {quoted(found.setup)}"
        elif found.check and line.startswith("# check = "):
            line = f"check = {quoted(found.check)}"
        elif found.check and line.startswith('    "Bash(make test *)"'):
            tests = [each for each in found.check.split(" && ") if not each.startswith("cd ")]
            line = "    " + " ".join(f"{quoted(f'Bash({each} *)')}," for each in tests)
        lines.append(line)
    return "\n".join([*lines, ""])


def _source(origin: str) -> TeamSource:
    """A template goes before a file of the same name, which is then ./NAME."""
    known = templates()
    if origin.strip().lower() in known:
        return TeamSource(template=origin)
    if os.path.exists(os.path.expanduser(origin)):
        return TeamSource(origin)
    advice = suggest(origin, known) or f" The templates are: {', '.join(known)}."
    raise NotFound(f'There is no file or template "{origin[:200]}".{advice}')


def _as_toml(converted: ParsedFile) -> str:
    """The remarks go first, as comments, so that what was left out stays on record."""
    lines = [f"Converted from {os.path.basename(converted.title)}.", *converted.remarks]
    comments = "".join(f"# {one_line(line)}\n" for line in lines)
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
