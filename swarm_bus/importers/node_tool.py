"""Reading the database of the Node tool that this one replaces, in either of its layouts."""

import os
import re
import shutil
import sqlite3
import string
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

import sqlite_utils

from swarm_bus.errors import Invalid, NotFound
from swarm_bus.store.swarm_table import DEFAULT
from swarm_bus.util.limits import MAX_NAME, name_key, valid_name

DEFAULT_PATH = "~/.swarm/swarm.db"
_PLAIN_URL = r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?$"
_TABLES = ("swarms", "agents", "messages", "inbox_cursors")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
Row = dict[str, Any]


class OldMember(NamedTuple):
    name: str
    description: str | None
    joined_at: float
    url: str | None


class OldMessage(NamedTuple):
    id: int
    sender: str
    to: str | None
    """None for everyone."""
    body: str
    created_at: float
    pushed: bool
    fingerprint: str
    """The same in every import. Stored uuids derive from it, so its form is fixed."""


class OldSwarm(NamedTuple):
    name: str
    root: str | None
    description: str
    members: list[OldMember]
    messages: list[OldMessage]
    read_up_to: dict[str, int]
    """By the `key` of a member's name."""


def key(name: str) -> str:
    """The form in which two spellings are one name there: SQLite's NOCASE folds only ASCII."""
    return name.translate(_ASCII_LOWER)


def read(path: str | None) -> list[OldSwarm]:
    """All of the database, so that a bad row is found before anything is added."""
    path = os.path.expanduser(path or DEFAULT_PATH)
    tables = _tables(os.path.join(path, "swarm.db") if os.path.isdir(path) else path)
    try:
        return _swarms(tables)
    except (KeyError, TypeError, ValueError) as error:
        raise Invalid(
            f"{path} has a row that cannot be read ({error}). Nothing was added."
        ) from None


def _tables(path: str) -> dict[str, list[Row]]:
    """Read a copy: even a read-only connection leaves files beside a WAL database."""
    if not os.path.isfile(path):
        raise NotFound(f"There is no database at {path}. Give the path of the Node tool's.")
    with open(path, "rb") as file:  # before a wrong file of any size is copied
        if file.read(6) not in (b"SQLite", b""):
            raise Invalid(f"{path} cannot be read: file is not a database. Check the path.")
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, os.path.join(folder, "copy"))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{os.path.realpath(path)}-wal", f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as sql:
                sql.text_factory = lambda data: data.decode(errors="replace")
                source = sqlite_utils.Database(sql, execute_plugins=False)
                if "from_agent" not in source["messages"].columns_dict:
                    raise Invalid(f"{path} is not the Node tool's database. Check the path.")
                return {table: list(source[table].rows) for table in _TABLES}
        except sqlite3.Error as error:
            raise Invalid(f"{path} cannot be read: {error}. Check the path.") from error


def _swarms(tables: dict[str, list[Row]]) -> list[OldSwarm]:
    """Sort the rows by swarm. The older layout has no swarms, and so has only the default one."""
    by_id = {row["id"]: _swarm(row) for row in tables["swarms"]}

    def owner(row: Row) -> OldSwarm:
        old_id = row.get("swarm_id")
        if old_id not in by_id:
            by_id[old_id] = _swarm({"name": old_id or DEFAULT})
        return by_id[old_id]

    for row in tables["agents"]:
        owner(row).members.append(_member(row))
    for row in sorted(tables["messages"], key=lambda row: row["id"]):
        owner(row).messages.append(_message(row))
    for row in tables["inbox_cursors"]:
        owner(row).read_up_to[key(str(row["agent_name"]))] = int(row["last_read_id"])
    return list(by_id.values())


def _swarm(row: Row) -> OldSwarm:
    root = os.path.realpath(row["root_path"]) if row.get("root_path") else None
    return OldSwarm(str(row["name"]), root, row.get("description") or "", [], [], {})


def _member(row: Row) -> OldMember:
    url = row.get("endpoint_url") or ""
    is_endpoint = row.get("agent_type") == "a2a" and re.match(_PLAIN_URL, url)
    joined_at = _time(row.get("joined_at"), 0)
    return OldMember(
        str(row["name"]), row.get("description"), joined_at, url if is_endpoint else None
    )


def _message(row: Row) -> OldMessage:
    return OldMessage(
        id=int(row["id"]),
        sender=str(row["from_agent"]),
        to=None if row["to_agent"] is None else str(row["to_agent"]),
        body=str(row["body"]),
        created_at=_time(row["created_at"], time.time()),
        pushed=bool(row.get("delivered")),
        fingerprint=repr([row[column] for column in ("id", "from_agent", "created_at", "body")]),
    )


def _time(text: str | None, otherwise: float) -> float:
    """An ISO time in seconds since the epoch. One with no zone is in UTC."""
    try:
        moment = datetime.fromisoformat(text or "")
    except (TypeError, ValueError):
        return otherwise
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def assign_names(
    old: Iterable[str], given: dict[str, str], taken: Collection[str]
) -> dict[str, str]:
    """A name for each old one's key, such that no two share one. Those `given` before stand.

    A name that is valid as it is has the first claim. A later claimant gets a number, and that
    name must not be `taken` by anything here either.
    """
    names = dict(given)
    used = set(map(name_key, names.values()))
    for name in sorted(dict.fromkeys(old), key=lambda name: legal_name(name) != name):
        if key(name) in names:
            continue
        new = legal_name(name)
        if name_key(new) in used:
            avoided = used.union(taken)
            new = next(each for each in _numbered(new) if name_key(each) not in avoided)
        names[key(name)] = new
        used.add(name_key(new))
    return names


def _numbered(name: str) -> Iterator[str]:
    """The name with -2, -3 and so on, cut so that it stays within the limit."""
    for number in count(2):
        suffix = f"-{number}"
        yield name[: MAX_NAME - len(suffix)] + suffix


def legal_name(name: str) -> str:
    """The old tool allowed any name. What this one does not allow becomes a dash."""
    with suppress(Invalid):
        return valid_name(name)
    return re.sub(r"[^\w.-]+", "-", name.strip()).lstrip("-.")[:MAX_NAME] or "unnamed"
