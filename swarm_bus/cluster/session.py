"""A link's work over one connection. Whatever goes wrong ends it, and the next starts anew."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import TypeVar

from swarm_bus.cluster import (
    link_table,
    machine_table,
    nats,
    outbox,
    outbox_table,
    reader,
    records,
    transport,
)
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import Frame, HubConnection, LogEntry, Signer
from swarm_bus.delivery import dispatch
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.members import roster
from swarm_bus.model import AlertKind
from swarm_bus.store import Database, agent_table, alert_table, delivery_table, event_table, secrets
from swarm_bus.store.alert_table import Concern
from swarm_bus.util.limits import MAX_LABEL, name_key
from swarm_bus.util.text import excerpt

T = TypeVar("T")
BEAT = 3.0
_POLL = 0.02
_SOONEST_BEAT = 0.3
_CHECK = 1.0
_STALL = 5.0
_PEER_STALL = 4 * BEAT
_WINDOW = 64  # frames that are sent and have yet to come back
_MOST_ALERTS = 50
_ALERT_LENGTH = 1000
# A question raises its alert wherever it arrives, and each machine sees for itself what is overdue.
_RAISED_EVERYWHERE = (AlertKind.QUESTION, AlertKind.OVERDUE, AlertKind.LINK)


class LinkSession:
    def __init__(self, db: Database, swarm_id: int, server: HubConnection, signer: Signer) -> None:
        self._db = db
        self._swarm_id = swarm_id
        self._server = server
        self._signer = signer
        self._position = 0
        self._is_new_log = False
        self._sent: int | None = None
        """The number of the last frame that has been sent. None until the log has been read."""
        self._may_send = asyncio.Event()
        self._has_mail = asyncio.Event()
        self._has_news = asyncio.Event()

    @property
    def _link(self) -> LinkRow:
        return reader.link_of(self._db, self._swarm_id)

    async def run(self) -> None:
        """This ends only by raising."""
        length = await self._server.length()
        await self._find_place()
        link_table.set_trouble(self._db, self._swarm_id, link_table.CATCHING_UP)
        self._position = self._link.position
        entries = await self._server.follow(self._position)
        beats = await self._server.listen()
        jobs = self._read(entries, length), self._check(), self._send(), self._deliver()
        tasks = [asyncio.create_task(job) for job in (*jobs, self._hear(beats), self._beat())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _find_place(self) -> None:
        """If the log is not the one that was read, read it all, and tell it what it may lack."""
        link = self._link
        last_read = await self._server.frame_at(link.position) if link.position else None
        if not link.position or (last_read is not None and reader.digest(last_read) == link.anchor):
            return
        with self._db.write():
            link_table.update(self._db, self._swarm_id, position=0, history_end=0, owes_board=True)
            machine_table.forget_stamps(self._db, self._swarm_id)
            outbox.introduce(self._db, link)
        self._is_new_log = True

    # From the hub

    async def _read(self, entries: asyncio.Queue[LogEntry], length: int) -> None:
        while self._link.position < length:
            self._apply(await _some(entries))
        self._begin_sending()
        while True:
            self._has_mail.set()
            self._apply(await _some(entries))

    def _apply(self, entries: list[LogEntry]) -> None:
        with self._taking_in():
            if self._link.position < self._position:
                raise TransportError("the link has been made anew")
            reader.read(self._db, self._swarm_id, self._server.log, entries)
        self._position = entries[-1].position

    def _begin_sending(self) -> None:
        db = self._db
        link = self._link
        own = machine_table.find(db, self._swarm_id, link.machine)
        if own and own.key != self._signer.key:
            raise TransportError(f'another machine is known there as "{link.machine}"')
        self._signer.go_on_from(max(own.stamp, own.beat) if own else 0)
        self._sent = 0 if self._is_new_log else outbox.logged(db, link)
        link_table.set_trouble(db, self._swarm_id, None)
        self._may_send.set()

    async def _hear(self, beats: asyncio.Queue[bytes]) -> None:
        while True:
            some = await _some(beats)
            with self._taking_in():
                for sealed in some:
                    with reader.dropping_if_bad(self._db, self._swarm_id, "a heartbeat"):
                        frame = nats.unseal(self._server.beats, sealed)
                        _take_heartbeat(self._db, self._link, frame)

    @contextmanager
    def _taking_in(self) -> Iterator[None]:
        """A transaction whose events are not sent back to the hub."""
        with self._db.write():
            while self._export():
                pass
            yield
            link_table.update(self._db, self._swarm_id, exported=event_table.latest_id(self._db))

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
        """A server that has lost its reader, or a frame, says nothing of it."""
        reader = Stall(_STALL)
        sender = Stall(_STALL)
        peers = Stall(_PEER_STALL)
        while True:
            await asyncio.sleep(_CHECK)
            position = self._link.position
            length = await self._server.length()
            if length < position or reader.has_lasted(self._link.position, length):
                raise TransportError("its log has stopped coming")
            if self._sent is None:
                continue
            link = self._link
            logged = outbox.logged(self._db, link)
            present = filter(transport.is_present, machine_table.others(self._db, self._swarm_id))
            confirmed = min((peer.confirmed for peer in present), default=logged)
            if sender.has_lasted(logged, self._sent):
                self._sent = logged
            if peers.has_lasted(confirmed, logged):
                self._sent = min(self._sent, confirmed)
            with self._db.write():
                outbox.settle_board(self._db, link)

    # To the hub

    async def _send(self) -> None:
        await self._may_send.wait()
        seen = None
        while True:
            stamp = self._db.stamp(), self._sent
            if stamp != seen:
                seen = stamp
                self._fill_outbox()
                await self._send_next()
            is_idle = (self._db.stamp(), self._sent) == seen
            await asyncio.sleep(_POLL if is_idle else 0)

    def _fill_outbox(self) -> None:
        db = self._db
        has_events = event_table.after(db, self._swarm_id, self._link.exported, 1)
        if has_events or outbox_table.has_unnumbered(db, self._swarm_id):
            with db.write():
                if not self._export():  # or a change to the board would overtake earlier mail
                    outbox_table.number(db, self._swarm_id, outbox.logged(db, self._link))

    def _export(self) -> bool:
        """Returns whether events remain."""
        has_more, is_news = outbox.export(self._db, self._link)
        if is_news:
            self._has_news.set()
        return has_more

    async def _send_next(self) -> None:
        db = self._db
        link = self._link
        floor = outbox_table.first_number(db, self._swarm_id)
        after = max(self._sent or 0, floor - 1)
        up_to = min(after, max(outbox.logged(db, link), floor - 1)) + _WINDOW
        pieces = outbox_table.pieces(db, self._swarm_id, after, up_to) if after < up_to else []
        sealed = [
            self._signer.seal(
                self._server.log,
                link.machine,
                data,
                number=number,
                floor=floor,
                part=part,
                is_last=is_last,
            )
            for number, part, is_last, data in pieces
        ]
        if pieces:
            self._sent = pieces[-1].number
            await self._server.publish(self._server.log, sealed)

    async def _beat(self) -> None:
        await self._may_send.wait()
        while True:
            self._has_news.clear()
            beat = await self._aside(lambda db: _compose_heartbeat(db, self._swarm_id))
            subject = self._server.beats
            sealed = self._signer.seal(subject, self._link.machine, records.encode(beat))
            await self._server.publish(subject, [sealed])
            await asyncio.sleep(_SOONEST_BEAT)
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT - _SOONEST_BEAT):
                    await self._has_news.wait()

    async def _aside(self, work: Callable[[Database], T]) -> T:
        """Do slow work in a thread, which needs a connection of its own."""

        def connected() -> T:
            with Database(self._db.home) as db:
                return work(db)

        return await asyncio.to_thread(connected)


class Stall:
    """Tells when a number has failed to rise for too long."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._last: int | None = None
        self._since = 0.0

    def has_lasted(self, reached: int, goal: int) -> bool:
        now = time.monotonic()
        is_stuck = reached < goal and reached == self._last
        has_lasted = is_stuck and now - self._since > self._patience
        if has_lasted or not is_stuck:
            self._since = now
        self._last = reached
        return has_lasted


