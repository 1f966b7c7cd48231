"""Waiting for the hub, on behalf of a command that cannot do without it."""

from collections.abc import Iterator

from swarm_bus.delivery import dispatch
from swarm_bus.errors import TransportError
from swarm_bus.store import Database, link_table

CONNECTING = "connecting"
CATCHING_UP = "catching up"
VERDICT_WAIT = 20.0  # a cluster takes about 8 s to replace its leader
_CONNECTION_WAIT = 10.0
_BETWEEN_REVIVALS = 1.0


def await_connection(db: Database, swarm_id: int) -> None:
    """Give a link that is starting the time to connect."""
    dispatch.revive_link(db, swarm_id)
    for _ in db.changes(_CONNECTION_WAIT):
        link = link_table.find(db, swarm_id)
        if not link or link.trouble not in (CONNECTING, CATCHING_UP):
            return


def changes_until_verdict(db: Database, swarm_id: int) -> Iterator[None]:
    """Like `Database.changes`, for as long as a verdict may take. A link that dies is revived."""
    for _ in range(int(VERDICT_WAIT / _BETWEEN_REVIVALS)):
        yield from db.changes(_BETWEEN_REVIVALS)
        dispatch.revive_link(db, swarm_id)


def refusal(trouble: str | None) -> TransportError:
    return TransportError(
        f"That needs the hub, which is away ({trouble or 'it does not answer'}). "
        "Nothing was changed. Try again later; `swarm links` shows when it is back."
    )
