"""Codex. By default its sessions run in one shared daemon, far from the panes that show them."""

import json
import os
import re
import time
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

from swarm_bus.core.agent import Binding
from swarm_bus.core.screen import Row, Screen
from swarm_bus.errors import TransportError
from swarm_bus.hosts import codex_server
from swarm_bus.hosts.base import COMMON_HOOKS, Hook, Host, Waker, entries_with, transcript_tail
from swarm_bus.model import Check, Health, State
from swarm_bus.system import locks
from swarm_bus.system.processes import Process

_PLACEHOLDER = "Ask Codex to do anything"
_LOCKS = "thread-writer-locks"
_NO_CMUX_HOOKS = "CMUX_CODEX_HOOKS_DISABLED"


class Codex(Host):
    name = "codex"
    title = "Codex"
    oldest_version = "0.156.0"  # the first with --no-daemon
    session_variable = tool_variable = "CODEX_THREAD_ID"
    private_variables = tuple(
        f"CODEX_{part}" for part in ("THREAD", "SESSION", "SANDBOX", "TOOL", "PERMISSION", "CI")
    )
    folder_variable = "CODEX_HOME"
    prompt_mark = "›( |$)"
    settings_file = "hooks.json"
    hooks = (
        *COMMON_HOOKS,
        Hook("PreToolUse", "edit", "apply_patch"),
        Hook("Interrupt", "rest", options={"timeout": 3}),
    )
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

    def follow(self, binding: Binding, taken: Container[str]) -> Binding | None:
        folder, own = binding.details["folder"], binding.session or ""
        window = codex_server.window_of(folder, own) or binding.details.get("window", "")
        # Thread ids sort by age.
        for thread, age in sorted((_open_threads(folder) or {}).items(), reverse=True):
            if thread > own and thread not in taken:
                theirs = codex_server.window_of(folder, thread)
                if not theirs and age < codex_server.LOG_LAG:
                    return None
                if theirs and theirs == window:
                    found = _transcript(folder, thread)
                    return binding._replace(session=thread, details={**binding.details, **found})
        return binding._replace(details={**binding.details, "window": window})

    def is_resumed(self, binding: Binding) -> bool:
        # Its first hook comes only with the next prompt, but it locks the thread at once.
        folder = binding.details["folder"]
        if binding.session not in (_open_threads(folder) or {}):
            return False
        # The old lock can outlast the old launcher by a moment.
        return str(_changed_at(_lock_of(folder, binding.session))) != binding.details.get("opened")

    def skills_home(self, env: Mapping[str, str]) -> str:
        return os.path.expanduser("~/.agents")  # whatever CODEX_HOME is

    def arguments(self, autonomous: bool) -> list[str]:
        return ["--no-daemon", *["--yolo"] * autonomous]  # only then does it keep to its pane

    def details(self, env: Mapping[str, str], session: str | None) -> dict[str, str]:
        from shutil import which

        folder, program = self.folder(env), which("codex", path=env.get("PATH")) or "codex"
        opened = str(_changed_at(_lock_of(folder, session)))
        found = _transcript(folder, session)
        return {"folder": folder, "program": program, "opened": opened, **found}

    def report(self, binding: Binding) -> State | None:
        threads = None if binding.process else _open_threads(binding.details["folder"])
        if threads is not None and binding.session not in threads:
            successor = self.follow(binding, ())
            return State.GONE if successor and successor.session == binding.session else None
        transcript = binding.details.get("transcript", "")
        opened = _changed_at(_lock_of(binding.details["folder"], binding.session))
        if 0 < _changed_at(transcript) < opened:
            return State.IDLE  # resumed, perhaps after dying in a turn that will never end
        return _last_turn(transcript)

    def has_prompt(self, binding: Binding, line: str) -> bool | None:
        found = _has_prompt(binding.details.get("transcript", ""), line)
        if found is not False:
            return found
        # A newer thread that has it may be this window's after /clear, or another member's.
        folder, own = binding.details["folder"], binding.session or ""
        newer = [thread for thread in _open_threads(folder) or {} if thread > own]
        paths = (_transcript(folder, thread)["transcript"] for thread in newer)
        return None if any(_has_prompt(path, line) for path in paths) else False

    def wakers(self, binding: Binding) -> list[Waker]:
        if not binding.session:
            return []
        start_turn = partial(codex_server.start_turn, binding.details["folder"], binding.session)
        return (
            [partial(_queue, binding)]
            if binding.process
            else [start_turn, partial(_queue, binding)]
        )

    def rule_files(self, commands: Sequence[str]) -> dict[str, str]:
        rule = f'prefix_rule(pattern=["swarm", {json.dumps(commands)}], decision="allow")'
        return {"rules/swarm.rules": f"# Written by `swarm install`.\n{rule}\n"}

    def session_of_server(
        self, process: Process, env: Mapping[str, str], meta: Mapping[str, Any]
    ) -> str | None:
        return meta.get("threadId")

    def edited_files(self, tool_input: dict[str, Any]) -> list[str]:
        heading = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"
        return re.findall(heading, tool_input["command"])

    def carry_on(self, words: str) -> dict[str, object]:
        return {"decision": "block", "reason": words}

    def check_trust(self, env: Mapping[str, str], settings: dict[str, Any], script: str) -> Check:
        name = "codex hook trust"
        try:
            listed = codex_server.listed_hooks(env)
        except TransportError as error:
            return Check(name, Health.WARN, f"Cannot tell. {error}")
        ours = [hook for hook in listed if (hook.get("command") or "").startswith(f"{script} ")]
        if ours and all(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in ours):
            return Check(name, Health.OK, "trusted")
        if ours and all(hook["enabled"] for hook in ours) and _is_wrapped_by_cmux(env):
            return Check(name, Health.OK, "not needed in Cmux, which has Codex run every hook")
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


