"""A2A's methods for one member, answered from the database, so that they survive a restart."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, NoReturn, TypeVar

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils.task import validate_history_length
from google.protobuf.json_format import MessageToDict

from swarm_bus.core.agent import Agent
from swarm_bus.errors import Invalid, NotFound, StorageError
from swarm_bus.links.a2a import parts
from swarm_bus.messaging import inbound
from swarm_bus.model import Kind
from swarm_bus.serve import tasks
from swarm_bus.store import Database, request_table
from swarm_bus.store.request_table import Request
from swarm_bus.system.paths import Home

T = TypeVar("T")

MAX_ID = 256
FIRST_POLL = 0.02
SLOWEST_POLL = 0.5


class Stopping(Exception):
    """The server is stopping, and a call still waits for its answer."""

    def __init__(self, task_id: str) -> None:
        super().__init__(
            f"The server is stopping. The message is stored as task {task_id}: "
            "get that task later, or repeat the call."
        )


async def with_database(home: Home, work: Callable[[Database], T]) -> T:
    """Do the work on a thread and a connection of its own, so that other calls go on."""

    def run() -> T:
        with Database(home) as db:
            return work(db)

    return await asyncio.to_thread(run)


class MemberHandler(RequestHandler):
    """Serves one call."""

    def __init__(
        self,
        home: Home,
        agent: Agent,
        hung_up: Callable[[], Awaitable[bool]],
        is_stopping: Callable[[], bool],
    ) -> None:
        self._home = home
        self._agent = agent
        self._hung_up = hung_up
        self._is_stopping = is_stopping
        self.fault: StorageError | Stopping | None = None
        """Why the call failed, if it may well work later."""

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        request = await self._receive(params)
        if not params.configuration.return_immediately:
            async for changed in self._changes(request):
                request = changed
            if request.is_open and self._is_stopping():
                self.fault = Stopping(request.id)
                raise errors.InternalError(message=str(self.fault))
        return await self._task(request)

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in self._stream(await self._receive(params)):
            yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        request = await self._find(params.id)
        if not request.is_open:
            raise errors.UnsupportedOperationError(message="The task has ended. Get it instead.")
        async for event in self._stream(request):
            yield event

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        validate_history_length(params)
        return await self._task(await self._find(params.id))

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        return await self._run(lambda db: tasks.page(db, self._agent, params))

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        request = await self._find(params.id)
        if not await self._run(lambda db: inbound.cancel(db, self._agent, request)):
            raise errors.TaskNotCancelableError
        return tasks.outline(await self._find(params.id))

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError  # swarm calls no URL that a caller supplies

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push

    async def _receive(self, params: types.SendMessageRequest) -> Request:
        """Store and deliver a call's message."""
        _check(params)
        message = params.message
        contents = _contents(message)
        if message.task_id:
            await self._find(message.task_id)
            raise errors.UnsupportedOperationError(
                message="A task takes one message. Start another."
            )
        hints = MessageToDict(message.metadata).get("swarm")
        hints = hints if isinstance(hints, dict) else {}

        def receive(db: Database) -> str:
            return inbound.receive(
                db,
                self._agent,
                contents.text,
                their_id=message.message_id,
                context=message.context_id,
                caller=str(hints.get("from", "")),
                awaited=hints.get("kind", Kind.QUESTION) == Kind.QUESTION,
                follows=next(iter(message.reference_task_ids), None),
                files=contents.files,
            )

        try:
            return await self._find(await self._run(receive))
        except (Invalid, NotFound) as error:
            raise errors.InvalidParamsError(message=str(error)) from None

    async def _stream(self, request: Request) -> AsyncGenerator[Event]:
        """The task as it stands, and then each change to it."""
        yield await self._task(request)
        async for changed in self._changes(request):
            task = await self._task(changed)
            ids: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
            for artifact in task.artifacts:
                yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
            yield types.TaskStatusUpdateEvent(status=task.status, **ids)

    async def _changes(self, request: Request) -> AsyncGenerator[Request]:
        """The request each time that its status changes, until it ends or either side goes."""
        pause = FIRST_POLL
        while request.is_open:
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, SLOWEST_POLL)
            if self._is_stopping() or await self._hung_up():
                return
            before = request.status
            request = await self._find(request.id)
            if request.status is not before:
                yield request

    async def _find(self, task_id: str) -> Request:
        request = await self._run(lambda db: request_table.find(db, self._agent, task_id))
        if not request:
            raise errors.TaskNotFoundError
        return request

    async def _task(self, request: Request) -> types.Task:
        return await self._run(lambda db: tasks.whole(db, self._agent, request))

    async def _run(self, work: Callable[[Database], T]) -> T:
        """Use the database, noting a failure as the call's `fault`."""
        try:
            return await with_database(self._home, work)
        except StorageError as error:
            self.fault = error
            raise errors.InternalError(message="The bus's database is unavailable.") from None


def _check(params: types.SendMessageRequest) -> None:
    """Refuse a call that is malformed."""
    message = params.message
    if not 0 < len(message.message_id) <= MAX_ID or len(message.context_id) > MAX_ID:
        raise errors.InvalidParamsError(message=f"An id has 1 to {MAX_ID} characters.")
    validate_history_length(params.configuration)
    if params.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError


def _contents(message: types.Message) -> parts.Contents:
    """Refuse a message of which something would have to be left out."""
    contents = parts.read(message.parts)
    if any(part.HasField("raw") for part in contents.left_out):
        raise errors.InvalidParamsError(
            message="A message takes 20 files of 25 MiB each, so this one was not delivered."
        )
    if contents.left_out:
        raise errors.ContentTypeNotSupportedError(
            message="A part is not text, data, a URL or a file, so the message was not delivered."
        )
    return contents
