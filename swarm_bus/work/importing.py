"""Bringing over the database of the Node tool that this one replaces, in either of its layouts."""

import os
import re
import shutil
import sqlite3
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any

import sqlite_utils

from swarm_bus import registry, swarms
from swarm_bus.agent import Agent, Mode, Seat
from swarm_bus.errors import Invalid, NotFound
from swarm_bus.limits import MAX_NAME, name_key, valid_name
from swarm_bus.model import Imported, Kind, Stage
from swarm_bus.store import Database

DEFAULT_PATH = "~/.swarm/swarm.db"
_PLAIN_URL = r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?$"
_TABLES = ("swarms", "agents", "messages", "inbox_cursors")

Row = dict[str, Any]


def run(db: Database, path: str | None) -> Imported:
    path = os.path.expanduser(path or DEFAULT_PATH)
    tables = _read(os.path.join(path, "swarm.db") if os.path.isdir(path) else path)
    tally: Counter[str] = Counter()
    listed = {row["id"]: row for row in tables.pop("swarms")}
    used = (row.get("swarm_id") for rows in tables.values() for row in rows)
    try:
        with db.write():
            for old_id in dict.fromkeys([*listed, *used]):
                own = {
                    t: [r for r in rows if r.get("swarm_id") == old_id]
                    for t, rows in tables.items()
                }
                _Swarm(db, listed.get(old_id, {"name": old_id or swarms.DEFAULT}), tally).fill(
                    **own
                )
    except (KeyError, TypeError, ValueError) as error:
        raise Invalid(
            f"{path} has a row that cannot be read ({error}). Nothing was added."
        ) from None
    return Imported(*(tally[field] for field in Imported._fields))


def _read(path: str) -> dict[str, list[Row]]:
    """Read a copy: even a read-only connection leaves files beside a WAL database."""
    if not os.path.isfile(path):
        raise NotFound(f"There is no database at {path}. Give the path of the Node tool's.")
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


class _Swarm:
    def __init__(self, db: Database, row: Row, tally: Counter[str]) -> None:
        self.db, self.tally = db, tally
        name = _legal(row["name"])
        known = swarms.find(db, name)
        self.id = (known or swarms.ensure(db, name)).id
        if not known:
            root = row.get("root_path") and os.path.realpath(row["root_path"])
            db.update(
                "swarms", self.id, root=root or None, description=row.get("description") or ""
            )
            tally["swarms"] += 1

    def fill(self, agents: list[Row], messages: list[Row], inbox_cursors: list[Row]) -> None:
        members = [(self._member(row), _time(row.get("joined_at"), 0)) for row in agents]
        read = {name_key(_legal(row["agent_name"])): row["last_read_id"] for row in inbox_cursors}
        known = {
            u for (u,) in self.db.rows("SELECT uuid FROM messages WHERE swarm_id = ?", self.id)
        }
        for row in sorted(messages, key=lambda row: row["id"]):
            origin = repr([row[column] for column in ("id", "from_agent", "created_at", "body")])
            if (
                identity := str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.id} {origin}"))
            ) not in known:
                self._message(row, identity, members, read)

    def _member(self, row: Row) -> Agent:
        name = _legal(row["name"])
        if known := registry.by_name(self.db, self.id, name):
            return known
        # The old pane says nothing of what runs there now, so the member waits to be rejoined.
        seat = Seat(Mode.HEADLESS, details={"imported": "yes"})
        if row.get("agent_type") == "a2a" and re.match(_PLAIN_URL, row.get("endpoint_url") or ""):
            seat = Seat(Mode.A2A, details={"url": row["endpoint_url"], "token_file": ""})
        self.tally["members"] += 1
        return registry.enrol(self.db, self.id, name, seat, row.get("description"))

    def _former(self, name: str) -> Agent:
        """The row for a name in the history, which keeps any mail for its next holder."""
        return registry.remember(self.db, self.id, _legal(name), Seat(Mode.HEADLESS))

    def _message(
        self, row: Row, identity: str, members: list[tuple[Agent, float]], read: dict[str, int]
    ) -> None:
        sender, written = self._former(row["from_agent"]), _time(row["created_at"], time.time())
        if row["to_agent"] is not None:
            recipients = [self._former(row["to_agent"])]
        else:
            there = (a for a, joined in members if joined <= written or name_key(a.name) in read)
            recipients = list({a.id: a for a in there if a.id != sender.id}.values())
        message_id = self.db.insert(
            "messages",
            uuid=identity,
            swarm_id=self.id,
            sender=sender.name,
            sender_id=sender.id,
            kind=Kind.BROADCAST if row["to_agent"] is None else Kind.MESSAGE,
            created_at=written,
            body=str(row["body"]),
        )
        self.tally["messages"] += 1
        for agent in recipients:
            # An endpoint has no inbox, and sending old mail to it now would be a surprise.
            unread = agent.seat.is_local and row["id"] > read.get(name_key(agent.name), 0)
            self.tally["unread"] += unread
            self.db.insert(
                "deliveries",
                message_id=message_id,
                agent_id=agent.id,
                state=Stage.QUEUED if unread else Stage.READ,
                reason="imported: waits in the inbox" if unread else None,
                quiet=True,
                exposed=bool(row.get("delivered")),
            )


def _legal(name: object) -> str:
    """The old tool allowed any name. What this one does not allow becomes a dash."""
    with suppress(Invalid):
        return valid_name(str(name))
    return re.sub(r"[^\w.-]+", "-", str(name).strip()).lstrip("-.")[:MAX_NAME] or "unnamed"


def _time(text: str | None, otherwise: float) -> float:
    try:
        moment = datetime.fromisoformat(text or "")
    except (TypeError, ValueError):
        return otherwise
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
