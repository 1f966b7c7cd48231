"""NATS JetStream, which carries a swarm between machines. This needs the extra `nats`."""

import asyncio
import random
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

import nats.errors
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from nats.aio.client import Client, RawCredentials
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError, ServiceUnavailableError
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import name_key, valid_name

_SIGNATURE_BYTES = 64
_Count = Annotated[int, Field(ge=0, lt=2**62)]
PORT = 4222
_TIMEOUT = 4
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


class HubAccess(NamedTuple):
    url: str
    """Of one server, or of several with commas between them."""
    token: str | None = None
    creds: str | None = None
    ca: str | None = None


class LogEntry(NamedTuple):
    position: int
    sealed: bytes


def valid_url(text: str) -> str:
    """No refusal shows the text, which may have a token in it."""
    urls = []
    for each in map(str.strip, text.split(",")):
        try:
            parts = urlsplit(each if "://" in each else f"nats://{each}")
            port = parts.port or PORT
        except ValueError:
            raise Invalid(f"That is no address. Write it like nats://HOST:{PORT}.") from None
        if "@" in parts.netloc:
            raise Invalid("Keep secrets out of the address. Use --token-env or --creds.")
        is_plain = parts.hostname and not (parts.path.strip("/") or parts.query or parts.fragment)
        if parts.scheme not in ("nats", "tls") or not is_plain:
            raise Invalid(f"Write the address as nats://HOST:{PORT} or tls://HOST:{PORT}.")
        host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
        urls.append(f"{parts.scheme}://{host}:{port}")
    return ",".join(urls)


def subjects_of(swarm: str) -> tuple[str, str]:
    """Those of its log and of its heartbeats. A swarm's name may not be fit for a subject."""
    stem = f"swarm.{sha256(name_key(swarm).encode()).hexdigest()[:16]}"
    return f"{stem}.log", f"{stem}.beat"


class HubConnection:
    """Every failure leaves it as a `TransportError`."""

    def __init__(self, client: Client, swarm: str) -> None:
        self._client = client
        self._jetstream = client.jetstream(timeout=_TIMEOUT)
        self.log, self.beats = subjects_of(swarm)
        self._stream = self.log.replace(".", "_")

    @property
    def other_servers(self) -> list[str]:
        """The rest of the cluster, as this server has named it."""
        return [server.geturl() for server in self._client.discovered_servers]

    async def length(self) -> int:
        """The position of the log's last frame. A log that is not there is made."""
        with _translated():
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
        with _translated(), suppress(NotFoundError):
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
        with _translated():
            await self._jetstream.subscribe(
                self.log, cb=take, stream=self._stream, config=start, ordered_consumer=True
            )
        return entries

    async def listen(self) -> asyncio.Queue[bytes]:
        """The heartbeats from now on."""
        beats: asyncio.Queue[bytes] = asyncio.Queue(_BACKLOG)

        async def take(message: Msg) -> None:
            await beats.put(message.data)

        with _translated():
            await self._client.subscribe(self.beats, cb=take, pending_msgs_limit=10_000)
        return beats

    async def publish(self, subject: str, frames: Sequence[bytes]) -> None:
        """A frame is known to be stored only once it has come back through the log."""
        with _translated():
            for frame in frames:
                await self._client.publish(subject, frame)
            await self._client.flush(_TIMEOUT * (1 + len(frames)))


@asynccontextmanager
async def connect(
    access: HubAccess, swarm: str, also: Sequence[str] = ()
) -> AsyncIterator[HubConnection]:
    """To whichever of the servers answers, `also` included."""
    client = await _first_to_answer(access, [*dict.fromkeys([*access.url.split(","), *also])])
    try:
        yield HubConnection(client, swarm)
    finally:
        with suppress(TransportError), _translated():
            await asyncio.wait_for(client.close(), _TIMEOUT)


async def _first_to_answer(access: HubAccess, urls: list[str]) -> Client:
    random.shuffle(urls)
    for url in urls[1:]:
        with suppress(TransportError):
            return await _client_of(access, url)
    return await _client_of(access, urls[0])


async def _client_of(access: HubAccess, url: str) -> Client:
    async def ignore(_: Exception) -> None:
        """Whatever matters also fails a call."""

    client = Client()
    with _translated():
        wants_tls = access.ca or "tls://" in access.url
        await client.connect(
            url,
            error_cb=ignore,
            allow_reconnect=False,
            connect_timeout=_TIMEOUT,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            token=access.token,
            user_credentials=_credentials(access.creds) if access.creds else None,
            tls=_tls(access.ca) if wants_tls else None,
        )
    return client


def _tls(ca: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise Invalid(f"{ca} holds no certificate. Give --ca a file in PEM format.") from None


def _credentials(path: str) -> RawCredentials:
    """The client's own reader never returns from a file that lacks a part."""
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    if not re.search(
        r"(?s)BEGIN NATS USER JWT-+\n\S+\n.*BEGIN USER NKEY SEED-+\nSU[A-Z2-7]{56}\n", text
    ):
        raise Invalid(f"{path} is no NATS credentials file: it needs a user's JWT and seed.")
    return RawCredentials(text)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (nats.errors.NoRespondersError, ServiceUnavailableError) as error:
        raise TransportError("JetStream is off there, or not ready") from error
    except TimeoutError as error:
        raise TransportError("it does not answer") from error
    except nats.errors.NoServersError as error:
        raise TransportError("nothing is listening there, or it cannot be reached") from error
    except (nats.errors.Error, OSError, ValueError) as error:
        if "authorization violation" in str(error).lower():
            raise TransportError("it refuses the token or credentials, or wants some") from error
        raise TransportError(str(error).removeprefix("nats: ") or "it has hung up") from error


# This machine's key, and what it shows a hub.


def signer(home: Home) -> Signer:
    secret, _ = tokens.own(home, "machine")
    return Signer(secret)


def to_hub(home: Home, link: LinkRow) -> HubAccess:
    return HubAccess(link.url, tokens.kept(home, link.token_file), link.creds, link.ca)
