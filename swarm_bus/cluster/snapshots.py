"""The shared state as the log alone has it, which a machine takes when its own will not do.

A survey works it out in a scratch database, from the hub's last snapshot and the changes since. So
no fault in one machine's rows can get into the next snapshot.
"""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from tempfile import TemporaryDirectory
from typing import NamedTuple

from swarm_bus.cluster import (
    board,
    connection,
    copies,
    effects,
    late_notices,
    link_table,
    machine_table,
    marks,
    nats,
    reader,
    records,
)
from swarm_bus.cluster.connection import HubAccess
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import HubConnection
from swarm_bus.cluster.records import Snapshot
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import Database, swarm_table
from swarm_bus.system.paths import Home

_TRIES = 5  # the log may be trimmed while it is read
_NOBODY = "remote"  # no machine can have this name


class Survey(NamedTuple):
    log: str
    """The identity of the log that was read."""
    snapshot: Snapshot
    digest: str
    losses: list[tuple[str, str]]
    """See `Reader.losses`."""


def survey(
    access: HubAccess, swarm: str, keys: Mapping[str, str], until: int | None = None
) -> Survey:
    """Read to a position, or to the end. `keys` has those that are pinned, by machine."""

    async def connected() -> Survey:
        async with connection.connect(access) as client:
            server = HubConnection(client, swarm)
            await server.open()
            for _ in range(_TRIES):
                with (
                    suppress(nats.Adrift),
                    TemporaryDirectory(prefix="swarm-") as root,
                    Database(Home(root)) as db,
                ):
                    return await _survey(db, server, keys, until)
        raise TransportError("its log has been trimmed, and its snapshot cannot be read")

    return asyncio.run(connected())


async def _survey(
    db: Database, server: HubConnection, keys: Mapping[str, str], until: int | None
) -> Survey:
    swarm_id = swarm_table.ensure(db, server.swarm).id
    link_table.add(db, LinkRow(swarm_id, "", _NOBODY, False, "", None, None, 0, 0, False))
    for name, key in keys.items():
        machine_table.pin(db, swarm_id, name, key)
    start = await _latest(server, keys)
    if start:
        adopt(db, swarm_id, start)
    end = await server.length() if until is None else until
    log = reader.Reader(db, swarm_id, server.subjects, is_survey=True)
    await read_to(log, server, end)
    with db.write():
        link = reader.link_of(db, swarm_id)
        state = board.encode(board.export(db, swarm_id, _NOBODY)).decode()
        machines = copies.of_machines(db, swarm_id)
        snapshot = Snapshot(
            link.position, (link.anchor or b"").hex(), link.changed, state, machines
        )
        return Survey(server.identity, snapshot, board.digest(db, swarm_id, _NOBODY), log.losses)


async def _latest(server: HubConnection, keys: Mapping[str, str]) -> Snapshot | None:
    """A server that has lost the end of its log may have kept a snapshot of that."""
    for position in await server.snapshots():
        sealed = await server.get(server.snapshot_name(position))
        anchor = await server.anchor_at(position)
        with suppress(Invalid):
            header, data = nats.unseal(server.subjects.snapshots, sealed)
            if keys.get(header.machine, header.key) != header.key:
                continue
            if header.format > nats.FORMAT:
                raise reader.Outdated(header.machine)
            found = records.decode(data)
            if isinstance(found, Snapshot) and anchor and found.anchor == anchor.hex():
                board.decode(found.board.encode())
                return found
        if not anchor and max(await server.snapshots(), default=0) > position:
            raise nats.Adrift("its log has been trimmed")
    return None


async def read_to(log: reader.Reader, server: HubConnection, end: int) -> None:
    if log.position < end:
        async with aclosing(server.follow(log.position, log.only_mail_to)) as batches:
            async for entries in batches:
                log.read([entry for entry in entries if entry.position <= end])
                if entries[-1].position >= end:
                    return


def adopt(db: Database, swarm_id: int, snapshot: Snapshot) -> None:
    """Make the shared rows those of a snapshot. If this is cut short, it has to be done again."""
    link = reader.link_of(db, swarm_id)
    state = board.decode(snapshot.board.encode())
    old = board.export(db, swarm_id, link.machine)
    if state != old:
        marks.load(db, link, old, state)
    with db.write():
        with reader.taking_in(db, swarm_id):
            effects.take_machines(db, link, snapshot.machines)
        late_notices.send(db, link, old, state)  # which do go to the hub
        link_table.update(
            db,
            swarm_id,
            position=snapshot.position,
            anchor=bytes.fromhex(snapshot.anchor),
            changed=snapshot.changed,
            is_adrift=False,
        )
