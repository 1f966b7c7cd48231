"""Finding an agent's card, and making sense of it. Cards in the wild are often slightly wrong."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import httpx

from swarm_bus.a2a import http
from swarm_bus.a2a.http import (
    DEDUPLICATES,
    Faulty,
    NoCard,
    NotAnAgent,
    Rejected,
    Unavailable,
    Unconfirmed,
)
from swarm_bus.errors import TransportError
from swarm_bus.model import Card
from swarm_bus.util.secrets import TOKEN, Mask

PATIENCE = 10.0
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")


class _Interface(NamedTuple):
    """One way to call an agent, as its card has it."""

    binding: object
    version: str
    url: str | None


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
                    card = json.loads(Mask([(TOKEN, token or "")])(text))
                    return _understand(card, url.copy_with(path=f"{base}/"))
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, Unconfirmed) as error:
        problem = http.explain(error)
        in_doubt = isinstance(problem, Unconfirmed | Faulty)  # but no message has gone out yet
        raise (Unavailable(str(problem)) if in_doubt else problem) from None
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise NotAnAgent("its agent card is malformed") from None
    raise NoCard("it has no agent card")


def _understand(card: dict[str, Any], base: httpx.URL) -> Card:
    """What swarm needs of a card of any version, which was found under `base`."""
    offered = _interfaces(card)
    if not offered:
        raise ValueError("no interface")
    usable = [each for each in offered if str(each.binding or "jsonrpc").lower() == "jsonrpc"]
    if not usable:
        raise Rejected("it does not offer JSON-RPC, the only binding that swarm speaks")
    best = next((each for each in usable if each.version.startswith("1")), usable[0])
    # Only the path is believed: a card may name 0.0.0.0, its container, or a thief of tokens.
    url = base.copy_with(raw_path=base.join(best.url or "").raw_path)
    skills = [_skill_name(skill) for skill in card.get("skills") or []]
    extensions = (card.get("capabilities") or {}).get("extensions") or []
    return Card(
        name=_text(card.get("name")),
        description=_text(card.get("description")),
        protocol=_text(best.version),
        url=str(url),
        skills=tuple(map(_text, skills[:50])),
        deduplicates=DEDUPLICATES in json.dumps(extensions),
    )


def _interfaces(card: dict[str, Any]) -> list[_Interface]:
    """Those that the card lists in the form of A2A 1.0, and then those in the older forms."""
    found = []
    for each in card.get("supportedInterfaces") or []:
        version = str(each.get("protocolVersion") or "1.0")
        found.append(_Interface(each.get("protocolBinding"), version, each.get("url")))
    version = str(card.get("protocolVersion") or "0.3")
    if "url" in card:
        found.append(_Interface(card.get("preferredTransport"), version, card["url"]))
    for each in card.get("additionalInterfaces") or []:
        found.append(_Interface(each.get("transport"), version, each.get("url")))
    return found


def _skill_name(skill: object) -> object:
    if isinstance(skill, dict):
        return skill.get("name") or skill.get("id")
    return skill


def _text(value: object) -> str:
    """Any value from a card, as a text of bounded length."""
    return str(value or "")[:500]
