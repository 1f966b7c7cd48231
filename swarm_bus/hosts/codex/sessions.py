"""What can be seen of Codex's sessions: their files, their tokens and their screens."""

import json
import os
import re
import time
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from swarm_bus.errors import TransportError
from swarm_bus.hosts.base.sessions import (
    BaseSessions,
    BaseTokens,
    BoxedScreens,
    Called,
    Event,
    Reply,
    Returned,
    Said,
    Waker,
    entries_with,
    has_spinner_in_title,
    newest_first,
    reset_in,
    starts_at_edge,
    text_in,
    time_of,
    time_of_last,
    transcript_tail,
)
from swarm_bus.hosts.codex import HOST, NO_CMUX_HOOKS, server
from swarm_bus.model import State
from swarm_bus.model.agent import Binding, Failure
from swarm_bus.system import locks, processes
from swarm_bus.system.processes import Process
from swarm_bus.util.screen import Row, Screen

_LOCKS = "thread-writer-locks"
_KEPT_FOR = 70.0  # a thread that the daemon still has after this long is in some window
_RELOADS_WITHIN = 5.0  # to resume a thread that it still has, the daemon closes and opens it
_WITHOUT_WINDOW = {"exec", "queue"}  # Codex's subcommands that swarm itself runs
_TURN_MARKS = (
    b'"payload":{"type":"task_started"',
    b'"payload":{"type":"task_complete"',
    b'"payload":{"type":"turn_aborted"',
)
_FINAL = (
    r"unauthorized|bad_request|invalid_prompt|model_not_found|context_window_exceeded"
    r"|session_budget_exceeded|\w+_spend_limit_exceeded|\w+_policy(_violation)?"
)
_PASSING_REFUSALS = (408, 429)  # of the statuses that blame the request
_OWN_CONTEXT = ("<environment_context>", "# AGENTS.md instructions")  # in the user's name
_STATUS_ROW = r"[•◦] .*\((\d+[hms] ?)+(•|…)|[•◦] Working\b.*…$"
_CHOICE = r"› \d+\. "
_QUEUE_HEADING = "• (Messages to be|Queued )"


class Sessions(BaseSessions):
    """Codex calls them threads. Each has a lock, a transcript and a queue of prompts."""

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        from shutil import which

        folder = HOST.folder(env)
        return {
            "folder": folder,
            "program": which("codex", path=env.get("PATH")) or "codex",
            "opened": str(_opened_at(folder, session)),
            "transcript": _transcript(folder, session),
        }

    def transcript(self, binding: Binding) -> str:
        return _transcript(binding.details["folder"], binding.session)

    def events_in(self, entry: dict[str, Any]) -> Iterable[Event]:
        event = _event_in(entry) if entry.get("type") == "response_item" else None
        return [event] if event else []

    def wakers(self, binding: Binding) -> list[Waker]:
        if not binding.session:
            return []
        queue = partial(_queue, binding)
        if binding.process:  # of its own, so the daemon does not know the thread
            return [queue]
        if _is_closed(binding):
            return []
        start = partial(server.start_turn, binding.details["folder"], binding.session)
        return [partial(_unless_left, binding, waker) for waker in (start, queue)]

    def report(self, binding: Binding) -> State | None:
        folder = binding.details["folder"]
        threads = _open_threads(folder)
        if threads is not None and binding.session not in threads:
            if binding.process:
                return None  # it has yet to open the thread, and may be showing a dialog first
            successor = self.follow(binding, ())
            return State.GONE if successor and successor.session == binding.session else None
        state = _state_in_transcript(binding)
        # The daemon finishes a turn that is under way at /exit.
        return State.GONE if state is not State.BUSY and _has_exited(binding) else state

    def failure(self, binding: Binding) -> Failure | None:
        failure = _failure_of_turn(_last_turn_mark(binding))
        opened_at = _opened_at(binding.details["folder"], binding.session) / 1e9
        return failure if failure and failure.at > opened_at else None

    def replied_at(self, binding: Binding) -> float | None:
        tail = transcript_tail(binding.details.get("transcript", ""))
        return time_of_last(tail or b"", _is_reply)

    def has_moved_on(self, binding: Binding, since: float) -> bool:
        tail = transcript_tail(binding.details.get("transcript") or self.transcript(binding))
        for entry in newest_first(tail or b"", b'"type":"response_item"'):
            if _is_reply(entry) or str(entry["payload"].get("type")).endswith("_call_output"):
                return time_of(entry) > since
        return False

    def traces(self, binding: Binding) -> list[str]:
        return [binding.details.get("transcript", "")]

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        found = _has_prompt(binding.details.get("transcript", ""), line)
        if found is not False:
            return found
        # A newer thread that has it may be this window's after /clear, or another member's.
        folder = binding.details["folder"]
        own = binding.session or ""
        for thread in _open_threads(folder) or {}:
            if thread > own and _has_prompt(_transcript(folder, thread), line):
                return None
        return False

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        return meta.get("threadId")

    def follow(self, binding: Binding, taken: Container[str]) -> Binding | None:
        folder = binding.details["folder"]
        own = binding.session or ""
        window = server.window_of(folder, own) or binding.details.get("window", "")
        threads = _open_threads(folder) or {}
        for thread in sorted(threads, reverse=True):  # ids sort by age, so the newest is first
            if thread <= own or thread in taken:
                continue
            its_window = server.window_of(folder, thread)
            is_unlogged = not its_window and threads[thread] < server.LOG_LAG
            if is_unlogged and server.may_have_loaded(folder, thread) and not _has_exited(binding):
                return None
            if its_window and its_window == window:
                details = {**binding.details, "transcript": _transcript(folder, thread)}
                return binding._replace(session=thread, details=details)
        return _noting_loss(binding._replace(details={**binding.details, "window": window}))

    def can_resume(self, binding: Binding) -> bool:
        return bool(_transcript(binding.details["folder"], binding.session))

    def is_resumed(self, binding: Binding) -> bool:
        # Its first hook comes only with the next prompt, but it locks the thread at once.
        folder = binding.details["folder"]
        if binding.session not in (_open_threads(folder) or {}):
            return False
        # The old lock can outlast the old launcher by a moment.
        return str(_opened_at(folder, binding.session)) != binding.details.get("opened")