def _is_wrapped_by_cmux(env: Mapping[str, str]) -> bool:
    """Whether `codex` is the Cmux app's shim, which adds --dangerously-bypass-hook-trust."""
    from shutil import which

    program = which("codex", path=env.get("PATH")) or ""
    is_shim = "/cmux-cli-shims/" in program or program == env.get("CMUX_CODEX_WRAPPER_SHIM")
    return is_shim and "CMUX_SURFACE_ID" in env and env.get(_NO_CMUX_HOOKS) != "1"


def _lock_of(folder: str, thread: str | None) -> str:
    """The file that Codex makes anew and keeps locked whenever it opens the thread."""
    return os.path.join(folder, _LOCKS, f"{thread}.lock")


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


def _transcript(folder: str, thread: str | None) -> dict[str, str]:
    from glob import glob

    found = glob(f"sessions/*/*/*/*{thread}.jsonl", root_dir=folder) if thread else []
    return {"transcript": os.path.join(folder, found[0]) if found else ""}


def _has_prompt(transcript: str, line: str) -> bool | None:
    tail = transcript_tail(transcript)
    if tail is None:
        return None
    return any(b'"role":"user"' in entry for entry in entries_with(tail, line))


def _last_turn(transcript: str) -> State | None:
    """Whether the transcript ends inside a turn."""
    tail = transcript_tail(transcript) or b""
    marks = re.findall(rb'"payload":\{"type":"(task_started|task_complete|turn_aborted)"', tail)
    if not marks:
        return None
    return State.BUSY if marks[-1] == b"task_started" else State.IDLE


def _queue(binding: Binding, text: str) -> bool:
    from shutil import which

    from swarm_bus.system.programs import run

    # The Cmux app's shim belongs to one tab, and unless told not to adds a flag that queue rejects.
    program = which(binding.details["program"]) or "codex"
    env = {**os.environ, "CODEX_HOME": binding.details["folder"], _NO_CMUX_HOOKS: "1"}
    argv = [program, "queue", f"--thread={binding.session}", f"--message={text}"]
    try:
        return run(argv, env=env, timeout=15).returncode == 0
    except TransportError:
        return False
