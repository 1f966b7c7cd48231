"""Finding messages by who, when and what. `search` is the full-text index of their bodies."""

from collections.abc import Sequence

from swarm_bus.model import Message
from swarm_bus.store import Database, message_table

_SPACELESS_SCRIPTS = "\u0e00"  # from Thai onwards


def newest(
    db: Database,
    swarm_id: int,
    *,
    party_id: int | None,
    thread: int | None,
    channel: str | None,
    sent_since: float | None,
    words: Sequence[str],
    limit: int,
    outgoing: bool,
) -> list[Message]:
    """The newest messages that match all that is given, oldest first and without deliveries.

    `outgoing` looks among those that the swarm's present names have sent to other swarms.
    """
    source = "messages m"
    order = "m.id"
    # The + keeps SQLite from walking the swarm's index, as a thread's own is far shorter.
    in_swarm = "from_swarm = ?" if outgoing else "swarm_id = ?"
    conditions: list[tuple[str, object]] = [
        (in_swarm if thread is None else f"+{in_swarm}", swarm_id)
    ]
    if outgoing:
        conditions.append(("+sender_id IN (SELECT id FROM agents WHERE swarm_id = ?)", swarm_id))
    if party_id is not None:
        received = "SELECT agent_id FROM deliveries WHERE message_id = m.id"
        conditions.append((f"? IN (SELECT sender_id UNION ALL {received})", party_id))
    if thread is not None:
        conditions.append((f"(m.id = ? OR thread = {thread:d})", thread))
    if channel is not None:
        conditions.append(("channel = ?", channel))
    if sent_since is not None:
        conditions.append(("created_at >= ?", sent_since))
    for word in words:
        if not _is_indexed(word):
            conditions.append(("instr(lower(m.body), lower(?))", word))
    prefixes = [_quoted_prefix(word) for word in words if _is_indexed(word)]
    if prefixes and outgoing:  # they are few, and the matches in the whole database may be many
        found = "EXISTS (SELECT 1 FROM search WHERE search MATCH ? AND search.rowid = m.id)"
        conditions.append((found, " ".join(prefixes)))
    elif prefixes:
        source = "search CROSS JOIN messages m ON m.id = search.rowid"
        order = "search.rowid"
        conditions.append(("search MATCH ?", " ".join(prefixes)))
    where, params = zip(*conditions, strict=True)
    rows = db.rows(
        f"""SELECT {message_table.COLUMNS} FROM {source}
            WHERE {" AND ".join(where)} ORDER BY {order} DESC LIMIT ?""",
        *params,
        limit,
    )
    return [message_table.from_row(db, row) for row in reversed(rows)]


def _is_indexed(word: str) -> bool:
    """The index knows neither punctuation nor where words begin in scripts without spaces."""
    return any(map(str.isalnum, word)) and max(word) < _SPACELESS_SCRIPTS


def _quoted_prefix(word: str) -> str:
    """The FTS5 term for whatever starts with the word, in which nothing counts as an operator."""
    escaped = word.replace('"', '""')
    return f'"{escaped}"*'