def _opened_at(folder: str, thread: str | None) -> int:
    """The time stamp of the file that Codex makes anew and locks whenever it opens the thread."""
    return _changed_at(os.path.join(folder, _LOCKS, f"{thread}.lock"))


def _changed_at(path: str) -> int:
    """A file's time stamp, or 0 if there is none to read."""
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _open_threads(folder: str) -> dict[str, float] | None:
    """How long each open thread has been open, if this version keeps a locked file for each."""
    try:
        return {
            entry.name.removesuffix(".lock"): abs(time.time() - entry.stat().st_mtime)
            for entry in list(os.scandir(os.path.join(folder, _LOCKS)))
            if not entry.name.startswith(".") and locks.is_held(entry.path)
        }
    except OSError:
        return None


def _transcript(folder: str, thread: str | None) -> str:
    """The path of a thread's transcript, or nothing. Its folders are named for the date."""
    from glob import glob

    found = glob(f"sessions/*/*/*/*{thread}.jsonl", root_dir=folder) if thread else []
    return os.path.join(folder, found[0]) if found else ""


def _has_prompt(transcript: str, line: str) -> bool | None:
    tail = transcript_tail(transcript)
    if tail is None:
        return None
    return any(b'"role":"user"' in entry for entry in entries_with(tail, line))


def _state_in_transcript(binding: Binding) -> State | None:
    if _is_untouched_since_resume(binding):
        return State.IDLE  # perhaps after dying in a turn that will never end
    mark = _last_turn_mark(binding)
    if not mark:
        return None
    return State.BUSY if mark["payload"]["type"] == "task_started" else State.IDLE


def _is_untouched_since_resume(binding: Binding) -> bool:
    changed_at = _changed_at(binding.details.get("transcript", ""))
    return 0 < changed_at < _opened_at(binding.details["folder"], binding.session)


def _last_turn_mark(binding: Binding) -> dict[str, Any]:
    """The transcript's last entry that begins or ends a turn, or an empty one."""
    tail = transcript_tail(binding.details.get("transcript", ""))
    return next(newest_first(tail or b"", *_TURN_MARKS), {})


def _is_reply(entry: dict[str, Any]) -> bool:
    match entry:
        case {"type": "response_item", "payload": {"type": str(kind)} as item}:
            return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
    return False


def _event_in(entry: dict[str, Any]) -> Event | None:
    """A developer's messages are Codex's own instructions, but for what swarm's hooks say."""
    at = time_of(entry)
    match entry.get("payload"):
        case {"type": "message", "role": role, "content": content}:
            text = text_in(content)
            is_given = not text.startswith(_OWN_CONTEXT) if role == "user" else text[:6] == "[SWARM"
            if role == "assistant" or is_given:
                return Said(at, text, by_agent=role == "assistant")
        case {"type": "function_call", "call_id": str(call), "name": str(tool)}:
            arguments = entry["payload"].get("arguments", "")
            with suppress(ValueError, TypeError):
                arguments = json.loads(arguments)
            return Called(at, call, tool, arguments)
        case {"type": "custom_tool_call", "call_id": str(call), "name": str(tool), "input": text}:
            return Called(at, call, tool, text)
        case {"call_id": str(call), "output": output}:
            return Returned(at, call, text_in(output))
    return None


