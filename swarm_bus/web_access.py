"""Who may use the page, and where it is served: `Bus.web`, and the files that its server reads.

All of it is in `web/` of the state folder, which no backup holds. The server is wanted for as long
as `settings.json` is there. A link or a session is an empty file, named by its secret's hash.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from swarm_bus import plugins
from swarm_bus.errors import Conflict, Invalid, SwarmError
from swarm_bus.identity.scope import Scope
from swarm_bus.launch import deputy
from swarm_bus.model import Check, Health, WebLink
from swarm_bus.system import background, locks, processes
from swarm_bus.system.paths import Home
from swarm_bus.util import network
from swarm_bus.util.secrets import WEB_PREFIX

HOST = "127.0.0.1"
DEFAULT_PORT = 8791
LINK_MINUTES = 10
SESSION_DAYS = 90
_LIFETIMES = {"link": LINK_MINUTES * 60, "session": SESSION_DAYS * 86400}
_PATIENCE = 60.0
_ORIGIN = r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(?::([1-9][0-9]{0,4}))?/?"


class Settings(NamedTuple):
    port: int
    public_url: str | None
    owner: str | None
    """The process with which the server ends, unless it is detached."""
    env: dict[str, str]
    """The person's variables, with which the server runs and starts runs. `deputy` keeps them."""

    @property
    def url(self) -> str:
        return self.public_url or f"http://{HOST}:{self.port}"


