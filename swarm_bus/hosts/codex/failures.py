"""Why a turn failed. Codex fires no hook then, and only notes it in the transcript."""

import re
from datetime import datetime
from typing import Any

from swarm_bus.core.failure import Failure
from swarm_bus.hosts.base.sessions import time_of

_FINAL = (
    r"unauthorized|bad_request|invalid_prompt|model_not_found|context_window_exceeded"
    r"|session_budget_exceeded|\w+_spend_limit_exceeded|\w+_policy(_violation)?"
)
_PASSING_REFUSALS = (408, 429)  # of the statuses that blame the request
_RESET = r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)"


def of_turn(ending: dict[str, Any]) -> Failure | None:
    """The failure in the transcript's entry for a turn's end, if it has one."""
    match ending:
        case {"payload": {"error": {"message": str(text)} as error}}:
            at = time_of(ending)
            return Failure(at, text, _is_final(error.get("codex_error_info")), _reset(text, at))
    return None


def _is_final(cause: object) -> bool:
    """A cause is a name, or an object with a name as its one key."""
    match list(cause.values()) if isinstance(cause, dict) else cause:
        case str(name):
            return bool(re.fullmatch(_FINAL, name))
        case [{"http_status_code": int(status)}]:
            return 400 <= status < 500 and status not in _PASSING_REFUSALS
    return False


def _reset(text: str, said_at: float) -> float | None:
    """The text gives the local time, and the date only if that is not the same day's."""
    found = re.search(_RESET, text)
    if not found:
        return None
    day, year, time = found.groups()
    date = f"{day} {year}" if day else f"{datetime.fromtimestamp(said_at):%b %d %Y}"
    try:
        return datetime.strptime(f"{date} {time}", "%b %d %Y %I:%M %p").timestamp()
    except ValueError:
        return None