async def _some(queue: asyncio.Queue[T]) -> list[T]:
    """The next item, and all that have come with it."""
    await asyncio.sleep(0)
    return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]


# Heartbeats: telling the other machines how the members here stand, and hearing the same of theirs.


def _compose_heartbeat(db: Database, swarm_id: int) -> records.Heartbeat:
    """This probes the members, which may take a while."""
    agents = list(filter(outbox.is_shared, agent_table.members(db, swarm_id)))
    mask = secrets.mask(db.home)
    reports = []
    for agent, member in zip(agents, roster.describe(db, agents, None), strict=True):
        waiting = delivery_table.first_undelivered(db, agent)
        report = records.MemberReport(
            name=member.name,
            state=member.state,
            status=member.status and mask(member.status)[:MAX_LABEL],
            since=member.since.timestamp() if member.since else None,
            host=member.host,
            cwd=member.cwd and member.cwd[-MAX_LABEL:],
            branch=member.branch and member.branch[:MAX_LABEL],
            usage=member.usage[:2] if member.usage else None,
            holdup=mask(waiting.reason)[:MAX_LABEL] if waiting else None,
        )
        reports.append(report)
    alerts = [
        records.Alert(each.id, each.kind, each.agent, each.task, each.text[:_ALERT_LENGTH])
        for each in alert_table.open_in(db, swarm_id)
        if not each.machine and each.kind not in _RAISED_EVERYWHERE
        if each.agent or each.kind is AlertKind.BUDGET
    ]
    return records.Heartbeat(machine_table.heard(db, swarm_id), reports, alerts[:_MOST_ALERTS])


