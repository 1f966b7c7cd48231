"""Copilot CLI's own table of the model's replies, which has those of subagents too.

The transcript has them as well, but taking a prompt back cuts it short.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from swarm_bus.core.agent import Binding
from swarm_bus.hosts.base.usage import BaseUsage, Reply

_REPLIES = """SELECT id, created_at, input_tokens, output_tokens FROM assistant_usage_events
    WHERE session_id = ? AND id > ? ORDER BY id"""


class Usage(BaseUsage):
    def lines(self, transcript: str, offset: int) -> Iterator[tuple[bytes, int]]:
        session = Path(transcript).parent
        store = session.parents[1] / "session-store.db"
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True, timeout=1)) as db,
        ):
            for row in db.execute(_REPLIES, (session.name, offset)).fetchall():
                yield json.dumps(row).encode(), row[0]

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        number, written, tokens_in, tokens_out = json.loads(line)
        at = datetime.fromisoformat(written).replace(tzinfo=UTC).timestamp()
        return Reply(str(number), at, int(tokens_in or 0), int(tokens_out or 0))
