"""The routes: a card and a JSON-RPC endpoint for each member."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from urllib.parse import quote

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from swarm_bus import __version__
from swarm_bus.core.agent import Agent
from swarm_bus.core.limits import name_key
from swarm_bus.errors import StorageError
from swarm_bus.links.a2a import DEDUPLICATES
from swarm_bus.messaging import inbound
from swarm_bus.serve.guard import refusal
from swarm_bus.serve.handler import MemberHandler, Stopping, with_database
from swarm_bus.store import profile_table
from swarm_bus.system.paths import Home

_PREFIX = "/agents/{swarm}/{name}"
_CARD_LIFETIME = 60


def application(
    home: Home, only_swarm: str | None, public_url: str, is_stopping: Callable[[], bool]
) -> Starlette:
    async def addressed(request: Request) -> Agent:
        """The member that the request's path names."""
        swarm = request.path_params["swarm"]
        name = request.path_params["name"]
        agent = await with_database(home, lambda db: inbound.member(db, swarm, name))
        if not agent or (only_swarm and name_key(agent.swarm) != name_key(only_swarm)):
            raise HTTPException(404, "There is no such member.")
        return agent

    async def card(request: Request) -> Response:
        agent = await addressed(request)
        if agent.left_at:
            raise HTTPException(404, "There is no such member.")
        base = public_url or str(request.base_url).rstrip("/")
        url = base + _PREFIX.format(swarm=quote(agent.swarm), name=quote(agent.name)) + "/"
        description = agent.description if request.auth else ""
        profile = await with_database(home, lambda db: profile_table.of(db, agent))
        skills = profile.skills if request.auth else ()
        document = agent_card_to_dict(_card(agent.name, description, skills, url))
        return _cacheable(request, JSONResponse(document))

    async def call(request: Request) -> Response:
        handler = MemberHandler(
            home, await addressed(request), request.is_disconnected, is_stopping
        )
        dispatcher = JsonRpcDispatcher(handler, enable_v0_3_compat=True)
        response = await dispatcher.handle_requests(request)
        if handler.fault:  # the SDK has made it a JSON-RPC error, which callers take as final
            raise handler.fault
        return response

    routes = [
        Route(f"{_PREFIX}/.well-known/agent-card.json", card),
        Route(f"{_PREFIX}/.well-known/agent.json", card),
        Route(f"{_PREFIX}/", call, methods=["POST"]),
        Route(_PREFIX, call, methods=["POST"]),
    ]
    handlers = {HTTPException: _refuse, StorageError: _refuse, Stopping: _refuse}
    return Starlette(routes=routes, exception_handlers=handlers)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error)
    if isinstance(error, Stopping):
        return refusal(HTTPException(503, str(error)))
    return refusal(HTTPException(503, "The bus's database is unavailable."))


def _cacheable(request: Request, card: Response) -> Response:
    """Only the caller may keep a card: it depends on the token, and it shows a member alive."""
    tag = f'"{sha256(card.body).hexdigest()}"'
    headers = {
        "Cache-Control": f"private, max-age={_CARD_LIFETIME}",
        "ETag": tag,
        "Vary": "Authorization",
    }
    known = request.headers.get("If-None-Match", "")
    if tag in known or known == "*":
        return Response(status_code=304, headers=headers)
    card.headers.update(headers)
    return card


def _card(name: str, description: str, skills: Sequence[str], url: str) -> types.AgentCard:
    bearer = types.HTTPAuthSecurityScheme(scheme="bearer")
    return types.AgentCard(
        name=name,
        description=description or "A member of a swarm.",
        version=__version__,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(
            streaming=True, extensions=[types.AgentExtension(uri=DEDUPLICATES)]
        ),
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=["text/plain", "*/*"],
        default_output_modes=["text/plain", "*/*"],
        skills=[
            types.AgentSkill(
                id="message", name="Message", description="Reads text and replies.", tags=["chat"]
            ),
            *(
                types.AgentSkill(
                    id=f"skill:{skill}",
                    name=skill,
                    description="Stated by the member.",
                    tags=[skill],
                )
                for skill in skills
            ),
        ],
    )
