"""Bringing an alert to the person: in the terminals, on the desktop, and through `notify`."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from threading import Thread

from swarm_bus import terminals
from swarm_bus.core.text import excerpt
from swarm_bus.errors import SwarmError, TransportError
from swarm_bus.model import Alert, to_json
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import config, desktop, log, programs
from swarm_bus.system.paths import Home
from swarm_bus.terminals.base import Notifies

NOTIFY_TIMEOUT = 30.0
_SHOWN = 200  # characters of an alert's text, in a notification


def announce(db: Database, alert: Alert) -> None:
    """Tell the person of an alert. This returns at once, and a way that fails is logged.

    The process stays until the work is done, which takes `NOTIFY_TIMEOUT` at most.
    """
    title = f"swarm {alert.swarm}: {alert.kind}"
    text = excerpt(alert.text, _SHOWN)
    servers = _terminals_of(db, alert)
    ways: list[Callable[[], None]] = [partial(_run_notify, db.home, alert)]
    ways += [partial(server.notify, title, text) for server in servers]
    if not any(server.notifies_desktop for server in servers):
        ways.append(partial(desktop.notify, title, text))
    for way in ways:
        Thread(target=_attempt, args=(db.home, alert, way), daemon=False).start()


def _terminals_of(db: Database, alert: Alert) -> Sequence[Notifies]:
    """The servers that the swarm's members are in, and the one that the alert's member was in."""
    swarm = swarm_table.find(db, alert.swarm)
    agents = agent_table.members(db, swarm.id) if swarm else []
    subject = agent_table.find(db, alert.swarm, alert.agent) if alert.agent else None
    panes = [agent.binding.pane for agent in [*agents, subject] if agent and agent.binding.pane]
    one_each = {(pane.terminal, pane.server): pane for pane in panes}.values()
    servers = [terminals.of(pane) for pane in one_each if pane.terminal in terminals.TERMINALS]
    return [server for server in servers if isinstance(server, Notifies)]


def _run_notify(home: Home, alert: Alert) -> None:
    """Hand the alert to the user's own program, if they have named one."""
    command = config.load(home).notify
    if not command:
        return
    argv = [os.path.expanduser(command[0]), *command[1:]]
    done = programs.run(argv, stdin=json.dumps(to_json(alert)) + "\n", timeout=NOTIFY_TIMEOUT)
    if done.returncode:
        raise TransportError(f"{argv[0]} exited with status {done.returncode}: {done.stderr[:500]}")


def _attempt(home: Home, alert: Alert, way: Callable[[], None]) -> None:
    try:
        way()
    except SwarmError as error:
        log.write(home, f"announcing alert {alert.id}: {error}")
