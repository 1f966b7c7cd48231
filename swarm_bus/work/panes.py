"""Looking into members' panes."""

from swarm_bus import transports
from swarm_bus.agent import Agent, Pane
from swarm_bus.errors import Invalid

MAX_LINES = 100_000


def read(agent: Agent, lines: int) -> str:
    if not 0 < lines <= MAX_LINES:
        raise Invalid(f"Ask for 1 to {MAX_LINES} lines.")
    pane = pane_of(agent)
    rows = transports.of(pane).history(pane, lines).rstrip().split("\n")
    return "\n".join(row.rstrip() for row in rows[-lines:])


def pane_of(agent: Agent) -> Pane:
    if not agent.seat.pane:
        raise Invalid(f'"{agent.name}" is not in a pane that swarm knows. Send a message instead.')
    return agent.seat.pane
