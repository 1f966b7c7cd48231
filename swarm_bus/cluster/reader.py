"""From the log's frames to rows. Each machine's frames are taken once, in its own order."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256

from swarm_bus.cluster import (
    connection,
    effects,
    link_table,
    machine_table,
    nats,
    outbox_table,
    records,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Frame, LogEntry
from swarm_bus.cluster.outbox_table import FRAME_BYTES
from swarm_bus.errors import Invalid, NotFound, StorageError, SwarmError, TransportError
from swarm_bus.store import Database, event_table
from swarm_bus.system import log
from swarm_bus.util.limits import name_key

_MOST_PARTS = records.MAX_BYTES // FRAME_BYTES
_SURVEY_PATIENCE = 15.0


class Unlinked(NotFound):
    """The swarm has no link any more."""


def link_of(db: Database, swarm_id: int) -> LinkRow:
    link = link_table.find(db, swarm_id)
    if not link:
        raise Unlinked("The swarm has been unlinked.")
    return link


def digest(sealed: bytes) -> bytes:
    return sha256(sealed).digest()


def read(db: Database, swarm_id: int, subject: str, entries: Sequence[LogEntry]) -> None:
    """Apply frames, and note how far that has got. The caller holds the write lock."""
    for entry in entries:
        link = link_of(db, swarm_id)
        if entry.position <= link.position:
            continue
        with dropping_if_bad(db, swarm_id, f"frame {entry.position} of the log"):
            frame = nats.unseal(subject, entry.sealed)
            encoded = _admit(db, swarm_id, frame)
            if encoded is not None:
                is_history = entry.position <= link.history_end
                origin = effects.Origin(db, link, frame.header.machine, is_history)
                _apply(origin, frame.header, encoded)
        link_table.update(db, swarm_id, position=entry.position, anchor=digest(entry.sealed))


@contextmanager
def dropping_if_bad(db: Database, swarm_id: int, what: str) -> Iterator[None]:
    """Report what cannot be taken, and go on. Only a fault of this machine's own is raised."""
    try:
        yield
    except SwarmError as error:
        if isinstance(error, StorageError) and not isinstance(
            error.__cause__, sqlite3.IntegrityError
        ):
            raise
        link_table.count_drop(db, swarm_id)
        event_table.record(db, swarm_id, "dropped", what=what, why=str(error))
        log.write(db.home, f"link: dropped {what}: {error}")


def _admit(db: Database, swarm_id: int, frame: Frame) -> bytes | None:
    """The record that the frame completes, if it does.

    After a gap, frames are passed over: their machine sends them again, from the missing one on.
    """
    header = frame.header
    name = header.machine
    peer = machine_table.pin(db, swarm_id, name, header.key)
    if peer.key != header.key:
        raise Invalid(f"it is forged, since {name} has another key")
    if header.number <= peer.heard and header.stamp <= peer.stamp:
        raise Invalid(f"it is a replay of one of {name}'s")
    is_next = header.follows(peer.heard)
    heard = header.number if is_next else peer.heard
    machine_table.note_frame(db, swarm_id, name, heard=heard, stamp=header.stamp)
    if not is_next:
        return None
    return _assemble(db, swarm_id, frame)


def _assemble(db: Database, swarm_id: int, frame: Frame) -> bytes | None:
    header = frame.header
    name = header.machine
    if header.part != machine_table.count_parts(db, swarm_id, name):
        machine_table.take_parts(db, swarm_id, name)  # their end will never come
        if header.part:
            raise Invalid(f"{name}'s record lacks its start")
    if header.part >= _MOST_PARTS or len(frame.data) > FRAME_BYTES:
        raise Invalid(f"{name}'s record is oversized")
    if header.is_last:
        return machine_table.take_parts(db, swarm_id, name) + frame.data
    machine_table.add_part(db, swarm_id, name, header.part, frame.data)
    return None


def _apply(origin: effects.Origin, header: nats.Header, encoded: bytes) -> None:
    db = origin.db
    own_id = None
    if origin.is_here:
        own_id = outbox_table.id_of(db, origin.swarm_id, header.number, encoded)
        if own_id:
            outbox_table.settle(db, own_id, has_won=False)
        else:  # from before this link, or this database is an old copy: those numbers are used up
            outbox_table.unnumber_from(db, origin.swarm_id, header.number - header.part)
    record = records.decode(encoded)
    if record is None or isinstance(record, records.Heartbeat):
        return  # it stays in the log, for the machines that know its kind
    with db.attempt():
        has_won = effects.apply(origin, record)
    if own_id and has_won:
        outbox_table.settle(db, own_id, has_won=True)


class Survey:
    """A hub's log, read before anything is linked, to find what would clash."""

    def __init__(self) -> None:
        self.length = 0
        self.keys: dict[str, str] = {}
        """By each machine's name."""
        self.holders: dict[str, str] = {}
        """The machine of each member, by its name's key."""
        self.notes: defaultdict[str, set[int]] = defaultdict(set)
        """By each note's key, the hash of each text that it has had."""
        self._parts: defaultdict[str, list[bytes]] = defaultdict(list)
        self._heard: defaultdict[str, int] = defaultdict(int)

    async def make(self, access: connection.HubAccess, swarm: str) -> None:
        async with connection.connect(access) as client:
            server = nats.HubConnection(client, swarm)
            self.length = await server.length()
            entries = await server.follow(0)
            position = 0
            while position < self.length:
                try:
                    position, sealed = await asyncio.wait_for(entries.get(), _SURVEY_PATIENCE)
                except TimeoutError:
                    raise TransportError("its log has stopped coming") from None
                with suppress(Invalid):  # the link will report it
                    self._take(nats.unseal(server.log, sealed))

    def _release(self, machine: str, but: Sequence[str] = ()) -> None:
        kept = set(map(name_key, but))
        self.holders = {
            key: holder for key, holder in self.holders.items() if holder != machine or key in kept
        }

    def _take(self, frame: nats.Frame) -> None:
        header = frame.header
        machine = header.machine
        is_genuine = self.keys.setdefault(machine, header.key) == header.key
        if not (is_genuine and header.follows(self._heard[machine])):
            return
        self._heard[machine] = header.number
        self._parts[machine][header.part :] = [frame.data]
        if not header.is_last:
            return
        match records.decode(b"".join(self._parts.pop(machine))):
            case records.Member(name=name):
                self.holders.setdefault(name_key(name), machine)
            case records.Departure(name=name) if self.holders.get(name_key(name)) == machine:
                del self.holders[name_key(name)]
            case records.Farewell():
                self._release(machine)
            case records.Hello(members=members):
                self._release(machine, but=members)
            case records.Board(notes=notes):
                for note in notes:
                    self.notes[name_key(note.key)].add(hash(note.text))
