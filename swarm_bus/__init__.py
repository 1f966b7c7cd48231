"""A message bus for coding agents.

The public API is `Bus`, the records in `swarm_bus.model` and the errors in `swarm_bus.errors`.
"""

TYPE_CHECKING = False  # as in `typing`, which need not be imported just for this
if TYPE_CHECKING:
    from swarm_bus.bus import Bus

__all__ = ["Bus"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    # Hooks import parts of this package, and cannot afford the rest.
    if name == "Bus":
        from swarm_bus.bus import Bus

        return Bus
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
