"""Sending to one A2A agent and asking after its tasks, through the official SDK."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from enum import Enum, auto
from typing import NamedTuple

from a2a import types
from a2a.client import A2AClientError, Client, ClientConfig, create_client
from a2a.utils.errors import A2AError

from swarm_bus.a2a import endpoints, http, parts
from swarm_bus.a2a.http import Rejected, Unavailable, Unconfirmed
from swarm_bus.errors import TransportError
from swarm_bus.model import Card
from swarm_bus.util.limits import FileToAttach
from swarm_bus.util.secrets import TOKEN, Mask

POLL_PATIENCE = 30.0
_RATE_LIMITED = r"(?i)-32051|rate.?limit|too many requests"


class Phase(Enum):
    """How far a peer has got with a task."""

    WORKING = auto()
    ASKING = auto()
    DONE = auto()
    FAILED = auto()


_PHASES = {
    types.TaskState.TASK_STATE_SUBMITTED: Phase.WORKING,
    types.TaskState.TASK_STATE_WORKING: Phase.WORKING,
    types.TaskState.TASK_STATE_INPUT_REQUIRED: Phase.ASKING,
    types.TaskState.TASK_STATE_AUTH_REQUIRED: Phase.ASKING,
    types.TaskState.TASK_STATE_COMPLETED: Phase.DONE,
}


class TaskProgress(NamedTuple):
    """What a peer last said of a task."""

    phase: Phase
    text: str
    task: str = ""
    context: str = ""
    stamp: str = ""
    """Tells a task's new question from the one that it asked before."""
    files: Sequence[FileToAttach] = ()
    was_rejected: bool = False
    """It has failed because the peer would not begin it."""


class Objection(Rejected):
    """The agent refused with an error of its own, whose words are not to be trusted."""

    def __init__(self, words: str) -> None:
        super().__init__("it answered with an error")
        self.words = words


class EndpointClient:
    """One A2A agent. Its card is fetched on first use, and kept."""

    def __init__(self, endpoint: str, token: str | None, patience: float) -> None:
        self._url = http.parse(endpoint)
        self._token = token
        self._mask = Mask([(TOKEN, token or "")])
        self._patience = patience
        self._card: Card | None = None

    @property
    def is_a_swarm(self) -> bool:
        """Whether it is `swarm serve`, to which a message may safely be sent twice."""
        return bool(self._card and self._card.deduplicates)

    def card(self) -> Card:
        if not self._card:
            [card] = endpoints.fetch_cards([(str(self._url), self._token)])
            if isinstance(card, TransportError):
                raise card
            self._card = card
        return self._card

    def forget_card(self) -> None:
        self._card = None

    def send(self, message: types.Message) -> TaskProgress:
        async def call() -> TaskProgress:
            eager = types.SendMessageConfiguration(return_immediately=True)
            request = types.SendMessageRequest(message=message, configuration=eager)
            async with self._client(self._patience) as client:
                [event] = [event async for event in client.send_message(request)]
                if event.HasField("task"):
                    return self._progress(event.task)
                if not event.HasField("message"):
                    raise ValueError("neither a task nor a message")
                text, files = self._read([event.message])
                context = self._mask(event.message.context_id)
                return TaskProgress(Phase.DONE, text, context=context, files=files)

        return asyncio.run(call())

    def poll(self, task: str) -> TaskProgress:
        """Ask how a task stands."""

        async def call() -> TaskProgress:
            async with self._client(POLL_PATIENCE) as client:
                return self._progress(await client.get_task(types.GetTaskRequest(id=task)))

        return asyncio.run(call())

    @asynccontextmanager
    async def _client(self, patience: float) -> AsyncIterator[Client]:
        """The SDK's client for one exchange, whose failures come out as swarm's errors."""
        card = self.card()
        async with http.client(self._url, self._token) as session:
            version = "1.0" if card.protocol.startswith("1") else "0.3"  # 0.2 takes 0.3's calls
            way = types.AgentInterface(
                url=card.url, protocol_binding="JSONRPC", protocol_version=version
            )
            config = ClientConfig(streaming=False, httpx_client=session)
            try:
                async with asyncio.timeout(patience):
                    yield await create_client(types.AgentCard(supported_interfaces=[way]), config)
            except Exception as error:  # for a garbled answer the SDK raises almost anything
                raise self._explain(error) from None

    def _explain(self, error: Exception) -> TransportError:
        problem = http.explain(error)
        from_the_agent = isinstance(error, A2AError) and not error.__cause__
        if not (isinstance(problem, Unconfirmed) and from_the_agent):
            return problem
        # A rate limit has a code of the server's own. With a standard one, the work has begun.
        if type(error) is A2AClientError and re.search(_RATE_LIMITED, str(error)):
            return Unavailable("it is limiting the rate of requests", retry_after=10)
        return Objection(self._mask(str(error))[:500])

    def _progress(self, task: types.Task) -> TaskProgress:
        ids = task.id + task.context_id
        if not task.id or self._mask(ids) != ids:
            raise ValueError("a task id that cannot be stored")
        phase = _PHASES.get(task.status.state, Phase.FAILED)
        if not task.status.state:  # misspelt by the peer, as in a lower-case "working"
            phase = Phase.DONE if task.artifacts else Phase.WORKING
        text, files = self._read([*task.artifacts, task.status.message])
        if phase is Phase.FAILED:
            ending = types.TaskState.Name(task.status.state).rpartition("_")[2].lower()
            text = f"The task ended as {ending}. {text}"
        stamp = f"{task.status.message.message_id} {task.status.timestamp.ToNanoseconds()}"
        rejected = task.status.state == types.TaskState.TASK_STATE_REJECTED
        return TaskProgress(
            phase, text, task.id, task.context_id, self._mask(stamp), files, rejected
        )

    def _read(
        self, sources: Sequence[types.Message | types.Artifact]
    ) -> tuple[str, list[FileToAttach]]:
        """Their text and files, without the token. What one repeats of another is left out."""
        distinct = {
            tuple(part.SerializeToString(deterministic=True) for part in source.parts): source
            for source in sources
        }
        found = parts.read(part for source in distinct.values() for part in source.parts)
        files = [
            FileToAttach(self._mask(name), self._mask(content.decode("latin-1")).encode("latin-1"))
            for name, content in found.files
        ]
        return self._mask(found.text), files
