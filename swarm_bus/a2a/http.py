"""An HTTP client that talks to one origin only, and reads only so much for so long.

This and `endpoints` need only httpx. `client` loads the much larger SDK.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator

import httpx

from swarm_bus.errors import Invalid, TransportError
from swarm_bus.util.network import is_loopback

DEDUPLICATES = "urn:swarm-agent-bus:deduplicates-messages"
"""A card with this extension promises to store a repeated messageId once."""
MAX_DOCUMENT_BYTES = 48 * 1024 * 1024
"""Room for the largest attachment in base64, beside the largest body with JSON's escapes."""
BODY_PATIENCE = 15.0


# The ways in which a call fails. Each says whether it may be made again.


class Unavailable(TransportError):
    """The request was not acted on, and may work later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Absent(Unavailable):
    """The machine answered, and no agent is at that address."""


class NotAnAgent(Unavailable):
    """Something answers at that address, but not with an agent card."""


class NoCard(Absent, NotAnAgent):
    """A web server is at that address, and has no card where one should be."""


class Faulty(Unavailable):
    """The server says that it failed, which may or may not pass."""


class Rejected(TransportError):
    """The request was refused for good."""


class Unconfirmed(TransportError):
    """The request went out, and nothing usable came back: it may have been acted on."""


# Addresses, and the client.


def parse(endpoint: str) -> httpx.URL:
    """The URL of an address that a user gave, if it is one that swarm may store and call."""
    try:
        url = httpx.URL(endpoint.strip())
        usable = _is_web_address(url)
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise Invalid("The address is not an http:// or https:// URL. Check it.")
    if url.userinfo:
        raise Invalid("The URL holds credentials, which would be stored. Use --token-env instead.")
    return url


def _is_web_address(url: httpx.URL) -> bool:
    has_plain_host = bool(url.host and re.fullmatch(rb"[\w.:-]+", url.raw_host))
    has_valid_port = 0 < (url.port or 1) < 65536
    return has_plain_host and has_valid_port and url.scheme in ("http", "https")


def require_privacy(url: httpx.URL, consent: str = "--insecure") -> None:
    """Refuse an address on the way to which a token could be read. `consent` overrides that."""
    if url.scheme != "https" and not is_loopback(url.host):
        raise Invalid(
            f"The token would travel to {url.host} unencrypted. Use an https:// address or an SSH "
            f"tunnel. If you trust the network, add {consent}."
        )


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def mend(document: bytes) -> bytes:
    """JSON with U+FFFD for each half of an emoji, over which protobuf would refuse the whole.

    Programs whose strings are UTF-16 leave such halves when they cut a text short.
    """
    try:
        text = json.dumps(json.loads(document), ensure_ascii=False)
    except (ValueError, RecursionError):
        return document  # its reader will say what is wrong
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def client(address: httpx.URL, token: str | None) -> httpx.AsyncClient:
    """A client that presents the token, and so never leaves the address's origin."""

    async def check_request(request: httpx.Request) -> None:
        if origin(request.url) != origin(address):
            raise Rejected("it redirects to another origin, which swarm does not follow")

    async def check_response(response: httpx.Response) -> None:
        if response.request.method == "POST" and response.status_code in (301, 302, 303):
            raise Rejected(f"it answers with a redirect (HTTP {response.status_code})")
        if not response.is_success:
            response.headers.pop("Content-Encoding", None)
        elif response.headers.get("Content-Encoding", "identity") != "identity":
            raise Unconfirmed("its answer is compressed, which was not asked for")
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Bounded(response.stream)

    credentials = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.AsyncClient(
        headers={"Accept-Encoding": "identity", **credentials},
        timeout=httpx.Timeout(None, connect=5),  # callers bound each whole exchange
        follow_redirects=True,
        max_redirects=3,
        trust_env=not is_loopback(address.host),
        verify=address.scheme == "https",  # loading certificates is slow, and plain HTTP needs none
        event_hooks={"request": [check_request], "response": [check_response]},
    )


def explain(error: BaseException) -> TransportError:
    """What a failed exchange means for the request. The words are swarm's, never the peer's."""
    causes = _causes(error)
    for cause in causes:
        if isinstance(cause, TransportError):
            return cause
        if isinstance(cause, httpx.HTTPStatusError):
            return _explain_status(cause.response)
        if isinstance(cause, httpx.TooManyRedirects):
            return Rejected("it redirects in a loop")
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            refused = any(isinstance(each, ConnectionRefusedError) for each in causes)
            return Absent("nothing is listening") if refused else Unavailable("it is unreachable")
        if isinstance(cause, TimeoutError | httpx.TimeoutException):
            return Unconfirmed("it did not answer in time")
        if isinstance(cause, httpx.HTTPError):
            return Unconfirmed("the connection broke")
    return Unconfirmed("its answer is not valid A2A")


def _causes(error: BaseException) -> list[BaseException]:
    """The error and all that lie behind it, the outermost first."""
    causes = [error]
    for cause in causes:  # the list grows as it is walked
        inner = getattr(cause, "exceptions", None) or [cause.__cause__ or cause.__context__]
        causes += [each for each in inner if each and each not in causes]
    return causes


def _explain_status(response: httpx.Response) -> TransportError:
    status = response.status_code
    said = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status in (408, 429, 503):
        wait = response.headers.get("Retry-After", "")
        return Unavailable(said, min(float(wait), 3600) if wait.isdecimal() else 0)
    if status == 504:
        return Unconfirmed(said)
    if status >= 500 or status == 404:  # some proxies say 404 while their server restarts
        return Faulty(said)
    if status in (401, 403):
        return Rejected(f"{said}; check the token")
    return Rejected(said)


class _Bounded(httpx.AsyncByteStream):
    """An answer, read whole within the limits, with any broken characters replaced."""

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = bytearray()
        async with asyncio.timeout(BODY_PATIENCE):
            async for chunk in self._stream:
                body += chunk
                if len(body) > MAX_DOCUMENT_BYTES:
                    raise Unconfirmed("its answer is over 48 MiB")
        yield mend(body.decode(errors="replace").encode())

    async def aclose(self) -> None:
        await self._stream.aclose()
