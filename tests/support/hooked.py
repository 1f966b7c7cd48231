"""Calling the installed hook script as a host would."""

import json
import time

from tests.support import wait_for

TRIGGERS = {
    "start": "SessionStart",
    "prompt": "UserPromptSubmit",
    "tool": "PostToolUse",
    "dialog": "PermissionRequest",
    "approval": "PermissionRequest",
    "stop": "Stop",
    "fail": "StopFailure",
    "shell": "PreToolUse",
    "edit": "PreToolUse",
}


def hook_call(puppet, event, **data):
    """The command and the input with which a host runs a hook in a puppet's session."""
    data = {"session_id": puppet.session, "hook_event_name": TRIGGERS[event], **data}
    return [puppet.world.home / ".claude/swarm/hook.sh", "claude", event], json.dumps(data)


def fire(puppet, event, env=None, **data):
    """Run a hook in a puppet's session, and return the text that the model would get."""
    if event == "tool":
        _let_file_times_catch_up(puppet.world)
    argv, payload = hook_call(puppet, event, **data)
    printed = puppet.run(*argv, input=payload, env=env)
    if not printed:
        return ""
    answer = json.loads(printed)
    specific = answer.get("hookSpecificOutput", {})
    reason = answer.get("reason") or specific.get("permissionDecisionReason")
    return reason or specific["additionalContext"]


def _let_file_times_catch_up(world):
    """They lag by some milliseconds, and the script's must come after what was stored before."""
    now, file = time.time(), world.root / "clock"
    wait_for(lambda: file.touch() or file.stat().st_mtime > now)


def count_pythons(world, script=None):
    """Make the hook script note each start of Python, and return a function that counts them."""
    script = script or world.home / ".claude/swarm/hook.sh"
    tally = world.root / "pythons"
    tally.touch()
    lines = script.read_text().split("\n")
    [index] = [n for n, line in enumerate(lines) if line.startswith("python=")]
    spy = world.script("spy", f'echo >> {tally}; exec {lines[index][7:]} "$@"')
    lines[index] = f"python={spy}"
    script.write_text("\n".join(lines))
    return lambda: len(tally.read_text())