def _unless_left(binding: Binding, waker: Waker, text: str) -> bool:
    """The daemon keeps a thread for a minute after /exit, and would run a turn that nobody sees."""
    if _has_just_let_go(binding) or (_began_in_a_terminal(binding) and _has_no_window(binding)):
        return False
    is_lost = _has_lost_opener(binding, timeout=5)  # as patient as the wake itself
    if is_lost and not (_has_been_kept(binding) or _had_second_window(binding)):
        return False
    return waker(text)


def _has_exited(binding: Binding) -> bool:
    """Whether the daemon still has the thread, though its window has ended and no other has it."""
    if not _has_lost_opener(binding):
        return False
    if _has_no_window(binding):
        return True
    had_second = _had_second_window(binding)
    if had_second or _has_been_kept(binding):
        return False
    return had_second is False or bool(_lost_at(binding)) or _has_just_let_go(binding)


def _has_lost_opener(binding: Binding, timeout: float = 2) -> bool:
    folder, thread = binding.details["folder"], binding.session or ""
    is_in_daemon = not binding.process and _opened_at(folder, thread)
    return bool(is_in_daemon) and server.has_lost_opener(folder, thread, timeout)


def _had_second_window(binding: Binding) -> bool | None:
    folder, thread = binding.details["folder"], binding.session or ""
    return server.had_second_window(folder, thread, _opened_at(folder, thread) / 1e9)


def _noting_loss(binding: Binding) -> Binding:
    """Note when the thread was first seen at rest without the window that opened it."""
    if _lost_at(binding) or not _has_lost_opener(binding):
        return binding
    if _state_in_transcript(binding) is State.BUSY:  # the daemon's minute begins after the turn
        return binding
    return binding._replace(details={**binding.details, "lost": str(time.time())})


def _lost_at(binding: Binding) -> float:
    """The time that `_noting_loss` has noted since the thread was last opened, or 0."""
    lost_at = float(binding.details.get("lost", 0))
    return lost_at if lost_at > _opened_at(binding.details["folder"], binding.session) / 1e9 else 0


def _has_been_kept(binding: Binding) -> bool:
    """Whether it has outlasted its opener for so long that another window must have it."""
    return 0 < _lost_at(binding) < time.time() - _KEPT_FOR


def _is_closed(binding: Binding) -> bool:
    """Whether no Codex has the thread, or can be about to load it anew."""
    folder = binding.details["folder"]
    threads = _open_threads(folder)
    if threads is None or binding.session in threads:
        return False
    return abs(time.time() - _changed_at(os.path.join(folder, _LOCKS)) / 1e9) > _RELOADS_WITHIN


def _has_just_let_go(binding: Binding) -> bool:
    """Whether the log says so of its window. After /clear, that was about the thread before."""
    folder, thread = binding.details["folder"], binding.session or ""
    window = server.window_of(folder, thread)
    left_at = server.left_at(folder, window) if window else 0
    return left_at > max(time.time() - _KEPT_FOR, _opened_at(folder, thread) / 1e9 + 1)


def _began_in_a_terminal(binding: Binding) -> bool:
    try:
        with open(binding.details.get("transcript", ""), "rb") as file:
            return b'"originator":"codex-tui"' in file.readline()
    except OSError:
        return False


def _has_no_window(binding: Binding) -> bool:
    """Whether the daemon can be seen from here, and no Codex that might be connected to it."""
    has_daemon = False
    for process in processes.everyone():
        if not HOST.runs_as(process.argv) or "--no-daemon" in process.argv:
            continue
        if _WITHOUT_WINDOW.intersection(process.argv[1:3]):  # a launcher may come first
            continue
        env = processes.environment(process.pid)
        folder = env.get(HOST.folder_variable) or os.path.join(env.get("HOME", ""), ".codex")
        if env and os.path.realpath(folder) != os.path.realpath(binding.details["folder"]):
            continue
        if not HOST.is_shared(process.argv) or "proxy" in process.argv:
            return False
        has_daemon = True
    return has_daemon


