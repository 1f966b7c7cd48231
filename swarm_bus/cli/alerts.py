"""Commands for what needs the person."""

from textwrap import indent

import click

from swarm_bus.cli.output import clock, report
from swarm_bus.cli.parser import TextCommand, command, joined, number, open_bus
from swarm_bus.model import Alert, AlertKind, Choice
from swarm_bus.model.agent import HUMAN
from swarm_bus.util.text import inert, plural

_ANSWERED_BY_ID = (AlertKind.QUESTION, AlertKind.APPROVAL)  # which is the same in every swarm

alert_id = click.argument("alert_id", metavar="ID", type=number)


@command()
@click.option("--all", "every_swarm", is_flag=True, help="In every swarm.")
def alerts(every_swarm: bool) -> None:
    """List what needs you, each with its next step."""
    bus = open_bus()
    found = bus.alerts.list(every_swarm=every_swarm)
    lines = [_entry(alert) for alert in found] or ["No alerts."]
    if every_swarm and any(alert.kind not in _ANSWERED_BY_ID for alert in found):
        lines.append("Outside an alert's own swarm, add --swarm NAME to its commands.")
    elsewhere = 0 if every_swarm else len(bus.alerts.list(every_swarm=True)) - len(found)
    if elsewhere > 0:
        lines.append(f"{plural(elsewhere, 'alert')} in other swarms: swarm alerts --all")
    for swarm, count in bus.alerts.unread().items():
        reading = f"swarm inbox --as {HUMAN} --swarm {swarm}"
        lines.append(f"{plural(count, 'unread message')} for you: {reading}")
    report(found, "\n".join(lines).rstrip())


@command()
@alert_id
@click.option(
    "--always",
    is_flag=True,
    help="Also allow that member the same request for the rest of the run.",
)
def approve(alert_id: int, always: bool) -> None:
    """Allow the request that an alert shows."""
    report(*open_bus().alerts.answer(alert_id, Choice.ALWAYS if always else Choice.ALLOW))


@command(cls=TextCommand)
@alert_id
@click.argument("reason", nargs=-1)
def deny(alert_id: int, reason: tuple[str, ...]) -> None:
    """Refuse the request that an alert shows, and tell the agent why."""
    report(*open_bus().alerts.answer(alert_id, Choice.DENY, joined(reason)))


def _entry(alert: Alert) -> str:
    heading = f'Alert {alert.id}: {alert.kind}, in "{alert.swarm}" since {clock(alert.since)}'
    return f"{heading}\n{indent(inert(alert.text), '  ')}\n"
