"""What `swarm doctor` says of terminals."""

from collections.abc import Mapping

from swarm_bus import terminals
from swarm_bus.errors import SwarmError
from swarm_bus.model import Check, Health
from swarm_bus.terminals.base import ReadsAndTypes


def run(env: Mapping[str, str]) -> list[Check]:
    """The version of each terminal that is installed, and whether the caller's own answers."""
    versions = [terminals.kind(name).check_version(env) for name in terminals.TERMINALS]
    return [*filter(None, versions), _own_terminal(env)]


def _own_terminal(env: Mapping[str, str]) -> Check:
    pane = next(terminals.claimed_by(env), None)
    if not pane:
        detail = f"not in {terminals.those_with(ReadsAndTypes)}: agents here are woken natively"
        return Check("terminal", Health.OK, detail)
    try:
        terminals.of(pane).look([pane])
    except SwarmError as error:
        fix = "Restart it, or unset its leftover variables."
        return Check("terminal", Health.FAIL, str(error), fix)
    return Check("terminal", Health.OK, f"{terminals.tag_of(pane)} is reachable")