def _queue(binding: Binding, text: str) -> bool:
    """Have `codex queue` store a prompt for the thread."""
    from shutil import which

    from swarm_bus.system.programs import run

    # The Cmux app's shim belongs to one tab, and unless told not to adds a flag that queue rejects.
    program = which(binding.details["program"]) or "codex"
    env = {**os.environ, HOST.folder_variable: binding.details["folder"], NO_CMUX_HOOKS: "1"}
    argv = [program, "queue", f"--thread={binding.session}", f"--message={text}"]
    try:
        return run(argv, env=env, timeout=15).returncode == 0
    except TransportError:
        return False


def _failure_of_turn(ending: dict[str, Any]) -> Failure | None:
    """The failure in the transcript's entry for a turn's end. Codex fires no hook for one."""
    match ending:
        case {"payload": {"error": {"message": str(text)} as error}}:
            at = time_of(ending)
            return Failure(at, text, _is_final(error.get("codex_error_info")), reset_in(text, at))
    return None


def _is_final(cause: object) -> bool:
    """A cause is a name, or an object with a name as its one key."""
    match list(cause.values()) if isinstance(cause, dict) else cause:
        case str(name):
            return bool(re.fullmatch(_FINAL, name))
        case [{"http_status_code": int(status)}]:
            return 400 <= status < 500 and status not in _PASSING_REFUSALS
    return False


class Tokens(BaseTokens):
    """A transcript gives the newest reply's tokens, and a running total, from time to time."""

    def reply(self, binding: Binding, line: bytes) -> Reply | None:
        if b'"type":"token_count"' not in line:
            return None
        entry = json.loads(line)
        counts = entry["payload"]["info"]
        if not counts:  # the line is only about rate limits
            return None
        tokens = counts["last_token_usage"]
        # A fork's total starts from its origin's, so it only serves to tell replies apart.
        return Reply(
            id=str(counts["total_token_usage"]["total_tokens"]),
            at=datetime.fromisoformat(entry["timestamp"]).timestamp(),
            input=int(tokens["input_tokens"]),
            output=int(tokens["output_tokens"]),
            cached=int(tokens.get("cached_input_tokens") or 0),
            written=int(tokens.get("cache_write_input_tokens") or 0),
        )

    def model_in(self, line: bytes) -> str | None:
        if b'"type":"turn_context"' not in line:
            return None
        return str(json.loads(line)["payload"]["model"])

    def subagent_in(self, line: bytes) -> str | None:
        if b'"type":"SubAgentActivity"' not in line:
            return None
        return str(json.loads(line)["payload"]["item"]["agent_thread_id"])


class Screens(BoxedScreens):
    prompt_mark = "›( |$)"

    def edges(self, screen: Screen, lines: list[Row]) -> list[int]:
        """Where a terminal tells its colours, the box is shaded, with a blank row for each rule."""
        rules = super().edges(screen, lines)
        if not screen.styled:
            return self._blank_edges(lines) or rules
        shaded = [index for index, row in enumerate(lines) if row.shaded]
        if not shaded or (rules and rules[-1] > shaded[-1]):
            return rules
        top = bottom = shaded[-1]
        while top and lines[top - 1].shaded:
            top -= 1
        if not _is_padding(lines[top]):
            return rules
        if _is_padding(lines[bottom]):
            return [top, bottom]
        fills_pane = bottom == len(lines) - 1 > top + 1 and lines[bottom].solid
        return [top, len(lines)] if fills_pane else rules

    def _blank_edges(self, lines: list[Row]) -> list[int]:
        """The edges of a shaded box, on a screen that is read without its colours.

        Its mark is the last thing at the left edge. It reaches to the last blank row, so that no
        paragraph of a draft passes for the footer. A long draft in a small pane leaves no footer.
        """
        marks = [index for index, row in enumerate(lines) if starts_at_edge(row)]
        blanks = [index for index, row in enumerate(lines) if _is_padding(row)]
        if not marks or marks[-1] - 1 not in blanks or marks[-1] == len(lines) - 1:
            return []
        first = lines[marks[-1]].text
        is_box = re.match(self.prompt_mark, first) and not re.match(_CHOICE, first)
        bottom = blanks[-1] if blanks[-1] > marks[-1] else len(lines)
        return [marks[-1] - 1, bottom] if is_box else []

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        if has_spinner_in_title(screen):
            return True
        # The status row comes last, but for queued messages and indented detail.
        for row in reversed(above):
            if re.match(_STATUS_ROW, row.text):
                return True
            if starts_at_edge(row) and not re.match(_QUEUE_HEADING, row.text):
                return False
        return False

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return bool(re.match(r"\[ . \] Action Required", screen.title))

    def is_placeholder(self, text: str) -> bool:
        return text == "Ask Codex to do anything"


def _is_padding(row: Row) -> bool:
    return not row.text.strip(" ↑↓")
