"""A plain `swarm send` or `broadcast`. It skips click, whose import takes longer than a delivery.

A command line with any flag but --as, or with a mistake in it, is left to `cli/messages.py`.
"""

import os
from collections.abc import Callable

from swarm_bus.bus import Bus
from swarm_bus.model import Delivery, Receipt, Stage
from swarm_bus.util.text import one_line

_VERBS = {
    Stage.QUEUED: "Queued for",
    Stage.SENDING: "On its way to",
    Stage.SENT: "Sent to",
    Stage.READ: "Delivered to",
    Stage.FAILED: "Failed for",
}


def run(args: list[str]) -> bool:
    """Run the command if it is a plain one, and return whether it was."""
    name = None
    if args[:1] == ["--as"] and args[2:]:
        _, name, *args = args
    if any(word.startswith("-") for word in args):
        return False
    match args:
        case ["send", to, *words] if words:
            _deliver(name, lambda bus: bus.send(to, " ".join(words)))
        case ["broadcast", *words] if words:
            _deliver(name, lambda bus: bus.broadcast(" ".join(words)))
        case _:
            return False
    return True


def _deliver(name: str | None, send: Callable[[Bus], Receipt]) -> None:
    with Bus(name=name, pid=os.getppid(), human_by_default=True, unasked=True) as bus:
        print(receipt_text(send(bus)), flush=True)


# Every command that sends prints these texts. They are here since the other modules import click.


def receipt_text(receipt: Receipt) -> str:
    """A line for each recipient."""
    lines = [f"#{receipt.id} {delivery_text(delivery)}" for delivery in receipt.deliveries]
    return "\n".join(lines) or f"#{receipt.id} Stored, but there is nobody for it to reach."


def delivery_text(delivery: Delivery) -> str:
    """Where a message stands with one recipient, and why."""
    line = f"{_VERBS[delivery.state]} {delivery.to}"
    if delivery.reason and delivery.state is not Stage.SENDING:
        line += f" ({one_line(delivery.reason)})"
    return line
