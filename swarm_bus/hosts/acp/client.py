"""One process of an ACP agent, and the connection to it.

This alone imports the SDK, which takes a second. The SDK runs in a thread of its own, and hands
over messages as they came, since agents stray from its types in ways that do no harm.
"""

import asyncio
import json
import logging
import os
import queue
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from tempfile import TemporaryFile
from threading import Thread
from typing import Any, NamedTuple

from acp import RequestError
from acp.connection import Connection, StreamDirection, StreamEvent

_LONGEST_LINE = 64 << 20
_MOST_NOISE = 200  # lines in a row. A few may be a banner.
_COMPLAINT_BYTES = 1000
_LAST_WORDS = 0.5  # a child may keep the pipe open after the agent has gone


class Update(NamedTuple):
    session: object
    update: dict[str, Any]


class Request(NamedTuple):
    """For permission."""

    params: dict[str, Any]
    outcome: "Future[str | None]"
    """The id of an option, or None for none. It is cancelled if the agent takes this back."""


class Response(NamedTuple):
    result: dict[str, Any]


class Refusal(NamedTuple):
    """An error in place of a response."""

    code: object
    message: str
    data: object


class Gone(NamedTuple):
    status: int | None
    """None if its process still runs, but can no longer be talked to."""


Incoming = Update | Request | Response | Refusal | Gone


class Client:
    """One call at a time is made. Ending the process is left to the caller."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.noise = ""
        """The last line of its output, if that was no message."""
        self.is_gone = False
        self.takes_requests = False
        """While this is false, nobody is there to decide, and so none is granted."""
        self._incoming: queue.Queue[Incoming] = queue.Queue()
        self._stderr = TemporaryFile()  # noqa: SIM115
        asyncio.run_coroutine_threadsafe(self._start(argv, env), _loop()).result()

    def call(self, method: str, **params: object) -> None:
        """What comes of it is among what `take` gives."""
        asyncio.run_coroutine_threadsafe(self._call(method, params), _loop())

    def notify(self, method: str, **params: object) -> None:
        asyncio.run_coroutine_threadsafe(
            self._connection.send_notification(method, params), _loop()
        )

    def take(self, patience: float) -> Incoming | None:
        try:
            return self._incoming.get(timeout=patience)
        except queue.Empty:
            return None

    def complaint(self) -> str:
        """The end of its stderr."""
        file = self._stderr.fileno()
        end = os.pread(file, _COMPLAINT_BYTES, max(0, os.fstat(file).st_size - _COMPLAINT_BYTES))
        return end.decode(errors="replace").strip()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._connection.close(), _loop())
        _loop().call_soon_threadsafe(self._pipe.close)
        self._stderr.close()

    async def _start(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=pipe,
            stdout=pipe,
            stderr=self._stderr,
            env=env,
            limit=_LONGEST_LINE,
            process_group=0,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        messages = asyncio.StreamReader(_LONGEST_LINE)
        self._connection = Connection(self._handle, self._pipe, messages, observers=[self._observe])
        self._watcher = asyncio.create_task(self._watch(messages))

    async def _watch(self, messages: asyncio.StreamReader) -> None:
        reading = asyncio.create_task(self._read(messages))
        while self._process.returncode is None and not reading.done():
            await asyncio.wait([reading], timeout=_LAST_WORDS)
        await asyncio.sleep(_LAST_WORDS)
        reading.cancel()
        if self._process.returncode is not None:  # it may have been only the real one's launcher
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self.is_gone = True
        self._incoming.put(Gone(self._process.returncode))

    async def _read(self, messages: asyncio.StreamReader) -> None:
        """Pass its messages to the SDK, which would not tell of anything else."""
        assert self._process.stdout
        noisy_lines = 0
        while noisy_lines < _MOST_NOISE:
            try:
                line = await self._process.stdout.readline()
            except ValueError:
                self.noise = "a line of over 64 MiB"
                return
            if not line:
                return
            if _is_message(line):
                self.noise, noisy_lines = "", 0
                messages.feed_data(line)
            else:
                self.noise = line[:200].decode(errors="replace").strip() or self.noise
                noisy_lines += 1

    async def _call(self, method: str, params: Mapping[str, object]) -> None:
        try:
            result = await self._connection.send_request(method, params)
        except RequestError as error:
            self._incoming.put(Refusal(error.code, str(error), error.data))
        except ConnectionError:
            return  # `Gone` tells of it
        else:
            self._incoming.put(Response(result if isinstance(result, dict) else {}))

    def _observe(self, event: StreamEvent) -> None:
        """Unlike a handler, this is sure to get an update before the response that follows it."""
        match event.message:
            case {"method": "session/update", "params": {"update": dict(update), **rest}}:
                if event.direction is StreamDirection.INCOMING:
                    self._incoming.put(Update(rest.get("sessionId"), update))

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        if is_notification:
            return None
        if method != "session/request_permission" or not isinstance(params, dict):
            raise RequestError.method_not_found(method)
        option = None
        if self.takes_requests:
            request = Request(params, Future())
            self._incoming.put(request)
            option = await asyncio.wrap_future(request.outcome)
        if option is None:
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": option}}


def _is_message(line: bytes) -> bool:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(message, dict) and "jsonrpc" in message


@cache
def _loop() -> asyncio.AbstractEventLoop:
    for name in ("acp", "asyncio"):  # what goes wrong is told in plain words instead
        logging.getLogger(name).setLevel(logging.CRITICAL)
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop
