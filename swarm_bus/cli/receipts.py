"""Saying where a message stands."""

from swarm_bus.core.text import one_line
from swarm_bus.model import Delivery, Receipt, Stage

_VERBS = {
    Stage.QUEUED: "Queued for",
    Stage.SENDING: "On its way to",
    Stage.SENT: "Sent to",
    Stage.READ: "Delivered to",
    Stage.FAILED: "Failed for",
}


def wording(receipt: Receipt) -> str:
    """A line for each recipient."""
    lines = [f"#{receipt.id} {progress(delivery)}" for delivery in receipt.deliveries]
    return "\n".join(lines) or f"#{receipt.id} Stored, but there is nobody for it to reach."


def progress(delivery: Delivery) -> str:
    """Where a message stands with one recipient, and why."""
    line = f"{_VERBS[delivery.state]} {delivery.to}"
    if delivery.reason and delivery.state is not Stage.SENDING:
        line += f" ({one_line(delivery.reason)})"
    return line
