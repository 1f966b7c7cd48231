"""A2A's methods for one member, answered from the database, so that they survive a restart."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, NoReturn, TypeVar

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from swarm_bus.agent import Agent
from swarm_bus.errors import Conflict, Invalid, NotFound, StorageError
from swarm_bus.model import Kind, Stage
from swarm_bus.paths import Home
from swarm_bus.store import Database
from swarm_bus.transports.a2a.client import text_of
from swarm_bus.work import inbound

T = TypeVar("T")

BLOCK_FOR = 300.0
STREAM_FOR = 24 * 3600.0
MAX_ID = 256
_OPEN = (types.TaskState.TASK_STATE_SUBMITTED, types.TaskState.TASK_STATE_WORKING)


async def with_database(home: Home, work: Callable[[Database], T]) -> T:
    def run() -> T:
        with Database(home) as db:
            return work(db)

    return await asyncio.to_thread(run)


class MemberHandler(RequestHandler):
    def __init__(self, home: Home, agent: Agent, hung_up: Callable[[], Awaitable[bool]]) -> None:
        self._home, self._agent, self._hung_up = home, agent, hung_up
        self.fault: StorageError | None = None

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        patience = 0 if params.configuration.return_immediately else BLOCK_FOR
        return [task async for task in self._follow(await self._receive(params), patience)][-1]

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in self._stream(await self._receive(params)):
            yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in self._stream(params.id):
            yield event

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        return await self._task(params.id)

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        def cancel(db: Database) -> bool:
            return inbound.cancel(db, self._agent, self._find(db, params.id))

        if not await self._run(cancel):
            raise errors.TaskNotCancelableError
        return await self._task(params.id)

    async def _unsupported(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError  # swarm calls no URL that a caller supplies

    on_list_tasks = on_get_extended_agent_card = _unsupported
    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _receive(self, params: types.SendMessageRequest) -> str:
        message = params.message
        if not 0 < len(message.message_id) <= MAX_ID or len(message.context_id) > MAX_ID:
            raise errors.InvalidParamsError(message=f"An id has 1 to {MAX_ID} characters.")
        if message.task_id:
            await self._task(message.task_id)
            raise errors.UnsupportedOperationError(
                message="A task takes one message. Start another."
            )
        hints = MessageToDict(message.metadata).get("swarm")
        hints = hints if isinstance(hints, dict) else {}

        def receive(db: Database) -> str:
            return inbound.receive(
                db,
                self._agent,
                text_of(message.parts),
                their_id=message.message_id,
                context=message.context_id,
                caller=str(hints.get("from", "")),
                awaited=hints.get("kind", Kind.QUESTION) == Kind.QUESTION,
                follows=next(iter(message.reference_task_ids), None),
            )

        try:
            return await self._run(receive)
        except (Conflict, Invalid, NotFound) as error:
            raise errors.InvalidParamsError(message=str(error)) from None

    async def _stream(self, task_id: str) -> AsyncGenerator[Event]:
        versions = self._follow(task_id, STREAM_FOR)
        yield await anext(versions)
        async for task in versions:
            ids: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
            for artifact in task.artifacts:
                yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
            yield types.TaskStatusUpdateEvent(status=task.status, **ids)

    async def _follow(self, task_id: str, patience: float) -> AsyncGenerator[types.Task]:
        """The task now, and again whenever its state changes, until it ends or time is up."""
        deadline, pause = time.monotonic() + patience, 0.02
        yield (task := await self._task(task_id))
        while task.status.state in _OPEN and time.monotonic() < deadline:
            await asyncio.sleep(pause := min(pause * 1.2, 0.5))
            if await self._hung_up():  # or its answer would be marked as collected
                return
            if (now := await self._task(task_id)).status.state != task.status.state:
                yield (task := now)

    async def _task(self, task_id: str) -> types.Task:
        def read(db: Database) -> types.Task:
            request = self._find(db, task_id)
            inbound.collected(db, request)
            return _as_task(request)

        return await self._run(read)

    async def _run(self, work: Callable[[Database], T]) -> T:
        try:
            return await with_database(self._home, work)
        except StorageError as error:
            self.fault = error
            raise errors.InternalError(message="The bus's database is unavailable.") from None

    def _find(self, db: Database, task_id: str) -> inbound.Request:
        if request := inbound.find(db, self._agent, task_id):
            return request
        raise errors.TaskNotFoundError


def _as_task(request: inbound.Request) -> types.Task:
    task = types.Task(id=request.id, context_id=request.context)
    [delivery] = request.message.deliveries
    task.status.state = _OPEN[delivery.state is Stage.READ]
    task.status.timestamp.FromDatetime(delivery.read_at or request.message.created_at)
    if request.cancelled:
        task.status.state = types.TaskState.TASK_STATE_CANCELED
    elif answer := request.answer:
        task.status.state = types.TaskState.TASK_STATE_COMPLETED
        task.status.timestamp.FromDatetime(answer.created_at)
        task.artifacts.add(artifact_id=answer.uuid, parts=[types.Part(text=answer.body)])
    return task
