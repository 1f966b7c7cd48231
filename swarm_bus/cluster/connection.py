"""Reaching a hub: its address, credentials and TLS. This needs the extra `nats`."""

import asyncio
import logging
import random
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client, RawCredentials
from nats.js.errors import APIError, ServiceUnavailableError

from swarm_bus.cluster.link_table import FULL, FULL_HUB, LinkRow
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.network import is_loopback

PORT = 4222
TIMEOUT = 4
# JetStream's codes for the limits of an account and of a server.
_NO_ROOM = (10002, 10023, 10047)

# The way in which nats-py starts TLS makes asyncio print a warning whenever a connection ends.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


class HubAccess(NamedTuple):
    url: str
    """Of one server, or of several with commas between them."""
    token: str | None = None
    creds: str | None = None
    ca: str | None = None
    pin: str | None = None
    is_insecure: bool = False

    @property
    def asks_for_tls(self) -> bool:
        return bool(self.pin or self.ca or "tls://" in self.url)

    def would_expose_secret(self, url: str) -> bool:
        """Without TLS. This is asked for each server, as a cluster names more of them."""
        is_far = not is_loopback(urlsplit(url).hostname or "")
        return bool(self.token or self.creds) and is_far and not self.is_insecure


def to_hub(home: Home, link: LinkRow) -> HubAccess:
    token = tokens.kept(home, link.token_file)
    return HubAccess(link.url, token, link.creds, link.ca, link.pin, bool(link.is_insecure))


def valid_pin(text: str) -> str:
    """A fingerprint in its one spelling. `swarm hub`, openssl and browsers each have their own."""
    digits = re.sub(r"^(sha-?256)?(fingerprint)?[=/]*", "", re.sub(r"[\s:]", "", text.lower()))
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise Invalid(
            "--pin takes a certificate's SHA-256 fingerprint, which has 64 hex digits. "
            "Copy it from the line that `swarm hub` prints."
        )
    return digits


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


@asynccontextmanager
async def connect(access: HubAccess, also: Sequence[str] = ()) -> AsyncIterator[Client]:
    """To whichever of the servers answers, `also` included.

    The client's failures leave the block as a `TransportError`.
    """
    client = await _first_to_answer(access, [*dict.fromkeys([*access.url.split(","), *also])])
    try:
        with _translated():
            yield client
    finally:
        await _close(client)


async def _close(client: Client) -> None:
    with suppress(TransportError), _translated():
        await asyncio.wait_for(client.close(), TIMEOUT)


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
    needs_tls = access.asks_for_tls or access.would_expose_secret(url)
    try:
        with _translated(), _tls_explained(access):
            await client.connect(
                url,
                error_cb=ignore,
                allow_reconnect=False,
                connect_timeout=TIMEOUT,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                token=access.token,
                user_credentials=_credentials(access.creds) if access.creds else None,
                tls=_tls(access) if needs_tls else None,
            )
        if client._server_info.get("server_name") == FULL_HUB:
            raise TransportError(FULL)
    except TransportError:
        await _close(client)
        raise
    return client


def _tls(access: HubAccess) -> ssl.SSLContext:
    if access.pin:
        return _pinned(access.pin)
    try:
        return ssl.create_default_context(cafile=access.ca)
    except ssl.SSLError:
        raise Invalid(
            f"{access.ca} holds no certificate. Give --ca a file in PEM format."
        ) from None


def _pinned(pin: str) -> ssl.SSLContext:
    """The check is a part of the handshake, so nothing is ever sent to another certificate."""

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if sha256(self.getpeercert(binary_form=True) or b"").hexdigest() != pin:
                raise ssl.SSLCertVerificationError

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context


@contextmanager
def _tls_explained(access: HubAccess) -> Iterator[None]:
    step = "Link with the line that `swarm hub` prints, which has its --pin"
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        if access.pin:
            raise TransportError(f"its certificate is not the pinned one. {step}") from error
        raise TransportError(
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}). "
            f"{step}, or give --ca"
        ) from error
    except nats.errors.SecureConnWantedError as error:
        if access.asks_for_tls:
            raise TransportError(
                "it offers no TLS, so nothing was sent to it. Check the address"
            ) from error
        raise TransportError(
            "it offers no TLS, so the token or credentials would travel unencrypted. Turn on its "
            "TLS, or use an SSH tunnel. If you trust the network, link with --insecure"
        ) from error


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
    except TimeoutError as error:
        raise TransportError("it does not answer") from error
    except nats.errors.NoServersError as error:
        raise TransportError("nothing is listening there, or it cannot be reached") from error
    except (nats.errors.Error, OSError, ValueError) as error:
        if isinstance(error, APIError) and _is_for_lack_of_room(error):
            raise TransportError(FULL) from error
        if isinstance(error, nats.errors.NoRespondersError | ServiceUnavailableError):
            raise TransportError("JetStream is off there, or not ready") from error
        if "authorization violation" in str(error).lower():
            raise TransportError("it refuses the token or credentials, or wants some") from error
        raise TransportError(str(error).removeprefix("nats: ") or "it has hung up") from error


def _is_for_lack_of_room(error: APIError) -> bool:
    words = re.search("maximum (bytes|messages)|no space|quota", error.description or "")
    return error.err_code in _NO_ROOM or bool(words)
