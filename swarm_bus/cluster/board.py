"""What a command waits for the hub to decide: a change to the board, or taking a name."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from swarm_bus.cluster import link_table, machine_table, outbox_table
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Conflict, TransportError, WaitTimeout
from swarm_bus.model.agent import Agent, names_human
from swarm_bus.store import Database, agent_table, event_table, swarm_table
from swarm_bus.system import locks

CONNECTING = "connecting"
CATCHING_UP = "catching up"
VERDICT_WAIT = 20.0  # a cluster takes about 8 s to replace its leader
_CONNECTION_WAIT = 10.0
_BETWEEN_REVIVALS = 1.0
P = ParamSpec("P")
T = TypeVar("T")
_PATIENCE = 60.0
_MOST_NOTICES = 1_000_000


# Waiting for the hub, on behalf of a command that cannot do without it.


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


def hub_refusal(trouble: str | None) -> TransportError:
    return TransportError(
        f"That needs the hub, which is away ({trouble or 'it does not answer'}). "
        "Nothing was changed. Try again later; `swarm links` shows when it is back."
    )


# Changing the board, which is a swarm's tasks, notes and votes.
#
# On one machine a change is a transaction. In a linked swarm that transaction is only rehearsed,
# and what it would do goes into the log as the board's next version. Every machine, this one too,
# applies the first such record. So the code that makes a change need not know of other machines.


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
    await_connection(db, swarm_id)
    # Of two changes from this machine at once, one would be sure to lose.
    with locks.holding(db.home.lock(f"board-{swarm_id}"), VERDICT_WAIT):
        with db.write():
            link = link_table.find(db, swarm_id)
            if not link:
                raise Overtaken("The swarm has just been unlinked. Try again.")
            if link.trouble:
                raise hub_refusal(link.trouble)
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
    from swarm_bus.cluster import copies

    proposed: list[int] = []
    start = event_table.latest_id(db)
    with db.rehearsal():
        outbox_table.watch_board(db)
        yield proposed
        items = outbox_table.touched_items(db)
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
    for _ in changes_until_verdict(db, swarm_id):
        has_won = outbox_table.has_won(db, record_id)
        if has_won:
            return
        if has_won is not None:
            raise Overtaken("Other machines keep changing the team's work first. Try again.")
    if outbox_table.withdraw(db, record_id):
        raise hub_refusal(None)
    raise WaitTimeout(
        "The hub went away before it confirmed that. It may yet take effect when the hub is back, "
        "so look before you repeat it."
    )


# Taking a name in a linked swarm. The member joins at once, and the log then says if it stays.


def await_hub(db: Database, swarm_name: str, name: str | None) -> None:
    """Call this before the write lock is taken."""
    swarm = swarm_table.find(db, swarm_name)
    link = link_table.find(db, swarm.id) if swarm else None
    if link and not (name and machine_table.holds(db, link.swarm_id, link.machine, name)):
        await_connection(db, link.swarm_id)


def require_possible(db: Database, swarm_id: int, name: str, holder: Agent | None) -> None:
    """With the hub away, only a name that this machine has already can be taken."""
    link = link_table.find(db, swarm_id)
    if not link or names_human(name):
        return
    refuse_if_elsewhere(holder)
    if link.trouble and not machine_table.holds(db, swarm_id, link.machine, name):
        raise hub_refusal(link.trouble)


def refuse_if_elsewhere(holder: Agent | None) -> None:
    if holder and holder.binding.machine and not holder.left_at:
        raise Conflict(
            f'"{holder.name}" is already in swarm "{holder.swarm}", on {holder.binding.machine}. '
            "Choose another name, or remove its holder there."
        )


def await_verdict(db: Database, agent: Agent) -> None:
    """Raise if another machine has been quicker. If no verdict comes, the member stays for now."""
    if names_human(agent.name) or not link_table.find(db, agent.swarm_id):
        return
    for _ in changes_until_verdict(db, agent.swarm_id):
        link = link_table.find(db, agent.swarm_id)
        refuse_if_elsewhere(agent_table.reload(db, agent.id))
        if not link or machine_table.holds(db, agent.swarm_id, link.machine, agent.name):
            return
