"""From the log's batches to rows. Each machine's records are taken once, in its own order."""

import sqlite3
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from swarm_bus.cluster import (
    board,
    effects,
    link_table,
    machine_table,
    marks,
    merges,
    nats,
    outbox,
    outbox_table,
    records,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Header, LogEntry, Subjects
from swarm_bus.errors import Invalid, NotFound, StorageError, SwarmError, TransportError
from swarm_bus.model import AlertKind
from swarm_bus.store import GAP, TURN, Database, alert_table, event_table
from swarm_bus.system import log


class Unlinked(NotFound):
    """The swarm has no link any more."""


class Outdated(TransportError):
    """The log has something of a later release, past which nothing can be judged."""

    def __init__(self, machine: str) -> None:
        super().__init__(f"{machine} runs a later release of swarm, so {link_table.UPGRADE}")


def link_of(db: Database, swarm_id: int) -> LinkRow:
    link = link_table.find(db, swarm_id)
    if not link:
        raise Unlinked("The swarm has been unlinked.")
    return link


@contextmanager
def dropping_if_bad(db: Database, swarm_id: int, what: str) -> Iterator[None]:
    """Report what cannot be taken, and go on. Only a fault of this machine's own is raised."""
    try:
        yield
    except SwarmError as error:
        is_refusal = isinstance(error.__cause__, sqlite3.IntegrityError)
        if isinstance(error, Outdated | Unlinked | StorageError) and not is_refusal:
            raise
        link_table.count_drop(db, swarm_id)
        event_table.record(db, swarm_id, "dropped", what=what, why=str(error))
        log.write(db.home, f"link: dropped {what}: {error}")


@contextmanager
def taking_in(db: Database, swarm_id: int) -> Iterator[LinkRow]:
    """A transaction whose events are not sent back to the hub.

    It does not wait for the disk, since its records can be read again until a heartbeat confirms
    them.
    """
    with db.write_unsynced():
        outbox.export(db, swarm_id)
        yield link_of(db, swarm_id)
        outbox.pass_over(db, swarm_id)


class Reader:
    def __init__(
        self, db: Database, swarm_id: int, subjects: Subjects, *, is_survey: bool = False
    ) -> None:
        """A survey reads into a scratch database, and wants only the shared state."""
        self._db = db
        self._swarm_id = swarm_id
        self._subjects = subjects
        self._is_survey = is_survey
        link = link_of(db, swarm_id)
        self.position = link.position
        self._made = link.made_at
        self.only_mail_to = 0
        """Up to this position only mail is taken, since a snapshot has the rest."""
        self.losses: list[tuple[str, str]] = []
        """What merges have set aside: the machine that brought it, and a sentence on each."""
        self._offer: tuple[str, records.Merge] | None = None
        self._backlog = 0
        self._known = effects.Known()

    def read(self, entries: Sequence[LogEntry]) -> None:
        """Apply batches, many in a transaction, and note how far that has got."""
        waiting = deque(entry for entry in entries if entry.position > self.position)
        while waiting:
            outdated = None
            with taking_in(self._db, self._swarm_id) as link:
                if (link.made_at, link.position) != (self._made, self.position):
                    raise TransportError("the link has been made anew")
                try:
                    self._read_some(link, waiting)
                except Outdated as error:
                    outdated = error
            if outdated:
                raise outdated
            if self._offer:
                self._merge(*self._offer)
                self._offer = None
            elif waiting and not self._is_survey:
                time.sleep(GAP)

    def _read_some(self, link: LinkRow, waiting: deque[LogEntry]) -> None:
        db = self._db
        deadline = time.monotonic() + TURN
        known = self._known
        known.forget_members_here()
        last = None
        self._backlog = link.backlog
        try:
            while waiting and not self._offer and time.monotonic() < deadline:
                entry = waiting.popleft()
                with dropping_if_bad(db, link.swarm_id, f"batch {entry.position} of the log"):
                    self._take(link, entry, known)
                last = entry
        finally:
            if last and db.is_writing:
                known.store(db)
                place = {"position": last.position, "anchor": last.anchor}
                link_table.update(db, link.swarm_id, backlog=self._backlog, **place)
                self.position = last.position

    def _take(self, link: LinkRow, entry: LogEntry, known: effects.Known) -> None:
        """After a gap, batches are passed over: their machine sends again from the missing one."""
        db = self._db
        is_work = entry.subject == self._subjects.work
        is_skimming = entry.position <= self.only_mail_to
        if is_work and is_skimming:
            return
        header, data = nats.unseal(entry.subject, entry.sealed)
        name = header.machine
        peer = machine_table.pin(db, link.swarm_id, name, header.key)
        if peer.key != header.key:
            raise Invalid(f"it is forged, since {name} has another key")
        batch = self._open(entry, header, data)
        fresh = [(number, each) for number, each in batch if number > peer.heard]
        if not fresh and header.stamp <= peer.stamp:
            raise Invalid(f"it is a replay of one of {name}'s")
        if (header.after_mail if is_skimming else header.after) > peer.heard:
            fresh = []
        heard = fresh[-1][0] if fresh else peer.heard
        machine_table.note_batch(db, link.swarm_id, name, heard=heard, stamp=header.stamp)
        if peer.is_behind:
            alert_table.clear(db, link.swarm_id, AlertKind.LINK, f"behind {name}")
        is_history = entry.position <= link.history_end
        origin = effects.Origin(db, link, name, is_history, is_skimming or self._is_survey, known)
        if is_work:
            self._backlog += len(entry.sealed)
        for number, encoded in fresh:
            with dropping_if_bad(db, link.swarm_id, f"a record in batch {entry.position}"):
                if is_work or records.kind_of(encoded) == "Farewell":
                    link_table.update(db, link.swarm_id, changed=entry.position)
                if not (self._is_survey and records.is_mail(encoded)):
                    self._apply(origin, number, encoded)
        if origin.is_here and fresh:
            outbox_table.unnumber_missed(
                db, link.swarm_id, peer.heard, heard, with_work=not is_skimming
            )

    def _open(self, entry: LogEntry, header: Header, data: bytes) -> list[tuple[int, bytes]]:
        """The records, with their numbers."""
        batch = data.split(records.SEPARATOR)
        if header.format > nats.FORMAT or any(map(records.is_of_later_release, batch)):
            raise Outdated(header.machine)
        is_work = entry.subject == self._subjects.work
        if (
            len(batch) != len(header.numbers)
            or header.numbers != sorted(set(header.numbers))
            or any(records.is_work(each) != is_work for each in batch)
            or (len(batch) > 1 and "Merge" in map(records.kind_of, batch))
        ):
            raise Invalid(f"{header.machine}'s batch is malformed")
        if len(batch) > records.BATCH or len(data) > records.MAX_BYTES:
            raise Invalid(f"{header.machine}'s batch is oversized")
        return list(zip(header.numbers, batch, strict=True))

    def _apply(self, origin: effects.Origin, number: int, encoded: bytes) -> None:
        db = self._db
        own_id = origin.is_here and outbox_table.note_return(db, origin.swarm_id, number, encoded)
        if own_id and records.is_mail(encoded):
            return
        record = records.decode(encoded)
        match record:
            case records.Merge():
                link_table.update(db, origin.swarm_id, is_adrift=True)  # until all of it is stored
                self._offer = origin.machine, record
            case records.Change():
                origin.known.store(db)
                if own_id:  # its notices are news to the other machines
                    outbox.pass_over(db, origin.swarm_id)
                verdict = effects.judge(origin, record, is_own=bool(own_id))
                if own_id:
                    outbox_table.settle(db, own_id, verdict)
                    outbox.export(db, origin.swarm_id)
            case _:
                effects.apply(origin, record)

    def _merge(self, machine: str, offer: records.Merge) -> None:
        """This may be long, so it lets other writers in. None of them changes the board."""
        db = self._db
        link = link_of(db, self._swarm_id)
        with dropping_if_bad(db, link.swarm_id, f"the tasks, notes and votes of {machine}"):
            offered = board.decode(offer.board.encode())
            names = machine_table.held_by(db, link.swarm_id, machine)
            teams = board.export(db, link.swarm_id, link.machine)
            merged, losses = merges.merge(teams, offered, machine, names)
            if merged != teams:
                marks.load(db, link, teams, merged)
            self.losses += [(machine, loss) for loss in losses]
            with taking_in(db, link.swarm_id):
                origin = effects.Origin(db, link, machine, False, self._is_survey, self._known)
                effects.take_hearsay(origin, offer.machines)
                self._known.forget()
        link_table.update(db, link.swarm_id, is_adrift=False)
