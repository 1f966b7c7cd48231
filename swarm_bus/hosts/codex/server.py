"""Talking to Codex's app server: the running daemon, or one started for a few questions."""

import fcntl
import json
import os
import re
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from swarm_bus import __version__
from swarm_bus.errors import TransportError
from swarm_bus.hosts.codex import HOST

LOG_LAG = 12.0  # the daemon writes its log every ten seconds
_RENEWS_WITHIN = 300.0  # Codex renews a login that has less time than this left
_SETTINGS, _HOOKS = "config/read", "hooks/list"
_WINDOW = "codex_tui"  # the server of tools that each window has
_NOT_REACHED = "Transport send error|failed to get client"
_HELLO = {"clientInfo": {"name": "swarm", "version": __version__}}


def start_turn(folder: str, thread: str, text: str) -> bool:
    """Have the daemon start a turn. Unlike `codex queue`, this works after Esc."""
    turn = {"threadId": thread, "input": [{"type": "text", "text": text}]}
    return _call_daemon(folder, "turn/start", turn, timeout=5).get("result") is not None


def has_lost_opener(folder: str, thread: str, timeout: float) -> bool:
    """Whether the window for which the daemon has loaded a thread is known to have ended.

    Each window serves tools to its threads. The daemon is asked to read something there, which a
    living window refuses. If the request does not get there, a proxy of the daemon's may be in
    the way, so swarm tries the window's port itself. Resuming loads the thread anew.
    """
    read = {"threadId": thread, "server": _WINDOW, "uri": "swarm:probe"}
    reply = _call_daemon(folder, "mcpServer/resource/read", read, timeout)
    error = reply.get("error", {}).get("message", "")
    if not re.search(_NOT_REACHED, error):
        return False
    named = re.search(r"error sending request for url \((.*?)\)", error)
    return _is_closed(named[1] if named else _address_of_opener(folder, thread, timeout), timeout)


def _address_of_opener(folder: str, thread: str, timeout: float) -> str:
    """Where the window serves its tools, or nothing if the daemon does not say."""
    which = {"threadId": thread, "serverName": _WINDOW, "detail": "toolsAndAuthOnly"}
    found = _call_daemon(folder, "mcpServerStatus/list", which, timeout).get("result") or {}
    addresses = {each["name"]: each.get("httpOrigin") for each in found.get("data", ())}
    return addresses.get(_WINDOW) or ""


def _is_closed(url: str, timeout: float) -> bool:
    """Whether this is an address on loopback, and nothing listens there."""
    import socket
    from urllib.parse import urlsplit

    from swarm_bus.util.network import is_loopback

    address = urlsplit(url)
    if not (address.port and is_loopback(address.hostname or "")):
        return False
    try:
        socket.create_connection((address.hostname, address.port), timeout).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def may_have_loaded(folder: str, thread: str) -> bool:
    """False if the daemon says that the thread is none of its own, like that of a `codex exec`."""
    loaded = _call_daemon(folder, "thread/loaded/list", {}, timeout=1).get("result")
    return not loaded or thread in loaded["data"]


def _call_daemon(
    folder: str, method: str, params: Mapping[str, object], timeout: float
) -> dict[str, Any]:
    """The running daemon's reply, with its result or its error. It is empty if none comes."""
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    path = os.path.realpath(os.path.join(folder, "app-server-control", "app-server-control.sock"))
    try:
        with unix_connect(path, compression=None, open_timeout=3, close_timeout=0.2) as daemon:
            lines = iter(lambda: daemon.recv(timeout=timeout), None)
            daemon.send(_request("initialize", _HELLO))
            _result("initialize", _results(["initialize"], lines))
            daemon.send(_request(method, params))
            return _replies([method], lines)[method]
    except (OSError, WebSocketException, TransportError):
        return {}


