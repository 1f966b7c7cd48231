"""NATS JetStream, which carries a swarm between machines. This needs the extra `nats`."""

import asyncio
import io
import os
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from hashlib import sha256
from typing import Annotated, NamedTuple

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.js import api
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from swarm_bus.cluster.connection import TIMEOUT
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import name_key, valid_name

FORMAT = 2
"""A release raises it when an earlier one would misread its records, or judge them otherwise."""
MESSAGE_BYTES = 512 * 1024  # anything larger goes through the object store
_POSITION = "Position"  # the header that says where a batch of the archive was in the log
_OBJECT = b"object "
_OBJECT_BYTES = 256 * 1024 * 1024
_SLOWEST = 20_000  # bytes a second
_SIGNATURE_BYTES = 64
_MOST_REPLICAS = 3
_NO_STREAM = 10059  # JetStream's code
_SECOND_LOOKS = 15  # at a missing object, a second apart
_SHARES = 8  # of an account's storage, of which each stream reserves one if it has to
_USUAL_SHARE = 256 * 1024 * 1024
_BACKLOG = 256  # messages that have come and are not yet read. The server holds back any more.
_CHECK = 1.0
_STALL = 5.0
_Count = Annotated[int, Field(ge=0, lt=2**62)]


# What goes over the wire: a signature, and then a line of JSON and the data that it signs.


def valid_machine(name: str) -> str:
    """A machine's name, in its one spelling."""
    name = name_key(valid_name(name))
    if name == "remote":
        raise Invalid('"remote" is what A2A callers are known by. Give the machine another name.')
    return name


class Header(BaseModel):
    format: int = FORMAT
    subject: str
    """Signed, so that nothing can be played again in another swarm."""
    machine: Annotated[str, AfterValidator(valid_machine)]
    key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    stamp: _Count
    """Rises with each batch, also with one that is sent again. So it tells that from a replay."""
    numbers: list[_Count] = []
    """Those of the batch's records. A machine's numbers rise, and may skip."""
    after: _Count = 0
    """The number of its machine's record before these, or 0 if all machines have that."""
    after_mail: _Count = 0
    """The same among the records that are never trimmed."""


class Signed(NamedTuple):
    header: Header
    data: bytes


