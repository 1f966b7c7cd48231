"""`Bus.phone`: pairing a phone, and ending that."""

import base64
import os
from contextlib import closing, suppress

import httpx

from swarm_bus import plugins
from swarm_bus.errors import Conflict, Invalid, SwarmError, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import deputy
from swarm_bus.model import PairedPhone
from swarm_bus.phone import outbox, phone_table, taps
from swarm_bus.phone.ntfy import Forbidden, Keys, Notification, Server
from swarm_bus.phone.phone_table import Pairing
from swarm_bus.store import tokens
from swarm_bus.system import background
from swarm_bus.util.network import is_loopback
from swarm_bus.util.secrets import without_forge

DEFAULT_SERVER = "https://ntfy.sh"
_TAP_TOPIC = "swarm-taps-"
_TEST = "This phone is paired. Alerts and the end of each run will look like this."


class Phone:
    """One phone serves every swarm of this machine. Only the person may pair it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def pair(self, server: str | None = None, *, token_env: str | None = None) -> PairedPhone:
        """Send a test through an ntfy server, and from then on every alert and run's end.

        The server is by default the one that is paired, or else ntfy.sh. Pairing again with the
        same one keeps the topic and the token. If the test fails, nothing changes.
        """
        self._require_person()
        db, env = self._db, self._scope.caller.env
        old = phone_table.pairing(db)
        url = _valid_server(server) if server is not None else old.server if old else DEFAULT_SERVER
        kept = old if old and old.server == url else None
        keys = Keys.load(db.home, kept.secrets_file) if kept else _new_keys()
        if token_env is not None:
            keys = keys._replace(token=tokens.from_variable(env, token_env))
        now = _test(url, keys)
        if old and not kept:
            self._call_off_switch(old)
        with db.write():
            replaced = phone_table.pairing(db)
            file = keys.keep(db.home)
            # A member that is restarted gets these.
            safe = {name: value for name, value in env.items() if not keys.are_in(value)}
            deputy.keep_variables(db.home, plugins.PHONE_JOB, without_forge(safe))
            if kept and replaced and replaced.secrets_file == kept.secrets_file:
                phone_table.set_secrets_file(db, file)
            else:
                phone_table.unpair(db)
                phone_table.pair(db, Pairing(url, file, now))
        self._discard(replaced)
        background.replace(db.home, plugins.PHONE_JOB)
        return PairedPhone(url, keys.topic, is_new=not kept)

    def unpair(self) -> bool:
        """Send nothing more, and forget the topic. Returns False if no phone was paired."""
        self._require_person()
        with self._db.write():
            old = phone_table.pairing(self._db)
            phone_table.unpair(self._db)
            phone_table.forget_news(self._db)
            deputy.forget_variables(self._db.home, plugins.PHONE_JOB)
        if old:
            self._call_off_switch(old)
        self._discard(old)
        return bool(old)

    def _require_person(self) -> None:
        sign = self._scope.sign_of_agent()
        if sign:
            raise Conflict(f"Only the user may set up a phone, from a shell of theirs: {sign}.")

    def _call_off_switch(self, old: Pairing) -> None:
        """A server that is gone for good must not keep the person paired with it."""
        if old.switch_set_at:
            with suppress(SwarmError):
                keys = Keys.load(self._db.home, old.secrets_file)
                with closing(Server(old.server, keys)) as server:
                    server.withdraw(outbox.SWITCH)

    def _discard(self, old: Pairing | None) -> None:
        if old:
            tokens.discard(self._db.home, old.secrets_file)


def _new_keys() -> Keys:
    """A topic has 120 random bits, and is easy to type."""
    topic, tap_topic = (base64.b32encode(os.urandom(15)).decode().lower() for _ in range(2))
    return Keys(f"swarm-{topic}", f"{_TAP_TOPIC}{tap_topic}")


def _valid_server(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        is_plain = url.host and url.scheme in ("http", "https") and 0 < (url.port or 1) < 65536
    except (httpx.InvalidURL, UnicodeError):
        is_plain = False
    if not is_plain or url.query or url.fragment:
        raise Invalid("The server is not an address such as https://ntfy.example.com. Check it.")
    if url.userinfo:
        raise Invalid("The URL holds credentials, which would be stored. Use --token-env instead.")
    if url.path.strip("/"):
        raise Invalid("Give the server's address with no path. swarm makes the topic itself.")
    if url.scheme != "https" and not is_loopback(url.host):
        raise Invalid(
            f"Anyone on the way to {url.host} could read your alerts and answer them. "
            "Use an https:// address."
        )
    return f"{url.scheme}://{url.netloc.decode()}"


def _test(url: str, keys: Keys) -> int:
    """Do all that this machine and a button will do, and return the server's time."""
    with closing(Server(url, keys)) as server, closing(Server(url, Keys(*keys[:2]))) as button:
        advice = 'Give --token-env a token that may read and write the topics "swarm-*".'
        try:
            list(server.taps(0, wait=False))
            advice = (
                "A button carries no token, so let anyone post taps. On the server, run: "
                f"ntfy access everyone '{_TAP_TOPIC}*' write-only"
            )
            button.tap(taps.PROBE)
            advice = 'Give --token-env a token that may write to the topics "swarm-*".'
            return server.publish(Notification("test", "swarm: a test", _TEST))
        except Forbidden as error:
            raise Forbidden(f"{error} {advice}") from None
        except TransportError as error:
            raise TransportError(f"{error} Nothing has changed. Check it, and try again.") from None