def listed_hooks(env: Mapping[str, str], flags: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Every hook that Codex would load here, with whether it is enabled and trusted."""
    return Inquiry(env, flags).hooks()


class Inquiry:
    """What Codex is asked before a session. A server is slow to start, so one answers it all."""

    def __init__(self, env: Mapping[str, str], hook_flags: Sequence[str] = ()) -> None:
        self._env = env
        self._hook_flags = hook_flags
        self._results: dict[str, Any] = {}

    def settings(self, folder: str, flags: Sequence[str]) -> dict[str, Any]:
        """What all of its configuration comes to, for a session in this folder."""
        questions = {_SETTINGS: {"cwd": folder}}
        if self._hook_flags and not flags:  # a hook among those would pass for one of ours
            questions[_HOOKS], flags = {}, self._hook_flags
        self._results = _ask(questions, self._env, flags)
        return dict(_result(_SETTINGS, self._results)["config"])

    def hooks(self) -> list[dict[str, Any]]:
        """Those of `hook_flags`, and of its files."""
        if _HOOKS not in self._results:
            self._results = _ask({_HOOKS: {}}, self._env, self._hook_flags)
        places = _result(_HOOKS, self._results)["data"]
        return [hook for place in places for hook in place["hooks"]]


def renew_login(env: Mapping[str, str]) -> None:
    """Have one server renew a ChatGPT login that is running out, before several members try."""
    from base64 import urlsafe_b64decode

    try:
        with open(os.path.join(HOST.folder(env), "auth.json"), "rb") as file:
            claims = json.load(file)["tokens"]["access_token"].split(".")[1]
        is_due = json.loads(urlsafe_b64decode(f"{claims}=="))["exp"] < time.time() + _RENEWS_WITHIN
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return  # it has some other kind of login
    if is_due:
        with suppress(TransportError):  # the member then fails too, and says why
            listed_hooks(env)


@contextmanager
def _one_at_a_time(env: Mapping[str, str]) -> Iterator[None]:
    """Lock Codex's folder. A server renews an expired login, with a token that works only once."""
    try:
        folder = os.open(HOST.folder(env), os.O_RDONLY)
    except OSError:  # so it has no login there
        yield
        return
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _ask(
    questions: Mapping[str, Mapping[str, object]], env: Mapping[str, str], flags: Sequence[str]
) -> dict[str, Any]:
    """Start a server for these methods and their parameters, and return each one's result."""
    from swarm_bus.system.programs import converse

    requests = {"initialize": _HELLO, **questions}
    lines = "".join(f"{_request(method, params)}\n" for method, params in requests.items())
    argv = ["codex", "app-server", *flags]
    with _one_at_a_time(env), converse(argv, lines, env=env, timeout=20) as replies:
        return _results(questions, replies)


def window_of(folder: str, thread: str) -> str | None:
    """The daemon's connection that opened a thread, which stands for one Codex window.

    Nothing official ties a thread to the one that /clear replaces it with. The daemon's log does.
    """
    row = _last_logged(
        folder,
        """thread_id = ? AND (feedback_log_body LIKE '%method="thread/start"%'
                              OR feedback_log_body LIKE '%method="thread/resume"%')""",
        thread,
    )
    if not row:
        return None
    daemon, _, logged = row
    connection = re.search(r"connection_id=(\d+)", logged)
    return f"{daemon}/{connection[1]}" if connection else None


def had_second_window(folder: str, thread: str, opened_at: float) -> bool | None:
    """Whether a window has resumed the thread while it was in use, which does not load it anew.

    None if the log no longer reaches back to when it was loaded. It keeps about 1,000 such rows.
    """
    since = str(int(opened_at))
    resuming = f'%method="thread/resume"%{thread}%ignored while running%'
    if _last_logged(folder, "ts >= ? AND feedback_log_body LIKE ?", since, resuming):
        return True
    daemon = (window_of(folder, thread) or "").rpartition("/")[0]
    if not daemon:  # it has yet to write of the thread
        return False if time.time() - opened_at < LOG_LAG else None
    kept = _last_logged(folder, "process_uuid = ? AND thread_id IS NULL AND ts <= ?", daemon, since)
    return False if kept else None


def left_at(folder: str, window: str) -> float:
    """When a window let go of a thread, if it has asked for nothing since. Otherwise 0."""
    daemon, _, connection = window.rpartition("/")
    request = f"app-server request: % connection_id=ConnectionId({connection}) %"
    row = _last_logged(folder, "process_uuid = ? AND feedback_log_body LIKE ?", daemon, request)
    if not row:
        return 0
    _, when, logged = row
    return when if "thread/unsubscribe" in logged and "temporary" not in logged else 0


def _last_logged(folder: str, condition: str, *values: str) -> tuple[str, float, str] | None:
    """The writer, time and text of the newest such row in Codex's log."""
    path = os.path.join(folder, "logs_2.sqlite")
    if not os.path.exists(path):
        return None
    query = f"SELECT process_uuid, ts, feedback_log_body FROM logs WHERE {condition}"
    try:
        with closing(sqlite3.connect(path, timeout=1)) as log:
            row = log.execute(f"{query} ORDER BY id DESC LIMIT 1", values).fetchone()
    except sqlite3.Error:
        return None
    return (row[0], row[1], row[2]) if row else None


def _request(method: str, params: Mapping[str, object]) -> str:
    """A request whose id is its method, as each is asked once."""
    return json.dumps({"id": method, "method": method, "params": params})


def _results(methods: Collection[str], lines: Iterable[str | bytes | None]) -> dict[str, Any]:
    """The requests' results. A refusal's is None."""
    return {method: reply.get("result") for method, reply in _replies(methods, lines).items()}


def _replies(
    methods: Collection[str], lines: Iterable[str | bytes | None]
) -> dict[str, dict[str, Any]]:
    """The replies to these requests, from among the server's other lines."""
    replies = {}
    for line in lines:
        try:
            reply = json.loads(line or "")
        except ValueError:
            continue
        if reply.get("id") in methods:
            replies[reply["id"]] = reply
        if len(replies) == len(methods):
            break
    return replies


def _result(method: str, results: Mapping[str, Any]) -> Any:
    if results.get(method) is None:
        raise TransportError(f"Codex did not answer {method}.")
    return results[method]
