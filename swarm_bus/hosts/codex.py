"""Codex. By default its sessions run in one shared daemon, far from the panes that show them."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial

from swarm_bus import locks
from swarm_bus.agent import Seat
from swarm_bus.errors import TransportError
from swarm_bus.hosts.base import Bell, Host
from swarm_bus.model import State
from swarm_bus.screen import Row, Screen

_PLACEHOLDER = "Ask Codex to do anything"
_TRANSCRIPT_TAIL = 256 * 1024


class Codex(Host):
    name = "codex"
    title = "Codex"
    session_variable = tool_variable = "CODEX_THREAD_ID"
    prompt_mark = "›( |$)"

    def is_shared(self, argv: Sequence[str]) -> bool:
        return "app-server" in argv[1:]

    def folder(self, env: Mapping[str, str]) -> str:
        return env.get("CODEX_HOME") or os.path.expanduser("~/.codex")

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        from glob import glob
        from shutil import which

        folder = self.folder(env)
        details = {"folder": folder, "program": which("codex", path=env.get("PATH")) or "codex"}
        if session and (found := glob(f"sessions/*/*/*/*{session}.jsonl", root_dir=folder)):
            details["transcript"] = os.path.join(folder, found[0])
        return details

    def report(self, seat: Seat) -> State | None:
        if not seat.process and seat.session:
            # The daemon locks a file for each thread that it has open.
            threads = os.path.join(seat.details["folder"], "thread-writer-locks")
            if os.path.isdir(threads) and not locks.is_held(f"{threads}/{seat.session}.lock"):
                return State.GONE
        return _last_turn(seat.details.get("transcript", ""))

    def bells(self, seat: Seat) -> list[Bell]:
        return [partial(_queue, seat)] if seat.session else []

    def is_working(self, screen: Screen, above: list[Row], below: list[Row]) -> bool:
        if re.match("[⠁-⣿]", screen.title):
            return True
        # The status row comes last, but for queued messages and indented detail.
        for row in reversed(above):
            if re.match(r"[•◦] .*\((\d+[hms] ?)+(•|…)|[•◦] Working\b.*…$", row.text):
                return True
            if row.text[:1].strip() and not re.match("• (Messages to be|Queued )", row.text):
                return False
        return False

    def has_dialog(self, screen: Screen, above: list[Row]) -> bool:
        return bool(re.match(r"\[ . \] Action Required", screen.title))

    def is_placeholder(self, text: str) -> bool:
        return text == _PLACEHOLDER


def _last_turn(transcript: str) -> State | None:
    """Whether the transcript ends inside a turn. Its format is not official."""
    try:
        with open(transcript, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TRANSCRIPT_TAIL))
            tail = file.read()
    except OSError:
        return None
    marks = re.findall(rb'"payload":\{"type":"(task_started|task_complete|turn_aborted)"', tail)
    if not marks:
        return None
    return State.BUSY if marks[-1] == b"task_started" else State.IDLE


def _queue(seat: Seat, text: str) -> bool:
    from swarm_bus.programs import run

    argv = [seat.details["program"], "queue", f"--thread={seat.session}", f"--message={text}"]
    env = {**os.environ, "CODEX_HOME": seat.details["folder"]}
    try:
        return run(argv, env=env, timeout=15).returncode == 0
    except TransportError:
        return False
