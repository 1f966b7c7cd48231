"""A2A agents as members: finding an agent's card, registering it, and seeing that it is there."""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import httpx

from swarm_bus.a2a import http
from swarm_bus.a2a.http import (
    DEDUPLICATES,
    Absent,
    Faulty,
    NoCard,
    NotAnAgent,
    Rejected,
    Unavailable,
    Unconfirmed,
)
from swarm_bus.delivery import probes
from swarm_bus.errors import Invalid, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.members import life
from swarm_bus.model import Card, State
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, agent_table, swarm_table, tokens
from swarm_bus.util.limits import valid_label, valid_name
from swarm_bus.util.secrets import TOKEN, Mask

_PROBE_PATIENCE = 2.0
_PATIENCE = 10.0
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")


def discover(endpoint: str, token: str | None, *, insecure: bool) -> Card:
    """Fetch what an endpoint says of itself."""
    if token and not insecure:
        http.require_privacy(http.parse(endpoint))
    [card] = fetch_cards([(endpoint, token)])
    if isinstance(card, TransportError):
        raise _unusable(endpoint, card)
    return card


def register(
    scope: Scope,
    name: str,
    endpoint: str,
    description: str | None,
    token: str | None,
    *,
    insecure: bool,
) -> Agent:
    """Register, or update, an endpoint. One that is down is accepted: its mail will wait."""
    db = scope.db
    name = valid_name(name)
    url = str(http.parse(endpoint))
    valid_label(description or "", "description")
    swarm_name = scope.swarm_name()
    dead = probes.dead_holder(db, swarm_name, name)
    token = token or _kept_token(db, swarm_name, name, url)
    if token and not insecure:
        http.require_privacy(http.parse(url))
    [card] = fetch_cards([(url, token)])
    if isinstance(card, Rejected | NotAnAgent):
        raise _unusable(url, card)
    if description is None and isinstance(card, Card):
        description = card.description
    with db.write():
        swarm = swarm_table.ensure(db, swarm_name)
        holder = agent_table.by_name(db, swarm.id, name)
        if holder and holder.binding.mode is not Mode.A2A:
            life.require_vacant(holder, dead)
        binding = Binding(Mode.A2A, url=url, token_file=tokens.keep(db.home, token))
        agent = life.take_name(db, swarm.id, name, binding, description)
    life.confirm_name(db, agent)
    return agent


def _kept_token(db: Database, swarm_name: str, name: str, url: str) -> str | None:
    """Registering again keeps the token, but never takes it to another origin."""
    holder = agent_table.find(db, swarm_name, name)
    if not holder or holder.binding.mode is not Mode.A2A:
        return None
    before = http.origin(http.parse(holder.binding.url or ""))
    now = http.origin(http.parse(url))
    return tokens.load(db.home, holder) if before == now else None


def unregister(scope: Scope, name: str) -> bool:
    """Remove an endpoint, and return whether a token was deleted with it."""
    agent = scope.member(name)
    if agent.binding.mode is not Mode.A2A:
        raise Invalid(f'"{agent.name}" is not an A2A member. Use `swarm reap --name` for it.')
    with scope.db.write():
        had_token = tokens.forget(scope.db.home, agent)
        life.remove(scope.db, agent, "unregistered")
    return had_token


def states(db: Database, agents: Sequence[Agent]) -> list[State]:
    """An endpoint that shows its card is idle, and one where nothing listens is gone."""
    endpoints = [(agent.binding.url or "", tokens.load(db.home, agent)) for agent in agents]
    found = []
    for agent, card in zip(agents, fetch_cards(endpoints, _PROBE_PATIENCE), strict=True):
        if isinstance(card, TransportError):
            found.append(State.GONE if isinstance(card, Absent) else State.UNKNOWN)
        else:
            agent_table.beat(db, agent)
            found.append(State.IDLE)
    return found


def _unusable(endpoint: str, error: TransportError) -> TransportError:
    return TransportError(f"No usable A2A agent is at {endpoint}: {error}. Check the address.")


# Finding an agent's card, and making sense of it. Cards in the wild are often slightly wrong.


class _Interface(NamedTuple):
    """One way to call an agent, as its card has it."""

    binding: object
    version: str
    url: str | None


def fetch_cards(
    endpoints: Sequence[tuple[str, str | None]], patience: float = _PATIENCE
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
