"""Speaking to an ntfy server. Both ends only connect outwards, so no port is opened.

The phone subscribes to one topic. Its buttons post to a second, to which this machine listens.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx

from swarm_bus.errors import Invalid, TransportError
from swarm_bus.store import tokens
from swarm_bus.system.paths import Home
from swarm_bus.util.network import is_loopback
from swarm_bus.util.text import excerpt

MAX_BUTTONS = 3
_SILENCE = 100.0  # the server sends a line every 45 s


class Keys(NamedTuple):
    """The lines of a pairing's private file. That is among the tokens, so the mask knows them."""

    topic: str
    tap_topic: str
    token: str = ""

    def are_in(self, text: str) -> bool:
        return any(key in text for key in self if key)

    def keep(self, home: Home) -> str:
        return tokens.keep(home, "\n".join(self))

    @classmethod
    def load(cls, home: Home, name: str) -> "Keys":
        try:
            return cls(*(tokens.kept(home, name) or "").splitlines())
        except (OSError, TypeError):
            raise Invalid(
                "The file with the phone's topic is lost. Run `swarm phone --off`, and pair again."
            ) from None


class Notification(NamedTuple):
    sequence: str
    """A later one with the same takes its place."""
    title: str
    text: str
    priority: int = 3
    """2 makes no sound, and 4 pops up."""
    link: str | None = None
    buttons: Sequence[tuple[str, str]] = ()
    """Each one's label, and what it posts."""
    delay: int | None = None
    """Seconds for which the server holds it back."""


class Tap(NamedTuple):
    id: str
    at: int
    body: str


class Forbidden(TransportError):
    """The server wants a token, or another one."""


class Rejected(TransportError):
    """The server will never take this request, though it may take others."""


class Server:
    def __init__(self, url: str, keys: Keys) -> None:
        self.url = url
        self._keys = keys
        address = httpx.URL(url)
        self._session = httpx.Client(
            headers={"Authorization": f"Bearer {keys.token}"} if keys.token else {},
            timeout=10,
            trust_env=not is_loopback(address.host),
            verify=address.scheme == "https",  # loading certificates is slow
        )

    def close(self) -> None:
        self._session.close()

    def publish(self, notification: Notification) -> int:
        """Returns the server's time."""
        tap = {"action": "http", "url": self._tap_url, "method": "POST", "clear": True}
        fields = {
            "topic": self._keys.topic,
            "sequence_id": notification.sequence,
            "title": notification.title,
            "message": notification.text,
            "priority": notification.priority,
            "click": notification.link,
            "actions": [tap | {"label": name, "body": body} for name, body in notification.buttons],
            "delay": notification.delay and f"{notification.delay}s",
        }
        given = {name: value for name, value in fields.items() if value}
        with self._call("POST", f"{self.url}/", json=given) as response:
            stored = json.loads(response.read())
            if "sequence_id" not in stored:
                raise TransportError(f"{self.url} cannot withdraw messages. It needs ntfy 2.16.")
            return int(stored["time"])

    def withdraw(self, sequence: str) -> None:
        """Take a notification off the phone, or call off one that is held back."""
        with self._call("DELETE", f"{self.url}/{self._keys.topic}/{sequence}") as response:
            response.read()

    def taps(self, since: int, *, wait: bool = True) -> Iterator[Tap | None]:
        """The taps from that time on, in order. None shows that the connection is alive."""
        query = {"since": since, "poll": int(not wait)}
        timeout = httpx.Timeout(10, read=_SILENCE)
        with self._call("GET", f"{self._tap_url}/json", params=query, timeout=timeout) as response:
            for event in map(json.loads, response.iter_lines()):
                is_tap = event["event"] == "message"
                yield Tap(event["id"], event["time"], event.get("message", "")) if is_tap else None

    def tap(self, body: str) -> None:
        """Post as a button does."""
        with self._call("POST", self._tap_url, content=body):
            pass

    @property
    def _tap_url(self) -> str:
        return f"{self.url}/{self._keys.tap_topic}"

    @contextmanager
    def _call(self, method: str, url: str, **options: Any) -> Iterator[httpx.Response]:
        """No error holds the address of a topic."""
        try:
            with self._session.stream(method, url, **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError as error:
            why = excerpt(str(error), 200) or type(error).__name__
            raise TransportError(f"Cannot reach {self.url}: {why}.") from None
        except (ValueError, LookupError, TypeError):
            raise TransportError(f"{self.url} does not answer as an ntfy server does.") from None

    def _refusal(self, response: httpx.Response) -> TransportError:
        status = response.status_code
        try:
            why = excerpt(str(json.loads(response.read())["error"]), 200)
        except (ValueError, LookupError, TypeError):
            why = response.reason_phrase
        kinds = {400: Rejected, 413: Rejected, 401: Forbidden, 403: Forbidden}
        return kinds.get(status, TransportError)(f"{self.url} answered {status} ({why}).")
