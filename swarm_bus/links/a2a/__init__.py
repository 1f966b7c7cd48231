"""Calling A2A agents. `http` and `cards` need only httpx; `client` loads the much larger SDK."""

from swarm_bus.errors import TransportError

DEDUPLICATES = "urn:swarm-agent-bus:deduplicates-messages"
"""A card with this extension promises to store a repeated messageId once."""


class Unavailable(TransportError):
    """The request was not acted on, and may work later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Absent(Unavailable):
    """The machine answered, and no agent is at that address."""


class NotAnAgent(Unavailable):
    """Something answers at that address, but not with an agent card."""


class NoCard(Absent, NotAnAgent):
    """A web server is at that address, and has no card where one should be."""


class Faulty(Unavailable):
    """The server says that it failed, which may or may not pass."""


class Rejected(TransportError):
    """The request was refused for good."""


class Unconfirmed(TransportError):
    """The request went out, and nothing usable came back: it may have been acted on."""
