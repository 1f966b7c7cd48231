"""Reading a request's body within limits, for swarm's two HTTP servers."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive

_UPLOAD_PATIENCE = 30


async def read_body(request: Request, most: int) -> bytes:
    """The request's body, read within the limits of size and time."""
    read = bytearray()
    too_large = HTTPException(413, f"The request is over {most >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    try:
        async with asyncio.timeout(_UPLOAD_PATIENCE):
            async for chunk in request.stream():
                read += chunk
                if len(read) > most:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request did not arrive in time.") from None
    return bytes(read)


def replay(read: bytes, receive: Receive) -> Receive:
    """A `receive` that gives a body which has been read already."""
    waiting: list[Message] = [{"type": "http.request", "body": read}]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again
