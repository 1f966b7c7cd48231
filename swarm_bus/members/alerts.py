"""What waits for the person: listing it, answering its requests, and announcing it.

An alert is announced in the members' terminals, on the desktop, and through `notify`.
"""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from shutil import which
from threading import Thread

from swarm_bus import terminals
from swarm_bus.delivery import mailbox
from swarm_bus.errors import Conflict, Invalid, NotFound, SwarmError, TransportError
from swarm_bus.identity.scope import Scope
from swarm_bus.members import approvals
from swarm_bus.model import Alert, AlertKind, to_json
from swarm_bus.model.agent import HUMAN
from swarm_bus.store import Database, agent_table, alert_table, swarm_table
from swarm_bus.store.alert_table import Verdict
from swarm_bus.system import config, log, programs
from swarm_bus.system.paths import Home
from swarm_bus.terminals.base import Notifies
from swarm_bus.util.limits import name_key, valid_label
from swarm_bus.util.text import excerpt

NOTIFY_TIMEOUT = 30.0
_SHOWN = 200  # characters of an alert's text, in a notification
# The words are the script's arguments, and so never its code.
_APPLESCRIPT = """on run argv
display notification (item 2 of argv) with title (item 1 of argv)
end run"""


class Alerts:
    """`Bus.alerts`. An alert's id is the same in every swarm."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._db = scope.db

    def list(self, *, every_swarm: bool = False) -> Sequence[Alert]:
        """The open alerts, oldest first."""
        swarm_id = None if every_swarm else self._scope.swarm().id
        approvals.clear_abandoned(self._db, swarm_id)
        return alert_table.open_in(self._db, swarm_id)

    def unread(self) -> dict[str, int]:
        """How many messages wait for the person, by the name of each swarm that has some."""
        counts = {}
        for swarm in swarm_table.every(self._db):
            human = agent_table.by_name(self._db, swarm.id, HUMAN)
            count = mailbox.count(self._db, human) if human and human.is_human else 0
            if count:
                counts[swarm.name] = count
        return counts

    def approve(self, alert_id: int, *, always: bool = False) -> Alert:
        """Allow the request that an alert shows. Only the person may.

        `always` allows that member the same request for the rest of the run or, outside a run,
        until its program ends.
        """
        return self._decide(alert_id, Verdict(allowed=True, always=always))

    def deny(self, alert_id: int, reason: str = "") -> Alert:
        """Refuse the request that an alert shows. The agent is told why, and its turn goes on."""
        return self._decide(alert_id, Verdict(False, valid_label(reason, "reason")))

    def _decide(self, alert_id: int, verdict: Verdict) -> Alert:
        sign = self._scope.sign_of_agent()
        if sign:
            raise Conflict(f"Only the user may answer a request, from a shell of theirs: {sign}.")
        alert = self._get(alert_id)
        if alert.machine:
            raise Conflict(f"Alert {alert.id} is from {alert.machine}. Answer it on that machine.")
        if alert.kind is not AlertKind.APPROVAL:
            raise Invalid(
                f"Alert {alert.id} ({alert.kind}) is no request for approval. "
                "`swarm alerts` gives its next step."
            )
        approvals.decide(self._db, alert, verdict)
        return self._get(alert_id)

    def _get(self, alert_id: int) -> Alert:
        alert = alert_table.by_id(self._db, alert_id)
        if not alert:
            raise NotFound(f"There is no alert {alert_id}. `swarm alerts --all` lists them.")
        chosen = self._scope.chosen
        if chosen is not None and name_key(chosen) != name_key(alert.swarm):
            raise NotFound(f'Alert {alert_id} is in swarm "{alert.swarm}", not in "{chosen}".')
        return alert


def announce(db: Database, alert: Alert, more: Mapping[str, object] = {}) -> list[Thread]:
    """Tell the person of an alert. This returns at once, and a way that fails is logged.

    The process stays until the returned threads are done, which takes `NOTIFY_TIMEOUT` at most.
    `notify` gets `more` keys beside the alert's.
    """
    title = f"swarm {alert.swarm}: {alert.kind}"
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
