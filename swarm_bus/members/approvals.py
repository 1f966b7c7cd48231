"""Putting an agent's request for permission before the person, wherever they are.

The host's permission hook raises an alert, and waits for a verdict on that alert alone. So a
verdict cannot reach any other request, and no key is pressed.
"""

import json
import os
import time
from collections.abc import Callable, Sequence
from functools import partial

from swarm_bus import terminals
from swarm_bus.delivery import dispatch, message_texts, probes
from swarm_bus.errors import Conflict, TransportError, WaitTimeout
from swarm_bus.hosts.base import Host
from swarm_bus.hosts.base.events import ToolCall
from swarm_bus.model import Alert, AlertKind, State
from swarm_bus.model.agent import Agent
from swarm_bus.store import Database, alert_table, event_table, launch_table, task_table
from swarm_bus.store.alert_table import Concern, Verdict, Waiting
from swarm_bus.system import locks, processes
from swarm_bus.terminals.base import Focuses
from swarm_bus.util.text import one_line, printable

MAX_SHOWN = 100_000  # characters. A request that is not shown in full is left to its dialog.
_DIALOG_WAIT = 3.0  # a host opens its dialog just after it has started the hook
_LOOK_EVERY = 0.5
_LOCK_WAIT = 0.1
_HANDOVER_WAIT = 10.0


class Approval:
    """One request, in the hook that waits for its verdict."""

    def __init__(
        self, db: Database, agent: Agent, host: Host, request: ToolCall, holds_back: bool
    ) -> None:
        """`holds_back` says that the host shows no dialog while the hook waits."""
        self._db = db
        self._agent = agent
        self._host = host
        self._request = request
        self._holds_back = holds_back
        self._asked_at = time.time()

    def seek(self, is_heard: Callable[[], bool], hand_over: Callable[[Verdict], None]) -> None:
        """Wait for the person's verdict and hand it over, or return once the dialog is to decide.

        `is_heard` tells whether the host still waits for this hook.
        """
        shown = _in_words(self._request)
        is_open = self._watch() if len(shown) <= MAX_SHOWN else None
        hook = processes.look(os.getpid())
        if not is_open or not hook:
            return
        alert = self._raise(shown, hook.key)
        try:
            dispatch.revive(self._db)
            with locks.holding(probes.approval_lock(self._db.home, self._agent), _LOCK_WAIT):
                verdict = self._await_verdict(alert, lambda: is_heard() and is_open())
            if verdict:
                hand_over(verdict)
                self._record(alert, verdict)
        finally:
            alert_table.clear(self._db, self._agent.swarm_id, alert.kind, str(alert.id))

    def _watch(self) -> Callable[[], bool] | None:
        """A test of whether to go on waiting, or None if there is no call to begin."""
        if self._holds_back:
            return self._is_unattended if self._is_unattended() else None
        if self._host.events.hangs_up_on_answer:
            return lambda: True
        deadline = time.monotonic() + _DIALOG_WAIT
        while time.monotonic() < deadline:
            dialog = self._dialog()
            if dialog:
                return partial(self._still_shows, dialog)
            time.sleep(0.05)
        return None

    def _is_unattended(self) -> bool:
        """Whether swarm started the member, and nobody is looking at it who would miss a dialog."""
        binding = self._agent.binding
        started = {tab.process for tab in launch_table.tabs_in(self._db, self._agent.swarm_id)}
        if not binding.pane or binding.process not in started:
            return False
        try:
            return terminals.of(binding.pane).require(Focuses).is_watched(binding.pane) is False
        except TransportError:
            return False

    def _dialog(self) -> str | None:
        """What tells the member's open dialog from its next. None if there is none."""
        sessions = self._host.sessions
        if sessions.report(self._agent.binding):
            return sessions.dialog(self._agent.binding)
        view = probes.observe(self._db.home, self._agent).facts.view
        return "on the screen" if view and view.state is State.BLOCKED else None

    def _still_shows(self, dialog: str) -> bool:
        """The host does not tell the hook when its dialog has been answered.

        Dialogs that are queued look like one, but the call of one that was answered has a result.
        """
        if self._dialog() != dialog:
            return False
        return not self._host.sessions.has_result(
            self._agent.binding, self._request, self._asked_at
        )

    def _raise(self, shown: str, hook: str) -> Alert:
        db = self._db
        name = self._agent.name
        unfinished = task_table.in_swarm(db, self._agent.swarm_id, finished=False)
        task = next((task.id for task in unfinished if task.owner == name), None)
        with db.write():
            alert_id = alert_table.next_id(db)
            held = message_texts.tasks_held_by(name, unfinished)
            next_step = f"Answer with `swarm approve {alert_id}` or `swarm deny {alert_id} REASON`."
            text = f"{name} asks to use {shown}\n{next_step}{held}"
            concern = Concern(AlertKind.APPROVAL, str(alert_id), text, name, task)
            alert = alert_table.raise_once(db, self._agent.swarm_id, concern)
            assert alert  # no other has that cause
            alert_table.add_approval(db, alert.id, hook, holds_back=self._holds_back)
        return alert

    def _await_verdict(self, alert: Alert, is_awaited: Callable[[], bool]) -> Verdict | None:
        while is_awaited():
            for _ in self._db.changes(_LOOK_EVERY):
                verdict = alert_table.verdict_on(self._db, alert.id)
                if verdict:
                    return verdict if is_awaited() else None
                if not _is_open(self._db, alert):
                    return None
        return None

    def _record(self, alert: Alert, verdict: Verdict) -> None:
        about = {"alert": alert.id, "name": alert.agent, "allowed": verdict.allowed}
        with self._db.write():
            alert_table.set_handed_over(self._db, alert.id)
            event_table.record(self._db, self._agent.swarm_id, "verdict", **about)


