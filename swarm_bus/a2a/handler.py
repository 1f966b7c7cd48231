"""A2A's methods for one member, answered from the database, so that they survive a restart."""

import asyncio
import re
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from hashlib import sha256
from typing import Any, NoReturn, TypeVar

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import validate_history_length, validate_page_size
from google.protobuf.json_format import MessageToDict

from swarm_bus.a2a import parts, request_table
from swarm_bus.a2a.request_table import CallerTask, Status
from swarm_bus.delivery import dispatch, mailbox
from swarm_bus.errors import Invalid, NotFound, StorageError
from swarm_bus.model import Kind, Message, Stage
from swarm_bus.model.agent import Agent, Binding, Mode
from swarm_bus.store import Database, agent_table, attachments
from swarm_bus.system.paths import Home
from swarm_bus.util.limits import NO_TEXT, FileToAttach, valid_body

_STATES = {
    Status.SUBMITTED: types.TaskState.TASK_STATE_SUBMITTED,
    Status.WORKING: types.TaskState.TASK_STATE_WORKING,
    Status.COMPLETED: types.TaskState.TASK_STATE_COMPLETED,
    Status.CANCELLED: types.TaskState.TASK_STATE_CANCELED,
}
T = TypeVar("T")
MAX_ID = 256
FIRST_POLL = 0.02
SLOWEST_POLL = 0.5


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
        return await self._run(lambda db: _page_of_tasks(db, self._agent, params))

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        request = await self._find(params.id)
        if not await self._run(lambda db: _cancel_call(db, self._agent, request)):
            raise errors.TaskNotCancelableError
        return _task_outline(await self._find(params.id))

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError  # swarm calls no URL that a caller supplies

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push

    async def _receive(self, params: types.SendMessageRequest) -> CallerTask:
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
            return receive_call(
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

    async def _stream(self, request: CallerTask) -> AsyncGenerator[Event]:
        """The task as it stands, and then each change to it."""
        yield await self._task(request)
        async for changed in self._changes(request):
            task = await self._task(changed)
            ids: dict[str, Any] = {"task_id": task.id, "context_id": task.context_id}
            for artifact in task.artifacts:
                yield types.TaskArtifactUpdateEvent(artifact=artifact, last_chunk=True, **ids)
            yield types.TaskStatusUpdateEvent(status=task.status, **ids)

    async def _changes(self, request: CallerTask) -> AsyncGenerator[CallerTask]:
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

    async def _find(self, task_id: str) -> CallerTask:
        request = await self._run(lambda db: request_table.find(db, self._agent, task_id))
        if not request:
            raise errors.TaskNotFoundError
        return request

    async def _task(self, request: CallerTask) -> types.Task:
        return await self._run(lambda db: _whole_task(db, self._agent, request))

    async def _run(self, work: Callable[[Database], T]) -> T:
        """Use the database, noting a failure as the call's `fault`."""
        try:
            return await with_database(self._home, work)
        except StorageError as error:
            self.fault = error
            raise errors.InternalError(message="The bus's database is unavailable.") from None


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


# Calls from other machines. Each becomes a message, and a task that the member's reply ends.


def addressed_member(db: Database, swarm_name: str, name: str) -> Agent | None:
    """The row of a name that callers may address, even if its member has left."""
    agent = agent_table.find(db, swarm_name, name)
    return agent if agent and agent.binding.is_local else None


def receive_call(
    db: Database,
    agent: Agent,
    body: str,
    *,
    their_id: str,
    context: str,
    caller: str,
    awaited: bool,
    follows: str | None,
    files: Sequence[FileToAttach] = (),
) -> str:
    """Store and deliver a call, unless it is a repeat, and return its task's id.

    A repeat has the id, the caller, the text and the files of an earlier call. A2A lets a server
    use the id to find duplicates, but has no error for an id that comes again on another
    message.
    """
    body = valid_body(NO_TEXT if files and not body.strip() else body)
    digest = sha256(f"{caller!r} {body}".encode()).hexdigest()
    with attachments.drafted(db.home, files) as drafts, db.write():
        key = " ".join([their_id, digest, *(draft.file for draft in drafts)])
        repeated = request_table.id_of_earlier(db, agent, key)
        if repeated:
            return repeated
        if agent.left_at:
            raise NotFound("That member has left.")
        earlier = request_table.find(db, agent, follows or "")
        message_id = mailbox.add(
            db,
            _caller(db, agent.swarm_id, caller),
            [agent],
            body,
            kind=Kind.QUESTION if awaited else Kind.MESSAGE,
            reply_to=earlier.answer_id if earlier else None,
            remote=True,
        )
        task = str(uuid.uuid4())
        context = context or str(uuid.uuid4())
        request_table.add(db, agent, message_id, request_id=task, their_id=key, context=context)
        mailbox.attach(db, message_id, drafts)
    dispatch.now(db, [agent.id])
    return task


def _collect_answer(db: Database, agent: Agent, request: CallerTask) -> Message | None:
    """The task's answer, if it has one, which from now on counts as read by the caller."""
    caller = mailbox.sender_of(db, request.message_id)
    if not (request.answer_id and caller):
        return None
    answer = mailbox.get(db, agent.swarm_id, request.answer_id)
    mailbox.advance(db, caller, [answer], Stage.READ)
    return answer


def _cancel_call(db: Database, agent: Agent, request: CallerTask) -> bool:
    """Withdraw a call that has no answer yet, and return whether that was in time."""
    with db.write():
        was_open = request_table.cancel(db, request.id)
        if not was_open:
            return False
        message = mailbox.get(db, agent.swarm_id, request.message_id)
        if message.deliveries[0].state is not Stage.QUEUED:
            mailbox.notify(db, agent, f"The caller has withdrawn #{message.id}.")
        mailbox.advance(db, agent, [message], Stage.FAILED, "withdrawn by its caller")
    dispatch.now(db, [agent.id])
    return True


def _caller(db: Database, swarm_id: int, claimed: str) -> Agent:
    """A row that is never a member, under a name that no member can have."""
    name = (claimed if re.fullmatch(r"\w[\w.-]{0,63}", claimed) else "caller") + "@remote"
    return agent_table.remember(db, swarm_id, name, Binding(Mode.CALLER))


# A member's requests as A2A's tasks, one at a time and in pages.


def _task_outline(request: CallerTask) -> types.Task:
    """The task without its answer."""
    task = types.Task(id=request.id, context_id=request.context)
    task.status.state = _STATES[request.status]
    task.status.timestamp.FromMicroseconds(request.changed_at)
    return task


def _whole_task(db: Database, agent: Agent, request: CallerTask) -> types.Task:
    """The task with its answer. That marks the answer as read, so it must go to the caller."""
    task = _task_outline(request)
    answer = _collect_answer(db, agent, request)
    if answer:
        task.artifacts.add(
            artifact_id=answer.uuid, parts=parts.of_message(answer.body, answer.attachments)
        )
    return task


def _page_of_tasks(
    db: Database, agent: Agent, params: types.ListTasksRequest
) -> types.ListTasksResponse:
    """One page of the member's tasks, as `ListTasks` asks for it."""
    size = params.page_size if params.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    validate_history_length(params)
    requests = request_table.latest(db, agent, params.context_id or None)
    matching = [request for request in requests if _matches(request, params)]
    remaining = _after(params.page_token, matching) if params.page_token else matching
    shown = remaining[:size]
    response = types.ListTasksResponse(page_size=size, total_size=len(matching))
    for request in shown:
        task = (
            _whole_task(db, agent, request) if params.include_artifacts else _task_outline(request)
        )
        response.tasks.append(task)
    if len(remaining) > size:
        response.next_page_token = f"{shown[-1].changed_at}.{shown[-1].id}"
    return response


def _matches(request: CallerTask, params: types.ListTasksRequest) -> bool:
    if request.changed_at < params.status_timestamp_after.ToMicroseconds():
        return False
    return params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, _STATES[request.status])


def _after(page_token: str, requests: list[CallerTask]) -> list[CallerTask]:
    """A token is a place in the order, so it holds even if its own task changes or is pruned."""
    found = re.fullmatch(r"(\d{1,20})\.(.+)", page_token)
    if not found:
        raise errors.InvalidParamsError(message="That pageToken did not come from this server.")
    place = int(found[1]), found[2]
    return [request for request in requests if (request.changed_at, request.id) < place]
