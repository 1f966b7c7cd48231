"""Letting threads share calls to a program that is costly to start."""

from collections.abc import Callable
from threading import Lock

from swarm_bus.errors import TransportError


class _Request:
    def __init__(self, text: str) -> None:
        self.text = text
        self.outcome: str | TransportError | None = None


class Pool:
    """Requests that come while a call is under way go together in the next one.

    So nobody waits for company, and no answer is older than its request.
    """

    def __init__(self, call: Callable[[list[str]], list[str]]) -> None:
        self._call = call
        self._turn = Lock()
        self._waiting: list[_Request] = []

    def ask(self, text: str) -> str:
        request = _Request(text)
        self._waiting.append(request)
        with self._turn:
            if request.outcome is None:
                self._serve()
        if request.outcome is None:
            raise TransportError("A shared call was interrupted.")
        if isinstance(request.outcome, TransportError):
            raise request.outcome
        return request.outcome

    def _serve(self) -> None:
        """Make one call for all who wait. Other threads may be adding to the list meanwhile."""
        batch = [self._waiting.pop(0) for _ in range(len(self._waiting))]
        if not batch:
            return
        try:
            answers = self._call([request.text for request in batch])
        except TransportError as error:
            for request in batch:
                request.outcome = error
        else:
            for request, answer in zip(batch, answers, strict=True):
                request.outcome = answer
