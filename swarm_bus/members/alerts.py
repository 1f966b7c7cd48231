"""Telling the person what waits for them.

An alert is announced in the members' terminals, on the desktop, through `notify` and to plug-ins.
"""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from shutil import which
from threading import Thread

from swarm_bus import plugins, terminals
from swarm_bus.errors import SwarmError, TransportError
from swarm_bus.model import Alert, AlertKind, to_json
from swarm_bus.store import Database, agent_table, swarm_table
from swarm_bus.system import config, log, programs
from swarm_bus.system.paths import Home
from swarm_bus.terminals.base import Notifies
from swarm_bus.util.text import excerpt

NOTIFY_TIMEOUT = 30.0
_SHOWN = 200  # characters of an alert's text, in a notification
# The words are the script's arguments, and so never its code.
_APPLESCRIPT = """on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""


def announce(db: Database, alert: Alert, more: Mapping[str, object] = {}) -> list[Thread]:
    """Tell the person of an alert. This returns at once, and a way that fails is logged.

    The process stays until the returned threads are done, which takes `NOTIFY_TIMEOUT` at most.
    `notify` gets `more` keys beside the alert's.
    """
    _attempt(db.home, alert, partial(plugins.announce, db, alert, more.get("run")))
    title = title_of(alert)
    text = excerpt(alert.text, _SHOWN)
    servers = _terminals_of(db, alert)
    ways: list[Callable[[], None]] = [partial(_run_notify, db.home, to_json(alert) | dict(more))]
    ways += [partial(server.notify, title, text) for server in servers]
    if not any(server.notifies_desktop for server in servers):
        ways.append(partial(notify_desktop, title, text))
    threads = [Thread(target=_attempt, args=(db.home, alert, way), daemon=False) for way in ways]
    for thread in threads:
        thread.start()
    return threads


def title_of(alert: Alert) -> str:
    """That of a run's end is its first sentence, since "finished" would sound like success."""
    what = alert.text.partition(".")[0] if alert.kind is AlertKind.FINISHED else alert.kind
    return f"swarm {alert.swarm}: {what}"


def _terminals_of(db: Database, alert: Alert) -> Sequence[Notifies]:
    """The servers that the swarm's members are in, and the one that the alert's member was in."""
    swarm = swarm_table.find(db, alert.swarm)
    agents = agent_table.members(db, swarm.id) if swarm else []
    subject = agent_table.find(db, alert.swarm, alert.agent) if alert.agent else None
    panes = [agent.binding.pane for agent in [*agents, subject] if agent and agent.binding.pane]
    one_each = {(pane.terminal, pane.server): pane for pane in panes}.values()
    servers = [terminals.of(pane) for pane in one_each if pane.terminal in terminals.TERMINALS]
    return [server for server in servers if isinstance(server, Notifies)]


def _run_notify(home: Home, alert: Mapping[str, object]) -> None:
    """Hand the alert to the user's own program, if they have named one."""
    command = config.load(home).notify
    if not command:
        return
    argv = [os.path.expanduser(command[0]), *command[1:]]
    done = programs.run(argv, stdin=json.dumps(alert) + "\n", timeout=NOTIFY_TIMEOUT)
    if done.returncode:
        raise TransportError(f"{argv[0]} exited with status {done.returncode}: {done.stderr[:500]}")


def _attempt(home: Home, alert: Alert, way: Callable[[], None]) -> None:
    try:
        way()
    except SwarmError as error:
        log.write(home, f"announcing alert {alert.id}: {error}")


def notify_desktop(title: str, text: str) -> None:
    """Show a notification, if this machine has the program for it."""
    if sys.platform == "darwin":
        argv = ["osascript", "-e", _APPLESCRIPT, "--", title, text]
    else:  # the text is read as markup, and with backslash escapes
        argv = ["notify-send", "--", title, escape(text, quote=False).replace("\\", "\\\\")]
    if not which(argv[0]):
        return
    done = programs.run(argv)
    if done.returncode:
        raise TransportError(f"{argv[0]}: {done.stderr}")
