"""NATS JetStream, which carries a swarm between machines. This needs the extra `nats`."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from swarm_bus.cluster.connection import TIMEOUT, translated
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import name_key, valid_name

_SIGNATURE_BYTES = 64
_Count = Annotated[int, Field(ge=0, lt=2**62)]
_MOST_REPLICAS = 3
_BACKLOG = 64  # frames that have come and are not yet read. The server holds back any more.


# What goes over the wire: a signature, and then a line of JSON and the data that it signs.


def valid_machine(name: str) -> str:
    """A machine's name, in its one spelling."""
    name = name_key(valid_name(name))
    if name == "remote":
        raise Invalid('"remote" is what A2A callers are known by. Give the machine another name.')
    return name


class Header(BaseModel):
    version: Literal[1] = 1
    subject: str
    """Signed, so that no frame can be played again in another swarm."""
    machine: Annotated[str, AfterValidator(valid_machine)]
    key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    stamp: _Count
    """Rises with each frame, also with one that is sent again. So it tells that from a replay."""
    number: _Count = 0
    floor: _Count = 0
    """The lowest number that its machine can still send."""
    part: _Count = 0
    is_last: bool = True

    def follows(self, heard: int) -> bool:
        """Whether this is the next frame of its machine's that can be had, after that one."""
        return self.number == max(heard + 1, self.floor)


class Frame(NamedTuple):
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

    def seal(self, subject: str, machine: str, data: bytes, **place: int) -> bytes:
        """`place` has the header's fields for a frame of the log."""
        self._stamp = max(self._stamp + 1, time.time_ns() // 1000)
        own = {"subject": subject, "machine": machine, "key": self.key, "stamp": self._stamp}
        header = Header.model_validate(own | place)
        return self._secret.sign(header.model_dump_json().encode() + b"\n" + data)

    def go_on_from(self, stamp: int) -> None:
        """The clock may have been set back since this was last used."""
        self._stamp = max(self._stamp, stamp)


def unseal(subject: str, sealed: bytes) -> Frame:
    """The frame, if the key that it names has signed it. Whose key that is, is not checked here."""
    line, _, data = sealed[_SIGNATURE_BYTES:].partition(b"\n")
    try:
        header = Header.model_validate_json(line)
        VerifyKey(bytes.fromhex(header.key)).verify(sealed)
    except ValidationError:
        raise Invalid("it is malformed, or of a later format") from None
    except CryptoError:
        raise Invalid("its signature is forged") from None
    if header.subject != subject:
        raise Invalid("it is replayed from another subject")
    return Frame(header, data)


# One connection to a swarm's stream. It is never mended: whoever loses it makes another.


class LogEntry(NamedTuple):
    position: int
    sealed: bytes


def subjects_of(swarm: str) -> tuple[str, str]:
    """Those of its log and of its heartbeats. A swarm's name may not be fit for a subject."""
    stem = f"swarm.{sha256(name_key(swarm).encode()).hexdigest()[:16]}"
    return f"{stem}.log", f"{stem}.beat"


class HubConnection:
    """Every failure leaves it as a `TransportError`."""

    def __init__(self, client: Client, swarm: str) -> None:
        self._client = client
        self._jetstream = client.jetstream(timeout=TIMEOUT)
        self.log, self.beats = subjects_of(swarm)
        self._stream = self.log.replace(".", "_")

    @property
    def other_servers(self) -> list[str]:
        """The rest of the cluster, as this server has named it."""
        return [server.geturl() for server in self._client.discovered_servers]

    async def length(self) -> int:
        """The position of the log's last frame. A log that is not there is made."""
        with translated():
            try:
                info = await self._jetstream.stream_info(self._stream)
            except NotFoundError:
                replicas = min(len(self._client.servers), _MOST_REPLICAS)
                info = await self._jetstream.add_stream(
                    name=self._stream, subjects=[self.log], num_replicas=replicas
                )
        if info.cluster and not info.cluster.leader:
            raise TransportError("the cluster has no leader")
        return info.state.last_seq

    async def frame_at(self, position: int) -> bytes | None:
        with translated(), suppress(NotFoundError):
            return (await self._jetstream.get_msg(self._stream, position)).data or b""
        return None

    async def follow(self, after: int) -> asyncio.Queue[LogEntry]:
        """The log's further frames, in order."""
        entries: asyncio.Queue[LogEntry] = asyncio.Queue(_BACKLOG)

        async def take(message: Msg) -> None:
            await entries.put(LogEntry(message.metadata.sequence.stream, message.data))

        start = api.ConsumerConfig(
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1
        )
        with translated():
            await self._jetstream.subscribe(
                self.log, cb=take, stream=self._stream, config=start, ordered_consumer=True
            )
        return entries

    async def listen(self) -> asyncio.Queue[bytes]:
        """The heartbeats from now on."""
        beats: asyncio.Queue[bytes] = asyncio.Queue(_BACKLOG)

        async def take(message: Msg) -> None:
            await beats.put(message.data)

        with translated():
            await self._client.subscribe(self.beats, cb=take, pending_msgs_limit=10_000)
        return beats

    async def publish(self, subject: str, frames: Sequence[bytes]) -> None:
        """A frame is known to be stored only once it has come back through the log."""
        with translated():
            for frame in frames:
                await self._client.publish(subject, frame)
            await self._client.flush(TIMEOUT * (1 + len(frames)))


# This machine's key.


def signer(home: Home) -> Signer:
    secret, _ = tokens.own(home, "machine")
    return Signer(secret)
