"""Serving typed functions as tools, in the Model Context Protocol over stdio.

A host starts a server with each session, and so with each turn of a run. The official SDK takes
twenty times as long to import as the bus does. So this speaks the five messages that tools need,
and the tests use the SDK's client.
"""

import inspect
import json
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Lock, Thread
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from swarm_bus.errors import Invalid, SwarmError

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_BLANK_DEFAULTS: tuple[object, ...] = (inspect.Parameter.empty, None, False, "", ())
_NOT_JSON, _NO_REQUEST, _NO_METHOD, _BAD_PARAMETERS = -32700, -32600, -32601, -32602
_CANCELLED = "notifications/cancelled"
Schema = dict[str, Any]


class Context(NamedTuple):
    """One call of a tool."""

    meta: Mapping[str, Any]
    """What the client says of it, which may name its session."""
    given_up: "Future[None]"
    """Done once the client has cancelled it, or hung up."""


class ServedTool:
    """A function whose first parameter takes the `Context`. The model reads its docstring."""

    def __init__(
        self,
        name: str,
        function: Callable[..., str | list[str]],
        hints: Mapping[str, bool],
        meta: Mapping[str, object],
    ) -> None:
        self.name = name
        self._function = function
        _, *parameters = inspect.signature(function).parameters.values()
        self._schemas = {each.name: _schema(each.annotation) for each in parameters}
        self._required = [each.name for each in parameters if each.default is each.empty]
        for each in parameters:  # a definition costs tokens, so it leaves out what says nothing
            if each.default not in _BLANK_DEFAULTS:
                self._schemas[each.name]["default"] = each.default
        required = {"required": self._required} if self._required else {}
        self.definition = {
            "name": name,
            "description": " ".join(str(function.__doc__).split()),
            "inputSchema": {"type": "object", "properties": self._schemas, **required},
            "annotations": hints,
            "_meta": meta,
        }

    def call(self, context: Context, given: Mapping[str, object]) -> dict[str, object]:
        """The result for the client. An error is one too, so that the model can read it."""
        try:
            result, is_error = self._function(context, **self._arguments(given)), False
        except SwarmError as error:
            result, is_error = str(error), True
        except Exception:
            traceback.print_exc()
            result, is_error = f"{self.name} has failed. The server's log says why.", True
        texts = [result] if isinstance(result, str) else result
        return {"content": [{"type": "text", "text": each} for each in texts], "isError": is_error}

    def _arguments(self, given: Mapping[str, object]) -> dict[str, object]:
        arguments = {}
        for name, schema in self._schemas.items():
            try:
                if given.get(name) is not None or name in self._required:
                    arguments[name] = _checked(given.get(name), schema)
            except ValueError:
                raise Invalid(f'Call again, with "{name}" as {json.dumps(schema)}.') from None
        return arguments


def _schema(annotation: Any) -> Schema:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin in (tuple, Sequence):
        return {"type": "array", "items": _schema(parts[0])}
    if origin in (Union, UnionType):
        kinds = [_schema(part) for part in parts if part is not NoneType]
        return {"anyOf": kinds} if kinds[1:] else kinds[0]
    return {"type": _TYPES[annotation]}


def _checked(value: object, schema: Schema) -> object:
    """The value as the function takes it. Models often put a number or a list in quotes."""
    for kind in schema.get("anyOf", ()):
        with suppress(ValueError):
            return _checked(value, kind)
    wanted = schema.get("type")
    if isinstance(value, str) and wanted != "string":
        value = _parsed(value)
    if isinstance(value, list) and wanted == "array":
        return tuple(_checked(item, schema["items"]) for item in value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    found = _TYPES.get(type(value), "other")
    is_right = found == wanted or (found, wanted) == ("integer", "number")
    if not is_right or value not in schema.get("enum", [value]):
        raise ValueError
    return value


def _parsed(text: str | bytes) -> object:
    """NaN and Infinity, which are no JSON, fail as integers."""
    return json.loads(text, parse_constant=int)


class Server:
    """Each call has a thread of its own, since some wait."""

    def __init__(self, name: str, version: str, instructions: str, tools: Iterable[ServedTool]):
        self._about = {
            "capabilities": {"tools": {}},
            "serverInfo": {"name": name, "version": version},
            "instructions": instructions,
        }
        self._tools = {tool.name: tool for tool in tools}
        self._running: dict[int | str, Context] = {}
        self._writing = Lock()

    def run(self) -> None:
        """Answer one client until it hangs up."""
        try:
            for line in filter(bytes.strip, sys.stdin.buffer):
                self._take(line)
        finally:
            for request in list(self._running):
                self._give_up(request)

    def _take(self, line: bytes) -> None:
        try:
            message = _parsed(line)
        except (ValueError, RecursionError):
            self._refuse(None, _NOT_JSON, "That is not JSON.")
            return
        match message:
            case {"method": str(method), "id": int() | str() as request, **rest}:
                parameters = rest.get("params")
                self._answer(request, method, parameters if isinstance(parameters, dict) else {})
            case {"method": str(method), "params": {"requestId": int() | str() as request}}:
                if method == _CANCELLED:
                    self._give_up(request)
            case {"method": str()}:
                pass
            case _:
                self._refuse(None, _NO_REQUEST, "That is not a request.")

    def _answer(self, request: int | str, method: str, parameters: dict[str, Any]) -> None:
        match method:
            case "initialize":
                wanted = parameters.get("protocolVersion")
                version = wanted if wanted in _VERSIONS else _VERSIONS[-1]
                self._write(request, result={"protocolVersion": version, **self._about})
            case "ping":
                self._write(request, result={})
            case "tools/list":
                definitions = [tool.definition for tool in self._tools.values()]
                self._write(request, result={"tools": definitions})
            case "tools/call":
                self._start_call(request, parameters)
            case _:
                self._refuse(request, _NO_METHOD, "Method not found")

    def _start_call(self, request: int | str, parameters: dict[str, Any]) -> None:
        tool = self._tools.get(str(parameters.get("name")))
        arguments, meta = (parameters.get(key) or {} for key in ("arguments", "_meta"))
        if not (tool and isinstance(arguments, dict) and isinstance(meta, dict)):
            names = ", ".join(self._tools)
            self._refuse(request, _BAD_PARAMETERS, f"Give an object to one of the tools: {names}.")
            return
        context = self._running[request] = Context(meta, Future())

        def work() -> None:
            result = tool.call(context, arguments)
            if self._running.pop(request, None):
                self._write(request, result=result)

        Thread(target=work).start()

    def _give_up(self, request: int | str) -> None:
        context = self._running.pop(request, None)
        if context:
            context.given_up.set_result(None)

    def _refuse(self, request: int | str | None, code: int, message: str) -> None:
        self._write(request, error={"code": code, "message": message})

    def _write(self, request: int | str | None, **outcome: object) -> None:
        with self._writing, suppress(BrokenPipeError):
            print(json.dumps({"jsonrpc": "2.0", "id": request, **outcome}), flush=True)
