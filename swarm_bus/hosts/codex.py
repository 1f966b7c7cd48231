"""Codex. By default its sessions run in one shared daemon, far from the panes that show them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from swarm_bus import locks
from swarm_bus.agent import Seat
from swarm_bus.errors import TransportError
from swarm_bus.hosts import codex_server
from swarm_bus.hosts.base import COMMON_HOOKS, Bell, Hook, Host
from swarm_bus.model import Check, Health, State
from swarm_bus.screen import Row, Screen

_PLACEHOLDER = "Ask Codex to do anything"
_TRANSCRIPT_TAIL = 256 * 1024


class Codex(Host):
    name = "codex"
    title = "Codex"
    session_variable = tool_variable = "CODEX_THREAD_ID"
    private_variables = tuple(
        f"CODEX_{part}" for part in ("THREAD", "SESSION", "SANDBOX", "TOOL", "PERMISSION", "CI")
    )
    folder_variable = "CODEX_HOME"
    prompt_mark = "›( |$)"
    settings_file = "hooks.json"
    hooks = (*COMMON_HOOKS, Hook("Interrupt", "rest", options={"timeout": 3}))
    after_install = (
        "When it next starts, Codex asks you to review new hooks: trust swarm's. "
        "Then type $join-swarm NAME."
    )
    uses_login_shell = trusts_by_position = True

    def is_shared(self, argv: Sequence[str]) -> bool:
        return "app-server" in argv[1:]

    def is_subagent(self, env: Mapping[str, str]) -> bool:
        thread = env.get(self.session_variable)
        return env.get("CODEX_SESSION_ID", thread) != thread

    def window(self, env: Mapping[str, str], session: str) -> str | None:
        return codex_server.window_of(self.folder(env), session)

    def arguments(self, autonomous: bool) -> list[str]:
        return ["--no-daemon", *["--yolo"] * autonomous]  # only then does it keep to its pane

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        from glob import glob
        from shutil import which

        folder = self.folder(env)
        details = {"folder": folder, "program": which("codex", path=env.get("PATH")) or "codex"}
        if session and (found := glob(f"sessions/*/*/*/*{session}.jsonl", root_dir=folder)):
            details["transcript"] = os.path.join(folder, found[0])
        return details

    def report(self, seat: Seat) -> State | None:
        if not seat.process and (thread := _shown_thread(seat)) != seat.session:
            return State.IDLE if thread else State.GONE
        return _last_turn(seat.details.get("transcript", ""))

    def bells(self, seat: Seat) -> list[Bell]:
        if seat.process:
            return [partial(_queue, seat, seat.session)] if seat.session else []
        if not (thread := _shown_thread(seat)):
            return []
        start_turn = partial(codex_server.start_turn, seat.details["folder"], thread)
        return [start_turn, partial(_queue, seat, thread)]

    def rule_files(self, commands: Sequence[str]) -> dict[str, str]:
        rule = f'prefix_rule(pattern=["swarm", {json.dumps(commands)}], decision="allow")'
        return {"rules/swarm.rules": f"# Written by `swarm install`.\n{rule}\n"}

    def carry_on(self, words: str) -> dict[str, object]:
        return {"decision": "block", "reason": words}

    def check_trust(self, env: Mapping[str, str], settings: dict[str, Any], script: str) -> Check:
        name = "codex hook trust"
        try:
            ours = [h for h in codex_server.listed_hooks(env) if script in (h.get("command") or "")]
        except TransportError as error:
            return Check(name, Health.WARN, f"Cannot tell. {error}")
        if ours and all(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in ours):
            return Check(name, Health.OK, "trusted")
        fix = "Start codex and trust them when asked, or under /hooks."
        return Check(name, Health.FAIL, "Codex does not run swarm's hooks yet.", fix)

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


def _shown_thread(seat: Seat) -> str | None:
    """The open thread that the member's window shows: after /clear, a newer one than its own."""
    folder, own = seat.details["folder"], seat.session or ""
    held = os.path.join(folder, "thread-writer-locks")  # the daemon locks one for each open thread
    if not os.path.isdir(held):
        return own
    window = seat.details.get("window")
    threads = (name.removesuffix(".lock") for name in os.listdir(held))
    for thread in sorted((thread for thread in threads if thread >= own), reverse=True):
        ours = thread == own or (window and codex_server.window_of(folder, thread) == window)
        if ours and locks.is_held(os.path.join(held, f"{thread}.lock")):
            return thread
    return None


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


def _queue(seat: Seat, thread: str, text: str) -> bool:
    from swarm_bus.programs import run

    argv = [seat.details["program"], "queue", f"--thread={thread}", f"--message={text}"]
    env = {**os.environ, "CODEX_HOME": seat.details["folder"]}
    try:
        return run(argv, env=env, timeout=15).returncode == 0
    except TransportError:
        return False
