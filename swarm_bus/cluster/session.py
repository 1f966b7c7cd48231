"""A link's work over one connection. Whatever goes wrong ends it, and the next starts anew."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar

from swarm_bus.cluster import (
    board,
    connection,
    earlier_log,
    heartbeats,
    link_table,
    machine_table,
    nats,
    outbox,
    outbox_table,
    reader,
    records,
    snapshots,
    transport,
)
from swarm_bus.cluster.heartbeats import BEAT
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import HubConnection, Signer, Stall
from swarm_bus.cluster.snapshots import Survey
from swarm_bus.delivery import dispatch
from swarm_bus.errors import TransportError
from swarm_bus.store import (
    Database,
    agent_table,
    backup_files,
    backups,
    event_table,
)
from swarm_bus.util.text import excerpt

T = TypeVar("T")
TRIM_BYTES = 256 * 1024  # of changes, or as many as the last snapshot had, before the next one
_POLL = 0.02
_BRISK_POLL = 0.003  # for a second after a change, since one is seldom alone
_LINGER = 0.02  # for each batch that the log has had in the last second
_LONGEST_LINGER = 1.0
_LULL = 0.1
_UNHURRIED = 6  # batches a second that cause no lingering
_SOONEST_BEAT = 0.3
_CHECK = 1.0
_STALL = 5.0
_PEER_STALL = 4 * BEAT
_SHOWN_IN_HEARTBEATS = ("join", "state", "status", "alert", "cleared")
_BATCH_BYTES = nats.MESSAGE_BYTES // 2


class LinkSession:
    def __init__(self, db: Database, swarm_id: int, server: HubConnection, signer: Signer) -> None:
        self._db = db
        self._swarm_id = swarm_id
        self._server = server
        self._signer = signer
        self._sent = 0
        """The number of the last record that the hub has acknowledged."""
        self._arrivals: deque[float] = deque(maxlen=round(_LONGEST_LINGER / _LINGER) + _UNHURRIED)
        self._positions: dict[str, int] = {}
        """How far each other machine has read."""
        self._disputes: set[tuple[str, str]] = set()
        """This machine's digest and another's, where they differ at one position."""
        self._has_mail = asyncio.Event()
        self._awaits_verdict = asyncio.Event()

    @property
    def _link(self) -> LinkRow:
        return reader.link_of(self._db, self._swarm_id)

    async def run(self) -> None:
        """This ends only by raising."""
        await self._server.open()
        answering = earlier_log.answer(self._db, self._swarm_id, self._server, self._signer)
        await _together(self._hear(), self._work(), answering)

    async def _work(self) -> None:
        db = self._db
        await self._server.length()
        was_full = self._link.trouble == link_table.FULL
        if not was_full:
            link_table.set_trouble(db, self._swarm_id, link_table.CATCHING_UP)
        await self._listen_for_original()
        if self._link.earlier is not None:
            await earlier_log.read(db, self._swarm_id, self._server)
        log = await self._catch_up()
        if was_full:  # it still is, until it has taken what waits
            self._fill_outbox()
            while await self._send_next():
                pass
        link_table.set_trouble(db, self._swarm_id, None)
        jobs = self._send(), self._check(), self._deliver(), self._beat()
        await _together(self._read(log), *jobs, self._audit(), self._trim())

    # Getting in step

    async def _listen_for_original(self) -> None:
        """A state folder that is in a new place has been moved, or else copied."""
        place = f"{socket.gethostname()} {self._db.home.root}"
        link = self._link
        if link.place and link.place != place:
            link_table.update(self._db, self._swarm_id, placed_at=time.time())
            await asyncio.sleep(2 * BEAT)
        link_table.update(self._db, self._swarm_id, place=place)

    async def _catch_up(self) -> reader.Reader:
        db = self._db
        server = self._server
        if not await self._is_same_log():
            is_first = self._link.log == server.identity and not self._link.position
            history_end = self._link.history_end if is_first else 0
            place = {"log": server.identity, "history_end": history_end}
            link_table.update(db, self._swarm_id, owes_board=True, **place)
        if self._link.owes_board:
            outbox.offer(db, self._link)
        self._resume()
        if self._link.is_adrift:
            while await self._send_next():
                pass
        while True:
            if self._link.is_adrift:
                await self._take_teams_state()
            log = reader.Reader(db, self._swarm_id, server.subjects)
            try:
                await snapshots.read_to(log, server, await server.length())
            except nats.Adrift:
                link_table.update(db, self._swarm_id, is_adrift=True)
                continue
            with db.write():
                outbox.notice_restoration(db, self._link)
            self._resume()
            return log

    async def _is_same_log(self) -> bool:
        """A server may also lose just the end of a log, and then go on from there."""
        link = self._link
        if link.log != self._server.identity or link.position > await self._server.length():
            return False
        anchor = await self._server.anchor_at(link.position) if link.position else link.anchor
        if anchor is None and link.position:
            return max(await self._server.snapshots(), default=0) > link.position
        return anchor == link.anchor

    def _resume(self) -> None:
        link = self._link
        own = machine_table.find(self._db, self._swarm_id, link.machine)
        if own and own.key != self._signer.key:
            raise TransportError(f'another machine is known there as "{link.machine}"')
        self._signer.go_on_from(max(own.stamp, own.beat) if own else 0)
        self._sent = own.heard if own else 0

    async def _take_teams_state(self) -> None:
        """The rows stay as they are until the team's are known, with this machine's merged in."""
        db = self._db
        found = await self._survey()
        if self._link.dropped:  # the snapshot counts the mail behind any gap as taken
            with db.write():
                machine_table.forget_stamps(db, self._swarm_id)
                link_table.update(db, self._swarm_id, position=0, anchor=None)
        log = reader.Reader(db, self._swarm_id, self._server.subjects)
        log.only_mail_to = found.snapshot.position
        await snapshots.read_to(log, self._server, found.snapshot.position)
        self._report([each for each in found.losses if each[0] == self._link.machine])
        snapshots.adopt(db, self._swarm_id, found.snapshot)
        outbox_table.settle_work(db, self._swarm_id, outbox.logged(db, self._link))

    async def _survey(self, until: int | None = None) -> Survey:
        access = connection.to_hub(self._db.home, self._link)
        access = access._replace(url=",".join([access.url, *self._server.other_servers]))
        keys = {peer.name: peer.key for peer in machine_table.every(self._db, self._swarm_id)}
        found = await asyncio.to_thread(snapshots.survey, access, self._server.swarm, keys, until)
        if found.log != self._server.identity:
            raise TransportError("its log has been made anew")
        return found

    def _report(self, losses: list[tuple[str, str]]) -> None:
        for machine in dict.fromkeys(machine for machine, _ in losses):
            text = " ".join(loss for each, loss in losses if each == machine)
            preface = f"{machine} and the team had changed the same things apart. "
            outbox.report(
                self._db, self._swarm_id, preface + excerpt(text, heartbeats.ALERT_LENGTH)
            )
        losses.clear()

    # From the hub

    async def _read(self, log: reader.Reader) -> None:
        log.losses.clear()
        self._has_mail.set()
        async with aclosing(self._server.follow(log.position)) as batches:
            async for entries in batches:
                log.read(entries)
                self._report(log.losses)
                self._has_mail.set()
                self._arrivals.extend([time.monotonic()] * len(entries))
                logged = outbox.logged(self._db, self._link)
                if not outbox_table.has_unjudged_work(self._db, self._swarm_id, logged):
                    await self._let_mail_gather()

    async def _let_mail_gather(self) -> None:
        """Only while more keeps coming, and no command here waits for a verdict."""
        self._awaits_verdict.clear()
        ends = time.monotonic() + self._linger()
        arrived = None
        while arrived != self._server.arrived and time.monotonic() < ends:
            arrived = self._server.arrived
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_LULL, ends - time.monotonic())):
                    await self._awaits_verdict.wait()
                return

    def _linger(self) -> float:
        """The busier the log, the longer mail is gathered, since a batch costs every machine."""
        since = time.monotonic() - 1
        return _LINGER * max(0, sum(at > since for at in self._arrivals) - _UNHURRIED)

    async def _hear(self) -> None:
        db = self._db
        subject = self._server.subjects.beats
        queue = await self._server.listen(subject)
        while True:
            some = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
            beats = {}
            with reader.taking_in(db, self._swarm_id) as link:
                for message in some:
                    with reader.dropping_if_bad(db, self._swarm_id, "a heartbeat"):
                        signed = nats.unseal(subject, message.data)
                        beat = heartbeats.take(db, link, signed)
                        if beat:
                            beats[signed.header.machine] = beat
                self._compare(link, beats)
            own = beats.get(link.machine)
            if own and heartbeats.is_of_original(link, own):
                raise TransportError(link_table.COPIED)
            await asyncio.sleep(_SOONEST_BEAT)

    def _compare(self, link: LinkRow, beats: dict[str, records.Heartbeat]) -> None:
        digests = set()
        for name, beat in beats.items():
            if beat.log == link.log and name != link.machine and not link.trouble:
                self._positions[name] = beat.position
                if beat.changed == link.changed or beat.position == link.position:
                    digests.add(beat.digest)
        if digests:
            own = board.digest(self._db, self._swarm_id, link.machine)
            self._disputes |= {(own, other) for other in digests - {own}}

    async def _audit(self) -> None:
        """Where two machines differ, each asks the log which of them is wrong."""
        db = self._db
        settled: set[tuple[str, str]] = set()
        while True:
            await asyncio.sleep(_SOONEST_BEAT)
            disputes = self._disputes - settled
            if not disputes:
                continue
            with db.write():
                link = self._link
                own = board.digest(db, self._swarm_id, link.machine)
            found = await self._survey(until=link.position)
            if found.snapshot.position > link.position:
                continue
            if found.digest != own:
                backup = await self._aside(partial(_back_up, swarm=self._server.swarm, link=link))
                text = (
                    "The tasks, notes or votes here differed from the team's, so this machine "
                    f"takes the team's. What it had is in the backup {backup}."
                )
                with db.write():
                    outbox.report(db, self._swarm_id, text)
                    link_table.update(db, self._swarm_id, is_adrift=True)
                raise nats.Adrift("the rows here are being replaced")
            settled |= disputes
            await asyncio.sleep(BEAT)

    async def _trim(self) -> None:
        """The first by name of the machines that are present makes the snapshots."""
        db = self._db
        limit = TRIM_BYTES
        while True:
            await asyncio.sleep(_CHECK)
            link = self._link
            if link.backlog < limit or any(each.name < link.machine for each in self._present()):
                continue
            snapshot = (await self._survey()).snapshot
            subject = self._server.subjects.snapshots
            sealed = self._signer.seal(subject, link.machine, records.encode(snapshot))
            await self._server.put_snapshot(snapshot.position, sealed)
            for _ in range(int(_PEER_STALL / _SOONEST_BEAT)):  # spare those who are reading
                places = [self._positions.get(each.name, 0) for each in self._present()]
                if min([self._link.position, *places]) >= snapshot.position:
                    break
                await asyncio.sleep(_SOONEST_BEAT)
            await self._server.trim(snapshot.position)
            link_table.update(db, self._swarm_id, backlog=self._link.backlog - link.backlog)
            limit = max(TRIM_BYTES, len(sealed))

    def _present(self) -> list[machine_table.MachineRow]:
        return list(filter(transport.is_present, machine_table.others(self._db, self._swarm_id)))

    async def _deliver(self) -> None:
        """Waking an agent takes a while, and must not hold the log up."""
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            due = [agent_id for agent_id, _ in agent_table.due(self._db)]
            fresh = [each for each in due if not dispatch.has_courier(self._db.home, each)]
            if fresh:
                await self._aside(partial(dispatch.now, agent_ids=fresh))

    async def _check(self) -> None:
        """Send again what the server has acknowledged, and yet has not passed on."""
        sender = Stall(_STALL)
        peers = Stall(_PEER_STALL)
        while True:
            await asyncio.sleep(_CHECK)
            link = self._link
            logged = outbox.logged(self._db, link)
            confirmed = min((peer.confirmed for peer in self._present()), default=logged)
            if sender.has_lasted(logged, self._sent):
                self._sent = logged
            if peers.has_lasted(confirmed, logged):
                self._sent = min(self._sent, confirmed)
            with self._db.write():
                outbox.notice_restoration(self._db, link)
                outbox.settle_board(self._db, link)

    # To the hub

    async def _send(self) -> None:
        db = self._db
        seen = None
        last = last_change = 0.0
        while True:
            stamp = db.stamp(), self._sent
            now = time.monotonic()
            if stamp != seen:
                if outbox_table.has_unnumbered(db, self._swarm_id, only_work=True):
                    last_change = now
                    self._awaits_verdict.set()
                if now == last_change or now >= last + self._linger():
                    seen = stamp
                    self._fill_outbox()
                    while await self._send_next():
                        last = now
            await asyncio.sleep(_BRISK_POLL if now < last_change + 1 else _POLL)

    def _fill_outbox(self) -> None:
        db = self._db
        has_events = event_table.after(db, self._swarm_id, self._link.exported, 1)
        if has_events or outbox_table.has_unnumbered(db, self._swarm_id):
            with db.write():
                outbox.export(db, self._swarm_id)
                outbox.notice_restoration(db, self._link)
                if outbox_table.has_unnumbered(db, self._swarm_id):
                    outbox.number(db, self._link)

    async def _send_next(self) -> bool:
        """Publish one batch, if any record waits."""
        db = self._db
        sent = self._sent
        numbers = outbox_table.next_batch(db, self._swarm_id, sent, records.BATCH, _BATCH_BYTES)
        if not numbers:
            return False
        batch = outbox_table.between(db, self._swarm_id, numbers[0], numbers[-1])
        subjects = self._server.subjects
        subject = subjects.work if records.is_work(batch[0]) else subjects.mail
        sealed = self._signer.seal(
            subject,
            self._link.machine,
            records.SEPARATOR.join(batch),
            numbers=numbers,
            after=outbox_table.before(db, self._swarm_id, numbers[0], with_work=True),
            after_mail=outbox_table.before(db, self._swarm_id, numbers[0], with_work=False),
        )
        await self._server.append(subject, sealed)
        if self._sent == sent:
            self._sent = numbers[-1]
        return True

    async def _beat(self) -> None:
        db = self._db
        subject = self._server.subjects.beats
        while True:
            told = event_table.latest_id(db)
            beat = await self._aside(lambda db: heartbeats.compose(db, self._swarm_id))
            with db.write():
                link = self._link
                beat.digest = board.digest(db, self._swarm_id, link.machine)
            db.sync()  # the others now forget what this confirms
            beat.log, beat.position, beat.changed = link.log, link.position, link.changed
            beat.since = link.placed_at, heartbeats.BEGAN
            sealed = self._signer.seal(subject, link.machine, records.encode(beat))
            await self._server.announce(subject, sealed)
            for _ in range(round(BEAT / _SOONEST_BEAT)):
                await asyncio.sleep(_SOONEST_BEAT)
                if event_table.any_after(db, self._swarm_id, told, _SHOWN_IN_HEARTBEATS):
                    break

    async def _aside(self, work: Callable[[Database], T]) -> T:
        """Do slow work in a thread, which needs a connection of its own."""

        def connected() -> T:
            with Database(self._db.home) as db:
                return work(db)

        return await asyncio.to_thread(connected)


async def _together(*jobs: Coroutine[Any, Any, None]) -> None:
    """Until one of them raises."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _back_up(db: Database, swarm: str, link: LinkRow) -> str:
    """Returns the backup's name."""
    with backup_files.history_lock(db.home):
        file = backup_files.next_file(db, swarm)
        with backups.writing(db, file, link.swarm_id):
            backup_files.use_up_number(db, file)
    return file.name