class Web:
    """`Bus.web`. There is one page for all swarms, and only the person may start or end it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._home = scope.db.home

    def start(
        self, *, port: int | None = None, public_url: str | None = None, detach: bool = True
    ) -> WebLink:
        """Have the page served, and return a link that pairs one browser or script.

        A server that runs already keeps whatever is not given. Without `detach`, one that this
        call has started ends with this process.
        """
        self._require_person()
        home = self._home
        public_url = None if public_url is None else _valid_origin(public_url)
        with locks.holding(home.lock("web-settings"), _PATIENCE):
            old = settings(home)
            if port is None:
                port = old.port if old else DEFAULT_PORT
            is_there = bool(old and old.port == port and is_listening(home, port))
            if not is_there:
                port = self._free(port, old)
            me = processes.look(os.getpid())
            owner = old.owner if old else me and me.key
            env = dict(self._scope.caller.env)
            new = Settings(
                port, public_url or (old and old.public_url), None if detach else owner, env
            )
            _store(home, new)
            if not _await(lambda: self._is_served(new.port)):
                raise SwarmError(f"The page's server did not start. See {home.file('swarm.log')}.")
            return WebLink(f"{new.url}/pair/{_issue(home, 'link')}", new.port, is_new=not old)

    def wait(self) -> None:
        """Return once the server has been ended, or has been detached."""
        while not self._scope.db.interrupted:
            now = settings(self._home)
            if not now or not now.owner:
                return
            time.sleep(0.5)

    def off(self) -> int:
        """End the server, and every session and link. Returns how many sessions there were."""
        self._require_person()
        home = self._home
        with locks.holding(home.lock("web-settings"), _PATIENCE):
            count = len(_live(home, "session"))
            for path in (*_files(home, "link"), *_files(home, "session"), _settings_file(home)):
                with suppress(FileNotFoundError):
                    os.unlink(path)
            deputy.forget_variables(home, plugins.WEB_JOB)
            _await(lambda: not locks.is_held(plugins.WEB_JOB.lock(home)))
        return count

    def _is_served(self, port: int) -> bool:
        """A worker that has just found the page off may hold the job for a moment more."""
        background.ensure(self._home, plugins.WEB_JOB)
        return _await(lambda: is_listening(self._home, port), 3)

    def _free(self, port: int, old: Settings | None) -> int:
        """The port, or for 0 one that the system picks. If it is busy, nothing is changed."""
        home = self._home
        if not 0 <= port < 65536:
            raise Invalid("A port is a number from 0 to 65535.")
        if not old:  # a server that has just lost its owner may still be closing
            _await(lambda: not locks.is_held(plugins.WEB_JOB.lock(home)))
        try:
            with network.listen(HOST, port) as trial:
                return int(trial.getsockname()[1])
        except SwarmError:
            if _await(lambda: is_listening(home, port), 0.2):  # it has just been revived
                return port
            raise

    def _require_person(self) -> None:
        sign = self._scope.sign_of_agent()
        if sign:
            raise Conflict(f"Only the user may run `swarm web`, from a shell of theirs: {sign}.")


def check(home: Home) -> Iterator[Check]:
    """What `swarm doctor` says of a page that is on."""
    now = settings(home)
    if now and is_listening(home, now.port):
        yield Check("web", Health.OK, f"{now.url}, paired sessions: {len(_live(home, 'session'))}")
    elif now:
        fix = "Run `swarm web --detach`, which says why, or `swarm web --off`."
        yield Check("web", Health.WARN, f"The page is not being served on port {now.port}.", fix)


# The server


def settings(home: Home) -> Settings | None:
    """None if the page is off."""
    try:
        with open(_settings_file(home), "rb") as file:
            stored = json.load(file) | {"env": deputy.variables(home, plugins.WEB_JOB)}
        found = Settings(*(stored[name] for name in Settings._fields))
    except (FileNotFoundError, ValueError, KeyError):
        return None
    is_over = found.env is None or (found.owner and not processes.may_be_alive(found.owner))
    return None if is_over else found


def forget_if_off(home: Home) -> None:
    """Remove settings whose owner has ended, or every command would start a server for them."""
    with suppress(FileNotFoundError):
        os.stat(_settings_file(home))  # or the lock would make a deleted state folder again
        with locks.holding(home.lock("web-settings")) as is_held:
            if is_held and not settings(home):
                deputy.forget_variables(home, plugins.WEB_JOB)
                os.unlink(_settings_file(home))


def port_lock(home: Home, port: int) -> str:
    """The server holds this while it listens. A mere connection might be to another program."""
    return home.lock(f"web-port-{port}")


def is_listening(home: Home, port: int) -> bool:
    return locks.is_held(port_lock(home, port))


def _settings_file(home: Home) -> str:
    return home.file(*plugins.WEB_SETTINGS)


def _store(home: Home, new: Settings) -> None:
    fields = new._asdict()
    deputy.keep_variables(home, plugins.WEB_JOB, fields.pop("env"))
    draft = os.path.join(home.folder("web"), "settings.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(fields, file)
    os.replace(draft, _settings_file(home))


def _valid_origin(url: str) -> str:
    """The address as a browser spells it in `Origin`."""
    match = re.fullmatch(_ORIGIN, url.strip().lower())
    if not match or int(match[3] or 0) > 65535:
        raise Invalid("Give --public-url as https://NAME or https://NAME:PORT, with no path.")
    scheme, host, port = match.groups()
    if scheme == "http" and not network.is_loopback(host.strip("[]")):
        raise Invalid(
            f"The session would travel to {host} unencrypted. Give an https:// address, such as "
            "that of `tailscale serve`, or use an SSH tunnel."
        )
    is_usual = port in (None, "443" if scheme == "https" else "80")
    return f"{scheme}://{host}" if is_usual else f"{scheme}://{host}:{port}"


def _await(condition: Callable[[], bool], patience: float = _PATIENCE) -> bool:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


# Links and sessions


def is_link(home: Home, secret: str) -> bool:
    """Whether it can still be used. Asking does not use it up."""
    return _is_live(_file(home, "link", secret), "link")


def is_session(home: Home, secret: str) -> bool:
    return _is_live(_file(home, "session", secret), "session")


def pair(home: Home, link: str) -> str | None:
    """Use a link up, and return the new session's secret. Of several callers, one gets it."""
    with suppress(FileNotFoundError):
        if is_link(home, link):
            os.unlink(_file(home, "link", link))
            return _issue(home, "session")
    return None


def _issue(home: Home, kind: str) -> str:
    for path in _files(home, kind):
        if not _is_live(path, kind):
            with suppress(FileNotFoundError):
                os.unlink(path)
    secret = WEB_PREFIX + os.urandom(20).hex()
    os.close(os.open(_file(home, kind, secret), os.O_CREAT | os.O_EXCL, 0o600))
    return secret


def _file(home: Home, kind: str, secret: str) -> str:
    return home.file("web", f"{kind}-{sha256(secret.encode(errors='replace')).hexdigest()}")


def _files(home: Home, kind: str) -> list[str]:
    names = os.listdir(home.folder("web"))
    return [home.file("web", name) for name in names if re.fullmatch(kind + "-[0-9a-f]{64}", name)]


def _live(home: Home, kind: str) -> list[str]:
    return [path for path in _files(home, kind) if _is_live(path, kind)]


def _is_live(path: str, kind: str) -> bool:
    try:
        return time.time() - os.stat(path).st_mtime < _LIFETIMES[kind]
    except FileNotFoundError:
        return False
