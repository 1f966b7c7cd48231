"""Looking back over messages."""

import time

from swarm_bus.core.limits import valid_label
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Invalid
from swarm_bus.identity.scope import Scope
from swarm_bus.model import Message
from swarm_bus.store import agent_table


def log(
    scope: Scope,
    *,
    party: str | None,
    thread: int | None,
    search: str | None,
    since: float | None,
    limit: int,
) -> list[Message]:
    """The newest messages that match, oldest first. Nothing is marked read."""
    if limit < 1:
        raise Invalid("The limit must be at least 1.")
    db, swarm = scope.db, scope.swarm()
    source, order = "messages m", "m.id"
    conditions: list[tuple[str, object]] = [(f"{'+' * (thread is not None)}swarm_id = ?", swarm.id)]
    if party is not None:
        agent = agent_table.by_name(db, swarm.id, party) or scope.member(party)
        received = "SELECT agent_id FROM deliveries WHERE message_id = m.id"
        conditions.append((f"? IN (SELECT sender_id UNION ALL {received})", agent.id))
    if thread is not None:
        first = mailbox.thread_of(db, mailbox.get(db, swarm.id, thread).id)
        conditions.append((f"(m.id = ? OR thread = {first})", first))
    if since is not None:
        conditions.append(("created_at >= ?", time.time() - since))
    if search is not None:
        indexed, literal = _terms(search)
        conditions += [("instr(lower(m.body), lower(?))", word) for word in literal]
        if indexed:
            source, order = "search CROSS JOIN messages m ON m.id = search.rowid", "search.rowid"
            conditions.append(("search MATCH ?", indexed))
    where, params = zip(*conditions, strict=True)
    rows = db.rows(
        f"""SELECT {mailbox.COLUMNS} FROM {source}
            WHERE {" AND ".join(where)} ORDER BY {order} DESC LIMIT ?""",
        *params,
        limit,
    )
    found = map(mailbox.message_from, reversed(rows))
    return [message._replace(deliveries=mailbox.deliveries(db, message.id)) for message in found]


def _terms(search: str) -> tuple[str, list[str]]:
    """An FTS5 query in which every word is a quoted prefix, and the words that it cannot find.

    The index knows neither punctuation nor where words begin in scripts that have no spaces.
    """
    words = valid_label(search, "search").replace("\0", " ").split()
    if not words:
        raise Invalid("The search is empty. Give some words.")
    literal = [w for w in words if not any(map(str.isalnum, w)) or max(w) >= "\u0e00"]
    quoted = ('"{}"*'.format(word.replace('"', '""')) for word in words if word not in literal)
    return " ".join(quoted), literal