class Signer:
    def __init__(self, secret: str) -> None:
        try:
            self._secret = SigningKey(bytes.fromhex(secret))
        except ValueError:
            raise Invalid("This machine's key, tokens/machine, is damaged. Restore it.") from None
        self.key = self._secret.verify_key.encode().hex()
        self._stamp = 0

    def seal(self, subject: str, machine: str, data: bytes, **place: object) -> bytes:
        """`place` has the header's fields for a batch of the log."""
        self._stamp = max(self._stamp + 1, time.time_ns() // 1000)
        own = {"subject": subject, "machine": machine, "key": self.key, "stamp": self._stamp}
        header = Header.model_validate(own | place)
        return self._secret.sign(header.model_dump_json().encode() + b"\n" + data)

    def go_on_from(self, stamp: int) -> None:
        """The clock may have been set back since this was last used."""
        self._stamp = max(self._stamp, stamp)


def signer(home: Home) -> Signer:
    secret, _ = tokens.own(home, "machine")
    return Signer(secret)


def unseal(subject: str, sealed: bytes, form: type[Header] = Header) -> Signed:
    """What the key that it names has signed. Whose key that is, is not checked here."""
    line, _, data = sealed[_SIGNATURE_BYTES:].partition(b"\n")
    try:
        header = form.model_validate_json(line)
        VerifyKey(bytes.fromhex(header.key)).verify(sealed)
    except ValidationError:
        raise Invalid("it is malformed, missing or oversized") from None
    except CryptoError:
        raise Invalid("its signature is forged") from None
    if header.subject != subject:
        raise Invalid("it is replayed from another subject")
    return Signed(header, data)


# One connection to a swarm's log. It is never mended: whoever loses it makes another.


class Subjects(NamedTuple):
    mail: str
    """Of the records that are kept for good: members, mail and receipts."""
    work: str
    """Of those that a snapshot replaces: the changes to tasks, notes and votes."""
    beats: str
    snapshots: str


def stem_of(swarm: str) -> str:
    """A swarm's name may not be fit for a subject."""
    return f"swarm.{sha256(name_key(swarm).encode()).hexdigest()[:16]}"


def subjects_of(swarm: str) -> Subjects:
    return Subjects._make(f"{stem_of(swarm)}.{name}" for name in Subjects._fields)


class LogEntry(NamedTuple):
    position: int
    subject: str
    sealed: bytes
    anchor: bytes
    """The digest of the message, by which a reader later knows the log that it has read."""


class Adrift(TransportError):
    """A reader cannot go on from its own rows, as when the changes that it lacks are trimmed."""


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


class HubConnection:
    """For use within `connection.connect`, which explains its failures. `open` comes first."""

    _objects: ObjectStore

    def __init__(self, client: Client, swarm: str) -> None:
        self.client = client
        self.swarm = swarm
        self.subjects = subjects_of(swarm)
        self.identity = ""
        """Of the log. One that is made anew has another."""
        self.arrived = 0
        """How many stored messages have come, whether or not they have been read."""
        self._jetstream = client.jetstream(timeout=TIMEOUT)
        self._bucket = stem_of(swarm).replace(".", "_")
        self._stream = f"{self._bucket}_records"
        self._everything = f"{stem_of(swarm)}.*"
        self._archive = f"{self._bucket}_archive"
        self._store = f"OBJ_{self._bucket}"

    @property
    def other_servers(self) -> list[str]:
        """The rest of the cluster, as this server has named it."""
        return [server.geturl() for server in self.client.discovered_servers]

    async def open(self) -> None:
        """Find the log, its archive and its object store, and make whichever is not there."""
        jetstream = self._jetstream
        replicas = min(len(self.client.servers), _MOST_REPLICAS)
        size = _max_bytes(await jetstream.account_info(), replicas)
        add = partial(
            jetstream.add_stream,
            num_replicas=replicas,
            max_bytes=size,
            discard=api.DiscardPolicy.NEW,
        )
        subjects = [self.subjects.mail, self.subjects.work]
        await self._create(
            self._stream,
            lambda: add(name=self._stream, description=os.urandom(8).hex(), subjects=subjects),
        )
        await self._create(
            self._archive, lambda: add(name=self._archive, subjects=[self._archived("*")])
        )
        await self._create(
            self._store,
            lambda: jetstream.create_object_store(self._bucket, replicas=replicas, max_bytes=size),
        )
        self._objects = await jetstream.object_store(self._bucket)
        self.identity = (await jetstream.stream_info(self._stream)).config.description or ""

    async def _create(self, stream: str, make: Callable[[], Awaitable[object]]) -> None:
        if not await self._has(stream):
            try:
                await make()
            except NatsError:
                if not await self._has(stream):  # another machine may have been quicker
                    raise

    async def _has(self, stream: str) -> bool:
        with suppress(NotFoundError):
            return bool(await self._jetstream.stream_info(stream))
        return False

    async def length(self) -> int:
        """The position of the log's last batch."""
        info = await self._jetstream.stream_info(self._stream)
        if info.cluster and not info.cluster.leader:
            raise TransportError("the cluster has no leader")
        if info.config.description != self.identity:
            raise TransportError("its log has been made anew")
        state = info.state
        if state.messages == state.last_seq - state.first_seq + 1:
            return state.last_seq if state.messages else 0
        # A batch that was refused for lack of room may have used up a position.
        ends = [
            await self._last(self._stream, each)
            for each in (self.subjects.mail, self.subjects.work)
        ]
        return max((end.seq or 0 for end in ends if end), default=0)

    async def anchor_at(self, position: int) -> bytes | None:
        with suppress(NotFoundError):
            message = await self._jetstream.get_msg(self._stream, position)
            return sha256(message.data or b"").digest()
        return None

    async def follow(self, after: int, trimmed_to: int = 0) -> AsyncGenerator[list[LogEntry]]:
        """The log's further batches in order, as many at a time as have come.

        The caller does without the changes up to `trimmed_to`. To miss others is an error.
        """
        async with self._reading(self._stream, self._everything, after) as queue:
            while True:
                entries = []
                first = await self._next(queue, after)
                for message in [first, *(queue.get_nowait() for _ in range(queue.qsize()))]:
                    position = message.metadata.sequence.stream
                    if position > max(after, trimmed_to) + 1:
                        await self._require_untrimmed(max(after, trimmed_to))
                    missed = range(after + 1, min(position, trimmed_to + 1))
                    if position <= trimmed_to and message.subject == self.subjects.work:
                        message.data = b""  # it is not read, so any object need not be fetched
                    async for entry in self._with_missed(missed, position, message):
                        entries.append(entry)
                        if len(entry.sealed) > MESSAGE_BYTES or len(entries) > _BACKLOG:
                            yield entries
                            entries = []
                    after = position
                if entries:
                    yield entries

    async def _with_missed(
        self, missed: range, position: int, message: Msg
    ) -> AsyncGenerator[LogEntry]:
        """What the archive has at some positions, and then a message of the log."""
        if missed:
            async for kept in self.stored(self._archive, self._archived(self.identity)):
                if _position_of(kept) in missed:
                    missed = range(_position_of(kept) + 1, missed.stop)
                    yield await self._entry(_position_of(kept), self.subjects.mail, kept.data)
        yield await self._entry(position, message.subject, message.data)

    async def _entry(self, position: int, subject: str, data: bytes) -> LogEntry:
        name = _object_in(data)
        sealed = await self.get(name) if name else data
        if name and not sealed and subject == self.subjects.work:
            await self._require_untrimmed(position)
        if name and not sealed:
            sealed = await self._get_once_settled(name)
        return LogEntry(position, subject, sealed, sha256(data).digest())

    async def _get_once_settled(self, name: str) -> bytes:
        """As its leaders change, a cluster may deny having an object that other machines get."""
        for _ in range(_SECOND_LOOKS):
            store = await self._jetstream.stream_info(self._store)
            if store.config.num_replicas == 1:
                return await self.get(name)
            if not (store.cluster and store.cluster.leader):
                raise TransportError("the cluster has no leader")
            await asyncio.sleep(_CHECK)
            sealed = await self.get(name)
            if sealed:
                return sealed
        return b""

    async def stored(self, stream: str, subject: str, after: int = 0) -> AsyncGenerator[Msg]:
        """The messages that a stream has on a subject by now."""
        last = await self._last(stream, subject)
        if last and (last.seq or 0) > after:
            async with self._reading(stream, subject, after) as queue:
                while after < (last.seq or 0):
                    message = await asyncio.wait_for(queue.get(), 4 * TIMEOUT)
                    after = message.metadata.sequence.stream
                    yield message
                    if not message.metadata.num_pending:
                        return

    async def _last(self, stream: str, subject: str) -> api.RawStreamMsg | None:
        try:
            return await self._jetstream.get_last_msg(stream, subject)
        except NotFoundError as error:
            if error.err_code == _NO_STREAM and stream in (self._stream, self._archive):
                raise  # `open` has seen it, so it is away, and not empty
        return None

    @asynccontextmanager
    async def _reading(
        self, stream: str, subject: str, after: int
    ) -> AsyncIterator[asyncio.Queue[Msg]]:
        queue: asyncio.Queue[Msg] = asyncio.Queue(_BACKLOG)
        start = api.ConsumerConfig(
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1
        )

        async def put(message: Msg) -> None:
            self.arrived += 1
            await queue.put(message)

        subscription = await self._jetstream.subscribe(
            subject, cb=put, stream=stream, config=start, ordered_consumer=True
        )
        try:
            yield queue
        finally:
            with suppress(NatsError, OSError):
                await subscription.unsubscribe()

    async def _next(self, queue: asyncio.Queue[Msg], position: int) -> Msg:
        """A server that has lost its reader says nothing of it."""
        stall = Stall(_STALL)
        await asyncio.sleep(0)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK):
                    return await queue.get()
            length = await self.length()
            if length < position or stall.has_lasted(position, length):
                raise TransportError("its log has stopped coming")

    async def _require_untrimmed(self, position: int) -> None:
        if any(each > position for each in await self.snapshots()):
            raise Adrift("its log has been trimmed")

    async def append(self, subject: str, sealed: bytes) -> None:
        """Return once the server has acknowledged it. A server may lose it all the same."""
        if len(sealed) > MESSAGE_BYTES:
            name = f"{subject}.{sha256(sealed).hexdigest()}.{await self.length()}"
            await self._objects.put(name, sealed)
            sealed = _OBJECT + name.encode()
        await self._jetstream.publish(subject, sealed)

    async def get(self, name: str) -> bytes:
        """An object, or nothing if it is missing or oversized."""
        content = io.BytesIO()
        with suppress(NotFoundError):
            size = (await self._objects.get_info(name)).size or 0
            if size <= _OBJECT_BYTES:
                getting = asyncio.ensure_future(self._objects.get(name, content))
                stall = Stall(_STALL + min(size, MESSAGE_BYTES) / _SLOWEST)
                try:
                    while not (await asyncio.wait([getting], timeout=_CHECK))[0]:
                        if stall.has_lasted(content.tell(), size + 1):
                            raise TimeoutError
                    getting.result()
                finally:
                    getting.cancel()
        return content.getvalue()

    # Snapshots, each of which is named for its log and its position there

    def snapshot_name(self, position: int) -> str:
        return f"{self.subjects.snapshots}.{self.identity}.{position}"

    async def snapshots(self) -> list[int]:
        """Their positions, the highest first."""
        ends = (name.removeprefix(self.snapshot_name(0)[:-1]) for name in await self._names())
        return sorted((int(end) for end in ends if end.isdecimal()), reverse=True)

    async def put_snapshot(self, position: int, sealed: bytes) -> None:
        await self._objects.put(self.snapshot_name(position), sealed)

    async def trim(self, position: int) -> None:
        """Delete the changes and snapshots before this snapshot, and move its mail to the archive.

        An object that no batch names goes one snapshot later, since its batch may yet come.
        """
        spent = await self._move_mail(position)
        earlier = [each for each in await self.snapshots() if each < position]
        spent += map(self.snapshot_name, earlier)
        for name in await self._names():
            length = name.rpartition(".")[2]  # of the log, when the object was stored
            is_old = length.isdecimal() and int(length) < max(earlier, default=0)
            if is_old and name.startswith(self.subjects.work):
                spent.append(name)
        await self._jetstream.purge_stream(self._stream, position)
        for name in dict.fromkeys(spent):
            await self._delete(name)

    async def _delete(self, name: str) -> None:
        """The client's own `delete` purges, after which 2.9 still counts the bytes as used."""
        with suppress(NotFoundError):
            chunks = (await self._objects.get_info(name)).nuid
            for end in f"C.{chunks}", f"M.{urlsafe_b64encode(name.encode()).decode()}":
                async for message in self.stored(self._store, f"$O.{self._bucket}.{end}"):
                    await self._jetstream.delete_msg(self._store, message.metadata.sequence.stream)

    async def _move_mail(self, end: int) -> list[str]:
        """A server of version 2.9 frees the disk only for what is purged from a stream's start.

        Returns the objects of the changes, which are not moved.
        """
        subject = self._archived(self.identity)
        last = await self._last(self._archive, subject)
        moved = _position_of(last) if last else 0
        objects = []
        async with aclosing(self.stored(self._stream, self._everything)) as messages:
            async for message in messages:
                position = message.metadata.sequence.stream
                if position >= end:
                    break
                if message.subject == self.subjects.work:
                    objects.append(_object_in(message.data) or "")
                elif position > moved:
                    headers = {_POSITION: str(position)}
                    await self._jetstream.publish(subject, message.data, headers=headers)
        return [name for name in objects if name.startswith(self.subjects.work)]

    def _archived(self, identity: str) -> str:
        return f"{stem_of(self.swarm)}.archive.{identity}"

    async def _names(self) -> list[str]:
        """Of the objects. The client's own `list` may never return while one is being deleted."""
        info = await self._jetstream.stream_info(self._store, f"$O.{self._bucket}.M.>")
        ends = (subject.rpartition(".")[2] for subject in info.state.subjects or ())
        return [urlsafe_b64decode(end).decode(errors="replace") for end in ends]

    # Heartbeats, which nothing stores

    async def listen(self, subject: str) -> asyncio.Queue[Msg]:
        queue: asyncio.Queue[Msg] = asyncio.Queue(_BACKLOG)
        await self.client.subscribe(subject, cb=queue.put, pending_msgs_limit=10_000)
        return queue

    async def announce(self, subject: str, sealed: bytes) -> None:
        await self.client.publish(subject, sealed)
        await self.client.flush(2 * TIMEOUT)


def _max_bytes(account: api.AccountInfo, replicas: int) -> int:
    """For a new stream. It has no limit unless the account requires one."""
    limits = (account.tiers or {}).get(f"R{replicas}", account).limits
    if not limits.max_bytes_required:
        return -1
    share = limits.max_storage // (_SHARES * replicas) if limits.max_storage > 0 else _USUAL_SHARE
    most = limits.storage_max_stream_bytes
    return min(share, most) if most > 0 else share


def _position_of(kept: Msg | api.RawStreamMsg) -> int:
    text = (kept.headers or {}).get(_POSITION, "")[:18]
    return int(text) if text.isdecimal() else 0


def _object_in(data: bytes) -> str | None:
    """The name of the object for which a message stands."""
    return data[len(_OBJECT) : 200].decode(errors="replace") if data.startswith(_OBJECT) else None
