"""Letting threads share calls to a program that is costly to start."""

from collections.abc import Callable
from threading import Lock

from swarm_bus.errors import TransportError


class Pool:
    """Requests that come while a call is under way go together in the next one.

    So nobody waits for company, and no answer is older than its request.
    """

    def __init__(self, call: Callable[[list[str]], list[str]]) -> None:
        self._call, self._turn = call, Lock()
        self._waiting: list[tuple[str, list[str | TransportError]]] = []

    def ask(self, request: str) -> str:
        outcome: list[str | TransportError] = []
        self._waiting.append((request, outcome))
        with self._turn:
            if not outcome:
                self._serve()
        answer = outcome[0] if outcome else TransportError("A shared call was interrupted.")
        if isinstance(answer, TransportError):
            raise answer
        return answer

    def _serve(self) -> None:
        batch = [self._waiting.pop(0) for _ in range(len(self._waiting))]
        try:
            answers = self._call([request for request, _ in batch]) if batch else []
        except TransportError as error:
            for _, outcome in batch:
                outcome.append(error)
        else:
            for (_, outcome), answer in zip(batch, answers, strict=True):
                outcome.append(answer)
