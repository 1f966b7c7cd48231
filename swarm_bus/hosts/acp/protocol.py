"""What an ACP agent's messages mean. No shape is relied on, and these functions are pure."""

import json
import re
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from swarm_bus.errors import Invalid
from swarm_bus.hosts.acp import AcpAgent
from swarm_bus.hosts.base.sessions import reset_in
from swarm_bus.model.agent import Failure

VERSION = 1
_SIGN_IN = -32000
_QUOTA = -32003
_BAD_CALL = (-32600, -32601, -32602)
_ASKING_MODES = ("default", "ask", "approve", "manual")
_APPROVES_ITSELF = r"(?i)auto|yolo|bypass|accept|smart|full.?access|allow.?all|dont.?ask"
_NO_LOGIN = r"(?i)\b401\b|unauthori[sz]ed|authentication|invalid.{0,8}api.?key|not logged in"


class Counts(NamedTuple):
    """Tokens, as in a `Reply`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0


def counts_in(usage: object) -> Counts | None:
    """Some agents leave cached tokens out of the input, or thoughts out of the output."""
    given = usage if isinstance(usage, dict) else {}
    keys = ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
    numbers = [given.get(f"{key}Tokens") for key in keys]
    if type(numbers[0]) is not int or type(numbers[1]) is not int:
        return None
    read, output, cached, written, thought, total = (
        max(0, each) if type(each) is int else 0 for each in numbers
    )
    if total >= read + output + cached + written:
        read += cached + written
    if total >= read + output + thought:
        output += thought
    return Counts(read, output, cached, written)


def failure_of(row: AcpAgent, program: str, code: object, message: str, data: object) -> Failure:
    """From an error, or with no code from a text that stands for one."""
    now = time.time()
    details = "" if not data else data if isinstance(data, str) else json.dumps(data)
    text = f"{message} {details}".strip()
    if code == _SIGN_IN or (code not in (_QUOTA, 429) and re.search(_NO_LOGIN, text)):
        step = f"Run `{row.login}`" if row.login else "Run it by hand"
        return Failure(now, f"{program} wants a login. {step}, and sign in. It said: {text}", True)
    failure = Failure(now, text, code in _BAD_CALL, _reset_time(data) or reset_in(text, now))
    if code == _QUOTA:
        return failure._replace(text=f"{program} has reached a usage limit: {text}")
    if not failure.is_limit and (code == 429 or re.search(r"\b429\b", text)):
        return failure._replace(text=f"{program} has met a rate limit: {text}")
    return failure


def _reset_time(data: object) -> float | None:
    match data:
        case {"resetsAt": int(at) | float(at)} if 0 < at < 1e11:
            return at
        case {"resetsAt": str(text)}:
            try:
                return datetime.fromisoformat(text).timestamp()
            except ValueError:
                return None
    return None


def setting(opened: Mapping[str, Any], category: str) -> dict[str, Any]:
    """One of a session's config options, or nothing."""
    options = (each for each in _objects(opened.get("configOptions")))
    return next((each for each in options if each.get("category") == category), {})


def model_in(opened: Mapping[str, Any]) -> str:
    """The session's model, without a provider that some add in brackets."""
    match opened:
        case {"models": {"currentModelId": str(model)}}:
            pass
        case _:
            model = str(setting(opened, "model").get("currentValue", ""))
    return re.sub(r"[(\[].*", "", model)


def change_of_mode(
    row: AcpAgent, opened: Mapping[str, Any], *, is_autonomous: bool
) -> tuple[str, dict[str, object]] | None:
    """The call that puts a session in the right mode, if it needs one."""
    option = setting(opened, "mode")
    match opened.get("modes"):
        case {"currentModeId": str(current), "availableModes": listed}:
            modes = [str(each.get("id")) for each in _objects(listed)]
            option = {}
        case _:
            current = str(option.get("currentValue", ""))
            modes = [str(each.get("value")) for each in _objects(option.get("options"))]
    own = (is_autonomous and row.free_mode) or row.asking_mode
    fitting = [mode for mode in modes if own and mode.endswith(own)]
    if not fitting and approves_itself(current):
        fitting = [mode for mode in modes if mode in _ASKING_MODES]
        if not fitting and not is_autonomous:
            raise Invalid(
                f'Its mode "{current[:80]}" approves by itself, and swarm knows none that asks. '
                'Change that in its settings, or set "autonomous".'
            )
    if not fitting or current in fitting:
        return None
    if option:
        return "session/set_config_option", {"configId": option.get("id"), "value": fitting[0]}
    return "session/set_mode", {"modeId": fitting[0]}


def approves_itself(mode: str) -> bool:
    return bool(re.search(_APPROVES_ITSELF, mode.rpartition("#")[2]))


def option_for(request: Mapping[str, Any], kind: str) -> str | None:
    """The first of a kind, since a second may do more, such as to change the mode."""
    options = [each for each in _objects(request.get("options")) if each.get("kind") == kind]
    return options[0].get("optionId") if options else None


def output_of(call: Mapping[str, Any]) -> str:
    """What a tool call has given back."""
    blocks = [each.get("content") for each in _objects(call.get("content"))]
    texts = [str(each["text"]) for each in _objects(blocks) if "text" in each]
    raw = call.get("rawOutput") or ""
    return "\n".join(texts) or (raw if isinstance(raw, str) else json.dumps(raw))


def _objects(items: object) -> list[dict[str, Any]]:
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
