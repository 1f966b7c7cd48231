"""What `swarm doctor` says of terminals."""

from collections.abc import Mapping

from swarm_bus import terminals
from swarm_bus.core.agent import Pane
from swarm_bus.errors import SwarmError
from swarm_bus.model import Check, Health
from swarm_bus.terminals.base import ReadsAndTypes


def run(env: Mapping[str, str], own: Pane | None) -> list[Check]:
    """The version of each terminal that is installed, and whether the caller's own answers."""
    versions = [terminals.kind(name).check_version(env) for name in terminals.TERMINALS]
    return [*filter(None, versions), _own_terminal(env, own)]


def _own_terminal(env: Mapping[str, str], own: Pane | None) -> Check:
    advice = (terminals.kind(name).check_access(env) for name in terminals.TERMINALS)
    closed = None if own else next(filter(None, advice), None)
    if closed:
        return closed
    pane = own or next(terminals.claimed_by(env), None)
    if not pane:
        detail = f"not in {terminals.those_with(ReadsAndTypes)}: agents need a native wake"
        return Check("terminal", Health.OK, detail)
    terminal, tag = terminals.of(pane), terminals.tag_of(pane)
    if not isinstance(terminal, ReadsAndTypes):
        detail = f"{tag}, which swarm does not read or type into: agents need a native wake"
        return Check("terminal", Health.OK, detail)
    try:
        terminal.look([pane])
    except SwarmError as error:
        fix = "Restart it, or unset its leftover variables."
        return Check("terminal", Health.FAIL, str(error), fix)
    return Check("terminal", Health.OK, f"{tag} is reachable")
