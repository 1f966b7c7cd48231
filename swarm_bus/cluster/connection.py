"""Reaching a hub: its address, credentials and TLS. This needs the extra `nats`."""

import asyncio
import random
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client, RawCredentials
from nats.js.errors import ServiceUnavailableError

from swarm_bus.cluster.link_table import LinkRow
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home

PORT = 4222
TIMEOUT = 4


class HubAccess(NamedTuple):
    url: str
    """Of one server, or of several with commas between them."""
    token: str | None = None
    creds: str | None = None
    ca: str | None = None


def to_hub(home: Home, link: LinkRow) -> HubAccess:
    return HubAccess(link.url, tokens.kept(home, link.token_file), link.creds, link.ca)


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
    """To whichever of the servers answers, `also` included."""
    client = await _first_to_answer(access, [*dict.fromkeys([*access.url.split(","), *also])])
    try:
        yield client
    finally:
        with suppress(TransportError), translated():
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
    with translated():
        wants_tls = access.ca or "tls://" in access.url
        await client.connect(
            url,
            error_cb=ignore,
            allow_reconnect=False,
            connect_timeout=TIMEOUT,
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
def translated() -> Iterator[None]:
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
