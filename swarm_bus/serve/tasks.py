"""A member's requests as A2A's tasks, one at a time and in pages."""

import re

from a2a import types
from a2a.utils import errors
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import validate_history_length, validate_page_size

from swarm_bus.core.agent import Agent
from swarm_bus.links.a2a import parts
from swarm_bus.messaging import inbound
from swarm_bus.store import Database, request_table
from swarm_bus.store.request_table import Request, Status

_STATES = {
    Status.SUBMITTED: types.TaskState.TASK_STATE_SUBMITTED,
    Status.WORKING: types.TaskState.TASK_STATE_WORKING,
    Status.COMPLETED: types.TaskState.TASK_STATE_COMPLETED,
    Status.CANCELLED: types.TaskState.TASK_STATE_CANCELED,
}


def outline(request: Request) -> types.Task:
    """The task without its answer."""
    task = types.Task(id=request.id, context_id=request.context)
    task.status.state = _STATES[request.status]
    task.status.timestamp.FromMicroseconds(request.changed_at)
    return task


def whole(db: Database, agent: Agent, request: Request) -> types.Task:
    """The task with its answer. That marks the answer as read, so it must go to the caller."""
    task = outline(request)
    answer = inbound.collect(db, agent, request)
    if answer:
        task.artifacts.add(
            artifact_id=answer.uuid, parts=parts.of_message(answer.body, answer.attachments)
        )
    return task


def page(db: Database, agent: Agent, params: types.ListTasksRequest) -> types.ListTasksResponse:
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
        task = whole(db, agent, request) if params.include_artifacts else outline(request)
        response.tasks.append(task)
    if len(remaining) > size:
        response.next_page_token = f"{shown[-1].changed_at}.{shown[-1].id}"
    return response


def _matches(request: Request, params: types.ListTasksRequest) -> bool:
    if request.changed_at < params.status_timestamp_after.ToMicroseconds():
        return False
    return params.status in (types.TaskState.TASK_STATE_UNSPECIFIED, _STATES[request.status])


def _after(page_token: str, requests: list[Request]) -> list[Request]:
    """A token is a place in the order, so it holds even if its own task changes or is pruned."""
    found = re.fullmatch(r"(\d{1,20})\.(.+)", page_token)
    if not found:
        raise errors.InvalidParamsError(message="That pageToken did not come from this server.")
    place = int(found[1]), found[2]
    return [request for request in requests if (request.changed_at, request.id) < place]
