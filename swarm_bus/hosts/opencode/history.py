"""Reading the SQLite file in which OpenCode keeps all its sessions. Its format is not official."""

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import quote

_RECENT = 40


def database_for(env: Mapping[str, str]) -> str:
    data = env.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, "opencode", env.get("OPENCODE_DB") or "opencode.db")


class History(NamedTuple):
    """One session. Whatever cannot be read counts as not there."""

    database: str
    session: str

    @classmethod
    def at(cls, path: str) -> "History":
        return cls(*os.path.split(path))

    @property
    def path(self) -> str:
        """What stands for the path of a transcript."""
        return os.path.join(*self)

    def began_at(self) -> float | None:
        """None if there is no such session."""
        rows = self._ask("SELECT time_created FROM session WHERE id = ?")
        return rows[0][0] / 1000 if rows else None

    def subagents(self) -> list["History"]:
        """At any depth."""
        rows = self._ask("SELECT id FROM session WHERE parent_id = ?")
        children = [History(self.database, child) for [child] in rows]
        return [each for child in children for each in (child, *child.subagents())]

    def last_message(self) -> dict[str, Any]:
        rows = self._ask(
            "SELECT data FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC "
            "LIMIT 1"
        )
        return dict(json.loads(rows[0][0])) if rows else {}

    def recent_prompts(self) -> list[str]:
        rows = self._ask(
            """SELECT json_extract(data, '$.text') FROM part WHERE message_id IN (
                   SELECT id FROM message
                   WHERE session_id = ? AND json_extract(data, '$.role') = 'user'
                   ORDER BY time_created DESC LIMIT ?)""",
            _RECENT,
        )
        return [text for [text] in rows if text]

    def replied_at(self) -> float | None:
        """A request that fails leaves a message, but nothing that the model has said or done."""
        rows = self._ask(
            """SELECT part.time_updated FROM message JOIN part ON message_id = message.id
               WHERE message.session_id = ? AND json_extract(message.data, '$.role') = 'assistant'
               AND json_extract(part.data, '$.type') IN ('text', 'reasoning', 'tool')
               ORDER BY message.time_created DESC, part.id DESC LIMIT 1"""
        )
        return rows[0][0] / 1000 if rows else None

    def steps_after(self, milliseconds: int) -> list[tuple[str, int, str]]:
        """The id, time and tokens of each later reply. A fork's copies are older than the fork."""
        return self._ask(
            """SELECT part.id, part.time_created, json_extract(part.data, '$.tokens')
               FROM part JOIN message ON message.id = message_id
                         JOIN session ON session.id = part.session_id
               WHERE part.session_id = ? AND part.time_created > ?
               AND json_extract(part.data, '$.type') = 'step-finish'
               AND json_extract(message.data, '$.time.created') >= session.time_created
               ORDER BY part.time_created""",
            milliseconds,
        )

    def _ask(self, query: str, *values: object) -> list[Any]:
        """The session's id is the query's first value."""
        address = f"file:{quote(os.fsencode(self.database))}?mode=ro"
        try:
            with closing(sqlite3.connect(address, timeout=1, uri=True)) as connection:
                return connection.execute(query, (self.session, *values)).fetchall()
        except sqlite3.Error:
            return []
