"""The old name of `agent_table`, for the router's modules."""

from swarm_bus.store.agent_table import by_id, reload, set_detail, set_due

__all__ = ["by_id", "reload", "set_detail", "set_due"]
