"""Changing the board, which is a swarm's tasks, notes and votes.

On one machine a change is a transaction. In a linked swarm that transaction is only rehearsed, and
what it would do goes into the log as the board's next version. Every machine, this one too, applies
the first such record. So the code that makes a change need not know of other machines.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from swarm_bus.errors import Conflict, WaitTimeout
from swarm_bus.sharing import hub
from swarm_bus.store import Database, board_changes, event_table, link_table, outbox_table
from swarm_bus.store.link_table import LinkRow
from swarm_bus.system import locks

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE = 60.0
_MOST_NOTICES = 1_000_000


class Overtaken(Conflict):
    """Another machine's change came first, so this one has had no effect."""


def retried(change: Callable[P, T]) -> Callable[P, T]:
    """Make a change again, on the board as it now is, for as long as it is overtaken."""

    @wraps(change)
    def until_first(*args: P.args, **kwargs: P.kwargs) -> T:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return change(*args, **kwargs)
            except Overtaken:
                if time.monotonic() > deadline:
                    raise

    return until_first


@contextmanager
def changing(db: Database, swarm_id: int) -> Iterator[None]:
    """A change that has taken effect on leaving the block. Its function has to be `retried`."""
    if db.is_writing or not link_table.find(db, swarm_id):
        with db.write(), changing_if_possible(db, swarm_id):
            yield
        return
    hub.await_connection(db, swarm_id)
    # Of two changes from this machine at once, one would be sure to lose.
    with locks.holding(db.home.lock(f"board-{swarm_id}"), hub.VERDICT_WAIT):
        with db.write():
            link = link_table.find(db, swarm_id)
            if not link:
                raise Overtaken("The swarm has just been unlinked. Try again.")
            if link.trouble:
                raise hub.refusal(link.trouble)
            with _proposing(db, link) as proposed:
                yield
        for record_id in proposed:
            _await_verdict(db, swarm_id, record_id)


@contextmanager
def changing_if_possible(db: Database, swarm_id: int) -> Iterator[bool]:
    """A change that is a part of another transaction. Yields whether it takes effect at once.

    In a linked swarm nobody waits for it, and it may come to nothing.
    """
    link = link_table.find(db, swarm_id)
    if not link or db.is_rehearsing:
        yield not link
        return
    with _proposing(db, link):
        yield False


@contextmanager
def _proposing(db: Database, link: LinkRow) -> Iterator[list[int]]:
    """Afterwards the list has the id of the record in the outbox, if there is anything to say."""
    from swarm_bus.sharing import copies

    proposed: list[int] = []
    start = event_table.latest_id(db)
    with db.rehearsal():
        board_changes.watch(db)
        yield proposed
        items = board_changes.touched(db)
        board = copies.of_board(db, link, items)
        for event in event_table.after(db, link.swarm_id, start, _MOST_NOTICES):
            message_id = event.data["message"] if event.type == "message" else None
            notice = isinstance(message_id, int) and copies.of_message(
                db, link.swarm_id, message_id
            )
            if notice:
                board.notices.append(notice)
    if any(items) and not link.trouble:
        proposed.append(copies.queue(db, link.swarm_id, board))


def _await_verdict(db: Database, swarm_id: int, record_id: int) -> None:
    for _ in hub.changes_until_verdict(db, swarm_id):
        has_won = outbox_table.has_won(db, record_id)
        if has_won:
            return
        if has_won is not None:
            raise Overtaken("Other machines keep changing the team's work first. Try again.")
    if outbox_table.withdraw(db, record_id):
        raise hub.refusal(None)
    raise WaitTimeout(
        "The hub went away before it confirmed that. It may yet take effect when the hub is back, "
        "so look before you repeat it."
    )
