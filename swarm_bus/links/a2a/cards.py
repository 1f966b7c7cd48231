"""Finding an agent's card, and making sense of it. Cards in the wild are often slightly wrong."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from swarm_bus.errors import TransportError
from swarm_bus.links.a2a import (
    DEDUPLICATES,
    Faulty,
    NoCard,
    NotAnAgent,
    Rejected,
    Unavailable,
    Unconfirmed,
    http,
)
from swarm_bus.model import Card

PATIENCE = 10.0
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")


def fetch_all(
    endpoints: Sequence[tuple[str, str | None]], patience: float = PATIENCE
) -> list[Card | TransportError]:
    """The cards of endpoints, each given with its token, fetched side by side."""

    async def one(endpoint: str, token: str | None) -> Card | TransportError:
        url = http.parse(endpoint)
        async with http.client(url, token) as client:
            try:
                return await _fetch(client, url, token, patience)
            except TransportError as error:
                return error

    async def every() -> list[Card | TransportError]:
        return await asyncio.gather(*(one(*endpoint) for endpoint in endpoints))

    with ThreadPoolExecutor(1) as thread:  # the caller's own thread may be running a loop
        return thread.submit(asyncio.run, every()).result()


async def _fetch(
    client: httpx.AsyncClient, url: httpx.URL, token: str | None, patience: float
) -> Card:
    path = url.path.rstrip("/")
    base = next((path.removesuffix(end) for end in _WELL_KNOWN if path.endswith(end)), path)
    paths = [base + end for end in _WELL_KNOWN]
    if path.endswith(".json"):
        paths.insert(0, path)
    try:
        async with asyncio.timeout(patience):
            for candidate in dict.fromkeys(paths):
                response = await client.get(url.copy_with(path=candidate))
                if response.status_code not in (404, 410):
                    text = response.raise_for_status().content.decode("utf-8-sig")
                    card = json.loads(http.redact(text, token))
                    return _understand(card, url.copy_with(path=f"{base}/"))
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, Unconfirmed) as error:
        problem = http.explain(error)
        in_doubt = isinstance(problem, Unconfirmed | Faulty)  # but no message has gone out yet
        raise (Unavailable(str(problem)) if in_doubt else problem) from None
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise NotAnAgent("its agent card is malformed") from None
    raise NoCard("it has no agent card")


def _understand(card: dict[str, Any], base: httpx.URL) -> Card:
    offered = [
        (each.get("protocolBinding"), each.get("protocolVersion") or "1.0", each.get("url"))
        for each in card.get("supportedInterfaces") or []
    ]
    old = card.get("protocolVersion") or "0.3"
    if "url" in card:
        offered.append((card.get("preferredTransport"), old, card["url"]))
    offered += [
        (e.get("transport"), old, e.get("url")) for e in card.get("additionalInterfaces") or []
    ]
    if not offered:
        raise ValueError("no interface")
    usable = [
        (str(v), url)
        for binding, v, url in offered
        if str(binding or "jsonrpc").lower() == "jsonrpc"
    ]
    if not usable:
        raise Rejected("it does not offer JSON-RPC, the only binding that swarm speaks")
    version, advertised = max(usable, key=lambda each: each[0].startswith("1"))
    # Only the path is believed: a card may name 0.0.0.0, its container, or a thief of tokens.
    url = base.copy_with(raw_path=base.join(advertised or "").raw_path)
    skills = [
        s.get("name") or s.get("id") if isinstance(s, dict) else s for s in card.get("skills") or []
    ]
    extensions = (card.get("capabilities") or {}).get("extensions") or []
    return Card(
        name=_text(card.get("name")),
        description=_text(card.get("description")),
        protocol=_text(version),
        url=str(url),
        skills=tuple(map(_text, skills[:50])),
        deduplicates=DEDUPLICATES in json.dumps(extensions),
    )


def _text(value: object) -> str:
    return str(value or "")[:500]
