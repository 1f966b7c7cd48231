"""The errors on which OpenCode ends a turn, once its own retries are used up."""

from collections.abc import Mapping
from typing import Any

from swarm_bus.core.failure import Failure

_FINAL_STATUSES = (400, 401, 402, 403, 404)
_FINAL_NAMES = ("ProviderAuthError", "ContextOverflowError", "ContentFilterError")
_RESET_HEADER = "anthropic-ratelimit-unified-reset"


def of_error(error: Mapping[str, Any], at: float) -> Failure:
    """Its events, its output and its database all describe an error in the same way."""
    data = error.get("data") or {}
    status = data.get("statusCode")
    words = str(data.get("message") or error.get("name"))
    is_final = status in _FINAL_STATUSES or error.get("name") in _FINAL_NAMES
    reset = (data.get("responseHeaders") or {}).get(_RESET_HEADER, "")
    return Failure(
        at,
        text=f"{status} {words}" if status else words,
        is_final=is_final or words.startswith("Model not found"),
        resets_at=float(reset) if status == 429 and reset.isdecimal() else None,
    )