def _take_heartbeat(db: Database, link: LinkRow, frame: Frame) -> None:
    """A machine counts only once the log has shown its key. The caller holds the write lock."""
    swarm_id = link.swarm_id
    name = frame.header.machine
    peer = machine_table.find(db, swarm_id, name)
    if not peer or peer.has_left:
        return
    if peer.key != frame.header.key:
        raise Invalid(f"it is forged, since {name} has another key")
    if frame.header.stamp <= peer.beat:
        raise Invalid(f"it is a replay of one of {name}'s")
    beat = records.decode(frame.data)
    if not isinstance(beat, records.Heartbeat):
        return
    own = [each for each in beat.members if machine_table.holds(db, swarm_id, name, each.name)]
    reports = {name_key(each.name): asdict(each) for each in own}
    confirmed = beat.heard.get(link.machine, 0)
    machine_table.note_beat(db, swarm_id, name, frame.header.stamp, confirmed, reports)
    if name == link.machine:
        return
    for report in own:
        _note_report(db, swarm_id, report)
    _take_alerts(db, swarm_id, name, beat.alerts[:_MOST_ALERTS])


def _note_report(db: Database, swarm_id: int, report: records.MemberReport) -> None:
    agent = agent_table.by_name(db, swarm_id, report.name)
    if not agent or agent.left_at or not agent.binding.machine:
        return
    agent_table.beat(db, agent)
    if report.status != agent.status:
        agent_table.set_status(db, agent, report.status)
    if report.state is not agent.activity:
        agent_table.set_activity(db, agent, report.state)


def _take_alerts(db: Database, swarm_id: int, machine: str, alerts: list[records.Alert]) -> None:
    preface = f"On {machine}, where any command for it has to be run: "
    concerns = [
        Concern(
            alert.kind,
            f"{machine} {alert.id}",
            preface + excerpt(alert.text, _ALERT_LENGTH),
            alert.agent,
            alert.task,
            machine=machine,
        )
        for alert in alerts
        if alert.kind not in _RAISED_EVERYWHERE
        if not alert.agent or machine_table.holds(db, swarm_id, machine, alert.agent)
    ]
    alert_table.replace(db, swarm_id, alert_table.open_concerns(db, swarm_id, machine), concerns)