def decide(db: Database, alert: Alert, verdict: Verdict) -> None:
    """Give the waiting hook its verdict, and return once the host has it."""
    clear_abandoned(db, None)
    if alert_table.decide(db, alert.id, verdict):
        for _ in db.changes(_HANDOVER_WAIT):
            if not _is_open(db, alert):
                break
        if alert_table.was_handed_over(db, alert.id):
            return
        if _is_open(db, alert):
            raise WaitTimeout(
                f"The answer is stored, and {alert.agent} has yet to take it. "
                f"See: swarm read {alert.agent}"
            )
    raise Conflict(
        f"Request {alert.id} has been answered or withdrawn already, so this did nothing. "
        "`swarm alerts` lists what waits."
    )


def clear_abandoned(db: Database, swarm_id: int | None) -> None:
    """End the alerts whose hooks were killed, in one swarm or in all."""
    for approval in _abandoned(db, swarm_id):
        _clear(db, approval)


def without_abandoned(db: Database, swarm_id: int, alerts: Sequence[Alert]) -> list[Alert]:
    """The alerts that `clear_abandoned` would leave, for a caller that changes nothing."""
    over = {approval.cause for approval in _abandoned(db, swarm_id)}
    return [alert for alert in alerts if str(alert.id) not in over]


def _abandoned(db: Database, swarm_id: int | None) -> list[Waiting]:
    waiting = alert_table.waiting_approval(db, swarm_id)
    return [approval for approval in waiting if not processes.may_be_alive(approval.process)]


def withdraw(db: Database, agent: Agent) -> None:
    """End a member's alerts. Their hooks then let go, and leave each request to its dialog."""
    for approval in alert_table.waiting_approval(db, agent.swarm_id):
        if approval.agent == agent.name:
            _clear(db, approval)


def reveal_dialog(db: Database, agent: Agent) -> None:
    """For someone who is on their way to a member: let any dialog open that a hook holds back."""
    for approval in alert_table.waiting_approval(db, agent.swarm_id):
        if approval.agent == agent.name and approval.holds_back:
            _clear(db, approval)


def _clear(db: Database, approval: Waiting) -> None:
    alert_table.clear(db, approval.swarm_id, AlertKind.APPROVAL, approval.cause)


def _is_open(db: Database, alert: Alert) -> bool:
    now = alert_table.by_id(db, alert.id)
    return bool(now and not now.cleared_at)


def _in_words(request: ToolCall) -> str:
    """The whole request. Indentation keeps a value's lines from passing for anything else."""
    lines = [f"{one_line(request.tool)}:"]
    for name, value in request.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {one_line(name)}: " + "\n    | ".join(map(printable, text.split("\n"))))
    return "\n".join(lines)
