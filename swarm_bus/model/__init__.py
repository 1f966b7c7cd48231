"""The records that the API returns. Programs import them from here.

They are named tuples, and load as they are asked for, because making all of them, or importing
`dataclasses`, would use up a hook's whole time budget. Asking for a name loads the subjects in turn
until one has it. So code that `send` or a hook loads imports any record that is not in `mail` from
that record's own module.
"""

from datetime import UTC, datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any

_SUBJECTS = ("mail", "work", "members", "upkeep", "reports", "teams")  # the most used first

if TYPE_CHECKING:
    from swarm_bus.model.mail import *  # noqa: F403
    from swarm_bus.model.members import *  # noqa: F403
    from swarm_bus.model.reports import *  # noqa: F403
    from swarm_bus.model.teams import *  # noqa: F403
    from swarm_bus.model.upkeep import *  # noqa: F403
    from swarm_bus.model.work import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        for subject in _SUBJECTS if name[:1].isupper() else ():
            records = vars(import_module(f"{__name__}.{subject}"))
            if name in records:
                return records[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        modules = (import_module(f"{__name__}.{subject}") for subject in _SUBJECTS)
        names = {name for module in modules for name in vars(module) if name[0].isupper()}
        return sorted({*names, "moment", "to_json"})


def moment(timestamp: float) -> datetime:
    """A stored time, as records give it."""
    return datetime.fromtimestamp(timestamp, UTC)


def to_json(value: Any) -> Any:
    """A record, or a list of records, in the shape that `--json` prints."""
    if value is None or isinstance(value, (str, int)):  # most values, so they are tested first
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return {"from" if name == "sender" else name: to_json(item) for name, item in fields}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value
