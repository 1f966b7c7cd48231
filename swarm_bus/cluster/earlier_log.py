"""The log of an earlier release, which may hold mail that this machine has not read.

It is sealed and read once. A machine that is still on that release is only told to upgrade.
"""

import json
import time
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from typing import Any

from nats.js.errors import NotFoundError

from swarm_bus.cluster import effects, link_table, machine_table, nats, reader, records
from swarm_bus.cluster.connection import TIMEOUT
from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.cluster.nats import HubConnection, Signer
from swarm_bus.errors import Invalid, SwarmError
from swarm_bus.store import Database

_BEHIND = (
    "That machine has been upgraded, and this one is behind. Nothing is shared until you upgrade "
    "swarm here too. Mail that waits is then sent."
)


class _Header(nats.Header):
    number: int = 0
    floor: int = 0
    part: int = 0
    is_last: bool = True


def beats_of(swarm: str) -> str:
    return f"{nats.stem_of(swarm)}.beat"


def _log_of(swarm: str) -> str:
    return f"{nats.stem_of(swarm)}.log"


async def read(db: Database, swarm_id: int, server: HubConnection) -> None:
    """Take the mail after the last frame that was read. Each machine brings its own tasks."""
    link = reader.link_of(db, swarm_id)
    subject = _log_of(server.swarm)
    stream = subject.replace(".", "_")
    jetstream = server.client.jetstream(timeout=TIMEOUT)
    heard: defaultdict[str, int] = defaultdict(int)
    parts: defaultdict[str, list[bytes]] = defaultdict(list)
    start = 0
    with suppress(NotFoundError):
        config = (await jetstream.stream_info(stream)).config
        if not config.sealed:
            await jetstream.update_stream(config, sealed=True)
        if link.earlier:
            last_read = await jetstream.get_msg(stream, link.earlier)
            start = link.earlier if sha256(last_read.data or b"").digest() == link.anchor else 0
    async for message in server.stored(stream, subject):
        with suppress(Invalid):
            header, data = nats.unseal(subject, message.data, _Header)
            assert isinstance(header, _Header)
            name = header.machine
            is_genuine = machine_table.pin(db, swarm_id, name, header.key).key == header.key
            if is_genuine and header.number == max(heard[name] + 1, header.floor):
                heard[name] = header.number
                parts[name][header.part :] = [data]
                if header.is_last and message.metadata.sequence.stream > start:
                    _take(db, link, name, b"".join(parts.pop(name)))
    link_table.update(db, swarm_id, earlier=None)


def _take(db: Database, link: LinkRow, machine: str, encoded: bytes) -> None:
    """A link that this release has made takes it all as history."""
    origin = effects.Origin(db, link, machine, bool(link.log), True, effects.Known())
    is_known = origin.is_here and not origin.is_history and records.is_mail(encoded)
    with (
        reader.taking_in(db, link.swarm_id),
        reader.dropping_if_bad(db, link.swarm_id, "a record of the earlier log"),
    ):
        if records.kind_of(encoded) == "Board":
            for notice in _notices(db, link, encoded):
                mail = records.decode(b"Mail\n" + json.dumps(notice).encode())
                assert isinstance(mail, records.Mail)
                mail.is_outside_text = mail.is_outside_text or not link.is_trusted
                effects.apply(origin, mail)
        elif not (is_known or records.is_of_later_release(encoded)):
            effects.apply(origin, records.decode(encoded))
        origin.known.store(db)


def _notices(db: Database, link: LinkRow, encoded: bytes) -> list[Any]:
    """Of the boards with one version, only the first took effect."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        fields = json.loads(encoded.partition(b"\n")[2])
        if fields["version"] > reader.link_of(db, link.swarm_id).version:
            link_table.update(db, link.swarm_id, version=int(fields["version"]))
            return list(fields["notices"])
    return []


async def answer(db: Database, swarm_id: int, server: HubConnection, signer: Signer) -> None:
    """Note each machine that is behind, and raise an alert there in the one way that it knows."""
    subject = beats_of(server.swarm)
    beats = await server.listen(subject)
    alert = {"id": 1, "kind": "failed", "agent": None, "task": None, "text": _BEHIND}
    fields = json.dumps({"heard": {}, "members": [], "alerts": [alert]})
    told = set()
    last = 0.0
    while True:
        sealed = (await beats.get()).data
        with suppress(SwarmError):
            header = nats.unseal(subject, sealed).header
            name = header.machine
            own = reader.link_of(db, swarm_id).machine
            if sealed.endswith(fields.encode()) or name == own:
                continue
            if machine_table.pin(db, swarm_id, name, header.key).key != header.key:
                continue
            machine_table.note_behind(db, swarm_id, name)
            if name not in told:  # it listens only to a machine that its log has shown
                told.add(name)
                hello = signer.seal(_log_of(server.swarm), own, b"Upgrade\n{}")
                await server.announce(_log_of(server.swarm), hello)
            if time.monotonic() > last + 1:
                last = time.monotonic()
                beat = signer.seal(subject, own, f"Heartbeat\n{fields}".encode())
                await server.announce(subject, beat)
