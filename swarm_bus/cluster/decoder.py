"""From bytes that anyone may have written to records."""

from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from swarm_bus.cluster.records import Heartbeat, Record
from swarm_bus.errors import Invalid

_KINDS: dict[bytes, TypeAdapter[Any]] = {
    kind.__name__.encode(): TypeAdapter(kind) for kind in (*get_args(Record), Heartbeat)
}


def decode(encoded: bytes) -> Record | Heartbeat | None:
    """None for a kind that this release does not know."""
    kind, _, fields = encoded.partition(b"\n")
    if kind not in _KINDS:
        return None
    try:
        record: Record | Heartbeat = _KINDS[kind].validate_json(fields)
    except (ValidationError, Invalid):
        raise Invalid(f"its {kind.decode()} is malformed, or past a limit") from None
    return record
