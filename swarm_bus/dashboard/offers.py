"""Which keys deal with a member, and with each kind of alert.

A key that cannot be taken back is a capital, so that words typed into the wrong pane do no harm.
"""

from typing import NamedTuple

from swarm_bus.dashboard import errands
from swarm_bus.dashboard.errands import Errand
from swarm_bus.model import Alert, AlertKind

APPROVE = "Y"
KEYS = "mgIRYNht"
"""All that may be on offer."""

_MEMBER_KEYS = {
    AlertKind.QUESTION: "g",
    AlertKind.APPROVAL: "g",
    AlertKind.DIALOG: "g",
    AlertKind.DIED: "Rg",
    AlertKind.FAILED: "gR",
    AlertKind.STALLED: "mIRg",
    AlertKind.OVERDUE: "mg",
    AlertKind.LOOP: "mg",
}


class Offer(NamedTuple):
    label: str
    errand: Errand


def for_member(swarm: str, name: str) -> dict[str, Offer]:
    return {
        "m": Offer("message", errands.message(swarm, name)),
        "g": Offer("go to tab", errands.go_to(swarm, name)),
        "I": Offer("interrupt", errands.interrupt(swarm, name)),
        "R": Offer("restart", errands.restart(swarm, name)),
    }


def for_alert(alert: Alert) -> dict[str, Offer]:
    """The likeliest comes first."""
    offers: dict[str, Offer] = {}
    if alert.machine:  # only that machine can deal with it
        return offers
    if alert.kind is AlertKind.QUESTION and alert.message:
        offers["m"] = Offer("answer", errands.answer(alert, alert.message))
    elif alert.kind is AlertKind.APPROVAL:
        offers[APPROVE] = Offer("approve", errands.approve(alert))
        offers["N"] = Offer("deny", errands.deny(alert))
    elif alert.kind is AlertKind.FAILED and alert.agent:
        offers["m"] = Offer("continue", errands.message(alert.swarm, alert.agent, "continue"))
    elif alert.kind is AlertKind.BUDGET:
        offers["t"] = Offer("allow more tokens", errands.allow_tokens(alert.swarm))
    if alert.agent:
        general = for_member(alert.swarm, alert.agent)
        offers |= {key: general[key] for key in _MEMBER_KEYS.get(alert.kind, "")}
    if alert.task:
        offers["h"] = Offer("hand off", errands.hand_off(alert.swarm, alert.task))
    return offers
